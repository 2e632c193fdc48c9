//! Readers cut a file into records. Nothing after them knows the format.

mod document;
mod input;
mod table;
mod unpack;
mod unread;
mod window;

use std::io::Write;
use std::ops::Range;

use crate::descriptor::{Pipeline, TableId};
use crate::error::Error;
use crate::problem::Problem;
use crate::tree::{NodeId, Tree};

pub use document::{Outline, TEXT_MEMBER, outline};
pub use input::Input;
pub use table::sheet::sheet_names;
pub use table::{GUARD_HEADING, ROW, guard_formula};
pub use unpack::{Unpacker, format_by_extension};
pub use unread::{Unread, Unused};

/// A batch ends at this size, however few records it has.
const BATCH_BYTES: usize = 1 << 20;

/// A fault of the file as a whole: reading ends there.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{file}{}: {message}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct SourceError {
    pub file: String,
    pub line: Option<u32>,
    /// The cause, then the remedy.
    pub message: String,
}

/// Records of one file, in its order.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Batch {
    pub tree: Tree,
    pub cuts: Vec<Cut>,
    capacity: usize,
}

/// One record, as the reader found it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Cut {
    pub node: NodeId,
    /// Its bytes in the decoded file. The start identifies it.
    pub span: Range<u64>,
    /// What keeps this record, and no other, from being read.
    pub fault: Option<Box<Problem>>,
    /// The tables for which it only repeats the row before, by their `once_per`.
    pub repeats: smallvec::SmallVec<[TableId; 2]>,
}

impl Batch {
    pub fn new(pipeline: &Pipeline, capacity: usize) -> Self {
        Self { tree: Tree::new(pipeline.names.clone()), cuts: Vec::new(), capacity }
    }

    /// An empty batch with room for as much as this one has.
    pub fn successor(&self, pipeline: &Pipeline) -> Self {
        let mut next = Self::new(pipeline, self.capacity);
        next.tree.reserve(self.tree.mark());
        next.cuts.reserve(self.cuts.len());
        next
    }

    /// Adds a record of another batch. `context` has the last record's parent, there and here; it starts as None.
    pub fn add_copy(&mut self, other: &Self, cut: Cut, context: &mut Option<(u32, NodeId)>) {
        (self.tree.layout, self.tree.has_decimal_commas) = (other.tree.layout, other.tree.has_decimal_commas);
        let node = other.tree.node(cut.node);
        let parent = node.parent().map(|parent| {
            context.take_if(|(known, _)| *known != parent.order());
            let root = parent.lineage().last().unwrap_or(parent);
            context.get_or_insert_with(|| (parent.order(), self.tree.copy(root, None, parent))).1
        });
        self.cuts.push(Cut { node: self.tree.copy(node, parent, node), ..cut });
    }

    fn is_full(&self) -> bool {
        self.cuts.len() >= self.capacity || (self.tree.size() >= BATCH_BYTES && !self.cuts.is_empty())
    }
}

pub trait Reader {
    /// Adds records in file order until the batch is full, and tells whether more may follow.
    /// After an error the batch holds the whole records before it.
    fn fill(&mut self, batch: &mut Batch) -> Result<bool, SourceError>;

    /// What the file held beside its records, once it is read.
    fn remainder(&mut self) -> Remainder;
}

#[derive(Default)]
pub struct Remainder {
    pub unread: Unread,
    /// What each table's `count` found.
    pub counts: Vec<(TableId, String)>,
}

/// A record that goes into a reject file.
pub struct Refused {
    /// The start of its [`Cut::span`].
    pub offset: u64,
    pub reason: String,
}

/// Refused records in file order.
pub type RefusedRecords<'a> = &'a mut dyn Iterator<Item = Result<Refused, Error>>;

/// An input, with all it takes to read it.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub input: &'a Input,
    pub pipeline: &'a Pipeline,
    pub limits: Limits,
}

/// What a file may hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub record_bytes: usize,
    pub depth: usize,
    pub columns: usize,
    /// How many times its size an archive may hold.
    pub expansion: u64,
}

impl<'a> Source<'a> {
    pub fn open(self) -> Result<Box<dyn Reader + 'a>, SourceError> {
        Ok(match self.input.format.has_rows() {
            true => Box::new(table::TableReader::open(self)?),
            false => Box::new(document::DocumentReader::open(self)?),
        })
    }

    /// Writes a file of the same format that holds only the refused records, as they were written.
    pub fn copy_refused(self, refused: RefusedRecords<'_>, out: &mut (dyn Write + Send)) -> Result<(), Error> {
        match self.input.format.has_rows() {
            true => table::copy_refused(self, refused, out),
            false => document::copy_refused(self, refused, out),
        }
    }

    pub fn error(self, line: impl Into<Option<u32>>, message: impl Into<String>) -> SourceError {
        SourceError { file: self.input.name.clone(), line: line.into(), message: message.into() }
    }
}
