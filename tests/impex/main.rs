//! End-to-end tests: the binary, on SQLite and on a PostgreSQL of the tests' own. One binary, so that it links once.

mod accounting;
mod csv_files;
mod descriptors;
mod existing_tables;
mod intershop;
mod model;
mod modes;
mod outages;
mod readme;
mod references;
mod settings;
mod support;
mod xml_files;
