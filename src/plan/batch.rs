//! Records as the parser hands them to the validators: nodes of one tree.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use crate::descriptor::{Pipeline, Table, TableId};
use crate::model::Problem;
use crate::model::tree::{Node, NodeId, Tree};

/// A batch ends at this size, however few records it has.
const BATCH_BYTES: usize = 1 << 20;

/// Records of one file, in its order.
#[derive(Serialize, Deserialize)]
pub struct RecordBatch {
    pub tree: Tree,
    pub raw_records: Vec<RawRecord>,
    capacity: usize,
    /// The parent of the record that was copied last: its order in the other tree, and its copy in this one.
    #[serde(skip)]
    last_parent: Option<(u32, NodeId)>,
}

/// One record, as the reader found it.
#[derive(Clone, Serialize, Deserialize)]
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
        Self { tree: Tree::new(pipeline.names.clone()), raw_records: Vec::new(), capacity, last_parent: None }
    }

    /// An empty batch with room for as much as this one has.
    pub fn successor(&self, pipeline: &Pipeline) -> Self {
        let mut next = Self::new(pipeline, self.capacity);
        next.tree.reserve(self.tree.checkpoint());
        next.raw_records.reserve(self.raw_records.len());
        next
    }

    /// Has to come before the first [`Self::add_copy`] from each other batch.
    pub fn start_copying(&mut self) {
        self.last_parent = None;
    }

    /// Adds a record of another batch, with its ancestors unless the last one had the same.
    pub fn add_copy(&mut self, other: &Self, raw: RawRecord) {
        self.tree.layout = other.tree.layout;
        let node = other.tree.node(raw.node);
        self.last_parent = match (node.parent(), self.last_parent) {
            (None, _) => None,
            (Some(parent), Some((order, _))) if order == parent.order() => self.last_parent,
            (Some(parent), _) => {
                let root = parent.lineage().last().unwrap_or(parent);
                Some((parent.order(), self.tree.copy(root, None, parent)))
            }
        };
        let parent = self.last_parent.map(|(_, copy)| copy);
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
        match &self.at {
            None => record.parent().is_none(),
            Some(at) => (record.is_tabular() && !at.is_self_test()) || at.leads_to(record),
        }
    }

    /// The nodes of this list's rows.
    #[inline]
    pub fn rows_below<'t>(&self, parent: Node<'t>) -> SmallVec<[Node<'t>; 8]> {
        self.at.as_ref().map_or_else(|| smallvec![parent], |at| at.select(parent))
    }
}

/// A batch, and where it stands in the run.
#[derive(Serialize, Deserialize)]
pub struct ParsedBatch {
    pub batch: RecordBatch,
    pub file: u32,
    /// For each raw record, how many came before it in the run.
    pub ordinals: Vec<u64>,
}
