//! What the six modes mean. [`Planner::plan`] decides, and does no I/O.
//!
//! It compares an incoming record with the stored one and gives the changes that make the difference.
//! Writing and counting only follow them.

mod batch;
mod list;
mod lookup;
mod record;
#[cfg(test)]
mod tests;
mod values;

use std::borrow::Cow;

use crate::descriptor::{Pass, Pipeline, Table, TableId};
use crate::model::{Code, Mode, Outcome, Problem, Value};

pub use batch::{ParsedBatch, RawRecord, RecordBatch};
pub use lookup::{Match, no_single_match};
pub use record::{Blank, Deferred, List, Position, Record, Row, StoredRow, join};
pub use values::{check_rule, compute, inserted_value};

#[derive(Debug)]
pub struct Plan<'a> {
    pub outcome: Outcome,
    pub change: Option<Change<'a>>,
    pub warnings: Vec<Problem>,
}

/// What happens to one row, and to the rows below it.
#[derive(Debug)]
pub struct Change<'a> {
    pub table: TableId,
    pub action: Action<'a>,
    pub children: Vec<Change<'a>>,
}

#[derive(Debug)]
pub enum Action<'a> {
    /// See [`inserted_value`] for what an absent value becomes. `displaces` is whether it may take an exclusive target.
    Insert { values: Cow<'a, [Option<Value>]>, displaces: bool },
    /// The fields that differ. There are none if only rows below it change.
    Update { stored: &'a StoredRow, fields: Vec<(usize, Value)> },
    /// The rows below it go along.
    Delete { stored: &'a StoredRow },
}

impl Change<'_> {
    /// Visits this change and all below it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        for child in &self.children {
            child.walk(visit);
        }
    }
}

/// Fails with the problem that refuses the record.
type Planned<T> = Result<T, Box<Problem>>;

pub struct Planner<'p> {
    pipeline: &'p Pipeline,
    pass: Pass,
    warnings: Vec<Problem>,
}

impl<'p> Planner<'p> {
    pub fn new(pipeline: &'p Pipeline, pass: Pass) -> Self {
        Self { pipeline, pass, warnings: Vec::new() }
    }

    pub fn plan<'a>(
        mut self,
        table: TableId,
        mode: Mode,
        incoming: &'a Row,
        stored: Option<&'a StoredRow>,
    ) -> Planned<Plan<'a>> {
        // An omitted record is checked as an update would be, and then nothing comes of it.
        let checked_as = if mode == Mode::Omit { Mode::Update } else { mode };
        let change = self.plan_row(table, checked_as, incoming, stored)?.filter(|_| mode != Mode::Omit);
        let owns_rows = self.pipeline.tables[table].is_written_in(self.pass);
        let outcome = match change.as_ref().map(|change| &change.action) {
            Some(Action::Insert { .. }) => Outcome::Inserted,
            Some(Action::Update { .. }) => Outcome::Updated,
            Some(Action::Delete { .. }) => Outcome::Deleted,
            None if mode == Mode::Omit => Outcome::Omitted,
            None if mode == Mode::Delete || (mode == Mode::Ignore && owns_rows) || stored.is_none() => Outcome::Ignored,
            None => Outcome::Unchanged,
        };
        Ok(Plan { outcome, change, warnings: self.warnings })
    }

    /// The table of modes, for a record and for a child row alike.
    fn plan_row<'a>(
        &mut self,
        id: TableId,
        mode: Mode,
        row: &'a Row,
        stored: Option<&'a StoredRow>,
    ) -> Planned<Option<Change<'a>>> {
        let table = &self.pipeline.tables[id];
        let change = |action, children| Ok(Some(Change { table: id, action, children }));
        let owns_rows = table.is_written_in(self.pass);
        match (mode, stored) {
            (Mode::Omit, _) | (Mode::Delete, None) => Ok(None),
            (Mode::Delete, Some(_)) | (_, None) if !owns_rows => Ok(None),
            (Mode::Delete, Some(stored)) => change(Action::Delete { stored }, Vec::new()),
            (_, None) if row.blank || row.is_dangling(table) => Ok(None),
            (_, None) => {
                let values = self.final_values(table, mode, row, None)?;
                let children = self.plan_lists(table, mode, row, None)?;
                change(Action::Insert { values, displaces: mode == Mode::Replace }, children)
            }
            (Mode::Initial, Some(_)) if owns_rows && self.pass == Pass::Data => Err(exists(table, row)),
            (Mode::Ignore | Mode::Initial, Some(_)) if owns_rows => Ok(None),
            (_, Some(stored)) => {
                let fields = self.changed_fields(table, mode, row, stored)?;
                let children = self.plan_lists(table, mode, row, Some(stored))?;
                let is_unchanged = children.is_empty() && fields.iter().all(|(field, _)| table.fields[*field].is_stamp);
                if is_unchanged { Ok(None) } else { change(Action::Update { stored, fields }, children) }
            }
        }
    }
}

pub fn exists(table: &Table, row: &Row) -> Box<Problem> {
    let reason = "it exists already, and INITIAL only inserts; use UPDATE, REPLACE or IGNORE";
    Problem::new(Code::Exists, reason).at(&table.name, "").line(row.line)
}

/// What others have to know beforehand of what a plan will need.
impl Mode {
    /// Whether the row's values may be stored.
    pub(crate) fn stores(self) -> bool {
        !matches!(self, Self::Delete | Self::Omit)
    }

    /// Whether it changes what the record does not name.
    pub(crate) fn clears_absent(self) -> bool {
        self == Self::Replace
    }

    /// Whether it looks at a stored record's list. `owns_rows` is [`Table::is_written_in`] of the record's table.
    pub(crate) fn needs_list(self, is_given: bool, owns_rows: bool) -> bool {
        match self {
            Self::Delete => false,
            Self::Initial | Self::Ignore if owns_rows => false,
            _ => is_given || self.clears_absent(),
        }
    }
}
