//! Validators map a batch's records to typed rows, check them, and look up tables that the run never writes.

mod field;
mod lookups;
mod merge;
mod row;
mod stage;

use crate::common::DbError;
use crate::config::DefaultMode;
use crate::context::InputSummary;
use crate::descriptor::{Pass, Pipeline, TableId};
use crate::extension::{self, Draft};
use crate::model::tree::{Node, Use};
use crate::model::unread::UnreadCollector;
use crate::model::{Code, DecimalCommas, Level, Mode, Outcome, Problem, refusal};
use crate::plan::{Deferred, ParsedBatch, Planner, Position, RawRecord, Record, Row};
use lookups::{Finder, Lookups};
use row::RowMapper;

pub use stage::run;

pub struct Validator<'a> {
    pipeline: &'a Pipeline,
    pass: Pass,
    pub mode: DefaultMode,
    /// Those of the next batch's file.
    pub decimal_commas: &'a dyn DecimalCommas,
    lookups: Lookups<'a>,
    summary: InputSummary,
    /// Whether every record is read as if it were to be deleted, so that only a fault of its key refuses it.
    pub reads_only_keys: bool,
    extension: Option<&'a dyn extension::Validator>,
}

impl<'a> Validator<'a> {
    pub fn new(pipeline: &'a Pipeline, pass: Pass, mode: DefaultMode, finder: Finder<'a>) -> Self {
        Self {
            pipeline,
            pass,
            mode,
            decimal_commas: &false,
            lookups: Lookups::new(finder),
            summary: InputSummary::default(),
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
        let mut unused = UnreadCollector::default();
        let mut waiting: Vec<(u64, &RawRecord)> = ordinals.iter().copied().zip(&batch.raw_records).collect();
        self.lookups.trim();
        // A record that needs a row which is not cached is mapped again, after one query for the whole batch.
        while !waiting.is_empty() {
            waiting.retain(|&(ordinal, raw)| {
                let (node, before) = (batch.tree.node(raw.node), records.len());
                let number = ordinal * self.pipeline.roots.len() as u64;
                let position = Position { number, offset: raw.span.start, file: *file, line: node.line() };
                self.add_records(raw, node, position, &wanted, &mut records);
                if self.lookups.take_missed() {
                    records.truncate(before);
                    return true;
                }
                let added = &records[before..];
                let without_mode =
                    |record: &&Record| record.row.mode.is_none() && record.early_outcome != Some(Outcome::Ignored);
                if self.mode == DefaultMode::Unset {
                    self.summary.without_mode += added.iter().filter(without_mode).count() as u64;
                }
                if self.pass == Pass::Data
                    && !node.is_tabular()
                    && raw.fault.is_none()
                    && !added.iter().any(|record| record.mode == Mode::Delete)
                {
                    unused.add(node);
                }
                false
            });
            self.lookups.fetch_missed()?;
        }
        unused.count_into(&mut self.summary.unread);
        if !records.is_sorted_by_key(|record| record.position.number) {
            records.sort_by_key(|record| record.position.number);
        }
        Ok(records)
    }

    /// Adds a record for each top-level table that takes the cut. One that all their `when`s turn down is ignored.
    fn add_records(
        &mut self,
        raw: &RawRecord,
        node: Node<'_>,
        position: Position,
        wanted: impl Fn(u64) -> bool,
        records: &mut Vec<Record>,
    ) {
        let (before, mut turned_down) = (records.len(), None);
        for (number, &table) in (position.number..).zip(&self.pipeline.roots) {
            if !wanted(number) || !self.pipeline.tables[table].takes(node) || raw.repeats.contains(&table) {
                continue;
            }
            node.mark(Use::Passed);
            let record = self.record(table, raw, node, Position { number, ..position });
            if record.early_outcome == Some(Outcome::Ignored) && record.row.values.is_empty() {
                turned_down.get_or_insert(record);
            } else {
                records.push(record);
            }
            if raw.fault.is_some() {
                break;
            }
        }
        records.extend(turned_down.filter(|_| records.len() == before));
    }

    fn record(&mut self, table: TableId, raw: &RawRecord, node: Node<'_>, position: Position) -> Record {
        let forced = self.mode.omits_all().then_some(Mode::Omit);
        let mut mapper = RowMapper::new(self.pipeline, self.pass, self.decimal_commas, &mut self.lookups);
        mapper.forced_mode = self.reads_only_keys.then_some(Mode::Delete);
        let mut row = mapper.record(table, node, self.mode.mode());
        let mut problems = mapper.problems;
        let named = row.as_ref().and_then(|row| row.mode).unwrap_or(self.mode.mode());
        let is_taken = row.is_some();
        if let Some(fault) = &raw.fault {
            problems = vec![*fault.clone().at(&self.pipeline.tables[table].name, "")];
        }
        if let (Some(extension), Some(row)) = (self.extension, &mut row)
            && !self.reads_only_keys
            && self.pass == Pass::Data
            && named != Mode::Delete
            && refusal(&problems).is_none()
            && let Err(reason) = extension.validate(&mut Draft { pipeline: self.pipeline, table, row })
        {
            problems.push(*Problem::new(Code::Extension, reason));
        }
        let mut record = Record::new(position, self.pipeline, table, forced.unwrap_or(named), row.unwrap_or_default());
        record.problems = problems;
        record.early_outcome = refusal(&record.problems).or_else(|| match (is_taken, record.mode, named) {
            (false, ..) => Some(Outcome::Ignored),
            (_, Mode::Omit, _) if named == Mode::Delete || self.pass == Pass::Relations => Some(Outcome::Omitted),
            (_, Mode::Omit, _) => self.settle_omitted(&mut record),
            _ => None,
        });
        if record.early_outcome == Some(Outcome::Omitted) && record.problems.is_empty() {
            record.row = Row { mode: record.row.mode, ..Row::default() };
        }
        record
    }

    /// An omitted record needs the database only if it would not do as a new one.
    fn settle_omitted(&self, record: &mut Record) -> Option<Outcome> {
        let mut is_complete = true;
        record.row.walk_mut(record.table, &mut |table, row| {
            for deferred in &row.deferred {
                match deferred {
                    // Nothing is written, so the run's own tables cannot tell whether the target would be there.
                    Deferred::Reference { field, .. } => row.values[*field] = Some(crate::model::Value::Integer(0)),
                    _ => is_complete = false,
                }
            }
            let fields = self.pipeline.tables[table].fields.iter().zip(&row.values);
            is_complete &= fields.into_iter().all(|(field, value)| value.is_some() || !field.required);
        });
        if !is_complete {
            let plan = Planner::new(self.pipeline, self.pass).plan(record.table, Mode::Omit, &record.row, None).ok()?;
            record.problems.extend(plan.warnings);
        }
        Some(Outcome::Omitted)
    }
}

fn invalid_mode(text: &str) -> Box<Problem> {
    use crate::common::Keyword;
    let reason = format!("not a mode, so it is omitted; use one of {}", Mode::choices());
    Problem::new(Code::InvalidMode, reason).level(Level::Warn).value(text)
}
