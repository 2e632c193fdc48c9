//! Drafts a descriptor from a file: first where its records are, then what they hold.

mod fields;
mod key;
mod names;
mod profile;
mod routes;
mod stats;
mod writer;

use std::path::Path;

use crate::common::Error;
use crate::db::TableInfo;
use profile::FileProfile;

/// `given` are keys of `[source]`. With a table, the main kind of record is mapped onto it.
pub fn draft(file: &Path, given: Vec<(String, String)>, table: Option<&TableInfo>) -> Result<String, Error> {
    Ok(writer::write(&FileProfile::read(file, &given)?, given, table))
}
