//! What a file holds that the descriptor does not map, so that nothing is dropped unnoticed.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::tree::{Content, Node, Use};
use crate::common::Tally;

/// Counts by path below the document's root, or by heading.
pub type Unread = Tally;

/// What one tree's records hold that no path has used. It counts by hash, so that each path is spelled only once.
#[derive(Default)]
pub struct UnreadCollector<'t>(HashMap<u64, UnreadPath<'t>>);

struct UnreadPath<'t> {
    first_node: Node<'t>,
    suffix: &'static str,
    count: u64,
}

impl<'t> UnreadCollector<'t> {
    /// Counts the outermost nodes of a record that hold something.
    pub fn add(&mut self, record: Node<'t>) {
        self.visit(record, record.lineage().skip(1).fold(0, path_hash));
    }

    fn visit(&mut self, node: Node<'t>, parent_hash: u64) {
        let has_text = || node.content() != Content::Elements && !node.value().is_empty();
        let used = node.used();
        match used {
            Use::None if has_text() || node.children().next().is_some() => return self.count(node, parent_hash, ""),
            Use::None => return,
            Use::Passed if has_text() => self.count(node, parent_hash, "/text()"),
            _ => {}
        }
        // Reading an element's value takes the elements inside it along, as markup.
        let hash = path_hash(parent_hash, node);
        for child in node.children().filter(|child| used == Use::Passed || child.is_attribute()) {
            if child.used() != Use::Read || child.children().next().is_some() {
                self.visit(child, hash);
            }
        }
    }

    fn count(&mut self, node: Node<'t>, parent_hash: u64, suffix: &'static str) {
        let hash = path_hash(parent_hash, node) ^ suffix.len() as u64;
        self.0.entry(hash).or_insert(UnreadPath { first_node: node, suffix, count: 0 }).count += 1;
    }

    pub fn count_into(self, unread: &mut Unread) {
        for UnreadPath { first_node, suffix, count } in self.0.into_values() {
            let mut path = String::new();
            write_path(first_node, &mut path);
            unread.add(&(path + suffix), count);
        }
    }
}

fn path_hash(parent_hash: u64, node: Node<'_>) -> u64 {
    FixedState::default().hash_one((parent_hash, node.name(), node.is_attribute()))
}

/// Appends a node's path below the document's root.
pub fn write_path(node: Node<'_>, path: &mut String) {
    if let Some(parent) = node.parent() {
        write_path(parent, path);
        write_step(node.name_text(), node.is_attribute(), path);
    }
}

pub fn write_step(name: &str, is_attribute: bool, path: &mut String) {
    path.extend([if path.is_empty() { "" } else { "/" }, if is_attribute { "@" } else { "" }, name]);
}
