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

use super::recognition::fitting_pipeline;
use crate::common::Error;
use crate::config::InputLimits;
use crate::descriptor::{Catalog, Format, SourceOptions};
use crate::parser::Unpacker;
use profile::FileProfile;

pub use existing::ExistingTable;

pub struct Draft {
    pub text: String,
    /// What its user has to know before the first run. Its comments say the same.
    pub notices: Vec<String>,
}

/// What a draft starts from.
#[derive(Clone, Copy)]
pub enum Basis<'a> {
    /// The pipeline that fits the file, if one does.
    Pipelines(Catalog<'a>),
    /// The main kind of record is mapped onto it.
    Table(&'a ExistingTable),
    FileAlone,
}

/// `given` are keys of `[source]`.
pub fn draft(file: &Path, given: Vec<(String, String)>, basis: Basis<'_>) -> Result<Draft, Error> {
    let mut options = SourceOptions::default();
    for (key, value) in &given {
        options.set(key, value).map_err(|remedy| Error::Usage(format!("--source {key}={value}: {remedy}")))?;
    }
    let unpacker = Unpacker { temp: &std::env::temp_dir(), limits: InputLimits::default(), options: &options };
    let original = unpacker.locate(file, file.display().to_string())?;
    if let Basis::Pipelines(catalog) = basis
        && let Some(pipeline) = fitting_pipeline(&original, &options, catalog, unpacker.temp)
    {
        let name = &original.name;
        let has_rows = original.format.is_some_and(Format::has_rows);
        let pipeline = match pipeline.source.rows.as_ref().filter(|_| has_rows) {
            Some(for_rows) => catalog.named(for_rows)?.compile()?,
            None => pipeline,
        };
        let notice = format!(
            "the pipeline `{}` reads {name}, so the draft extends it; --from-scratch drafts a new one",
            pipeline.name
        );
        return Ok(Draft { text: writer::write_extension(name, &pipeline, &given), notices: vec![notice] });
    }
    let profile = FileProfile::read(&original, given, &unpacker)?;
    let (text, about_table) = writer::write(&profile, if let Basis::Table(table) = basis { Some(table) } else { None });
    Ok(Draft { text, notices: [profile.notices, about_table].concat() })
}
