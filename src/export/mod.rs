//! Runs a descriptor backwards: stored rows become elements, and elements a file.
//!
//! A [`Blueprint`] says where each value goes. As on the way in, only the last step knows the format.

mod blueprint;
mod build;
mod changed;
mod element;
mod json;
mod output;
mod read;
mod rows;
mod select;
mod template;
mod walk;
mod xml;

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::common::{Error, Word};
use crate::descriptor::{Format, Pipeline};
use element::{Element, Speller};

pub use blueprint::{Blueprint, Style};
pub use changed::Changed;
pub use output::{Output, Whole};

pub use select::Choice;
pub use template::Template;
pub use walk::Walk;

/// What the file is to be like.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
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

impl Layout {
    /// Takes from a file's name what has not been said.
    pub fn follow(&mut self, name: &str) {
        self.is_gzipped |= name.to_ascii_lowercase().ends_with(".gz");
        self.format = self.format.or(crate::parser::format_by_extension(name));
    }

    /// What was asked for, or else what the pipeline reads. A template's may be none of them.
    pub fn format(&self, pipeline: &Pipeline) -> Option<Format> {
        match &self.template {
            Some(template) => self.format.or(template.format()),
            None => self.format.or(Some(blueprint::own_format(pipeline))),
        }
    }

    pub fn style(&self, pipeline: &Pipeline) -> Style {
        self.format(pipeline)
            .filter(|_| self.template.is_none())
            .map_or(Style::Names, |format| Style::of(pipeline, format))
    }

    pub fn extension(&self, pipeline: &Pipeline) -> String {
        format!("{}{}", self.format(pipeline).map_or("txt", Format::word), if self.is_gzipped { ".gz" } else { "" })
    }

    pub fn sink<'b>(
        &'b self,
        blueprint: &'b Blueprint<'b>,
        out: &'b mut Output,
        temp: &Path,
    ) -> Result<Box<dyn Sink<'b> + 'b>, Error> {
        let (pipeline, indent) = (blueprint.pipeline, self.indent.map(usize::from));
        let speller = Speller::of(pipeline);
        Ok(match (&self.template, self.format(pipeline)) {
            (Some(template), format) => Box::new(template.sink(pipeline, format, self.is_raw, out)?),
            (_, Some(Format::Xml)) => Box::new(xml::Xml::new(&pipeline.export, speller, indent, out)),
            (_, Some(Format::Json)) => {
                Box::new(json::Document::new(speller, indent, blueprint.has_named_records(), out))
            }
            (_, Some(Format::Jsonl)) => Box::new(json::Lines::new(speller, blueprint.has_named_records(), out)),
            (_, format) => Box::new(rows::Table::new(
                blueprint,
                format == Some(Format::Xlsx),
                self.is_raw,
                out as &mut (dyn Write + Send),
                temp,
            )?),
        })
    }
}
