//! The record tree, which every input format yields. All records of a batch share one tree's allocations.

use std::cell::{Cell, OnceCell};
use std::ops::{ControlFlow, Range};

use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::value::{Notation, NumberDoubts, NumberStyle};

/// A node with more children than this has an index of them.
const WIDE: u32 = 128;

/// An element's, attribute's or column's name, as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name(u32);

/// A tree's names start as a copy of its descriptor's, so that paths compare numbers and not text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Names {
    texts: Vec<CompactString>,
    #[serde(skip)]
    numbers: HashMap<CompactString, Name>,
}

impl Names {
    #[inline]
    pub fn intern(&mut self, text: &str) -> Name {
        self.find(text).unwrap_or_else(|| self.add(text))
    }

    #[cold]
    fn add(&mut self, text: &str) -> Name {
        let name = Name(self.texts.len() as u32);
        self.texts.push(text.into());
        self.numbers.insert(text.into(), name);
        name
    }

    /// Reads each first name as the second from now on.
    pub fn rename(&mut self, pairs: &[(String, String)]) {
        let targets: Vec<Name> = pairs.iter().map(|(_, to)| self.intern(to)).collect();
        self.numbers.extend(pairs.iter().map(|(from, _)| from.into()).zip(targets));
    }

    #[inline]
    pub fn find(&self, text: &str) -> Option<Name> {
        self.numbers.get(text).copied()
    }

    pub fn text(&self, name: Name) -> &str {
        &self.texts[name.0 as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(CompactString::as_str)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Attribute,
    /// An attribute that comes from a column's heading, and so says nothing about the row.
    Heading,
    Text,
    /// A number, date or boolean of a format that has types, in its plain spelling.
    Typed,
    /// Elements only. Its value is the inner markup.
    Elements,
    /// Text and elements. Its value is the inner markup.
    Mixed,
    /// An attribute whose value is [`Self::Typed`].
    TypedAttribute,
    /// A workbook's whole number, with the zeros that its cell's format puts before it.
    Padded,
    /// The text of a cell such as `="00742"`.
    Formula,
}

/// What a tree's records were made from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Layout {
    #[default]
    Elements,
    /// JSON's, whose names may be any text.
    Members,
    /// Cells, named by their headings.
    Rows,
    /// Several rows each. A path finds a record's cells in all of them.
    FoldedRows,
}

/// How much of a node the descriptor has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    #[default]
    None,
    Passed,
    Read,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct NodeData {
    name: Name,
    /// Its own index at the document's root.
    parent: u32,
    /// The index after its last descendant.
    end: u32,
    value: Range<u32>,
    line: u32,
    content: Content,
    #[serde(skip)]
    used: Cell<Use>,
}

/// Nodes in document order. A record knows its ancestors, but is not among their children.
/// One that was deserialized can only be copied from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tree {
    pub names: Names,
    pub layout: Layout,
    /// Those of the whole file. Set only in the stored blocks of a chunk.
    pub number_doubts: NumberDoubts,
    pub text: String,
    /// Bytes, since checking all of it for UTF-8 again would cost more than the few values that are read.
    pub markup: Vec<u8>,
    /// For [`Layout::Rows`], by name: how many of a row's cells are sure to come before the first of that name.
    cells_before: Vec<u32>,
    nodes: Vec<NodeData>,
    /// Made at the first need.
    #[serde(skip)]
    wide_nodes: OnceCell<HashMap<u32, WideNode>>,
}

#[derive(Clone, Debug, Default)]
struct WideNode {
    /// From where to where its children of each name lie.
    ranges: HashMap<Name, Range<u32>>,
    /// For each name, its elements of that name. Made at the first need.
    namesakes: OnceCell<HashMap<Name, Vec<u32>>>,
}

impl Tree {
    pub fn new(names: Names) -> Self {
        Self { names, ..Self::default() }
    }

    /// Spares the search along each row, whose first children have these names, in this order.
    pub fn set_columns(&mut self, columns: &[Name]) {
        self.cells_before = vec![columns.len() as u32; self.names.texts.len()];
        for (position, name) in columns.iter().enumerate().rev() {
            self.cells_before[name.0 as usize] = position as u32;
        }
    }

    pub fn size(&self) -> usize {
        self.text.len() + self.markup.len() + self.nodes.len() * size_of::<NodeData>()
    }

