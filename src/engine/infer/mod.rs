//! Drafts a descriptor from a file: first where its records are, then what they hold.

mod existing;
mod fields;
mod key;
mod names;
mod profile;
mod routes;
mod stats;
mod words;
mod writer;
mod written;

use std::path::Path;

use crate::common::Error;
use profile::FileProfile;

pub use existing::ExistingTable;

pub struct Draft {
    pub text: String,
    /// What its user has to know before the first run. Its comments say the same.
    pub notices: Vec<String>,
}

/// `given` are keys of `[source]`. With a table, the main kind of record is mapped onto it.
pub fn draft(file: &Path, given: Vec<(String, String)>, table: Option<&ExistingTable>) -> Result<Draft, Error> {
    let profile = FileProfile::read(file, given)?;
    let (text, about_table) = writer::write(&profile, table);
    Ok(Draft { text, notices: [profile.notices, about_table].concat() })
}
