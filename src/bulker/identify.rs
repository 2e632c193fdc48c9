//! Finds the stored rows that records name, and writes nothing.

use super::error::WriteError;
use super::pending::PendingRecord;
use super::targets::TargetCache;
use super::{fetch, resolve};
use crate::common::{DbError, DbResult};
use crate::context::{PassContext, RunContext};
use crate::db::DbTransaction;
use crate::model::Key;
use crate::plan::Record;

/// For each record, the identity of its row. The records must be in DELETE, so that only their keys are resolved.
pub fn identify(context: &PassContext<'_>, records: &mut [Record]) -> DbResult<Vec<Option<Key>>> {
    let RunContext { database, cancel_token, .. } = context.run;
    let mut batch: Vec<_> = records.iter_mut().map(PendingRecord::new).collect();
    let mut fetch = |tx: &mut DbTransaction<'_>| {
        resolve::references(context, &mut TargetCache::default(), tx, &mut batch)?;
        fetch::stored_records(context, tx, &mut batch, true)
    };
    match database.retry(cancel_token, || database.transaction(&mut fetch)) {
        Ok(found) => Ok(found.into_iter().map(|stored| Some(stored?.identity)).collect()),
        Err(WriteError::Db(error)) => Err(error),
        Err(WriteError::Refused(problem)) if records.len() == 1 => Err(DbError::Refused(problem.reason)),
        Err(WriteError::Refused(_)) => {
            let (earlier, later) = records.split_at_mut(records.len() / 2);
            Ok([identify(context, earlier)?, identify(context, later)?].concat())
        }
    }
}
