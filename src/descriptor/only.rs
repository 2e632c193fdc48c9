//! `--only`: a run that writes some child tables and nothing else.

use super::resolve::mark_relations;
use super::{Pipeline, Table, TableId, TableScope};
use crate::common::suggest;

impl Pipeline {
    /// Fails with the message.
    pub fn restrict_to(&mut self, names: &[String]) -> Result<(), String> {
        let chosen: Vec<TableId> = names.iter().map(|name| self.find_child(name)).collect::<Result<_, _>>()?;
        for id in 0..self.tables.len() {
            self.tables[id].scope = if chosen.is_empty() || self.lineage(id).any(|above| chosen.contains(&above)) {
                TableScope::Written
            } else if chosen.iter().any(|&below| self.lineage(below).any(|above| above == id)) {
                TableScope::PassedThrough
            } else {
                TableScope::LeftOut
            };
        }
        mark_relations(self);
        Ok(())
    }

    fn find_child(&self, name: &str) -> Result<TableId, String> {
        let is_named = |table: &Table| table.name == name || table.into.to_string() == name;
        self.tables.iter().position(|table| table.parent.is_some() && is_named(table)).ok_or_else(|| {
            let children = self.tables.iter().filter(|table| table.parent.is_some()).map(|table| table.name.as_str());
            format!("--only: `{name}` is no child table; {}", suggest(name, children))
        })
    }
}
