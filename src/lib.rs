//! Bulk import of catalogue files into SQLite and PostgreSQL. `docs/architecture.md` is the map.

mod assets;
mod bulk;
pub mod cli;
mod descriptor;
mod engine;
mod error;
mod expression;
mod history;
mod home;
mod journal;
mod ledger;
mod lock;
mod log;
mod path;
mod plan;
mod problem;
mod record;
mod report;
mod schema;
mod settings;
mod source;
mod stop;
mod store;
mod tally;
mod tree;
mod undo;
mod validate;
mod value;
mod words;

use words::words;