    pub fn node(&self, id: NodeId) -> Node<'_> {
        Node { tree: self, index: id.0 }
    }

    /// Adds a node whose value is a range of [`Self::text`]. Those added until it is closed are its descendants.
    #[inline]
    pub fn add(
        &mut self,
        name: Name,
        parent: Option<NodeId>,
        content: Content,
        value: Range<usize>,
        line: u32,
    ) -> NodeId {
        let index = self.nodes.len() as u32;
        let parent = parent.map_or(index, |parent| parent.0);
        let value = value.start as u32..value.end as u32;
        self.nodes.push(NodeData { name, parent, end: index + 1, value, line, content, used: Cell::new(Use::None) });
        NodeId(index)
    }

    #[inline]
    pub fn add_text(&mut self, name: &str, parent: Option<NodeId>, content: Content, text: &str, line: u32) -> NodeId {
        let name = self.names.intern(name);
        let start = self.text.len();
        self.text.push_str(text);
        self.add(name, parent, content, start..self.text.len(), line)
    }

    pub fn close(&mut self, id: NodeId) {
        self.nodes[id.0 as usize].end = self.nodes.len() as u32;
    }

    /// `value` is a range of [`Self::markup`] if the node holds elements, else of [`Self::text`].
    pub fn set_value(&mut self, id: NodeId, content: Content, value: Range<usize>) {
        let data = &mut self.nodes[id.0 as usize];
        data.content = content;
        data.value = value.start as u32..value.end as u32;
    }

    /// Whether some nodes were added after this one, and all of them are attributes.
    pub fn has_only_attributes_since(&self, id: NodeId) -> bool {
        let later = &self.nodes[id.0 as usize + 1..];
        !later.is_empty()
            && later.iter().all(|data| matches!(data.content, Content::Attribute | Content::TypedAttribute))
    }

    pub fn checkpoint(&self) -> TreeCheckpoint {
        TreeCheckpoint { nodes: self.nodes.len(), text: self.text.len(), markup: self.markup.len() }
    }

    /// Makes room for an eighth more than a tree had at the checkpoint.
    pub fn reserve(&mut self, checkpoint: TreeCheckpoint) {
        self.nodes.reserve(checkpoint.nodes + checkpoint.nodes / 8);
        self.text.reserve(checkpoint.text + checkpoint.text / 8);
        self.markup.reserve(checkpoint.markup + checkpoint.markup / 8);
    }

    /// Takes back all that was added since the checkpoint.
    pub fn truncate(&mut self, checkpoint: TreeCheckpoint) {
        self.nodes.truncate(checkpoint.nodes);
        if let Some(wide_nodes) = self.wide_nodes.get_mut() {
            wide_nodes.retain(|&index, _| (index as usize) < checkpoint.nodes);
        }
        self.text.truncate(checkpoint.text);
        self.markup.truncate(checkpoint.markup);
    }

    fn index_wide_nodes(&self) -> HashMap<u32, WideNode> {
        let nodes = (0..self.nodes.len() as u32).map(|index| Node { tree: self, index });
        let is_wide = |node: &Node<'_>| node.may_be_wide() && node.children().nth(WIDE as usize).is_some();
        let index_children = |node: Node<'_>| {
            let mut ranges: HashMap<Name, Range<u32>> = HashMap::default();
            for child in node.children() {
                ranges.entry(child.name()).or_insert(child.index..0).end = child.data().end;
            }
            (node.index, WideNode { ranges, ..WideNode::default() })
        };
        nodes.filter(is_wide).map(index_children).collect()
    }

    /// Copies a node of another tree with all that is below it, and tells where its descendant `follow` went.
    pub fn copy(&mut self, node: Node<'_>, parent: Option<NodeId>, follow: Node<'_>) -> NodeId {
        let other = node.tree;
        let base = self.nodes.len() as u32;
        let moved = |index: u32| index - node.index + base;
        // The markup of an element holds that of the elements in it, which is not copied again.
        let mut copied = 0..0;
        let mut copied_to = 0;
        for data in &other.nodes[node.index as usize..node.data().end as usize] {
            let range = data.value.start as usize..data.value.end as usize;
            let start = if matches!(data.content, Content::Elements | Content::Mixed) {
                if range.start < copied.start || range.end > copied.end {
                    copied = range.clone();
                    copied_to = self.markup.len();
                    self.markup.extend(&other.markup[range.clone()]);
                }
                copied_to + range.start - copied.start
            } else {
                self.text.push_str(&other.text[range.clone()]);
                self.text.len() - range.len()
            };
            let name = other.names.text(data.name);
            let is_same = self.names.texts.get(data.name.0 as usize).is_some_and(|own| own == name);
            self.nodes.push(NodeData {
                name: if is_same { data.name } else { self.names.intern(name) },
                parent: moved(data.parent.max(node.index)),
                end: moved(data.end),
                value: start as u32..(start + range.len()) as u32,
                used: Cell::default(),
                ..*data
            });
        }
        self.nodes[base as usize].parent = parent.map_or(base, |parent| parent.0);
        NodeId(moved(follow.index))
    }
}

/// Most values start and end in a visible ASCII character, which takes no decoding to see.
#[inline]
fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] | [] => text,
        _ => text.trim(),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TreeCheckpoint {
    nodes: usize,
    text: usize,
    markup: usize,
}

#[derive(Clone, Copy)]
pub struct Node<'t> {
    tree: &'t Tree,
    index: u32,
}

