//! Finds the records of one nesting level, and keeps what the document said around them.

use smallvec::SmallVec;

use super::{Elements, Next, Tag, breaks_off, too_deep};
use crate::common::SourceError;
use crate::descriptor::Format;
use crate::model::Problem;
use crate::model::path::Route;
use crate::model::tree::{Layout, Mark, Name, NodeId, Tree};
use crate::model::unread::{write_path, write_step};
use crate::parser::{FileSummary, Source};
use crate::plan::{RawRecord, RecordBatch};

/// Where an element stands in relation to the records.
#[derive(Default)]
struct Place {
    depth: usize,
    is_record: bool,
    /// The routes that go on below it.
    onward: SmallVec<[usize; 8]>,
}

/// An open element on the way to records.
struct Ancestor {
    node: NodeId,
    before: Mark,
    place: Place,
}

enum State {
    Searching,
    At(Tag, Place),
    Ended,
    Failed(SourceError),
}

pub struct Scanner<'a> {
    source: Source<'a>,
    elements: Box<dyn Elements + 'a>,
    routes: Vec<Route>,
    /// How many records enclose the ones that this scanner reads.
    level: usize,
    state: State,
    ancestors: Vec<Ancestor>,
    /// The ancestors, and those earlier elements that a path can reach from a record.
    context: Tree,
    context_fault: Option<(usize, Box<Problem>)>,
    /// The names by which paths reach out of a record. None is `*`.
    outward: Vec<Option<Name>>,
    /// The records' parent in the current batch, while the context has not changed.
    grafted: Option<NodeId>,
    has_root: bool,
    pub summary: FileSummary,
}

impl<'a> Scanner<'a> {
    pub fn new(source: Source<'a>, elements: Box<dyn Elements + 'a>, routes: Vec<Route>, level: usize) -> Self {
        let paths = source
            .pipeline
            .tables
            .iter()
            .flat_map(|table| table.specs().flat_map(|s| &s.paths).chain(&table.at).chain(&table.count));
        let outward = paths.flat_map(|path| path.outward_names());
        let in_at = source.pipeline.roots.iter().flat_map(|&root| &source.pipeline.tables[root].at);
        Self {
            source,
            elements,
            routes,
            level,
            state: State::Searching,
            ancestors: Vec::new(),
            context: Tree::new(source.pipeline.names.clone()),
            context_fault: None,
            outward: outward.chain(in_at.flat_map(|at| at.tested_names())).collect(),
            grafted: None,
            has_root: false,
            summary: FileSummary::default(),
        }
    }

    pub fn start_batch(&mut self, batch: &mut RecordBatch) {
        batch.tree.layout = if self.source.input.format == Format::Xml { Layout::Elements } else { Layout::Members };
        self.grafted = None;
    }

    pub fn error(&self) -> Option<SourceError> {
        if let State::Failed(error) = &self.state { Some(error.clone()) } else { None }
    }

    /// Where the next record starts. None at the file's end, and after an error.
    pub fn next_start(&mut self) -> Option<u64> {
        if matches!(self.state, State::Searching) {
            self.state = self.search().unwrap_or_else(State::Failed);
        }
        if let State::At(tag, _) = &self.state { Some(tag.offset) } else { None }
    }

    /// Reads the record that [`Self::next_start`] found.
    pub fn read_record(&mut self, batch: &mut RecordBatch) -> Result<(), SourceError> {
        let State::At(tag, place) = std::mem::replace(&mut self.state, State::Searching) else { return Ok(()) };
        if let (None, Some(parent)) = (self.grafted, self.ancestors.last()) {
            self.ancestors.iter().for_each(|ancestor| self.context.close(ancestor.node));
            let (root, parent) = (self.context.node(self.ancestors[0].node), self.context.node(parent.node));
            self.grafted = Some(batch.tree.copy(root, None, parent));
        }
        let size_limit = batch.tree.size() + 4 * self.source.limits.record_bytes;
        let node = self.add_without_records(&tag, &place, self.grafted, &mut batch.tree, size_limit)?;
        let inherited = self.context_fault.as_ref().map(|(_, fault)| fault.clone());
        batch.raw_records.push(RawRecord {
            node,
            span: tag.offset..self.elements.offset(),
            fault: self.elements.take_fault().or(inherited),
            repeats: SmallVec::new(),
        });
        Ok(())
    }

    fn search(&mut self) -> Result<State, SourceError> {
        loop {
            let tag = match self.elements.next()? {
                Next::Tag(tag) => tag,
                Next::End => {
                    self.leave();
                    continue;
                }
                Next::Eof => return self.end(),
            };
            let place = match self.ancestors.last() {
                Some(parent) => self.place_below(&parent.place, &tag),
                None if std::mem::replace(&mut self.has_root, true) && self.source.input.format == Format::Xml => {
                    let message =
                        format!("`{}` follows the root element, but XML has only one; split the file", tag.name);
                    return Err(self.fail(message));
                }
                None => self.place_among(0..self.routes.len(), 0),
            };
            let enclosing = || self.ancestors.iter().filter(|ancestor| ancestor.place.is_record).count();
            if place.is_record && enclosing() == self.level {
                return Ok(State::At(tag, place));
            } else if !place.onward.is_empty() {
                self.enter(&tag, place);
            } else if place.is_record {
                self.skip(&tag)?;
            } else {
                self.pass(&tag)?;
            }
        }
    }

    fn end(&mut self) -> Result<State, SourceError> {
        let open = self.ancestors.last().map(|open| self.context.node(open.node));
        open.map(|open| breaks_off(open.name_text(), open.line()))
            .map_or(Ok(State::Ended), |message| Err(self.fail(message)))
    }

