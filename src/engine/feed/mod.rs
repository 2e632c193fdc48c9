//! Feeds: imports and exports in order, with their addresses and their schedule.

mod attempt;
mod check;
mod definition;
mod import_step;
mod lateness;
mod report;
mod run;
mod schedule;
mod session;
mod step;
mod view;

pub use attempt::approved_runs;
pub use check::{StepCheck, check, check_pipelines};
pub use definition::Feed;
pub use lateness::watch_lateness;
pub use run::run;
pub use session::{FeedOptions, FeedSession, Trigger};
pub use view::{FeedView, list};
