//! `source.split`: the lists and pairs within a cell.

use super::document::Entry;

#[derive(Clone, Debug)]
pub struct Split {
    pub heading: String,
    /// The outermost first. There is at least one.
    pub separators: Vec<String>,
    /// What stands between a name and its value, if the innermost parts are pairs.
    pub pairs: Option<String>,
}

impl Split {
    /// The name of a part of a part.
    pub const ITEM: &str = "item";

    pub(super) fn read(entry: &Entry<'_>) -> Option<Self> {
        let section = entry.long_form();
        let remedy = "say what to cut at, as in at = [\"|\", \",\"]";
        let pairs = section.get("pairs").and_then(|entry| separator(&entry));
        let at = if entry.value.is_table() { section.require("at", remedy)? } else { *entry };
        let separators: Vec<String> = at.items().iter().map(separator).collect::<Option<_>>()?;
        if separators.is_empty() {
            at.report(format!("`{}` is empty", at.key), remedy);
            return None;
        }
        Some(Self { heading: entry.key.into(), separators, pairs })
    }
}

fn separator(entry: &Entry<'_>) -> Option<String> {
    match entry.text()? {
        "" => entry.expected("what to cut at, as in \",\""),
        text => Some(text.into()),
    }
}
