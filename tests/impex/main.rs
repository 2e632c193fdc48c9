//! End-to-end tests: the binary, on SQLite and on a PostgreSQL of the tests' own. One binary, so that it links once.

mod accounting;
mod assets;
mod csv_files;
mod descriptors;
mod existing_tables;
mod intershop;
mod json_files;
mod model;
mod modes;
mod outages;
mod packed_files;
mod pies;
mod readme;
mod references;
mod row_pipelines;
mod settings;
mod support;
mod xml_files;
