//! A bulker thread: it gathers the validators' messages into commits.
//!
//! It never waits for a message within a transaction: it would hold locks in a deadlock that no database can see.

use std::time::{Duration, Instant};

use flume::RecvTimeoutError;

use super::Bulker;
use crate::common::Error;
use crate::config::Log;
use crate::context::{Advance, RoundRobinReceiver, Validated};

/// How long a bulker waits for more before it commits what it has.
const LINGER: Duration = Duration::from_secs(1);
/// Commits double from this size, so that the database need not wait for a full one to start its work.
const FIRST_COMMIT_RECORDS: usize = 10_000;

/// `refused` is how many records the run had refused before its threads started.
pub fn run(
    mut bulker: Bulker<'_>,
    mut input: RoundRobinReceiver<Validated>,
    mut refused: u64,
    log: &Log,
) -> Result<(), Error> {
    let context = bulker.context;
    let settings = &context.settings;
    let max_errors = settings.max_errors.unwrap_or(u64::MAX);
    let max_records = settings.batch_size * settings.commit_size;
    // The other half of the budget lets the earlier stages work ahead meanwhile.
    let max_bytes = settings.buffer_bytes / 2 / settings.bulkers;
    let mut record_limit = if context.order.is_free { max_records.min(FIRST_COMMIT_RECORDS) } else { max_records };
    let mut is_last = false;
    while !is_last && refused.max(context.refused()) <= max_errors {
        let mut parts = Vec::new();
        let mut permits = Vec::new();
        let mut records = 0;
        let mut bytes = 0;
        let mut advance = Advance::default();
        let mut deadline = None;
        while !is_last && records < record_limit && bytes < max_bytes && permits.len() < max_records {
            let mut part = match input.receive(deadline) {
                Ok(part) => part,
                Err(ended) => {
                    is_last = ended == RecvTimeoutError::Disconnected;
                    break;
                }
            };
            let allowed = usize::try_from(max_errors.saturating_sub(refused)).unwrap_or(usize::MAX);
            if let Some(&last) = part.refused.get(allowed) {
                part.records.retain(|header| header.number <= last);
                is_last = true;
            }
            refused += part.refused.len() as u64;
            bytes += part.permit.bytes;
            advance.records += part.advance.records;
            advance.bytes += part.advance.bytes;
            records += part.records.count();
            parts.push(part.records);
            permits.push(part.permit);
            deadline.get_or_insert_with(|| Instant::now() + LINGER);
        }
        if records > 0 {
            bulker.commit(&parts)?;
            tracing::debug!("committed {records} records");
            record_limit = max_records.min(record_limit.saturating_mul(2));
        }
        log.advance(advance.records, advance.bytes);
    }
    if refused.max(context.refused()) > max_errors { Err(Error::TooManyErrors(max_errors)) } else { Ok(()) }
}
