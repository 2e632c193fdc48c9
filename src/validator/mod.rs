//! Validators map a batch's records to typed rows, check them, and look up tables that the run never writes.

mod builder;
mod collection;
mod expression;
mod field;
mod finder;
mod key;
mod lookups;
mod merge;
mod row;
mod stage;
#[cfg(test)]
mod tests;

use crate::common::DbError;
use crate::config::DefaultMode;
use crate::context::{GivenFields, InputSummary};
use crate::descriptor::{IfNew, Pass, Pipeline, TableId};
use crate::extension::{self, Draft};
use crate::model::tree::{Node, Use};
use crate::model::unread::UnreadCollector;
use crate::model::{Code, Mode, NumberDoubts, NumberStyle, Outcome, Problem, Value, refusal};
use crate::plan::{Deferred, ParsedBatch, Planner, Position, RawRecord, Record, Row};
use field::FieldReader;
use lookups::{Finder, Lookups};
use row::RowMapper;

#[cfg(any(test, fuzzing))]
pub use lookups::NoDatabase;
pub use stage::{SideOutputs, route, run, send_to_bulkers};

pub struct Validator<'a> {
    pipeline: &'a Pipeline,
    pass: Pass,
    pub mode: DefaultMode,
    /// That of the next batch's file.
    pub number_style: &'a dyn NumberStyle,
    lookups: Lookups<'a>,
    summary: InputSummary,
    /// Whether every record is read as if it were to be deleted, so that only a fault of its key refuses it.
    pub reads_only_keys: bool,
    extension: Option<&'a dyn extension::Validator>,
}

impl<'a> Validator<'a> {
    pub fn new(pipeline: &'a Pipeline, pass: Pass, mode: DefaultMode, finder: &'a dyn Finder) -> Self {
        Self {
            pipeline,
            pass,
            mode,
            number_style: &NumberDoubts::None,
            lookups: Lookups::new(finder),
            summary: InputSummary { given_fields: GivenFields::new(pipeline), ..InputSummary::default() },
            reads_only_keys: false,
            extension: None,
        }
    }

    pub fn finish(self) -> InputSummary {
        self.summary
    }

    /// The records in file order. `wanted` tells by a record's number whether to bother with it.
    pub fn validate(&mut self, parsed: &ParsedBatch, wanted: impl Fn(u64) -> bool) -> Result<Vec<Record>, DbError> {
        let ParsedBatch { batch, file, ordinals } = parsed;
        let mut records = Vec::with_capacity(batch.raw_records.len());
        let mut unread = UnreadCollector::default();
        let mut pending: Vec<(u64, &RawRecord)> = ordinals.iter().copied().zip(&batch.raw_records).collect();
        self.lookups.trim();
        // A record that needs a row which is not cached is mapped again, after one query for the whole batch.
        while !pending.is_empty() {
            for (ordinal, raw) in std::mem::take(&mut pending) {
                let node = batch.tree.node(raw.node);
                let number = ordinal * self.pipeline.roots.len() as u64;
                let position = Position { number, offset: raw.span.start, file: *file, line: node.line() };
                let start = records.len();
                // XML's root may be a record or hold them. Either way it is not unread as a whole.
                if node.parent().is_none() && !node.has_free_names() {
                    node.mark(Use::Passed);
                }
                self.add_records(raw, node, position, &wanted, &mut records);
                if self.lookups.take_missed() {
                    records.truncate(start);
                    pending.push((ordinal, raw));
                    continue;
                }
                let added = &records[start..];
                if self.mode == DefaultMode::Unset {
                    let taken = added.iter().filter(|record| record.early_outcome != Some(Outcome::Ignored));
                    self.summary.without_mode += taken.filter(|record| record.row.mode.is_none()).count() as u64;
                }
                let is_fully_read = || raw.fault.is_none() && added.iter().all(|record| record.mode != Mode::Delete);
                if self.pass == Pass::Data && !node.is_tabular() && is_fully_read() {
                    unread.add(node);
                }
            }
            self.lookups.fetch_missed()?;
        }
        unread.count_into(&mut self.summary.unread);
        if !records.is_sorted_by_key(|record| record.position.number) {
            records.sort_by_key(|record| record.position.number);
        }
        Ok(records)
    }

