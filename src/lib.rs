//! Bulk import of catalogue files into SQLite and PostgreSQL. `docs/architecture.md` is the map.

mod bulk;
pub mod cli;
mod descriptor;
mod engine;
mod ledger;
mod log;
mod report;
mod schema;
mod error;
mod expression;
mod home;
mod path;
mod plan;
mod problem;
mod record;
mod settings;
mod source;
mod store;
mod tree;
mod validate;
mod value;
mod words;

use words::words;
