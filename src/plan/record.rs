//! A record after validation, and its counterpart in the database.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::compute::Computation;
use super::written::WrittenValues;
use crate::descriptor::{Field, Pass, Pipeline, Table, TableId};
use crate::model::expression::{self, Input, Operand};
use crate::model::{Key, Mode, NULL, Outcome, Problem, Value, digest, packed};

/// Where a record stands in a run's input.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    /// Rises in file order, across the run's files, and is the same in both passes.
    pub number: u64,
    pub offset: u64,
    pub file: u32,
    pub line: u32,
}

#[derive(Debug)]
pub struct Record {
    pub position: Position,
    pub table: TableId,
    /// Equal for records of the same row. The ledger stores it, so a later release has to compute the same.
    pub key_hash: u64,
    /// The record's own mode, or else the run's.
    pub mode: Mode,
    pub row: Row,
    /// Set where the validator could tell without the database.
    pub early_outcome: Option<Outcome>,
    pub problems: Vec<Problem>,
}

/// One match of a table's `at`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Row {
    /// One for each field. None is absent; an empty value is null.
    #[serde(with = "packed")]
    pub values: Box<[Option<Value>]>,
    pub mode: Option<Mode>,
    pub line: u32,
    /// Whether the match held nothing but empty values: it may clear a stored row, but makes none.
    pub blank: bool,
    /// Whether the validator found that a reference in its key has no target.
    pub dangling: bool,
    /// Only the lists that are given or have a mode.
    pub lists: Vec<List>,
    pub deferred: Vec<Deferred>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct List {
    pub table: TableId,
    pub mode: Option<Mode>,
    /// Whether its container is there, even if empty.
    pub given: bool,
    pub rows: Vec<Row>,
}

/// Work on a row that needs the database.
#[derive(Debug, Serialize, Deserialize)]
pub enum Deferred {
    /// A reference to resolve: the values of its `match`, and those of `create` that come from the file.
    Reference { field: usize, lookup_key: Key, blank: Option<Blank>, created: Vec<Option<Value>> },
    /// A field's expression that reads `stored` or an [open](Row::is_open) field, and so waits for the stored row.
    /// If the file gives all its inputs, the row has the result of those meanwhile.
    Expression { field: usize, computation: Computation },
    /// A rule that does the same.
    Rule {
        rule: usize,
        #[serde(with = "expression::packed")]
        operands: Vec<Operand>,
    },
    /// How a part of the key may be stored, in the order of preference: as written, clean, and either with decomposed
    /// accents or without the zeros of a cell's format.
    Spellings { field: usize, spellings: Box<[Value; 3]> },
}

/// What the file says of a reference where it gives only the context. If no row matches that, there is no reference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Blank {
    Absent,
    Empty,
}

/// A row in the database, with the rows below it that a plan can touch.
#[derive(Debug, Default)]
pub struct StoredRow {
    pub identity: Key,
    /// Null where no other can change the row meanwhile.
    pub version: Value,
    /// One for each stored field. Null where the pass has no use for it.
    pub values: Vec<Value>,
    /// One for each of [`Table::stored_columns`].
    pub columns: Vec<Value>,
    /// None if impex has no note of the row, or no use for one.
    pub written: Option<WrittenValues>,
    /// One for each child table, sorted by key, or else by id.
    pub lists: Vec<Vec<StoredRow>>,
}

impl Record {
    pub fn new(position: Position, pipeline: &Pipeline, table: TableId, mode: Mode, row: Row) -> Self {
        let Table { key, into, .. } = &pipeline.tables[table];
        let schema_hash = into.schema.as_ref().map_or(0, |schema| xxh3_64(schema.as_bytes()).rotate_left(1));
        let key_hash = row.hash_key(key) ^ xxh3_64(into.name.as_bytes()) ^ schema_hash;
        Self { position, table, key_hash, mode, row, early_outcome: None, problems: Vec::new() }
    }

    /// Equal for records that have to be written in file order.
    pub fn group_hash(&self, pipeline: &Pipeline) -> u64 {
        let group = &pipeline.tables[self.table].group_by;
        if group.is_empty() { self.key_hash } else { self.row.hash_key(group) }
    }

    /// Equal for records that say the same, on any night. The ledger stores it.
    pub fn values_hash(&self, pipeline: &Pipeline) -> u64 {
        let mut sum = digest(self.key_hash, [&Value::Integer(self.mode as i64)]);
        self.row.walk(self.table, &mut |id, row| {
            let table @ Table { fields, .. } = &pipeline.tables[id];
            let is_given = |&field: &usize| row.values[field].is_some() || row.lookup_key(field).is_some();
            sum = digest(sum, &[Value::Integer(id as i64), Value::Integer(row.mode.map_or(-1, |mode| mode as i64))]);
            let is_steady = |field: &Field| field.is_from_file() || (!field.is_stamp && table.follows_params(field));
            for field in (0..row.values.len()).filter(is_given).filter(|&field| is_steady(&fields[field])) {
                sum = digest(sum ^ field as u64, row.key_part(field));
            }
            for list in row.lists.iter().filter(|list| list.mode.is_some() || list.rows.is_empty()) {
                sum = digest(!sum ^ list.table as u64, [&Value::Integer(list.mode.map_or(-1, |mode| mode as i64))]);
            }
            for deferred in &row.deferred {
                let Deferred::Expression { field, computation } = deferred else { continue };
                let inputs = fields[*field].spec.expression.iter().flat_map(|expression| &expression.inputs);
                for (_, own) in inputs.zip(&computation.operands).filter(|(input, _)| matches!(input, Input::Own)) {
                    sum = digest(sum ^ *field as u64, [&Value::from(own.to_string().as_str())]);
                }
            }
        });
        sum
    }

