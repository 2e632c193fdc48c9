//! What the six modes mean. [`Planner::plan`] decides, and does no I/O.
//!
//! It compares an incoming record with the stored one and gives the changes that make the difference.
//! Writing and counting only follow them.

mod batch;
mod compute;
mod footprint;
mod list;
mod lookup;
mod merged;
mod operands;
mod ownership;
mod pairing;
mod record;
mod soft_delete;
#[cfg(test)]
mod tests;
mod values;
mod written;

use std::borrow::Cow;

use crate::descriptor::{IfNew, Pass, Pipeline, Table, TableId};
use crate::model::{Code, Level, Mode, Outcome, Problem, Value};
use merged::Merge;
use operands::InheritedValue;
use values::Rules;

pub use batch::{ParsedBatch, RawRecord, RecordBatch};
pub use compute::{Computation, compute};
pub use footprint::{Footprint, Precision};
pub use lookup::{Match, no_single_match};
pub use merged::inserted_value;
pub use record::{Blank, Deferred, List, Position, Record, Row, StoredRow, join};
pub use values::check_rule;
pub use written::WrittenValues;

#[derive(Debug)]
pub struct Plan<'a> {
    pub outcome: Outcome,
    /// A held record's is what waits.
    pub change: Option<Change<'a>>,
    /// With the reasons for holding it.
    pub warnings: Vec<Problem>,
    /// The label of each field whose stored value was spared.
    pub kept: Vec<String>,
}

/// What happens to one row, and to the rows below it.
#[derive(Debug)]
pub struct Change<'a> {
    pub table: TableId,
    pub action: Action<'a>,
    pub children: Vec<Change<'a>>,
    /// Whether it is the update that marks its row as deleted.
    pub is_soft_deletion: bool,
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

impl<'a> Change<'a> {
    fn new(table: TableId, action: Action<'a>) -> Self {
        Self { table, action, children: Vec::new(), is_soft_deletion: false }
    }

    pub fn outcome(&self) -> Outcome {
        match self.action {
            Action::Insert { .. } => Outcome::Inserted,
            Action::Update { .. } if !self.is_soft_deletion => Outcome::Updated,
            Action::Update { .. } | Action::Delete { .. } => Outcome::Deleted,
        }
    }

    /// Visits this change and all below it.
    pub fn walk<'s>(&'s self, visit: &mut impl FnMut(&'s Self)) {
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
    kept: Vec<String>,
    inherited: Vec<InheritedValue>,
}

impl<'p> Planner<'p> {
    pub fn new(pipeline: &'p Pipeline, pass: Pass) -> Self {
        Self { pipeline, pass, warnings: Vec::new(), kept: Vec::new(), inherited: Vec::new() }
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
        let is_live = |stored: &StoredRow| !owns_rows || !self.pipeline.tables[table].is_soft_deleted(&stored.values);
        if change.is_none() {
            self.warnings.retain(|problem| problem.level != Level::Hold);
        }
        let outcome = match &change {
            Some(_) if self.warnings.iter().any(|problem| problem.level == Level::Hold) => Outcome::Held,
            Some(change) => change.outcome(),
            None if mode == Mode::Omit => Outcome::Omitted,
            None if mode == Mode::Delete || (mode == Mode::Ignore && owns_rows) => Outcome::Ignored,
            None if stored.is_some_and(is_live) => Outcome::Unchanged,
            None => Outcome::Ignored,
        };
        let kept = if mode == Mode::Omit { Vec::new() } else { self.kept };
        Ok(Plan { outcome, change, warnings: self.warnings, kept })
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
        let owns_rows = table.is_written_in(self.pass);
        let is_new = stored.is_none_or(|stored| owns_rows && table.is_soft_deleted(&stored.values));
        match (mode, stored) {
            (Mode::Omit, _) | (Mode::Delete, None) => Ok(None),
            (Mode::Delete, Some(_)) | (_, None) if !owns_rows => Ok(None),
            (Mode::Delete, Some(stored)) => self.plan_deletion(id, stored),
            _ if is_new && (row.blank || row.is_dangling(table) || table.if_new == IfNew::Ignore) => Ok(None),
            _ if is_new && table.if_new == IfNew::Reject => Err(not_stored(table, row)),
            (_, None) => self.plan_insert(id, mode, row).map(Some),
            (Mode::Ignore | Mode::Initial, Some(stored)) if is_new => self.plan_update(id, Mode::Update, row, stored),
            (Mode::Initial, Some(_)) if owns_rows && self.pass == Pass::Data => Err(exists(table, row)),
            (Mode::Ignore | Mode::Initial, Some(_)) if owns_rows => Ok(None),
            (_, Some(stored)) => self.plan_update(id, mode, row, stored),
        }
    }

    fn plan_insert<'a>(&mut self, id: TableId, mode: Mode, row: &'a Row) -> Planned<Change<'a>> {
        let table = &self.pipeline.tables[id];
        let merge = Merge { table, mode, stored: None };
        let values = self.final_values(merge, row)?;
        self.check_rules(merge, row, &values, Rules::Insert)?;
        let children = self.below(id, merge, row, &values, |planner| planner.plan_lists(table, mode, row, None))?;
        Ok(Change { children, ..Change::new(id, Action::Insert { values, displaces: mode == Mode::Replace }) })
    }

    fn plan_update<'a>(
        &mut self,
        id: TableId,
        mode: Mode,
        row: &'a Row,
        stored: &'a StoredRow,
    ) -> Planned<Option<Change<'a>>> {
        let table = &self.pipeline.tables[id];
        let merge = Merge { table, mode, stored: Some(stored) };
        let values = self.final_values(merge, row)?;
        let mut fields = self.changed_fields(merge, row, &values, stored);
        fields.extend(soft_delete::restoration(table, stored).filter(|_| table.is_written_in(self.pass)));
        let children =
            self.below(id, merge, row, &values, |planner| planner.plan_lists(table, mode, row, Some(stored)))?;
        if children.is_empty() && fields.iter().all(|(field, _)| table.fields[*field].is_stamp) {
            return Ok(None);
        }
        self.check_rules(merge, row, &values, Rules::Update(&fields))?;
        Ok(Some(Change { children, ..Change::new(id, Action::Update { stored, fields }) }))
    }
}

fn not_stored(table: &Table, row: &Row) -> Box<Problem> {
    let reason = "it is not stored, and `if_new` allows no new one; correct its key, or load it first";
    Problem::new(Code::NotStored, reason).at(&table.name, "").line(row.line)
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
