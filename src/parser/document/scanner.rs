//! Finds the records of one nesting level, and keeps what the document said around them.

use smallvec::SmallVec;

use super::json::attribute;
use super::remarks::{Remarks, StrayRecord};
use super::routes::RouteMatch;
use super::{Elements, Tag, Token, breaks_off, too_deep};
use crate::common::SourceError;
use crate::descriptor::Format;
use crate::model::Problem;
use crate::model::notice::Notice;
use crate::model::path::Route;
use crate::model::tree::{Layout, Name, Node, NodeId, Tree, TreeCheckpoint};
use crate::model::unread::{write_path, write_step};
use crate::parser::{FileSummary, Source};
use crate::plan::{RawRecord, RecordBatch};

/// An open element on the way to records.
struct Ancestor {
    node: NodeId,
    /// The context as it was before it.
    before: TreeCheckpoint,
    matched: RouteMatch,
    has_records: bool,
}

enum State {
    Searching,
    At(Tag, RouteMatch),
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
    /// With the number of ancestors that were open at it.
    context_fault: Option<(usize, Box<Problem>)>,
    /// That of the current record, before a record within it.
    record_fault: Option<Box<Problem>>,
    /// The names by which paths reach out of a record. None is `*`.
    outward: Vec<Option<Name>>,
    /// Those of them that fields use.
    read_outward: Vec<Name>,
    /// The records' parent in the current batch, while the context has not changed.
    batch_parent: Option<NodeId>,
    has_root: bool,
    remarks: Remarks,
    pub summary: FileSummary,
}

impl<'a> Scanner<'a> {
    pub fn new(source: Source<'a>, elements: Box<dyn Elements + 'a>, routes: Vec<Route>, level: usize) -> Self {
        let pipeline = source.pipeline;
        let tables = &pipeline.tables;
        let field_paths = || tables.iter().flat_map(|table| table.specs()).flat_map(|spec| &spec.paths);
        let read_outward: Vec<Name> = field_paths().flat_map(|path| path.outward_names()).flatten().collect();
        let paths = field_paths().chain(tables.iter().flat_map(|table| table.at.iter().chain(&table.count)));
        let outward = paths.flat_map(|path| path.outward_names());
        let tested = pipeline.roots.iter().flat_map(|&root| &tables[root].at).flat_map(|at| at.tested_names());
        let outward: Vec<Option<Name>> = outward.chain(tested).collect();
        // The names that the descriptor itself uses around the records stay.
        let is_on_route = |name| routes.iter().flatten().any(|part| part.name.is_some() && part.name == name);
        let is_used = |name: Option<Name>| is_on_route(name) || (name.is_some() && outward.contains(&name));
        let renamed = pipeline.source.rename.iter().filter(|(from, _)| !is_used(pipeline.names.find(from)));
        let mut names = pipeline.names.clone();
        names.rename(&Vec::from_iter(renamed.cloned()));
        Self {
            source,
            elements,
            routes,
            level,
            state: State::Searching,
            ancestors: Vec::new(),
            context: Tree::new(names),
            context_fault: None,
            record_fault: None,
            outward,
            read_outward,
            batch_parent: None,
            has_root: false,
            remarks: Remarks::default(),
            summary: FileSummary::default(),
        }
    }

    pub fn start_batch(&mut self, batch: &mut RecordBatch) {
        batch.tree.layout = if self.source.input.format == Format::Xml { Layout::Elements } else { Layout::Members };
        self.batch_parent = None;
    }

    pub fn notices(&self) -> Vec<Notice> {
        let remarks = if self.level == 0 { self.remarks.notices(&self.source.input.name) } else { Vec::new() };
        [remarks, self.elements.notices()].concat()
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
        let State::At(tag, matched) = std::mem::replace(&mut self.state, State::Searching) else { return Ok(()) };
        if let (None, Some(parent)) = (self.batch_parent, self.ancestors.last()) {
            for ancestor in &self.ancestors {
                self.context.close(ancestor.node);
            }
            let root = self.context.node(self.ancestors[0].node);
            self.batch_parent = Some(batch.tree.copy(root, None, self.context.node(parent.node)));
        }
        let size_limit = batch.tree.size() + 4 * self.source.limits.record_bytes;
        let node = self.add_without_records(&tag, &matched, self.batch_parent, &mut batch.tree, size_limit)?;
        let inherited = self.context_fault.as_ref().map(|(_, fault)| fault.clone());
        let latest = self.elements.take_fault();
        let fault = self.record_fault.take().or(latest).or(inherited);
        let span = tag.offset..self.elements.offset();
        batch.raw_records.push(RawRecord { node, span, fault, repeats: SmallVec::new() });
        Ok(())
    }

