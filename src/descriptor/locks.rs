//! `[locks]`, and the resources that a run of a pipeline holds.

use super::document::{Entry, Section};
use super::{Field, Pipeline, Reference, Table, TableName, TableScope, ValueSpec};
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
    pub(super) fn read(section: &Section<'_>) -> Self {
        Self {
            per_unit: section.items("unit").iter().filter_map(resource).collect(),
            system_wide: section.items("system").iter().filter_map(resource).collect(),
            owns_tables: section.one_of("tables", &["exclusive", "shared"]) != Some("shared"),
        }
    }
}

fn resource(entry: &Entry<'_>) -> Option<Resource> {
    let parsed = Resource::parse(entry.text()?);
    if let Err(remedy) = &parsed {
        entry.report("this is no resource", remedy);
    }
    parsed.ok()
}

impl Pipeline {
    /// Whether a lookup key is the key of a record that only the run's own data pass may write.
    pub fn owns_target(&self, reference: &Reference, lookup_key: &[Value]) -> bool {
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
        let is_created = || self.creating_lookups().any(|lookup| lookup.target == reference.target);
        self.locks.owns_tables && writers.peek().is_some() && writers.all(is_own) && !is_created()
    }

    /// The resources that the descriptor names, and the tables that it writes: for the unit if that is in their key.
    pub fn claims(&self, unit: &str) -> Vec<Claim> {
        let is_unit = |spec: &ValueSpec| spec.only_param() == Some(super::params::UNIT);
        let table_claim = |table: &TableName, is_per_unit: bool| {
            let resource = Resource::table(&table.name);
            let resource = if is_per_unit { resource.in_unit(unit) } else { resource };
            Claim { resource, is_shared: !self.locks.owns_tables }
        };
        let per_unit = self.locks.per_unit.iter().map(|resource| resource.clone().in_unit(unit));
        let mut claims: Vec<Claim> = per_unit.chain(self.locks.system_wide.clone()).map(Claim::exclusive).collect();
        for (id, table) in self.tables.iter().enumerate().filter(|(_, table)| table.scope == TableScope::Written) {
            let root = &self.tables[self.root_of(id)];
            let is_per_unit = root.key.iter().flat_map(|&field| root.fields[field].specs()).any(is_unit);
            claims.push(table_claim(&table.into, is_per_unit));
        }
        for lookup in self.creating_lookups() {
            claims.push(table_claim(&lookup.target, lookup.matches.iter().any(|(_, spec)| is_unit(spec))));
        }
        claims.push(Claim { resource: Resource::import(), is_shared: true });
        claims
    }
}