    fn fail(&mut self, message: String) -> SourceError {
        self.source.error(self.elements.line(), message)
    }

    fn skip(&mut self, tag: &Tag) -> Result<(), SourceError> {
        let mut depth = usize::from(!tag.is_empty);
        while depth > 0 {
            match self.elements.next()? {
                Next::Tag(_) if depth == self.source.limits.depth => return Err(self.fail(too_deep(self.source))),
                Next::Tag(inner) => depth += usize::from(!inner.is_empty),
                Next::End => depth -= 1,
                Next::Eof => return Err(self.fail(breaks_off(&tag.name, tag.line))),
            }
        }
        Ok(())
    }

    fn enter(&mut self, tag: &Tag, place: Place) {
        let before = self.context.mark();
        let node = self.elements.add_start(tag, self.ancestors.last().map(|parent| parent.node), &mut self.context);
        let attributes = self.context.node(node).children().filter(|attribute| !self.is_outward(attribute.name_text()));
        let names: Vec<String> = attributes.map(|attribute| attribute.name_text().into()).collect();
        self.ancestors.push(Ancestor { node, before, place });
        names.iter().filter(|name| !name.ends_with("chemaLocation")).for_each(|name| self.count_unread(name, true));
        self.context_changed();
        if tag.is_empty {
            self.leave();
        }
    }

    fn leave(&mut self) {
        if let Some(ancestor) = self.ancestors.pop() {
            if self.ancestors.is_empty() {
                self.context.close(ancestor.node);
                let counts = self
                    .source
                    .pipeline
                    .tables
                    .iter()
                    .enumerate()
                    .filter_map(|(id, table)| Some((id, table.count.as_ref()?)));
                let root = self.context.node(ancestor.node);
                self.summary.counts =
                    counts.filter_map(|(id, path)| Some((id, path.find(root)?.text.into()))).collect();
            }
            self.context.truncate(ancestor.before);
            self.context_fault.take_if(|(depth, _)| *depth > self.ancestors.len());
            self.grafted = None;
        }
    }

    /// Passes an element that holds no records.
    fn pass(&mut self, tag: &Tag) -> Result<(), SourceError> {
        if !self.is_outward(&tag.name) {
            self.count_unread(&tag.name, false);
            return self.skip(tag);
        }
        let node =
            self.elements.add_element(tag, self.ancestors.last().map(|parent| parent.node), &mut self.context)?;
        self.count_unreachable(node);
        self.context_changed();
        if self.context.size() > self.source.limits.record_bytes {
            let message =
                format!("too many `{}` stand around the records; make them records, or raise MaxRecordSize", tag.name);
            return Err(self.fail(message));
        }
        Ok(())
    }

    /// A fault in the context spoils the records that can see it.
    fn context_changed(&mut self) {
        self.grafted = None;
        if let Some(fault) = self.elements.take_fault() {
            self.context_fault.get_or_insert((self.ancestors.len(), fault));
        }
    }

    fn count_unread(&mut self, name: &str, is_attribute: bool) {
        let mut path = String::new();
        self.ancestors.last().iter().for_each(|parent| write_path(self.context.node(parent.node), &mut path));
        write_step(name, is_attribute, &mut path);
        self.summary.unread.add(&path, 1);
    }

    fn count_unreachable(&mut self, element: NodeId) {
        let mut waiting = vec![self.context.node(element)];
        while let Some(node) = waiting.pop() {
            if self.is_outward(node.name_text()) {
                waiting.extend(node.children());
            } else {
                let mut path = String::new();
                write_path(node, &mut path);
                self.summary.unread.add(&path, 1);
            }
        }
    }

    fn is_outward(&self, name: &str) -> bool {
        let name = self.source.pipeline.names.find(super::json::attribute(name).unwrap_or(name));
        self.outward.iter().any(|outward| outward.is_none() || *outward == name)
    }

    /// Adds an element, but for the records inside it, which the next level's scanner reads.
    fn add_without_records(
        &mut self,
        tag: &Tag,
        place: &Place,
        parent: Option<NodeId>,
        tree: &mut Tree,
        size_limit: usize,
    ) -> Result<NodeId, SourceError> {
        if place.onward.is_empty() || tag.is_empty {
            return self.elements.add_element(tag, parent, tree);
        }
        let node = self.elements.add_start(tag, parent, tree);
        while tree.size() <= size_limit {
            match self.elements.next()? {
                Next::Tag(inner) => match self.place_below(place, &inner) {
                    Place { is_record: true, .. } => self.skip(&inner)?,
                    below => drop(self.add_without_records(&inner, &below, Some(node), tree, size_limit)?),
                },
                Next::End => {
                    tree.close(node);
                    return Ok(node);
                }
                Next::Eof => return Err(self.fail(breaks_off(&tag.name, tag.line))),
            }
        }
        let message = format!("`{}` of line {} is too large; mend it, or raise MaxRecordSize", tag.name, tag.line);
        Err(self.fail(message))
    }

    fn place_below(&self, parent: &Place, tag: &Tag) -> Place {
        let name = self.source.pipeline.names.find(&tag.name);
        let follows = |&route: &usize| self.routes[route][parent.depth].is_none_or(|step| Some(step) == name);
        self.place_among(parent.onward.iter().copied().filter(follows), parent.depth + 1)
    }

    fn place_among(&self, routes: impl Iterator<Item = usize>, depth: usize) -> Place {
        let mut place = Place { depth, ..Place::default() };
        for route in routes {
            if self.routes[route].len() == depth { place.is_record = true } else { place.onward.push(route) }
        }
        place
    }
}
