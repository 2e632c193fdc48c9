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

pub use cancel::CancelToken;
pub use db_error::{AsDbError, DbError, DbResult};
pub use diagnostic::{Diagnostic, Diagnostics, Origin};
pub use error::{Error, FileContext, SourceError};
pub use fail_point::fail_point;
pub use home::{DEFAULT_UNIT, Home};
pub use keyword::Keyword;
pub use progress::{Progress, ProgressCell};
pub use resource::{Claim, HolderId, Resource};
pub use tally::{MAX_NAMES, Tally};
pub use text::{count_of, format_table, one_line, printable, suggest, wildcard_matcher, with_commas};
