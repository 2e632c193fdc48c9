//! Bulk import of catalogue files into SQLite, PostgreSQL, MariaDB and MySQL that accounts for every record.
//!
//! An [`Engine`] loads a [`Pipeline`], which makes an [`Import`] or an [`Export`]. The engine also makes a [`Resume`] or
//! an [`Undo`] of an earlier run. Each has a [`Handle`], which follows and cancels it. What a guard or a rule has held
//! is shown by a [`Review`], and decided by an [`Approve`] or a [`Discard`].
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

mod bulker;
pub mod cli;
mod common;
mod config;
mod context;
mod db;
mod descriptor;
mod engine;
mod export;
pub mod extension;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod ledger;
mod model;
mod parser;
mod plan;
#[cfg(feature = "service")]
mod service;
mod transfer;
mod validator;

pub use common::Progress;
pub use engine::api::{Approve, Discard, Error, Export, Import, Pipeline, Report, Resume, Review, Undo};
pub use engine::{Engine, Handle, PruneLimit};
pub use ledger::Records;
pub use model::{Mode, Outcome, Status};
