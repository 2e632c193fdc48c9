//! What extensions see of records and entries. Values are text, spelled as in a report's changes.

use crate::common::DEFAULT_UNIT;
use crate::descriptor::{Field, Pipeline, TableId};
use crate::model::{Mode, Notation, Outcome};
use crate::plan::{self, Deferred};

/// A record, or one of its child rows, as the file gave it.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) pipeline: &'a Pipeline,
    pub(crate) table: TableId,
    pub(crate) row: &'a plan::Row,
}

/// A record that a [`super::Validator`] may change.
pub struct Draft<'a> {
    pub(crate) pipeline: &'a Pipeline,
    pub(crate) table: TableId,
    pub(crate) row: &'a mut plan::Row,
}

/// A record that the current transaction has inserted, updated or deleted.
#[non_exhaustive]
pub struct Written<'a> {
    /// Its own row.
    pub row: Row<'a>,
    /// Which of the three it was.
    pub outcome: Outcome,
}

/// An entry of the inbox.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// Its sender's name for it.
    pub id: String,
    /// Entries of one key are applied in order.
    pub key: String,
    /// Its unit.
    pub unit: String,
    /// The mode that it or its pipeline names.
    pub mode: Mode,
    /// The record.
    pub data: serde_json::Value,
}

impl Entry {
    /// An entry for the unit `default`.
    pub fn new(id: &str, key: &str, mode: Mode, data: serde_json::Value) -> Self {
        Self { id: id.into(), key: key.into(), unit: DEFAULT_UNIT.into(), mode, data }
    }
}

impl<'a> Row<'a> {
    /// The name of its table's section in the descriptor.
    pub fn table(self) -> &'a str {
        &self.pipeline.tables[self.table].name
    }

    /// None if the field is absent, null or unknown.
    pub fn get(self, field: &str) -> Option<String> {
        let index = self.pipeline.tables[self.table].fields.iter().position(|known| known.name == field)?;
        Some(self.row.value(index)).filter(|value| !value.is_null()).map(ToString::to_string)
    }

    /// Its rows in a child table.
    pub fn children(self, table: &str) -> impl Iterator<Item = Self> {
        let lists = self.row.lists.iter().filter(move |list| self.pipeline.tables[list.table].name == table);
        lists.flat_map(move |list| list.rows.iter().map(move |row| Self { table: list.table, row, ..self }))
    }
}

impl Draft<'_> {
    /// The record as it stands.
    pub fn row(&self) -> Row<'_> {
        Row { pipeline: self.pipeline, table: self.table, row: self.row }
    }

    /// Gives a field another value; empty text clears it.
    ///
    /// # Errors
    /// If the field is unknown, a reference or part of the key, or if its type or its column cannot hold the value.
    pub fn set(&mut self, field: &str, text: &str) -> Result<(), String> {
        let table = &self.pipeline.tables[self.table];
        let can_set = |&index: &usize| table.fields[index].reference.is_none() && !table.key.contains(&index);
        let found = table.fields.iter().position(|known| known.name == field).filter(can_set);
        let index = found.ok_or_else(|| format!("`{field}` is no field that a validator can set"))?;
        let Field { spec, limits, .. } = &table.fields[index];
        let value = spec.convert(text.trim(), Notation::Plain, limits, &self.pipeline.source.value_format);
        self.row.values[index] = value.map_err(|problem| format!("{field}: {}", problem.reason))?;
        self.row.deferred.retain(|deferred| !matches!(deferred, Deferred::Expression { field, .. } if *field == index));
        Ok(())
    }
}
