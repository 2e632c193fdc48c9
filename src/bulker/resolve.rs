//! Resolves the references that have to see what the run has written.

use foldhash::HashMap;

use super::error::WriteError;
use super::pending::{PendingRecord, RecordResult};
use super::rows::{is_placeholder, placeholder};
use super::targets::TargetCache;
use super::write::RowWriter;
use crate::common::DbResult;
use crate::context::{PassContext, RunContext};
use crate::db::{BoundPipeline, DbTransaction};
use crate::descriptor::{OnMissing, Pass, Pipeline, Reference, ResolvedBy, Table, TableId};
use crate::ledger::journal::{self, RecordIndex, RowImage, TableChange};
use crate::model::{Key, Mode, Outcome, Value};
use crate::plan::{Action, Blank, Change, Deferred, Match, Row, no_single_match};

/// The rows that `missing = "create"` would make: for each placeholder, the reference and its lookup key.
#[derive(Default)]
pub struct MissingRows(HashMap<Value, (usize, Key)>);

/// What one reference of one row matches.
struct Resolution {
    found: Match,
    /// The same for equal lookup keys that had to be sought.
    number: usize,
}

/// Starts each record's result anew, with the problems of its references.
pub fn references(
    context: &PassContext<'_>,
    cache: &mut TargetCache,
    tx: &mut DbTransaction<'_>,
    batch: &mut [PendingRecord<'_>],
) -> DbResult<MissingRows> {
    for pending in batch.iter_mut() {
        pending.result = RecordResult::new(Outcome::Ignored);
    }
    let PassContext { run: RunContext { pipeline, .. }, pass, .. } = *context;
    if !pipeline.references().any(|(.., reference)| is_resolved_in(reference, pass)) {
        return Ok(MissingRows::default());
    }
    let mut asked = Vec::new();
    for PendingRecord { record, .. } in batch.iter() {
        record.row.walk(record.table, &mut |table, row| {
            asked.extend(
                needed(&pipeline.tables[table], &row.deferred, pass).map(|(_, reference, key, _)| (reference, key)),
            );
        });
    }
    let resolutions = look_up(pipeline, cache, tx, &asked)?.into_iter();
    let mut filler = Filler { pipeline, pass, resolutions, missing: MissingRows::default() };
    for PendingRecord { record, result, .. } in batch {
        filler.fill(record.table, &mut record.row, record.mode, result);
    }
    Ok(filler.missing)
}

fn is_resolved_in(reference: &Reference, pass: Pass) -> bool {
    reference.resolved_by == ResolvedBy::Bulker || (reference.is_ref() && pass == Pass::Relations)
}

/// A row's references that a pass needs, each after its field: those that it writes, and those in the key.
fn needed<'r>(
    table: &'r Table,
    deferred: &'r [Deferred],
    pass: Pass,
) -> impl Iterator<Item = (usize, &'r Reference, &'r Key, Option<Blank>)> {
    deferred.iter().filter_map(move |deferred| {
        let Deferred::Reference { field: index, lookup_key, blank } = deferred else { return None };
        let field = &table.fields[*index];
        let reference = field.reference.as_ref()?;
        let is_needed = table.key.contains(index) || table.writes(field, pass);
        (is_needed && is_resolved_in(reference, pass)).then_some((*index, reference, lookup_key, *blank))
    })
}

/// Seeks each distinct lookup key whose target is not cached, in the order of their values.
fn look_up(
    pipeline: &BoundPipeline,
    cache: &mut TargetCache,
    tx: &mut DbTransaction<'_>,
    asked: &[(&Reference, &Key)],
) -> DbResult<Vec<Resolution>> {
    let mut resolutions: Vec<Resolution> = cache.find(asked).map(|found| Resolution { found, number: 0 }).collect();
    let mut open: Vec<usize> =
        (0..asked.len()).filter(|&index| matches!(resolutions[index].found, Match::None)).collect();
    open.sort_unstable_by_key(|&index| (asked[index].0.index, asked[index].1));
    for of_reference in open.chunk_by(|&a, &b| asked[a].0.index == asked[b].0.index) {
        let (reference, _) = asked[of_reference[0]];
        let groups: Vec<&[usize]> = of_reference.chunk_by(|&a, &b| asked[a].1 == asked[b].1).collect();
        let keys: Vec<Key> = groups.iter().map(|group| asked[group[0]].1.clone()).collect();
        for (number, found) in pipeline.find_targets(tx, reference.index, &keys)?.into_iter().enumerate() {
            cache.insert(pipeline, reference, &keys[number], &found);
            for &index in groups[number] {
                resolutions[index] = Resolution { found: found.clone(), number };
            }
        }
    }
    Ok(resolutions)
}