    /// Its key for people to read.
    pub fn key_text(&self, pipeline: &Pipeline) -> String {
        let table = &pipeline.tables[self.table];
        let values = table.key.iter().flat_map(|&field| self.row.key_part(field));
        join(values.filter(|value| !value.is_null()))
    }

    /// Whether it gives a list or a field that the relation pass writes.
    pub fn names_relations(&self, pipeline: &Pipeline) -> bool {
        let mut names = false;
        self.row.walk(self.table, &mut |table, row| {
            let is_given = |(index, field): (usize, &Field)| {
                field.is_ref() && (row.lookup_key(index).is_some() || row.values[index].is_some())
            };
            let is_relation = |list: &List| pipeline.tables[list.table].pass == Pass::Relations || list.mode.is_some();
            names |= row.lists.iter().any(is_relation);
            names |= !row.values.is_empty() && pipeline.tables[table].fields.iter().enumerate().any(is_given);
        });
        names
    }

    /// Whether the relation pass has anything to do or to report for it.
    pub fn concerns_relations(&self, pipeline: &Pipeline) -> bool {
        self.mode.clears_absent() || !self.problems.is_empty() || self.names_relations(pipeline)
    }
}

/// Values for people to read, as in `a/b`.
pub fn join<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().map(Value::to_text).collect::<Vec<_>>().join("/")
}

impl Row {
    pub fn value(&self, field: usize) -> &Value {
        self.values.get(field).and_then(Option::as_ref).unwrap_or(&NULL)
    }

    /// Whether a reference in its key has no target, so that the row can be neither found nor written.
    pub fn is_dangling(&self, table: &Table) -> bool {
        self.dangling || table.key.iter().any(|&field| self.values[field].is_none())
    }

    /// Whether what a field will hold depends on the stored row.
    pub fn is_open(&self, table: &Table, field: usize) -> bool {
        self.values[field].is_none() || table.protected_fields.contains(&field) || self.computation(field).is_some()
    }

    /// Whether a reference has found no target. `values` are the final ones.
    pub(super) fn is_unresolved(&self, values: &[Option<Value>], field: usize) -> bool {
        values[field].is_none() && self.lookup_key(field).is_some()
    }

    pub(super) fn computation(&self, field: usize) -> Option<&Computation> {
        self.deferred.iter().find_map(|deferred| match deferred {
            Deferred::Expression { field: own, computation } if *own == field => Some(computation),
            _ => None,
        })
    }

    pub fn hash_key(&self, fields: &[usize]) -> u64 {
        digest(0, fields.iter().flat_map(|&field| self.key_part(field)))
    }

    pub fn list(&self, table: TableId) -> Option<&List> {
        self.lists.iter().find(|list| list.table == table)
    }

    pub fn lookup_key(&self, field: usize) -> Option<&Key> {
        self.deferred.iter().find_map(|deferred| match deferred {
            Deferred::Reference { field: own, lookup_key, .. } if *own == field => Some(lookup_key),
            _ => None,
        })
    }

    pub fn key<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a Value> {
        table.key.iter().map(|&field| self.value(field))
    }

    /// A key field's value. What a reference matches on stands in for it.
    pub fn key_part(&self, field: usize) -> &[Value] {
        self.lookup_key(field).map_or(std::slice::from_ref(self.value(field)), Key::as_slice)
    }

    pub fn compare_keys(&self, other: &Self, table: &Table) -> Ordering {
        let mut parts = table.key.iter().map(|&field| self.key_part(field).cmp(other.key_part(field)));
        parts.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// Visits this row and all below it, each with its table.
    pub fn walk<'a>(&'a self, table: TableId, visit: &mut impl FnMut(TableId, &'a Self)) {
        visit(table, self);
        for list in &self.lists {
            for row in &list.rows {
                row.walk(list.table, visit);
            }
        }
    }

    pub fn walk_mut(&mut self, table: TableId, visit: &mut impl FnMut(TableId, &mut Self)) {
        visit(table, self);
        for list in &mut self.lists {
            for row in &mut list.rows {
                row.walk_mut(list.table, visit);
            }
        }
    }
}

impl StoredRow {
    pub fn key<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a Value> {
        table.key.iter().map(|&field| &self.values[field])
    }
}
