//! Streaming XML.
//!
//! A record may lie inside another one, as a price list's entries do. The outer record must come first and be whole,
//! yet some of it may follow a million inner ones. So each level of nesting has a scanner of its own on the file,
//! and their records are merged by where they start.

mod element;
mod rejects;
mod scanner;

use encoding_rs::Encoding;
use quick_xml::events::Event;

use super::window::Window;
use super::{Batch, Reader, Source, SourceError, Unread};
use crate::path::Route;
use scanner::Scanner;

pub use rejects::copy_refused;

pub struct XmlReader<'a> {
    scanners: Vec<Scanner<'a>>,
}

impl<'a> XmlReader<'a> {
    pub fn open(source: Source<'a>) -> Result<Self, SourceError> {
        let mut routes: Vec<Route> = Vec::new();
        for table in source.pipeline.roots.iter().map(|&root| &source.pipeline.tables[root]) {
            let message =
                || format!("this is XML, but the table `{}` has no `at` to say where its records are", table.name);
            routes.extend(table.at.as_ref().and_then(|at| at.routes()).ok_or_else(|| source.error(None, message()))?);
        }
        let encoding = encoding(source)?;
        let levels = 0..=routes.iter().map(|route| nesting(route, &routes)).max().unwrap_or(0);
        let scanners =
            levels.map(|level| Ok(Scanner::new(source, Window::open(source, encoding)?, routes.clone(), level)));
        Ok(Self { scanners: scanners.collect::<Result<_, _>>()? })
    }
}

impl Reader for XmlReader<'_> {
    fn fill(&mut self, batch: &mut Batch) -> Result<bool, SourceError> {
        self.scanners.iter_mut().for_each(Scanner::start_batch);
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

    fn unread(&mut self) -> Unread {
        self.scanners[0].take_unread()
    }
}

/// How many records can enclose one on this route.
fn nesting(route: &Route, routes: &[Route]) -> usize {
    let encloses = |outer: &Route| outer.iter().zip(route).all(|(a, b)| a.is_none() || b.is_none() || a == b);
    (0..route.len()).filter(|&depth| routes.iter().any(|outer| outer.len() == depth && encloses(outer))).count()
}

/// The descriptor's encoding, else the declared one. A byte order mark beats both.
fn encoding(source: Source<'_>) -> Result<Option<&'static Encoding>, SourceError> {
    if source.pipeline.source.encoding.is_some() {
        return Ok(source.pipeline.source.encoding);
    }
    let mut buffer = Vec::new();
    let mut reader = quick_xml::Reader::from_reader(Window::open(source, None)?);
    let Ok(Event::Decl(declaration)) = reader.read_event_into(&mut buffer) else { return Ok(None) };
    let Some(Ok(label)) = declaration.encoding() else { return Ok(None) };
    let unknown = || source.error(1, format!("unknown encoding `{label}`; name the real one in `source.encoding`"));
    // A declaration that was legible up to here is not in UTF-16, whatever it says.
    Ok(Some(Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)?.output_encoding()))
}
