//! Resolves the references that have to see what the run has written.

use foldhash::HashMap;

use super::batch::BatchWriter;
use super::write::RowWriter;
use super::{PendingRecord, RecordResult, WriteError};
use crate::common::DbResult;
use crate::db::{DbTransaction, find};
use crate::descriptor::{OnMissing, Pass, Reference, ResolvedBy, TableId};
use crate::ledger::journal::{self, RecordIndex, RowImage, TableChange};
use crate::model::{Key, Mode, Outcome, Value};
use crate::plan::{Action, Change, Deferred, Match, Row, no_single_match};

/// The rows that `missing = "create"` would make: for each placeholder, the reference and its probe.
#[derive(Default)]
pub struct MissingRows(HashMap<Value, (usize, Key)>);

/// Stands for the id of a row that is not there yet. No file can give this value, since it holds a NUL.
fn placeholder(reference: usize, number: usize) -> Value {
    Value::from(&*format!("\0{reference}.{number}"))
}

pub fn is_placeholder(value: &Value) -> bool {
    matches!(value, Value::Text(text) if text.starts_with('\0'))
}

/// What one reference of one row matches.
struct Answer {
    found: Match,
    /// The same for equal probes that had to be sought.
    number: usize,
}

impl BatchWriter<'_> {
    /// Starts each task's verdict anew, with the problems of its references.
    pub(super) fn resolve(
        self,
        tx: &mut DbTransaction<'_>,
        batch: &mut [PendingRecord<'_>],
    ) -> Result<MissingRows, WriteError> {
        batch.iter_mut().for_each(|pending| pending.result = RecordResult::of(Outcome::Ignored));
        let mut missing = MissingRows::default();
        if self.work.pipeline.references().all(|(.., reference)| !self.resolves(reference)) {
            return Ok(missing);
        }
        let mut asked = Vec::new();
        for PendingRecord { record, .. } in batch.iter() {
            record.row.walk(record.table, &mut |table, row| {
                asked.extend(
                    self.references(table, &row.deferred).map(|(_, reference, lookup_key)| (reference, lookup_key)),
                )
            });
        }
        let mut answers = self.answer(tx, &asked)?.into_iter();
        for PendingRecord { record, result, .. } in batch {
            self.fill(record.table, &mut record.row, record.mode, (&mut answers, &mut missing), result);
        }
        Ok(missing)
    }

    /// Seeks each distinct probe whose target is not known, in the order of their values.
    fn answer(self, tx: &mut DbTransaction<'_>, asked: &[(&Reference, &Key)]) -> DbResult<Vec<Answer>> {
        let mut known = self.known.borrow_mut();
        let mut answers: Vec<Answer> = known.find(asked).map(|found| Answer { found, number: 0 }).collect();
        let mut open: Vec<usize> = (0..asked.len()).filter(|&own| matches!(answers[own].found, Match::None)).collect();
        open.sort_unstable_by_key(|&own| (asked[own].0.index, asked[own].1));
        for of_reference in open.chunk_by(|&a, &b| asked[a].0.index == asked[b].0.index) {
            let reference = asked[of_reference[0]].0;
            let alike: Vec<&[usize]> = of_reference.chunk_by(|&a, &b| asked[a].1 == asked[b].1).collect();
            let lookup_keys: Vec<Key> = alike.iter().map(|alike| asked[alike[0]].1.clone()).collect();
            let matches = match &self.work.schema.targets[reference.index] {
                None => vec![Match::None; lookup_keys.len()],
                Some(target) => {
                    let db_table = &self.work.schema.db_tables[target.db_table];
                    find(target, &lookup_keys, &mut |by, lookup_keys, select, each| {
                        tx.fetch(db_table, by, lookup_keys, select, each)
                    })?
                }
            };
            for (number, (found, alike)) in matches.iter().zip(alike).enumerate() {
                known.learn(self.work.pipeline, reference, &lookup_keys[number], found);
                alike.iter().for_each(|&own| answers[own] = Answer { found: found.clone(), number });
            }
        }
        Ok(answers)
    }

    fn resolves(self, reference: &Reference) -> bool {
        reference.resolved_by == ResolvedBy::Bulker || (reference.is_ref() && self.work.pass == Pass::Relations)
    }

    /// A row's references that this pass needs: those that it writes, and those in the key.
    fn references<'r>(
        &'r self,
        table: TableId,
        deferred: &'r [Deferred],
    ) -> impl Iterator<Item = (usize, &'r Reference, &'r Key)> {
        let table = &self.work.pipeline.tables[table];
        deferred.iter().filter_map(move |deferred| {
            let Deferred::Reference { field: index, lookup_key } = deferred else { return None };
            let field = &table.fields[*index];
            let is_needed = table.key.contains(index) || table.writes(field, self.work.pass);
            field
                .reference
                .as_ref()
                .filter(|reference| is_needed && self.resolves(reference))
                .map(|reference| (*index, reference, lookup_key))
        })
    }

    /// Takes the answers in the order of [`Row::walk`].
    fn fill(
        self,
        id: TableId,
        row: &mut Row,
        mode: Mode,
        (answers, missing): (&mut impl Iterator<Item = Answer>, &mut MissingRows),
        result: &mut RecordResult,
    ) {
        let table = &self.work.pipeline.tables[id];
        let writes = mode.stores();
        let asked = self.references(id, &row.deferred);
        for ((field, reference, lookup_key), Answer { found, number }) in asked.zip(&mut *answers) {
            if !writes && !table.key.contains(&field) {
                continue;
            }
            row.values[field] = match (&found, reference.missing) {
                (Match::One(found), _) => found.first().cloned(),
                (Match::None, OnMissing::Null) => Some(Value::Null),
                (Match::None, _) if !writes => None,
                (Match::None, OnMissing::Create) => {
                    missing.0.insert(placeholder(reference.index, number), (reference.index, lookup_key.clone()));
                    Some(placeholder(reference.index, number))
                }
                (other, _) => {
                    match no_single_match(reference, lookup_key, other) {
                        Some(problem) => {
                            result.problems.push(*problem.at(&table.name, &table.fields[field].name).line(row.line))
                        }
                        None => result.ignored += 1,
                    }
                    None
                }
            };
        }
        for list in &mut row.lists {
            for child in &mut list.rows {
                let own = child.mode.or(list.mode).filter(|_| writes).unwrap_or(mode);
                self.fill(list.table, child, own, (answers, missing), result);
            }
        }
    }
}

