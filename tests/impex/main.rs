//! End-to-end tests: the binary, on SQLite and on a PostgreSQL of the tests' own. One binary, so that it links once.

mod accounting;
mod assets;
mod atomic;
mod cancel;
mod csv_files;
mod descriptors;
mod existing_tables;
mod history;
mod intershop;
mod json_files;
mod locks;
mod model;
mod modes;
mod outages;
mod packed_files;
mod pies;
mod preview;
mod prune;
mod readme;
mod recovery;
mod references;
mod row_pipelines;
mod settings;
mod support;
mod undo;
mod xml_files;
