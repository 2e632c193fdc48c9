//! The fields that a table's expressions can see: its own, then those of its ancestors.

use super::document::Entry;
use super::{Field, Table, TableId};
use crate::model::expression::{Input, Variable};

pub(super) struct Scope<'t> {
    /// The nearest first.
    fields: Vec<VisibleField>,
    /// For each of the table's own fields, the looked-up columns that expressions read.
    own_columns: Vec<Vec<String>>,
    /// See [`Table::stored_columns`].
    stored_columns: Option<Vec<(String, usize)>>,
    /// The parent first.
    ancestors: Vec<TableId>,
    tables: &'t mut [Table],
}

struct VisibleField {
    name: String,
    /// The table that it looks up.
    lookup: Option<String>,
    /// How many tables up it is declared.
    up: usize,
    index: usize,
}

impl<'t> Scope<'t> {
    /// The table's own fields are `declared` but not yet read, since an expression may name a later one.
    /// One without a name holds the place of a field that none may name.
    pub fn new(declared: &[Entry<'_>], parent: Option<TableId>, tables: &'t mut [Table]) -> Self {
        let mut fields = Vec::new();
        for (index, entry) in declared.iter().enumerate().filter(|(_, entry)| !entry.key.is_empty()) {
            let lookup = entry.peek("lookup").and_then(|table| table.as_str()).map(String::from);
            fields.push(VisibleField { name: entry.key.into(), lookup, up: 0, index });
        }
        let ancestors: Vec<TableId> = std::iter::successors(parent, |&id| tables[id].parent).collect();
        for (up, &ancestor) in (1..).zip(&ancestors) {
            for (index, field) in tables[ancestor].fields.iter().enumerate().filter(|(_, field)| field.is_declared) {
                let lookup = field.reference.as_ref().map(|reference| reference.target.name.clone());
                fields.push(VisibleField { name: field.name.clone(), lookup, up, index });
            }
        }
        Self { fields, own_columns: vec![Vec::new(); declared.len()], stored_columns: None, ancestors, tables }
    }

    pub fn names(&self) -> Vec<&str> {
        self.fields.iter().map(|field| field.name.as_str()).collect()
    }

    pub fn declares(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.up == 0 && field.name == name)
    }

    /// A lookup answers to its field's name, and else to its target's.
    pub fn bind(&mut self, Variable { name, member }: &Variable) -> Option<Input> {
        let input = |field: &VisibleField| Input::Field { up: field.up, field: field.index };
        let mut by_name = self.fields.iter().filter(|field| field.name == *name);
        let by_target = self.fields.iter().find(|field| field.lookup.as_ref() == Some(name));
        let Some(member) = member else { return by_name.next().or(by_target).map(input) };
        match by_name.find(|field| field.lookup.is_some()).or(by_target) {
            Some(&VisibleField { up, index, .. }) => self.bind_column(up, index, member),
            None if name == "parent" => {
                self.fields.iter().find(|field| field.up > 0 && field.name == *member).map(input)
            }
            None => None,
        }
    }

    pub fn bind_stored(&mut self, column: Option<&str>, line: usize) -> Input {
        let columns = self.stored_columns.get_or_insert_default();
        let position = |name: &str| {
            columns.iter().position(|(other, _)| other == name).unwrap_or_else(|| {
                columns.push((name.into(), line));
                columns.len() - 1
            })
        };
        Input::Stored(column.map(position))
    }

    /// Tells each of the table's own lookups which of its target's columns the expressions read, and gives those that
    /// they read of the stored row.
    pub fn finish(self, fields: &mut [Field]) -> Option<Vec<(String, usize)>> {
        for (field, columns) in fields.iter_mut().zip(self.own_columns) {
            if let Some(reference) = &mut field.reference {
                reference.columns = columns;
            }
        }
        self.stored_columns
    }

    fn bind_column(&mut self, up: usize, field: usize, name: &str) -> Option<Input> {
        let columns = match up {
            0 => &mut self.own_columns[field],
            _ => &mut self.tables[self.ancestors[up - 1]].fields[field].reference.as_mut()?.columns,
        };
        Some(Input::Found { up, field, column: position_or_add(columns, name) })
    }
}

fn position_or_add(columns: &mut Vec<String>, name: &str) -> usize {
    columns.iter().position(|known| known == name).unwrap_or_else(|| {
        columns.push(name.into());
        columns.len() - 1
    })
}
