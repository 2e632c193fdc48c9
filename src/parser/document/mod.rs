//! Streaming XML and JSON, which both come down to nested elements.
//!
//! A record may lie inside another one, as a price list's entries do. The outer record must come first and be whole,
//! yet some of it may follow a million inner ones. So each level of nesting has a scanner of its own on the file,
//! and their records are merged by where they start.

mod doctype;
mod json;
mod outline;
mod plain;
mod rejects;
mod remarks;
mod routes;
mod scanner;
#[cfg(test)]
mod tests;
mod xml;
mod xsd;

use compact_str::CompactString;

use super::replay_buffer::ReplayBuffer;
use super::{FileSummary, Reader, Source};
use crate::common::SourceError;
use crate::descriptor::Format;
use crate::model::Problem;
use crate::model::notice::Notice;
use crate::model::path::Route;
use crate::model::tree::{NodeId, Tree};
use crate::plan::RecordBatch;
use json::Json;
use routes::nesting;
use scanner::Scanner;
use xml::{Xml, declared_encoding};

pub use json::TEXT_MEMBER;
pub use outline::{Outline, outline};
pub use rejects::copy_refused;
pub use xsd::{SchemaChecker, check_schema};

/// The start of an element.
struct Tag {
    name: CompactString,
    /// Whether no [`Token::End`] belongs to it.
    is_empty: bool,
    offset: u64,
    line: u32,
}

enum Token {
    Tag(Tag),
    End,
    Eof,
}

/// A format's elements. A method that takes a tag takes the one that was read last.
trait Elements {
    fn offset(&self) -> u64;

    fn line(&mut self) -> u32;

    /// The next tag, passing over text, and forgetting what lies before it.
    fn next(&mut self) -> Result<Token, SourceError>;

    /// Whether the element is known to hold no others.
    fn is_leaf(&self, tag: &Tag) -> bool {
        tag.is_empty
    }

    /// Adds an element and its attributes, and leaves its content to the caller.
    fn add_start(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> NodeId;

    /// Adds an element with all that is in it.
    fn add_element(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> Result<NodeId, SourceError>;

    /// The first fault since the last call that spoils a record but not the file.
    fn take_fault(&mut self) -> Option<Box<Problem>>;

    /// What it has to say about the whole file, once that is read.
    fn notices(&self) -> Vec<Notice> {
        Vec::new()
    }
}

fn breaks_off(name: &str, line: u32) -> String {
    format!("the file breaks off inside `{name}` of line {line}; get the whole file and run it again")
}

fn too_deep(source: Source<'_>) -> String {
    let limit = source.limits.depth;
    format!("elements are nested more than {limit} deep; look for ones that are not closed, or raise MaxDepth")
}

pub struct DocumentReader<'a> {
    scanners: Vec<Scanner<'a>>,
    rename: &'a [(String, String)],
}

impl<'a> DocumentReader<'a> {
    pub fn open(source: Source<'a>) -> Result<Self, SourceError> {
        let routes = record_routes(source)?;
        let roots_are_records = routes.iter().any(Vec::is_empty);
        let deepest = routes.iter().map(|route| nesting(route, &routes)).max().unwrap_or(0);
        let scanner = |level| Ok(Scanner::new(source, elements(source, roots_are_records)?, routes.clone(), level));
        let scanners = (0..=deepest).map(scanner).collect::<Result<_, _>>()?;
        Ok(Self { scanners, rename: &source.pipeline.source.rename })
    }
}

impl Reader for DocumentReader<'_> {
    fn fill(&mut self, batch: &mut RecordBatch) -> Result<bool, SourceError> {
        batch.tree.names.rename(self.rename);
        for scanner in &mut self.scanners {
            scanner.start_batch(batch);
        }
        while !batch.is_full() {
            let starts = self.scanners.iter_mut().filter_map(|scanner| Some((scanner.next_start()?, scanner)));
            match starts.min_by_key(|(start, _)| *start) {
                Some((_, scanner)) => scanner.read_record(batch)?,
                // An inner scanner may have run into a break long ago, while whole outer records were still to come.
                None => return self.scanners.iter().find_map(Scanner::error).map_or(Ok(false), Err),
            }
        }
        Ok(true)
    }

    fn summary(&mut self) -> FileSummary {
        let notices = self.scanners.iter().flat_map(Scanner::notices).collect();
        FileSummary { notices, ..std::mem::take(&mut self.scanners[0].summary) }
    }
}

fn record_routes(source: Source<'_>) -> Result<Vec<Route>, SourceError> {
    let mut routes = Vec::new();
    for table in source.pipeline.roots.iter().map(|&root| &source.pipeline.tables[root]) {
        let own = match &table.at {
            Some(at) => at.routes(),
            None if source.input.format == Format::Xml => None,
            // Without `at`, each of JSON's outermost values is a record.
            None => Some(vec![Route::new()]),
        };
        let message = || {
            format!(
                "this is XML, but the table `{}` has no `at` to say where its records are; choose a pipeline that reads XML",
                table.name
            )
        };
        routes.extend(own.ok_or_else(|| source.error(None, message()))?);
    }
    Ok(routes)
}

/// None unless the file is XML.
pub fn root_name(source: Source<'_>) -> Option<CompactString> {
    let mut elements = (source.input.format == Format::Xml).then(|| elements(source, false))?.ok()?;
    if let Ok(Token::Tag(root)) = elements.next() { Some(root.name) } else { None }
}

fn elements(source: Source<'_>, roots_are_records: bool) -> Result<Box<dyn Elements + '_>, SourceError> {
    Ok(match source.input.format {
        Format::Xml => Box::new(Xml::new(source, open_buffer(source)?)),
        _ => Box::new(Json::new(source, open_buffer(source)?, roots_are_records)),
    })
}

fn open_buffer(source: Source<'_>) -> Result<ReplayBuffer<'_>, SourceError> {
    match source.pipeline.source.encoding {
        None if source.input.format == Format::Xml => ReplayBuffer::open(source, declared_encoding(source)?),
        encoding => ReplayBuffer::open(source, encoding),
    }
}
