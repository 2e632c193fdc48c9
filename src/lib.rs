//! Bulk import of catalogue files into SQLite and PostgreSQL that accounts for every record.
//!
//! An [`Engine`] loads a [`Pipeline`], which makes an [`Import`]. Its [`Handle`] follows and cancels it.
//!
//! ```
//! # let home = tempfile::tempdir()?;
//! let engine = impex::Engine::new(home.path())?;
//! let import = engine.pipeline("products")?.import(["pipelines/samples/products.xml"]).mode(impex::Mode::Update);
//! let handle = import.handle();
//!
//! let report = std::thread::scope(|scope| {
//!     let run = scope.spawn(|| import.run());
//!     while !run.is_finished() {
//!         match handle.progress() {
//!             Some(progress) if progress.records > 1_000_000 => handle.cancel(),
//!             _ => std::thread::sleep(std::time::Duration::from_millis(20)),
//!         }
//!     }
//!     run.join().expect("a run does not panic")
//! })?;
//! assert_eq!((report.status(), report.records().inserted), (impex::Status::Success, 5));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`extension`] puts your own code into a pipeline. The default feature `service` adds `impex serve` to [`cli`].

#![cfg_attr(not(feature = "service"), allow(dead_code, unused_imports))]

mod api;
mod assets;
mod bulk;
pub mod cli;
mod configuration;
mod descriptor;
mod draft;
mod engine;
mod error;
mod export;
mod expression;
pub mod extension;
#[cfg(test)]
mod fuzz;
mod history;
mod home;
mod host;
mod journal;
mod ledger;
mod lock;
mod log;
mod mode;
mod notify;
mod path;
mod plan;
mod problem;
mod progress;
mod record;
mod report;
mod resource;
mod schema;
#[cfg(feature = "service")]
mod service;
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

pub use api::{Error, Import, Pipeline, Report};
pub use engine::{Engine, Handle};
pub use mode::{Mode, Outcome};
pub use progress::Progress;
pub use report::{Records, Status};
use words::words;
