//! Runs a descriptor backwards: stored rows become elements, and elements a file.
//!
//! A [`ExportMapping`] says where each value goes. As on the way in, only the last step knows the format.

mod build;
mod changed;
mod element;
mod exporter;
mod filter;
mod json;
mod mapping;
mod output;
mod read;
mod rows;
mod template;
mod xml;

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::common::{Error, Keyword};
use crate::descriptor::{Format, Pipeline};
use element::{Element, ValueFormatter};

pub use changed::Changed;
pub use mapping::{ExportMapping, Style};
pub use output::{AtomicFile, Output};

pub use exporter::Exporter;
pub use filter::ExportFilter;
pub use template::Template;

/// What the file is to be like.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OutputOptions {
    pub format: Option<Format>,
    pub template: Option<Template>,
    /// Spaces for each level. Without it each record is one line.
    pub indent: Option<u8>,
    pub encoding: Option<String>,
    pub is_gzipped: bool,
    /// Whether CSV cells are left without a guard against formulas.
    pub is_raw: bool,
}

/// Takes a document's elements in order.
pub trait Sink<'b> {
    /// Starts an element that has more to come. The first one is the root.
    fn open(&mut self, element: Element<'b>) -> Result<(), Error>;

    fn add(&mut self, element: Element<'b>) -> Result<(), Error>;

    /// Closing the root completes the file.
    fn close(&mut self) -> Result<(), Error>;
}

impl OutputOptions {
    /// Takes from a file's name what has not been said.
    pub fn follow(&mut self, name: &str) {
        self.is_gzipped |= name.to_ascii_lowercase().ends_with(".gz");
        self.format = self.format.or(crate::parser::format_by_extension(name));
    }

    /// What was asked for, or else what the pipeline reads. A template's may be none of them.
    pub fn format(&self, pipeline: &Pipeline) -> Option<Format> {
        match &self.template {
            Some(template) => self.format.or(template.format()),
            None => self.format.or(Some(mapping::own_format(pipeline))),
        }
    }

    pub fn style(&self, pipeline: &Pipeline) -> Style {
        self.format(pipeline)
            .filter(|_| self.template.is_none())
            .map_or(Style::Names, |format| Style::of(pipeline, format))
    }

    pub fn extension(&self, pipeline: &Pipeline) -> String {
        format!("{}{}", self.format(pipeline).map_or("txt", Format::as_str), if self.is_gzipped { ".gz" } else { "" })
    }

    pub fn sink<'b>(
        &'b self,
        mapping: &'b ExportMapping<'b>,
        out: &'b mut Output,
        temp: &Path,
    ) -> Result<Box<dyn Sink<'b> + 'b>, Error> {
        let (pipeline, indent) = (mapping.pipeline, self.indent.map(usize::from));
        let formatter = ValueFormatter::of(pipeline);
        Ok(match (&self.template, self.format(pipeline)) {
            (Some(template), format) => Box::new(template.sink(pipeline, format, self.is_raw, out)?),
            (_, Some(Format::Xml)) => Box::new(xml::Xml::new(&pipeline.export, formatter, indent, out)),
            (_, Some(Format::Json)) => {
                Box::new(json::Document::new(formatter, indent, mapping.has_named_records(), out))
            }
            (_, Some(Format::Jsonl)) => Box::new(json::Lines::new(formatter, mapping.has_named_records(), out)),
            (_, format) => Box::new(rows::Table::new(
                mapping,
                format == Some(Format::Xlsx),
                self.is_raw,
                out as &mut (dyn Write + Send),
                temp,
            )?),
        })
    }
}