impl MissingRows {
    /// Creates the rows that the changes point at, and tells whether there were any.
    pub fn create_needed(mut self, changes: &[Change<'_>], writer: &mut RowWriter<'_, '_>) -> Result<bool, WriteError> {
        let mut needed = Vec::new();
        let mut waiting: Vec<(RecordIndex, &Change<'_>)> = (0..).zip(changes).filter(|_| !self.0.is_empty()).collect();
        waiting.reverse();
        while let Some((record_index, change)) = waiting.pop() {
            let mut take = |value: &Value| {
                let missing = is_placeholder(value).then(|| self.0.remove(value)).flatten();
                needed.extend(missing.map(|(reference, lookup_key)| (reference, lookup_key, record_index)))
            };
            match &change.action {
                Action::Insert { values, .. } => values.iter().flatten().for_each(take),
                Action::Update { fields, .. } => fields.iter().for_each(|(_, value)| take(value)),
                Action::Delete { .. } => {}
            }
            waiting.extend(change.children.iter().map(|child| (record_index, child)));
        }
        needed.sort_unstable();
        for group in needed.chunk_by(|a, b| a.0 == b.0) {
            let Some(target) = &writer.work.schema.targets[group[0].0] else { continue };
            let db_table = &writer.work.schema.db_tables[target.db_table];
            // Another reference may just have created the same rows.
            let lookup_keys: Vec<Key> = group.iter().map(|(_, lookup_key, _)| lookup_key.clone()).collect();
            let matches = find(target, &lookup_keys, &mut |by, lookup_keys, select, each| {
                writer.tx.fetch(db_table, by, lookup_keys, select, each)
            })?;
            let mut table_change =
                TableChange::new(target.db_table, journal::Action::Insert, &target.matches, &target.matches);
            (table_change.columns, table_change.is_shared) = (target.matches.clone(), true);
            for ((_, lookup_key, record_index), _) in
                group.iter().zip(matches).filter(|(_, found)| matches!(found, Match::None))
            {
                table_change.rows.push(journal::Row {
                    record_index: *record_index,
                    lookup_key: lookup_key.clone(),
                    image: RowImage::Whole(lookup_key.to_vec()),
                });
            }
            writer.counts.table(&db_table.name).inserted +=
                writer.tx.insert(db_table, &target.matches, &table_change.lookup_keys())? as i64;
            if writer.recorder.is_on() {
                writer.recorder.add_written(writer.tx, table_change, false)?;
            }
        }
        Ok(!needed.is_empty())
    }
}
