//! Carries out runs: imports with their passes, undos, and the resumption of either.

mod budget;
mod clock;
mod import;
mod job;
mod pass;
mod prepare;
mod prune;
mod purge;
mod runs;
mod session;
mod stages;
mod undo;

use crate::error::Error;
use crate::history::RecordChange;
use crate::report::Report;
use crate::stop::Stop;
use crate::store::Address;

pub use import::{preview, run};
pub use job::{Amendments, Unfinished};
pub use prepare::Request;
pub use prune::PruneLimit;
pub use purge::purge;
pub use runs::{cancel, find, latest, open_ledger};
pub use undo::{UndoRequest, undo};

/// Where a run happens, and how its caller stays in touch with it.
pub struct Control<'a> {
    pub address: &'a Address,
    pub stop: &'a Stop,
    /// Whether to wait for locks that others hold.
    pub waits: bool,
    pub diff: Option<Diff<'a>>,
}

/// Gets each record's changes at the end of a dry run.
pub type Diff<'a> = &'a (dyn Fn(&RecordChange) -> Result<(), Error> + Sync);

/// There is a report whatever happens, and its counts are those of what has been committed.
pub type Ended = (Report, Result<(), Error>);

fn ended(mut report: Report, work: impl FnOnce(&mut Report) -> Result<(), Error>) -> Ended {
    let result = work(&mut report);
    result.as_ref().err().into_iter().for_each(|error| report.fail(error));
    (report, result)
}
