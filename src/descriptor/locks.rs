//! `[locks]`, and the resources that a run of a pipeline holds.

use super::document::{Entry, Section};
use super::{Field, OnMissing, Pipeline, Reference, Table, TableScope, ValueSpec};
use crate::common::{Claim, Resource};
use crate::model::Value;

#[derive(Clone, Debug)]
pub struct Locks {
    per_unit: Vec<Resource>,
    system_wide: Vec<Resource>,
    /// False under `tables = "shared"`.
    owns_tables: bool,
}

impl Locks {
    pub(super) fn read(section: Option<Section<'_>>) -> Self {
        let resource = |entry: &Entry<'_>| {
            let parsed = Resource::parse(entry.text()?);
            parsed.map_err(|remedy| entry.mistake("this is no resource", remedy)).ok()
        };
        let list = |key| {
            section
                .iter()
                .filter_map(|s| s.get(key))
                .flat_map(|entry| entry.items())
                .filter_map(|entry| resource(&entry))
                .collect()
        };
        Self {
            per_unit: list("unit"),
            system_wide: list("system"),
            owns_tables: section.as_ref().and_then(|section| section.either("tables", ["exclusive", "shared"]))
                != Some(false),
        }
    }
}

impl Pipeline {
    /// Whether a probe is the key of a record that only the run's own data pass may write.
    pub fn holds(&self, reference: &Reference, lookup_key: &[Value]) -> bool {
        let is_own = |table: &Table| {
            let is_given = |&field: &usize| {
                let Field { name, spec, .. } = &table.fields[field];
                let given = reference.matches.iter().zip(lookup_key).find(|((column, _), _)| column == name);
                given.is_some_and(|(_, value)| spec.only_param().is_none_or(|name| self.params[name].value == *value))
            };
            table.parent.is_none()
                && table.scope == TableScope::Written
                && table.key.len() == lookup_key.len()
                && table.key.iter().all(is_given)
        };
        let mut writers = self.tables.iter().filter(|table| table.into == reference.target).peekable();
        let creates = |other: &Reference| other.missing == OnMissing::Create && other.target == reference.target;
        self.locks.owns_tables
            && writers.peek().is_some()
            && writers.all(is_own)
            && !self.references().any(|(.., other)| creates(other))
    }

    /// The resources that the descriptor names, and the tables that it writes: for the unit if that is in their key.
    pub fn claims(&self, unit: &str) -> Vec<Claim> {
        let is_unit = |spec: &ValueSpec| spec.only_param() == Some("unit");
        let mut written = Vec::new();
        for (id, table) in self.tables.iter().enumerate().filter(|(_, table)| table.scope == TableScope::Written) {
            let root = &self.tables[self.lineage(id).last().unwrap_or(id)];
            written.push((&table.into, root.key.iter().flat_map(|&field| root.fields[field].specs()).any(is_unit)));
        }
        for (.., reference) in self.references().filter(|(.., reference)| reference.missing == OnMissing::Create) {
            written.push((&reference.target, reference.matches.iter().any(|(_, spec)| is_unit(spec))));
        }
        let tables = written.into_iter().map(|(table, is_per_unit)| Claim {
            resource: if is_per_unit {
                Resource::table(&table.name).in_unit(unit)
            } else {
                Resource::table(&table.name)
            },
            is_shared: !self.locks.owns_tables,
        });
        let per_unit = self.locks.per_unit.iter().map(|resource| resource.clone().in_unit(unit));
        let named = per_unit.chain(self.locks.system_wide.iter().cloned()).map(Claim::exclusive);
        named.chain(tables).chain([Claim { resource: Resource::import(), is_shared: true }]).collect()
    }
}
