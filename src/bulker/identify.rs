//! Finds the stored rows that records name, and writes nothing.

use super::slice::Slice;
use super::{Setback, Task, Work};
use crate::common::{StoreError, StoreResult};
use crate::model::Key;
use crate::plan::Record;

impl Work<'_> {
    /// For each record, the identity of its row. The records must be in DELETE, so that only their keys are resolved.
    pub fn identify(&self, records: &mut [Record]) -> StoreResult<Vec<Option<Key>>> {
        let known = &Default::default();
        let (slice, mut tasks) =
            (Slice { work: *self, known, looks_first: true }, records.iter_mut().map(Task::new).collect::<Vec<_>>());
        let found = self.database.persist(self.stop, || {
            self.database
                .transaction(|store| slice.resolve(store, &mut tasks).and_then(|_| slice.fetch(store, &mut tasks)))
        });
        match found {
            Ok(found) => Ok(found.into_iter().map(|stored| stored.map(|stored| stored.identity)).collect()),
            Err(Setback::Store(error)) => Err(error),
            Err(Setback::Refused(problem)) if records.len() == 1 => Err(StoreError::Refused(problem.reason)),
            Err(Setback::Refused(_)) => {
                let (earlier, later) = records.split_at_mut(records.len() / 2);
                Ok([self.identify(earlier)?, self.identify(later)?].concat())
            }
        }
    }
}
