//! Reads the journal as the changes of records.

mod changes;
mod describe;
mod diff;
mod search;

pub use changes::{ChangeReader, Cursor, StreamedChange};
pub use diff::for_each_change;
pub use search::{Event, search};
