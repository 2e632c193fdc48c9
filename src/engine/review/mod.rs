//! Review: what a person is shown of the runs and records that are held, and what they decide.

mod changes;
mod held_run;
mod summary;
mod view;

use crate::common::DbResult;
use crate::db::{Database, migrations};
use crate::ledger::holds::{self, Backlog};

pub use super::request::Selection;
pub use changes::ChangeFormat;
pub use held_run::{HeldRun, not_waiting};
pub use summary::{ChangeSummary, SummaryBuilder};
pub use view::{Review, list};

pub const CHANGES_FILE: &str = "changes.jsonl";

/// What waits of each run, the oldest first. Nothing does in the ledger of an earlier release.
pub fn backlog(database: &Database) -> DbResult<Vec<Backlog>> {
    database.read(
        |connection| if migrations::is_current(connection)? { holds::backlog(connection) } else { Ok(Vec::new()) },
    )
}
