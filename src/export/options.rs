//! The format and the encoding of an export.

use std::io::Write;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::Sink;
use super::json::{JsonLinesSink, JsonSink};
use super::mapping::ExportMapping;
use super::output::{Output, Target};
use super::pending_rows::PendingRows;
use super::style::{Style, native_format};
use super::table::TableSink;
use super::template::Template;
use super::workbook::WorkbookSink;
use super::xml::XmlSink;
use crate::common::{Error, Keyword};
use crate::descriptor::{Format, Pipeline};
use crate::parser::format_by_extension;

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

impl OutputOptions {
    /// Takes from a file's name what has not been said.
    pub fn follow(&mut self, name: &str) {
        self.is_gzipped |= name.to_ascii_lowercase().ends_with(".gz");
        self.format = self.format.or(format_by_extension(name));
    }

    /// What was asked for, or else what the pipeline reads. A template may write none of the known formats.
    pub fn format(&self, pipeline: &Pipeline) -> Option<Format> {
        self.format.or(self.template.as_ref().map_or(Some(native_format(pipeline)), Template::format))
    }

    /// What was asked for, or else what the pipeline reads.
    pub fn encoding(&self, pipeline: &Pipeline) -> Result<&'static Encoding, Error> {
        let is_fixed = matches!(self.format(pipeline), Some(Format::Json | Format::Jsonl | Format::Xlsx));
        let Some(label) = &self.encoding else {
            return Ok(pipeline.source.encoding.filter(|_| !is_fixed && self.template.is_none()).unwrap_or(UTF_8));
        };
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) if !is_fixed || encoding == UTF_8 => Ok(encoding),
            Some(_) => Err(Error::Usage("JSON and xlsx have one encoding; leave out --encoding".into())),
            None => Err(Error::Usage("--encoding: use a name such as utf-8, utf-16le or windows-1252".into())),
        }
    }

    pub fn mapping<'a>(&self, pipeline: &'a Pipeline) -> ExportMapping<'a> {
        ExportMapping::new(pipeline, self.format(pipeline).filter(|_| self.template.is_none()))
    }

    pub fn extension(&self, pipeline: &Pipeline) -> String {
        format!("{}{}", self.format(pipeline).map_or("txt", Format::as_str), if self.is_gzipped { ".gz" } else { "" })
    }

    pub fn output(&self, pipeline: &Pipeline, target: Target) -> Result<Output, Error> {
        let encoding = self.encoding(pipeline)?;
        let format = self.format(pipeline);
        let mut out = Output::new(target, encoding, self.is_gzipped);
        out.has_character_references = format == Some(Format::Xml);
        // On import, only a byte order mark overrides the descriptor's encoding.
        let overrides = encoding == UTF_8 && pipeline.source.encoding.is_some_and(|declared| declared != UTF_8);
        if out.is_utf_16() || (overrides && format != Some(Format::Xlsx) && self.template.is_none()) {
            out.write_all("\u{feff}".as_bytes())?;
        }
        Ok(out)
    }

    pub fn sink<'a>(
        &'a self,
        mapping: &'a ExportMapping<'a>,
        out: &'a mut Output,
        temp: &Path,
    ) -> Result<Box<dyn Sink<'a> + 'a>, Error> {
        let pipeline = mapping.pipeline;
        let indent = self.indent.map(usize::from);
        Ok(match (&self.template, self.format(pipeline)) {
            (Some(template), format) => Box::new(template.sink(pipeline, format, self.is_raw, out)?),
            (_, Some(Format::Xml)) => Box::new(XmlSink::new(pipeline, indent, out)),
            (_, Some(Format::Json)) => Box::new(JsonSink::new(mapping, indent, out)),
            (_, Some(Format::Jsonl)) => Box::new(JsonLinesSink::new(mapping, out)),
            (_, Some(Format::Xlsx)) if mapping.style == Style::Names => {
                Box::new(WorkbookSink::new(pipeline, temp, out)?)
            }
            (_, format) => {
                Box::new(TableSink::new(mapping, PendingRows::new(pipeline, format, self.is_raw, temp)?, out))
            }
        })
    }
}
