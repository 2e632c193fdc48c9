//! The records that have changed since some run, by the journal.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use crate::common::Error;
use crate::db::Connection;
use crate::descriptor::{Pipeline, TableName};
use crate::ledger::runs::{self, Filter, History};
use crate::ledger::{RunId, RunKind, journal};
use crate::model::Value;

/// Sorted hashes of tables and keys. A collision would add a record, and never cost one.
pub struct ChangedKeys(Vec<u64>);

impl ChangedKeys {
    pub fn since(connection: &mut dyn Connection, since: RunId, pipeline: &Pipeline) -> Result<Self, Error> {
        if runs::find(connection, since)?.is_none() {
            return Err(Error::Usage(format!("--since: there is no run {since}; `impex runs` lists them")));
        }
        for run in runs::list(connection, &Filter { pipeline: Some(&pipeline.name), ..Filter::default() }, i64::MAX)? {
            let is_writer = !run.report.dry_run && run.report.kind != RunKind::Export;
            if run.id > since && is_writer && run.history != History::Kept {
                let cause = format!("run {} has no history, so its changes are unknown", run.id);
                return Err(Error::Precondition(format!("{cause}; export without --since")));
            }
        }
        let mut hashes = Vec::new();
        for id in journal::pages_after(connection, since)? {
            let page = journal::read(connection, id)?;
            hashes.extend(page.records.iter().map(|record| hash(&page.tables[record.table].name, record.key.iter())));
        }
        hashes.sort_unstable();
        Ok(Self(hashes))
    }

    pub fn contains<'v>(&self, table: &TableName, key: impl Iterator<Item = &'v Value>) -> bool {
        self.0.binary_search(&hash(&table.to_string(), key)).is_ok()
    }
}

fn hash<'v>(table: &str, key: impl Iterator<Item = &'v Value>) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    table.hash(&mut hasher);
    for part in key.filter(|part| !part.is_null()) {
        part.hash(&mut hasher);
    }
    hasher.finish()
}
