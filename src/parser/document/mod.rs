//! Streaming XML and JSON, which both come down to nested elements.
//!
//! A record may lie inside another one, as a price list's entries do. The outer record must come first and be whole,
//! yet some of it may follow a million inner ones. So each level of nesting has a scanner of its own on the file,
//! and their records are merged by where they start.

mod json;
mod outline;
mod rejects;
mod scanner;
mod xml;

use compact_str::CompactString;

use super::replay_buffer::ReplayBuffer;
use super::{FileSummary, Reader, Source};
use crate::common::SourceError;
use crate::descriptor::Format;
use crate::model::Problem;
use crate::model::path::Route;
use crate::model::tree::{NodeId, Tree};
use crate::plan::RecordBatch;
use scanner::Scanner;

pub use json::TEXT_MEMBER;
pub use outline::{Outline, outline};
pub use rejects::copy_refused;

/// The start of an element.
struct Tag {
    name: CompactString,
    /// Whether no [`Next::End`] belongs to it.
    is_empty: bool,
    offset: u64,
    line: u32,
}

enum Next {
    Tag(Tag),
    End,
    Eof,
}

/// A format's elements. A method that takes a tag takes the one that was read last.
trait Elements {
    fn offset(&self) -> u64;

    fn line(&mut self) -> u32;

    /// The next tag, passing over text, and forgetting what lies before it.
    fn next(&mut self) -> Result<Next, SourceError>;

    /// Adds an element and its attributes, and leaves its content to the caller.
    fn add_start(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> NodeId;

    /// Adds an element with all that is in it.
    fn add_element(&mut self, tag: &Tag, parent: Option<NodeId>, tree: &mut Tree) -> Result<NodeId, SourceError>;

    /// The first fault since the last call that spoils a record but not the file.
    fn take_fault(&mut self) -> Option<Box<Problem>>;
}

fn breaks_off(name: &str, line: u32) -> String {
    format!("the file breaks off inside `{name}` of line {line}; get the whole file and run it again")
}

fn too_deep(source: Source<'_>) -> String {
    format!(
        "elements are nested more than {} deep; look for ones that are not closed, or raise MaxDepth",
        source.limits.depth
    )
}

pub struct DocumentReader<'a> {
    scanners: Vec<Scanner<'a>>,
}

impl<'a> DocumentReader<'a> {
    pub fn open(source: Source<'a>) -> Result<Self, SourceError> {
        let is_xml = source.input.format == Format::Xml;
        let mut routes: Vec<Route> = Vec::new();
        for table in source.pipeline.roots.iter().map(|&root| &source.pipeline.tables[root]) {
            let message =
                || format!("this is XML, but the table `{}` has no `at` to say where its records are", table.name);
            // Without `at`, each of JSON's outermost values is a record.
            let own = table.at.as_ref().map_or((!is_xml).then(|| vec![Route::new()]), |at| at.routes());
            routes.extend(own.ok_or_else(|| source.error(None, message()))?);
        }
        let scanner = |level| {
            Ok(Scanner::new(source, elements(source, routes.iter().any(Vec::is_empty))?, routes.clone(), level))
        };
        let levels = 0..=routes.iter().map(|route| nesting(route, &routes)).max().unwrap_or(0);
        Ok(Self { scanners: levels.map(scanner).collect::<Result<_, _>>()? })
    }
}

impl Reader for DocumentReader<'_> {
    fn fill(&mut self, batch: &mut RecordBatch) -> Result<bool, SourceError> {
        self.scanners.iter_mut().for_each(|scanner| scanner.start_batch(batch));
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
        std::mem::take(&mut self.scanners[0].summary)
    }
}

fn elements(source: Source<'_>, roots_are_records: bool) -> Result<Box<dyn Elements + '_>, SourceError> {
    Ok(match source.input.format {
        Format::Xml => Box::new(xml::Xml::new(source, open_buffer(source)?)),
        _ => Box::new(json::Json::new(source, open_buffer(source)?, roots_are_records)),
    })
}

fn open_buffer(source: Source<'_>) -> Result<ReplayBuffer<'_>, SourceError> {
    match source.pipeline.source.encoding {
        None if source.input.format == Format::Xml => ReplayBuffer::open(source, xml::declared_encoding(source)?),
        encoding => ReplayBuffer::open(source, encoding),
    }
}

/// How many records can enclose one on this route.
fn nesting(route: &Route, routes: &[Route]) -> usize {
    let encloses = |outer: &Route| outer.iter().zip(route).all(|(a, b)| a.is_none() || b.is_none() || a == b);
    (0..route.len()).filter(|&depth| routes.iter().any(|outer| outer.len() == depth && encloses(outer))).count()
}
