//! What every layer uses: errors, names, and small helpers that know nothing of records.

mod cancel;
mod db_error;
mod diagnostic;
mod error;
mod fail_point;
mod home;
pub mod host;
mod keyword;
mod progress;
mod resource;
mod tally;
mod text;

pub use cancel::Stop;
pub use db_error::{FromStore, StoreError, StoreResult};
pub use diagnostic::{Mistake, Mistakes};
pub use error::{Error, OnFile, SourceError};
pub use fail_point::fault_point;
pub use home::{DEFAULT_UNIT, Home};
pub use keyword::Word;
pub(crate) use keyword::words;
pub use progress::{Gauge, Progress};
pub use resource::{Claim, Resource};
pub use tally::{MAX_NAMES, Tally};
pub use text::{printable, suggest};
