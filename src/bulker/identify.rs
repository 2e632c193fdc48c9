//! Finds the stored rows that records name, and writes nothing.

use super::batch::BatchWriter;
use super::{PendingRecord, Work, WriteError};
use crate::common::{DbError, DbResult};
use crate::model::Key;
use crate::plan::Record;

impl Work<'_> {
    /// For each record, the identity of its row. The records must be in DELETE, so that only their keys are resolved.
    pub fn identify(&self, records: &mut [Record]) -> DbResult<Vec<Option<Key>>> {
        let known = &Default::default();
        let (writer, mut batch) = (
            BatchWriter { work: *self, known, looks_first: true },
            records.iter_mut().map(PendingRecord::new).collect::<Vec<_>>(),
        );
        let found = self.database.retry(self.cancel_token, || {
            self.database.transaction(|tx| writer.resolve(tx, &mut batch).and_then(|_| writer.fetch(tx, &mut batch)))
        });
        match found {
            Ok(found) => Ok(found.into_iter().map(|stored| stored.map(|stored| stored.identity)).collect()),
            Err(WriteError::Db(error)) => Err(error),
            Err(WriteError::Refused(problem)) if records.len() == 1 => Err(DbError::Refused(problem.reason)),
            Err(WriteError::Refused(_)) => {
                let (earlier, later) = records.split_at_mut(records.len() / 2);
                Ok([self.identify(earlier)?, self.identify(later)?].concat())
            }
        }
    }
}
