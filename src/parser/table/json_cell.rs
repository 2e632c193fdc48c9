//! Makes nodes of the JSON that an export by name has in a cell for a list or a reference.

use serde_json::value::RawValue;

use crate::descriptor::Pipeline;
use crate::model::raw_members;
use crate::model::tree::{Content, NodeId, Tree};

/// None if it is no JSON.
pub fn add_json(pipeline: &Pipeline, name: &str, text: &str, parent: NodeId, line: u32, tree: &mut Tree) -> Option<()> {
    let text = text.trim();
    let is_list = pipeline.tables.iter().any(|table| table.name == name && table.parent.is_some());
    if is_list && text.starts_with('[') {
        let rows: Vec<&RawValue> = serde_json::from_str(text).ok()?;
        if rows.is_empty() {
            tree.add_text(name, Some(parent), Content::Text, "", line);
        }
        let is_row = |row: &&&RawValue| !row.get().starts_with('[');
        return rows
            .iter()
            .try_for_each(|row| add_json(pipeline, name, Some(row).filter(is_row)?.get(), parent, line, tree));
    }
    let (content, value) = match serde_json::from_str::<&RawValue>(text).ok()?.get() {
        "null" => (Content::Text, String::new()),
        string if string.starts_with('"') => (Content::Text, serde_json::from_str(string).ok()?),
        other => (Content::Typed, other.into()),
    };
    let node = tree.add_text(name, Some(parent), content, &value, line);
    // An object of any other name is a field's value, which has no nodes.
    let mut references = pipeline.references();
    if text.starts_with('{') && (is_list || references.any(|(_, field, _)| field.name == name)) {
        if tree.node(node).lineage().count() > pipeline.tables.len() + 2 {
            return None;
        }
        for (member, value) in raw_members(text)? {
            add_json(pipeline, &member, value.get(), node, line, tree)?;
        }
        tree.close(node);
    }
    Some(())
}
