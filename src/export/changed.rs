//! The records that history has after some run.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use crate::common::Error;
use crate::db::Connection;
use crate::descriptor::{Pipeline, TableName};
use crate::ledger::runs::{self, Filter, History};
use crate::ledger::{RunId, RunKind, journal};
use crate::model::Value;

/// Hashes of tables and keys, in order. A collision would add a record, and never cost one.
pub struct Changed(Vec<u64>);

impl Changed {
    pub fn since(connection: &mut dyn Connection, run: RunId, pipeline: &Pipeline) -> Result<Self, Error> {
        if runs::find(connection, run)?.is_none() {
            return Err(Error::Usage(format!("--since: there is no run {run}; `impex runs` lists them")));
        }
        let of_pipeline =
            runs::list(connection, &Filter { pipeline: Some(&pipeline.name), ..Filter::default() }, i64::MAX)?;
        let mut later = of_pipeline
            .iter()
            .filter(|later| later.id > run && !later.report.dry_run && later.report.kind != RunKind::Export);
        if let Some(blind) = later.find(|later| later.history != History::Kept) {
            return Err(Error::Precondition(format!(
                "run {} has no history, so its changes are unknown; export without --since",
                blind.id
            )));
        }
        let mut hashes = Vec::new();
        for id in journal::pages_after(connection, run)? {
            let page = journal::read(connection, id)?;
            hashes.extend(page.records.iter().map(|record| hash(&page.tables[record.table].name, record.key.iter())));
        }
        hashes.sort_unstable();
        Ok(Self(hashes))
    }

    pub fn has<'v>(&self, table: &TableName, key: impl Iterator<Item = &'v Value>) -> bool {
        self.0.binary_search(&hash(&table.to_string(), key)).is_ok()
    }
}

fn hash<'v>(table: &str, key: impl Iterator<Item = &'v Value>) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    table.hash(&mut hasher);
    key.filter(|part| !part.is_null()).for_each(|part| part.hash(&mut hasher));
    hasher.finish()
}
