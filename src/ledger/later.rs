//! The runs that have worked on a pipeline's tables after some run.

use std::collections::BTreeSet;

use super::RunId;
use super::journal::{self, After, PageId};
use super::runs::{self, History, StoredRun};
use crate::common::DbResult;
use crate::db::Connection;
use crate::descriptor::TableName;

pub struct LaterWork {
    /// The oldest first.
    pub runs: Vec<StoredRun>,
    /// Of all runs, since one may reach these tables through a cascade.
    pub pages: Vec<(PageId, RunId)>,
}

impl LaterWork {
    /// `own` is the run that asks.
    pub fn find(connection: &mut dyn Connection, after: After, own: RunId, tables: &[&TableName]) -> DbResult<Self> {
        let (After::Start(since) | After::End(since)) = after;
        let mut pages = journal::pages_after(connection, after)?;
        pages.retain(|(_, run)| *run != own);
        let mut ids: BTreeSet<RunId> = pages.iter().map(|(_, run)| *run).collect();
        ids.extend(runs::without_history_after(connection, since)?);
        // Without their schemas: a run too many only makes impex ask.
        let is_wanted =
            |name: &String| tables.iter().any(|table| table.name.eq_ignore_ascii_case(&TableName::parse(name).name));
        let mut later = Vec::new();
        for id in ids.into_iter().filter(|&id| id != own) {
            let found = runs::find(connection, id)?;
            later.extend(
                found.filter(|StoredRun { report, .. }| {
                    !report.only_reads() && report.counts.tables.keys().any(is_wanted)
                }),
            );
        }
        Ok(Self { runs: later, pages })
    }

    /// One whose changes are unknown.
    pub fn run_without_history(&self) -> Option<RunId> {
        self.runs.iter().find(|run| run.history != History::Kept).map(|run| run.id)
    }
}
