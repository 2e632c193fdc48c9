//! Records as the parser hands them to the validators: nodes of one tree.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::descriptor::{Pipeline, Table, TableId};
use crate::model::Problem;
use crate::model::tree::{Node, NodeId, Tree};

/// A batch ends at this size, however few records it has.
const BATCH_BYTES: usize = 1 << 20;

/// Records of one file, in its order.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct RecordBatch {
    pub tree: Tree,
    pub raw_records: Vec<RawRecord>,
    capacity: usize,
}

/// One record, as the reader found it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct RawRecord {
    pub node: NodeId,
    /// Its bytes in the decoded file. The start identifies it.
    pub span: Range<u64>,
    /// What keeps this record, and no other, from being read.
    pub fault: Option<Box<Problem>>,
    /// The tables for which it only repeats the row before, by their `once_per`.
    pub repeats: SmallVec<[TableId; 2]>,
}

impl RecordBatch {
    pub fn new(pipeline: &Pipeline, capacity: usize) -> Self {
        Self { tree: Tree::new(pipeline.names.clone()), raw_records: Vec::new(), capacity }
    }

    /// An empty batch with room for as much as this one has.
    pub fn successor(&self, pipeline: &Pipeline) -> Self {
        let mut next = Self::new(pipeline, self.capacity);
        next.tree.reserve(self.tree.mark());
        next.raw_records.reserve(self.raw_records.len());
        next
    }

    /// Adds a record of another batch. `context` has the last record's parent, there and here; it starts as None.
    pub fn add_copy(&mut self, other: &Self, raw: RawRecord, context: &mut Option<(u32, NodeId)>) {
        self.tree.layout = other.tree.layout;
        let node = other.tree.node(raw.node);
        let parent = node.parent().map(|parent| {
            context.take_if(|(known, _)| *known != parent.order());
            let root = parent.lineage().last().unwrap_or(parent);
            context.get_or_insert_with(|| (parent.order(), self.tree.copy(root, None, parent))).1
        });
        self.raw_records.push(RawRecord { node: self.tree.copy(node, parent, node), ..raw });
    }

    pub fn is_full(&self) -> bool {
        self.raw_records.len() >= self.capacity || (self.tree.size() >= BATCH_BYTES && !self.raw_records.is_empty())
    }
}

impl Table {
    /// Whether a raw record is one of this top-level table.
    #[inline]
    pub fn takes(&self, record: Node<'_>) -> bool {
        record.is_tabular() || self.at.as_ref().map_or(record.parent().is_none(), |at| at.leads_to(record))
    }

    /// The nodes of this list's rows.
    #[inline]
    pub fn rows_below<'t>(&self, parent: Node<'t>) -> SmallVec<[Node<'t>; 8]> {
        self.at.as_ref().map_or_else(|| smallvec![parent], |at| at.select(parent))
    }
}

/// A batch, and where it stands in the run.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct ParsedBatch {
    pub batch: RecordBatch,
    pub file: u32,
    /// For each cut, how many came before it in the run.
    pub ordinals: Vec<u64>,
}
