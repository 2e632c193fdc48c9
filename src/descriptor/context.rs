//! What the readers of a descriptor's sections share.

use std::collections::BTreeMap;

use super::Param;
use super::document::Entry;
use crate::model::path::Path;
use crate::model::tree::Names;

pub(super) struct ReadContext {
    pub names: Names,
    /// Those that are declared, and those that fields have named so far.
    pub params: BTreeMap<String, Param>,
    pub keep_empty: bool,
    /// Whether records may be rows, so that any text may be a heading.
    pub may_be_rows: bool,
}

impl ReadContext {
    /// Reports a text that is no path at `entry`.
    pub fn path(&mut self, entry: &Entry<'_>, text: &str) -> Option<Path> {
        match Path::parse(text, &mut self.names) {
            Ok(path) => Some(path),
            Err(_) if self.may_be_rows && !text.trim().is_empty() => Some(Path::heading(text, &mut self.names)),
            Err(error) => {
                let remedy = "paths look like a/b, @x, ../@id, a|b or a[@x='1']";
                entry.report(format!("`{text}` is not a path: {error}"), remedy);
                None
            }
        }
    }
}
