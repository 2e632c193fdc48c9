//! What a file holds that the descriptor does not map, so that nothing is dropped unnoticed.

use crate::tally::Tally;
use crate::tree::{Content, Node, Use};

/// Counts by path below the document's root, or by heading.
pub type Unread = Tally;

impl Unread {
    /// Counts the outermost nodes of a record that hold something and that no path has used.
    pub fn add_unused(&mut self, node: Node<'_>, path: &mut String) {
        let has_text = || node.content() != Content::Elements && !node.value().is_empty();
        match node.used() {
            Use::None if has_text() || node.children().next().is_some() => self.add_node(node, "", path),
            Use::None => {}
            used => {
                if used == Use::Passed && has_text() {
                    self.add_node(node, "/text()", path);
                }
                // Reading an element's value takes the elements inside it along, as markup.
                let pending = |child: &Node<'_>| used == Use::Passed || child.is_attribute();
                node.children().filter(pending).for_each(|child| self.add_unused(child, path));
            }
        }
    }

    fn add_node(&mut self, node: Node<'_>, suffix: &str, path: &mut String) {
        path.clear();
        write_path(node, path);
        path.push_str(suffix);
        self.add(path, 1);
    }

    /// Drops the paths that `source.ignore` names, by their whole text or by their end.
    pub fn ignore(&mut self, ignored: &[String]) {
        let named =
            |path: &str, end: &str| path.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
        self.0.retain(|path, _| !ignored.iter().any(|end| named(path, end)));
    }
}

/// Appends a node's path below the document's root.
pub(super) fn write_path(node: Node<'_>, path: &mut String) {
    if let Some(parent) = node.parent() {
        write_path(parent, path);
        write_step(node.name_text(), node.is_attribute(), path);
    }
}

pub(super) fn write_step(name: &str, is_attribute: bool, path: &mut String) {
    path.extend([if path.is_empty() { "" } else { "/" }, if is_attribute { "@" } else { "" }, name]);
}
