//! Finds a table's fields and lists. What occurs once is a field, however deep it lies, and what repeats is a list.

use super::names::{SYSTEM_COLUMNS, snake, unique};
use super::routes::is_step;
use super::stats::NodeStats;

/// A path from a table's node, with a name for it.
pub struct Field<'a> {
    pub name: String,
    pub path: String,
    pub stats: &'a NodeStats,
}

#[derive(Default)]
pub struct TableDraft<'a> {
    /// No two have the same name.
    pub fields: Vec<Field<'a>>,
    pub lists: Vec<Field<'a>>,
    /// The headings that several columns have.
    pub repeated_headings: Vec<&'a str>,
}

impl<'a> TableDraft<'a> {
    pub fn new(node: &'a NodeStats, parent: Option<&str>, has_rows: bool) -> Self {
        let mut table = Self::default();
        table.collect(node, &[], has_rows);
        let parent_column = parent.map(|parent| format!("{parent}_id"));
        let mut taken = SYSTEM_COLUMNS.map(String::from).into_iter().chain(parent_column).collect();
        for field in &mut table.fields {
            field.name = unique(&field.name, &mut taken);
        }
        table
    }

    fn collect(&mut self, node: &'a NodeStats, steps: &[String], has_rows: bool) {
        if node.filled > 0 || (node.children.is_empty() && !steps.is_empty()) {
            let has_elements = !node.is_mixed && node.children.iter().any(|child| !child.is_attribute);
            let path = match steps {
                _ if has_elements => [steps, &["text()".into()]].concat().join("/"),
                [] => ".".into(),
                _ => steps.join("/"),
            };
            let name = if steps.is_empty() { "value".into() } else { snake(&steps.join(" ")) };
            self.fields.push(Field { name, path, stats: node });
        }
        for child in &node.children {
            if (node.is_mixed && !child.is_attribute) || child.name.trim().is_empty() {
                continue;
            }
            let steps = [steps, &[format!("{}{}", if child.is_attribute { "@" } else { "" }, child.name)]].concat();
            // A name that is no step of a path can only be reached from its own parent.
            let is_list = child.repeats
                || child.children.iter().any(|grandchild| !is_step(&grandchild.name))
                || (!is_step(&child.name) && !child.children.is_empty());
            if is_list && !has_rows {
                self.lists.push(Field { name: snake(&child.name), path: steps.join("/"), stats: child });
                continue;
            }
            if is_list {
                self.repeated_headings.push(&child.name);
            }
            self.collect(child, &steps, has_rows);
        }
    }
}