/// Puts resolutions into their rows, in the order of [`Row::walk`].
struct Filler<'a> {
    pipeline: &'a Pipeline,
    pass: Pass,
    resolutions: std::vec::IntoIter<Resolution>,
    missing: MissingRows,
}

impl Filler<'_> {
    fn fill(&mut self, id: TableId, row: &mut Row, mode: Mode, result: &mut RecordResult) {
        let table = &self.pipeline.tables[id];
        for ((field, reference, key, blank), Resolution { found, number }) in
            needed(table, &row.deferred, self.pass).zip(&mut self.resolutions)
        {
            let bounds_prune = || table.prune_scope.as_ref().is_some_and(|scope| scope.contains(&field));
            if !mode.stores() && !table.key.contains(&field) && !bounds_prune() {
                continue;
            }
            row.values[field] = match (&found, reference.missing) {
                (Match::One(found), _) => found.first().cloned(),
                (Match::None, _) if blank.is_some() => {
                    let clears = blank == Some(Blank::Empty) || mode.clears_absent();
                    (clears && !table.key.contains(&field)).then_some(Value::Null)
                }
                (Match::None, OnMissing::Null) => Some(Value::Null),
                (Match::None, _) if !mode.stores() => None,
                (Match::None, OnMissing::Create) => {
                    let id = placeholder(reference.index, number);
                    self.missing.0.insert(id.clone(), (reference.index, key.clone()));
                    Some(id)
                }
                (other, _) => {
                    match no_single_match(reference, key, other) {
                        Some(problem) => {
                            result.problems.push(*problem.at(&table.name, &table.fields[field].name).line(row.line))
                        }
                        None => result.ignored_references += 1,
                    }
                    None
                }
            };
        }
        for list in &mut row.lists {
            for child in &mut list.rows {
                let child_mode = child.mode.or(list.mode).filter(|_| mode.stores()).unwrap_or(mode);
                self.fill(list.table, child, child_mode, result);
            }
        }
    }
}

impl MissingRows {
    /// Creates the rows that the changes point at, and tells whether there were any.
    pub fn create_needed(mut self, changes: &[Change<'_>], writer: &mut RowWriter<'_, '_>) -> Result<bool, WriteError> {
        if self.0.is_empty() {
            return Ok(false);
        }
        let mut needed = Vec::new();
        for (record_index, change) in (0..).zip(changes) {
            change.walk(&mut |change| {
                let values: Vec<&Value> = match &change.action {
                    Action::Insert { values, .. } => values.iter().flatten().collect(),
                    Action::Update { fields, .. } => fields.iter().map(|(_, value)| value).collect(),
                    Action::Delete { .. } => Vec::new(),
                };
                for value in values.into_iter().filter(|value| is_placeholder(value)) {
                    if let Some((reference, key)) = self.0.remove(value) {
                        needed.push((reference, key, record_index));
                    }
                }
            });
        }
        needed.sort_unstable();
        for rows in needed.chunk_by(|a, b| a.0 == b.0) {
            create(writer, rows[0].0, rows)?;
        }
        Ok(!needed.is_empty())
    }
}

fn create(
    writer: &mut RowWriter<'_, '_>,
    reference: usize,
    rows: &[(usize, Key, RecordIndex)],
) -> Result<(), WriteError> {
    let schema = &writer.pipeline.schema;
    let Some(target) = &schema.targets[reference] else { return Ok(()) };
    let db_table = &schema.db_tables[target.db_table];
    // Another reference may just have created the same rows.
    let keys: Vec<Key> = rows.iter().map(|(_, key, _)| key.clone()).collect();
    let matches = writer.pipeline.find_targets(writer.tx, reference, &keys)?;
    let mut change = TableChange::new(target.db_table, journal::Action::Insert, &target.matches, &target.matches);
    change.columns = target.matches.clone();
    change.is_shared = true;
    for ((_, key, record_index), found) in rows.iter().zip(matches) {
        if matches!(found, Match::None) {
            change.rows.push(journal::Row {
                record_index: *record_index,
                lookup_key: key.clone(),
                image: RowImage::Whole(key.to_vec()),
            });
        }
    }
    let inserted = writer.tx.insert(db_table, &target.matches, &change.lookup_keys())?;
    writer.check_rows(target.db_table, &target.matches, &change.lookup_keys())?;
    writer.counts.table(&db_table.name).inserted += inserted as i64;
    if writer.recorder.is_on() {
        writer.recorder.add_written(writer.tx, change, false)?;
    }
    Ok(())
}