    fn search(&mut self) -> Result<State, SourceError> {
        loop {
            let tag = match self.elements.next()? {
                Token::Tag(tag) => tag,
                Token::End => {
                    self.leave();
                    continue;
                }
                Token::Eof => return self.end(),
            };
            let matched = match self.ancestors.last() {
                Some(parent) => self.match_below(&parent.matched, &tag),
                None if self.has_root && self.source.input.format == Format::Xml => {
                    let message =
                        format!("`{}` follows the root element, but XML has only one; split the file", tag.name);
                    return Err(self.fail(message));
                }
                None => RouteMatch::of_root(&self.routes),
            };
            self.has_root = true;
            if let Some(parent) = self.ancestors.last_mut() {
                parent.has_records |= matched.is_record;
            }
            let enclosing = || self.ancestors.iter().filter(|ancestor| ancestor.matched.is_record).count();
            if matched.is_record && enclosing() == self.level {
                self.remarks.note_record(tag.is_empty);
                return Ok(State::At(tag, matched));
            } else if matched.may_hold_records() && !self.is_context(&tag, &matched) {
                self.enter(&tag, matched);
            } else if matched.is_record {
                self.skip(&tag)?;
                self.elements.take_fault();
            } else {
                self.keep_or_skip(&tag)?;
            }
        }
    }

    /// Whether an element that might hold records is there for the fields instead.
    fn is_context(&self, tag: &Tag, matched: &RouteMatch) -> bool {
        let is_leaf = || !self.ancestors.is_empty() && !matched.is_record && self.elements.is_leaf(tag);
        self.is_outward(&tag.name) && (!matched.is_named || is_leaf())
    }

    fn end(&mut self) -> Result<State, SourceError> {
        let Some(open) = self.ancestors.last().map(|open| self.context.node(open.node)) else {
            return Ok(State::Ended);
        };
        let message = breaks_off(open.name_text(), open.line());
        Err(self.fail(message))
    }

    fn fail(&mut self, message: String) -> SourceError {
        self.source.error(self.elements.line(), message)
    }

    /// Tells the first of the elements passed over that may be a record.
    fn skip(&mut self, tag: &Tag) -> Result<Option<StrayRecord>, SourceError> {
        let mut depth = usize::from(!tag.is_empty);
        let mut like_record = self.like_record(tag);
        while depth > 0 {
            match self.elements.next()? {
                Token::Tag(_) if depth == self.source.limits.depth => return Err(self.fail(too_deep(self.source))),
                Token::Tag(inner) => {
                    depth += usize::from(!inner.is_empty);
                    if like_record.as_ref().is_none_or(|first| !first.has_content && !inner.is_empty) {
                        like_record = self.like_record(&inner).or(like_record);
                    }
                }
                Token::End => depth -= 1,
                Token::Eof => return Err(self.fail(breaks_off(&tag.name, tag.line))),
            }
        }
        Ok(like_record)
    }

    fn like_record(&self, Tag { name, line, is_empty, .. }: &Tag) -> Option<StrayRecord> {
        self.is_named_as_record(name).then(|| StrayRecord {
            name: name.to_string(),
            line: *line,
            has_content: !is_empty,
        })
    }

    fn is_named_as_record(&self, name: &str) -> bool {
        let name = self.source.pipeline.names.find(name);
        name.is_some() && self.routes.iter().filter_map(|route| route.last()).any(|last| last.name == name)
    }

    fn enter(&mut self, tag: &Tag, matched: RouteMatch) {
        let before = self.context.checkpoint();
        let node = self.elements.add_start(tag, self.ancestors.last().map(|parent| parent.node), &mut self.context);
        self.ancestors.push(Ancestor { node, before, matched, has_records: false });
        for attribute in self.context.node(node).children() {
            let name = attribute.name_text();
            if !self.is_outward(name) && !name.ends_with("chemaLocation") {
                self.summary.unread.add(&self.child_path(name, true), 1);
            }
        }
        self.context_changed();
        if tag.is_empty {
            self.leave();
        }
    }

    fn leave(&mut self) {
        let Some(ancestor) = self.ancestors.pop() else { return };
        if !ancestor.matched.is_named && !ancestor.has_records {
            self.summary.unread.add(&self.child_path(self.context.node(ancestor.node).name_text(), false), 1);
        }
        if let Some(parent) = self.ancestors.last_mut() {
            parent.has_records |= ancestor.has_records;
        } else {
            self.context.close(ancestor.node);
            let root = self.context.node(ancestor.node);
            let tables = self.source.pipeline.tables.iter().enumerate();
            let counts = tables.filter_map(|(id, table)| Some((id, table.count.as_ref()?.find(root)?.text.into())));
            self.summary.counts = counts.collect();
        }
        if ancestor.has_records || !self.is_first_context(ancestor.node) {
            self.context.truncate(ancestor.before);
        }
        self.context_fault.take_if(|(depth, _)| *depth > self.ancestors.len());
        self.batch_parent = None;
    }

