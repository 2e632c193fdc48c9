//! Reads the journal as the changes of records.

mod describe;
mod diff;
mod search;

pub use diff::for_each_change;
pub use search::{Event, search};