impl<'t> Node<'t> {
    fn data(self) -> &'t NodeData {
        &self.tree.nodes[self.index as usize]
    }

    pub fn id(self) -> NodeId {
        NodeId(self.index)
    }

    /// Orders the nodes of one record as the document does.
    pub fn order(self) -> u32 {
        self.index
    }

    pub fn is_tabular(self) -> bool {
        matches!(self.tree.layout, Layout::Rows | Layout::FoldedRows)
    }

    pub fn is_json(self) -> bool {
        self.tree.layout == Layout::Members
    }

    /// Whether a path's whole text may be a name.
    pub fn has_free_names(self) -> bool {
        self.tree.layout != Layout::Elements
    }

    pub fn notation(self, number_style: &dyn NumberStyle) -> Notation<'_> {
        match self.content() {
            Content::Typed | Content::TypedAttribute | Content::Padded => Notation::Plain,
            _ => Notation::InFile(number_style),
        }
    }

    pub fn name(self) -> Name {
        self.data().name
    }

    pub fn name_text(self) -> &'t str {
        self.tree.names.text(self.name())
    }

    pub fn line(self) -> u32 {
        self.data().line
    }

    pub fn content(self) -> Content {
        self.data().content
    }

    pub fn is_attribute(self) -> bool {
        matches!(self.content(), Content::Attribute | Content::TypedAttribute | Content::Heading)
    }

    /// Trimmed.
    #[inline]
    pub fn value(self) -> &'t str {
        let NodeData { value, content, .. } = self.data();
        let range = value.start as usize..value.end as usize;
        match content {
            Content::Elements | Content::Mixed => str::from_utf8(&self.tree.markup[range]).unwrap_or_default().trim(),
            _ => trim(&self.tree.text[range]),
        }
    }

    pub fn parent(self) -> Option<Self> {
        let index = self.data().parent;
        (index != self.index).then_some(Self { index, ..self })
    }

    /// This node, then its ancestors up to the document's root.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |node| node.parent())
    }

    /// Attributes and elements.
    pub fn children(self) -> impl Iterator<Item = Self> {
        self.children_within(self.index + 1..self.data().end)
    }

    /// This node, then the elements below it in document order.
    pub fn with_descendants(self) -> impl Iterator<Item = Self> {
        (self.index..self.data().end).map(move |index| Self { index, ..self }).filter(|node| !node.is_attribute())
    }

    pub fn is_followed_by_namesake(self) -> bool {
        let NodeData { name, parent, end, .. } = self.data();
        self.tree.nodes.get(*end as usize).is_some_and(|next| next.name == *name && next.parent == *parent)
    }

    fn may_be_wide(self) -> bool {
        self.data().end - self.index > WIDE
    }

    /// The nodes among which its children of a name are.
    #[inline]
    fn range_of(self, name: Name) -> Range<u32> {
        let all = self.index + 1..self.data().end;
        if self.tree.layout == Layout::Rows && self.parent().is_none() {
            return all.start + self.tree.cells_before.get(name.0 as usize).unwrap_or(&0)..all.end;
        }
        self.as_wide().map_or(all, |wide| wide.ranges.get(&name).cloned().unwrap_or_default())
    }

    #[inline]
    fn as_wide(self) -> Option<&'t WideNode> {
        self.may_be_wide()
            .then(|| self.tree.wide_nodes.get_or_init(|| self.tree.index_wide_nodes()).get(&self.index))?
    }

    /// Among its parent's elements of its name, from 1.
    pub fn position(self) -> usize {
        let Some(parent) = self.parent() else { return 1 };
        let elements = parent.children().filter(|child| !child.is_attribute());
        let Some(wide) = parent.as_wide() else {
            return 1 + elements.take_while(|it| it.index < self.index).filter(|it| it.name() == self.name()).count();
        };
        let namesakes = wide.namesakes.get_or_init(|| {
            let mut by_name: HashMap<Name, Vec<u32>> = HashMap::default();
            elements.for_each(|element| by_name.entry(element.name()).or_default().push(element.index));
            by_name
        });
        1 + namesakes.get(&self.name()).map_or(0, |indexes| indexes.partition_point(|&index| index < self.index))
    }

    /// The range starts at a child.
    fn children_within(self, Range { start: mut next, end }: Range<u32>) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let child = (next < end).then_some(Self { index: next, ..self })?;
            next = child.data().end;
            Some(child)
        })
    }

    /// Calls `each` for the children of this name, or for all. Those of a folded record include its rows' own.
    #[inline]
    pub fn each_child(self, name: Option<Name>, mut each: impl FnMut(Self) -> ControlFlow<()>) -> ControlFlow<()> {
        let mut named = |child: Self| {
            if name.is_none_or(|name| name == child.name()) { each(child) } else { ControlFlow::Continue(()) }
        };
        for child in self.children_within(name.map_or(self.index + 1..self.data().end, |name| self.range_of(name))) {
            named(child)?;
        }
        if self.tree.layout == Layout::FoldedRows && self.parent().is_none() {
            self.children().flat_map(Self::children).try_for_each(named)?;
        }
        ControlFlow::Continue(())
    }

    /// The first of its own children that has this name and passes a test.
    #[inline]
    pub fn first_child(self, name: Name, test: impl Fn(Self) -> bool) -> Option<Self> {
        self.children_within(self.range_of(name)).find(|&child| child.name() == name && test(child))
    }

    pub fn used(self) -> Use {
        self.data().used.get()
    }

    pub fn mark(self, used: Use) {
        self.data().used.set(used.max(self.used()));
    }
}
