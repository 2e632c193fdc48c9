//! What a file holds that the descriptor does not map, so that nothing is dropped unnoticed.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::tree::{Content, Node, Use};
use crate::common::Tally;

/// Counts by path below the document's root, or by heading.
pub type Unread = Tally;

/// What one tree's records hold that no path has used. Its paths are spelled only once each.
#[derive(Default)]
pub struct UnreadCollector<'t>(HashMap<u64, (Node<'t>, &'static str, u64)>);

impl<'t> UnreadCollector<'t> {
    /// Counts the outermost nodes of a record that hold something.
    pub fn add(&mut self, record: Node<'t>) {
        self.visit(record, record.lineage().skip(1).fold(0, step));
    }

    /// `above` is a hash of the path to the node's parent.
    fn visit(&mut self, node: Node<'t>, above: u64) {
        let has_text = || node.content() != Content::Elements && !node.value().is_empty();
        let mut count =
            |suffix| self.0.entry(step(above, node) ^ str::len(suffix) as u64).or_insert((node, suffix, 0)).2 += 1;
        match node.used() {
            Use::None if has_text() || node.children().next().is_some() => count(""),
            Use::None => {}
            used => {
                if used == Use::Passed && has_text() {
                    count("/text()");
                }
                // Reading an element's value takes the elements inside it along, as markup.
                let pending = |child: &Node<'_>| used == Use::Passed || child.is_attribute();
                node.children().filter(pending).for_each(|child| self.visit(child, step(above, node)));
            }
        }
    }

    pub fn count_into(self, unread: &mut Unread) {
        for (node, suffix, count) in self.0.into_values() {
            let mut path = String::new();
            write_path(node, &mut path);
            unread.add(&(path + suffix), count);
        }
    }
}

fn step(above: u64, node: Node<'_>) -> u64 {
    FixedState::default().hash_one((above, node.name(), node.is_attribute()))
}

impl Unread {
    /// Drops the paths that `source.ignore` names, by their whole text or by their end.
    pub fn ignore(&mut self, ignored: &[String]) {
        let named =
            |path: &str, end: &str| path.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
        self.0.retain(|path, _| !ignored.iter().any(|end| named(path, end)));
    }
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