    /// Adds a record for each top-level table that takes the raw one. One that all their `when`s turn down is ignored.
    fn add_records(
        &mut self,
        raw: &RawRecord,
        node: Node<'_>,
        position: Position,
        wanted: impl Fn(u64) -> bool,
        records: &mut Vec<Record>,
    ) {
        let start = records.len();
        let mut ignored = None;
        for (number, &table) in (position.number..).zip(&self.pipeline.roots) {
            if !wanted(number) || !self.pipeline.tables[table].takes(node) || raw.repeats.contains(&table) {
                continue;
            }
            node.mark(Use::Passed);
            let record = self.record(table, raw, node, Position { number, ..position });
            if record.early_outcome == Some(Outcome::Ignored) && record.row.values.is_empty() {
                ignored.get_or_insert(record);
            } else {
                records.push(record);
            }
            if raw.fault.is_some() {
                break;
            }
        }
        if let Some(record) = ignored.filter(|_| records.len() == start) {
            records.push(record);
        }
    }

    fn record(&mut self, table: TableId, raw: &RawRecord, node: Node<'_>, position: Position) -> Record {
        let Self { pipeline, number_style, .. } = *self;
        let reader = FieldReader { pipeline, number_style, lookups: &mut self.lookups, takes_provisional: true };
        let forced_mode = self.reads_only_keys.then_some(Mode::Delete);
        let given_fields = &mut self.summary.given_fields;
        let mut mapper = RowMapper { reader, pass: self.pass, forced_mode, problems: Vec::new(), given_fields };
        let mut row = mapper.record(table, node, self.mode.mode());
        let mut problems = mapper.problems;
        let own_mode = row.as_ref().and_then(|row| row.mode).unwrap_or(self.mode.mode());
        let is_taken = row.is_some();
        if is_taken && !node.is_tabular() && own_mode != Mode::Delete {
            self.summary.document_tables.insert(table);
        }
        if let Some(fault) = &raw.fault {
            problems = vec![*fault.clone().at(&self.pipeline.tables[table].name, "")];
        }
        if let (Some(extension), Some(row)) = (self.extension, &mut row)
            && !self.reads_only_keys
            && self.pass == Pass::Data
            && own_mode != Mode::Delete
            && refusal(&problems).is_none()
            && let Err(reason) = extension.validate(&mut Draft { pipeline: self.pipeline, table, row })
        {
            problems.push(*Problem::new(Code::Extension, reason));
        }
        let mode = if self.mode.omits_all() { Mode::Omit } else { own_mode };
        let mut record = Record::new(position, self.pipeline, table, mode, row.unwrap_or_default());
        record.problems = problems;
        record.early_outcome = match refusal(&record.problems) {
            Some(outcome) => Some(outcome),
            None if !is_taken => Some(Outcome::Ignored),
            None if record.mode != Mode::Omit => None,
            None if own_mode == Mode::Delete || self.pass == Pass::Relations => Some(Outcome::Omitted),
            None => self.check_omitted(&mut record),
        };
        if record.early_outcome == Some(Outcome::Omitted) && record.problems.is_empty() {
            record.row = Row { mode: record.row.mode, ..Row::default() };
        }
        record
    }

    /// An omitted record needs the database only if it would not do as a new one, or if its table asks what is stored.
    fn check_omitted(&self, record: &mut Record) -> Option<Outcome> {
        let mut is_complete = true;
        let mut needs_stored = false;
        record.row.walk_mut(record.table, &mut |table, row| {
            for deferred in &row.deferred {
                match deferred {
                    // Nothing is written, so the run's own tables cannot tell whether the target would be there.
                    Deferred::Reference { field, .. } => row.values[*field] = Some(Value::Integer(0)),
                    Deferred::Spellings { .. } => {}
                    _ => is_complete = false,
                }
            }
            let table = &self.pipeline.tables[table];
            let mut fields = table.fields.iter().zip(&row.values);
            is_complete &=
                fields.all(|(field, value)| !field.required || value.as_ref().is_some_and(|it| !it.is_null()));
            needs_stored |= table.stored_columns.is_some() || table.if_new == IfNew::Reject;
        });
        if needs_stored {
            return None;
        }
        if !is_complete {
            let plan = Planner::new(self.pipeline, self.pass).plan(record.table, Mode::Omit, &record.row, None).ok()?;
            record.problems.extend(plan.warnings);
        }
        Some(Outcome::Omitted)
    }
}