    /// Takes an element that holds no records into the context, if a path can reach it.
    fn keep_or_skip(&mut self, tag: &Tag) -> Result<(), SourceError> {
        if !self.is_outward(&tag.name) {
            let within = self.child_path(&tag.name, false);
            self.summary.unread.add(&within, 1);
            if let Some(stray) = self.skip(tag)?.filter(|_| !self.source.pipeline.source.ignores(&within)) {
                self.remarks.note_stray(stray, within);
            }
            // A fault in what nothing reads spoils no record.
            self.elements.take_fault();
            return Ok(());
        }
        let parent = self.ancestors.last().map(|parent| parent.node);
        let node = self.elements.add_element(tag, parent, &mut self.context)?;
        self.count_unreachable(node);
        self.note_if_late(node);
        self.context_changed();
        if self.context.size() > self.source.limits.record_bytes {
            let message =
                format!("too many `{}` stand around the records; make them records, or raise MaxRecordSize", tag.name);
            return Err(self.fail(message));
        }
        Ok(())
    }

    /// Whether a field reads an element that has only been entered because of a `*`.
    fn is_first_context(&mut self, element: NodeId) -> bool {
        let name = self.context.node(element).name();
        let is_read = !self.ancestors.is_empty() && self.read_outward.contains(&name) && !self.is_on_route(name);
        if is_read {
            self.context.close(element);
        }
        is_read && self.earlier_namesake(element).is_none()
    }

    fn note_if_late(&mut self, element: NodeId) {
        let is_after_records = self.ancestors.last().is_some_and(|parent| parent.has_records);
        let namesake = self.earlier_namesake(element).filter(|_| is_after_records);
        let element = self.context.node(element);
        let (name, line) = (element.name_text(), element.line());
        match namesake.map(|first| self.context.node(first).value()) {
            _ if !self.read_outward.contains(&element.name()) => {}
            Some(first) if first == element.value() => {}
            Some(_) => self.remarks.note_repeated(name, line),
            None if is_after_records => self.remarks.note_late(name, line),
            None => self.remarks.note_timely(name),
        }
    }

    /// Of the innermost ancestor's last child.
    fn earlier_namesake(&mut self, element: NodeId) -> Option<NodeId> {
        let parent = self.ancestors.last()?.node;
        self.context.close(parent);
        let name = self.context.node(element).name();
        self.context
            .node(parent)
            .children()
            .find(|sibling| sibling.name() == name)
            .map(Node::id)
            .filter(|&id| id != element)
    }

    fn is_on_route(&self, name: Name) -> bool {
        self.routes.iter().flatten().any(|part| part.name == Some(name))
    }

    /// A fault in the context spoils the records that can see it.
    fn context_changed(&mut self) {
        self.batch_parent = None;
        if let Some(fault) = self.elements.take_fault() {
            self.context_fault.get_or_insert((self.ancestors.len(), fault));
        }
    }

    /// The path of a child of the innermost ancestor.
    fn child_path(&self, name: &str, is_attribute: bool) -> String {
        let mut path = String::new();
        if let Some(parent) = self.ancestors.last() {
            write_path(self.context.node(parent.node), &mut path);
        }
        write_step(name, is_attribute, &mut path);
        path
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
                let named = node.with_descendants().filter(|inner| self.is_named_as_record(inner.name_text()));
                let strays = named.map(|inner| StrayRecord {
                    name: inner.name_text().into(),
                    line: inner.line(),
                    has_content: inner.children().any(|child| !child.is_attribute()),
                });
                let stray = strays.min_by_key(|stray| !stray.has_content);
                if let Some(stray) = stray.filter(|_| !self.source.pipeline.source.ignores(&path)) {
                    self.remarks.note_stray(stray, path);
                }
            }
        }
    }

    fn is_outward(&self, name: &str) -> bool {
        let name = self.context.names.find(attribute(name).unwrap_or(name));
        self.outward.iter().any(|outward| outward.is_none() || *outward == name)
    }

    /// Adds an element, but for the records inside it, which the next level's scanner reads.
    fn add_without_records(
        &mut self,
        tag: &Tag,
        matched: &RouteMatch,
        parent: Option<NodeId>,
        tree: &mut Tree,
        size_limit: usize,
    ) -> Result<NodeId, SourceError> {
        if !matched.may_hold_records() || self.elements.is_leaf(tag) {
            return self.elements.add_element(tag, parent, tree);
        }
        let node = self.elements.add_start(tag, parent, tree);
        while tree.size() <= size_limit {
            match self.elements.next()? {
                Token::Tag(inner) => match self.match_below(matched, &inner) {
                    RouteMatch { is_record: true, .. } => {
                        // The inner record's own scanner reports its faults.
                        self.record_fault = self.record_fault.take().or(self.elements.take_fault());
                        self.skip(&inner)?;
                        self.elements.take_fault();
                    }
                    below => _ = self.add_without_records(&inner, &below, Some(node), tree, size_limit)?,
                },
                Token::End => {
                    tree.close(node);
                    return Ok(node);
                }
                Token::Eof => return Err(self.fail(breaks_off(&tag.name, tag.line))),
            }
        }
        let message = format!("`{}` of line {} is too large; mend it, or raise MaxRecordSize", tag.name, tag.line);
        Err(self.fail(message))
    }

    fn match_below(&self, parent: &RouteMatch, tag: &Tag) -> RouteMatch {
        parent.of_child(&self.routes, self.source.pipeline.names.find(&tag.name))
    }
}
