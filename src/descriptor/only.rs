//! `--only`: a run that writes some child tables and nothing else.

use super::{Pipeline, TableId, TableScope};
use crate::common::suggest;

impl Pipeline {
    /// Fails with the message.
    pub fn restrict_to(&mut self, names: &[String]) -> Result<(), String> {
        let children = || self.tables.iter().enumerate().filter(|(_, table)| table.parent.is_some());
        let find = |name: &String| {
            let found = children().find(|(_, table)| table.name == *name || table.into.to_string() == *name);
            let unknown = || {
                format!(
                    "--only: `{name}` is no child table; {}",
                    suggest(name, children().map(|(_, table)| table.name.as_str()))
                )
            };
            found.map(|(id, _)| id).ok_or_else(unknown)
        };
        let chosen: Vec<TableId> = names.iter().map(find).collect::<Result<_, _>>()?;
        let scope = |id: TableId| match () {
            () if chosen.is_empty() || self.lineage(id).any(|above| chosen.contains(&above)) => TableScope::Written,
            () if chosen.iter().any(|&below| self.lineage(below).any(|above| above == id)) => TableScope::PassedThrough,
            () => TableScope::LeftOut,
        };
        let reaches: Vec<TableScope> = (0..self.tables.len()).map(scope).collect();
        self.tables.iter_mut().zip(reaches).for_each(|(table, scope)| table.scope = scope);
        super::relate::mark_relations(self);
        Ok(())
    }
}
