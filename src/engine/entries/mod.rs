//! Entries: single records that are posted to the inbox, and applied in batches.

mod parse;
mod pipelines;
mod validator;
mod worker;

pub use validator::{EntryValidator, PostedEntry, store_entries};
pub use worker::EntryWorker;
