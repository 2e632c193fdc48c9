//! Resolves the references that have to see what the run has written.

use super::create::{MissingRow, MissingRows};
use super::pending::{PendingRecord, RecordResult};
use super::targets::TargetCache;
use crate::common::DbResult;
use crate::context::{PassContext, RunContext};
use crate::db::{BoundPipeline, DbTransaction};
use crate::descriptor::{OnMissing, Pass, Pipeline, Reference, ResolvedBy, Table, TableId};
use crate::model::{Key, Mode, Outcome, Value};
use crate::plan::{Blank, Deferred, Match, Row, no_single_match};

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
            asked.extend(needed(&pipeline.tables[table], &row.deferred, pass).map(|it| (it.reference, it.lookup_key)));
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

/// One reference of one row.
struct Needed<'r> {
    field: usize,
    reference: &'r Reference,
    lookup_key: &'r Key,
    blank: Option<Blank>,
    created: &'r [Option<Value>],
}

/// A row's references that a pass needs: those that it writes, and those in the key.
fn needed<'r>(table: &'r Table, deferred: &'r [Deferred], pass: Pass) -> impl Iterator<Item = Needed<'r>> {
    deferred.iter().filter_map(move |deferred| {
        let Deferred::Reference { field: index, lookup_key, blank, created } = deferred else { return None };
        let field = &table.fields[*index];
        let reference = field.reference.as_ref()?;
        let is_needed = table.key.contains(index) || table.writes(field, pass);
        (is_needed && is_resolved_in(reference, pass)).then_some(Needed {
            field: *index,
            reference,
            lookup_key,
            blank: *blank,
            created,
        })
    })
}

/// Seeks each distinct lookup key whose target is not cached, in the order of their values.
fn look_up(
    pipeline: &BoundPipeline,
    cache: &mut TargetCache,
    tx: &mut DbTransaction<'_>,
    asked: &[(&Reference, &Key)],
) -> DbResult<Vec<Match>> {
    let mut resolutions: Vec<Match> = cache.find(asked).collect();
    let mut open: Vec<usize> = (0..asked.len()).filter(|&index| matches!(resolutions[index], Match::None)).collect();
    open.sort_unstable_by_key(|&index| (asked[index].0.index, asked[index].1));
    for of_reference in open.chunk_by(|&a, &b| asked[a].0.index == asked[b].0.index) {
        let (reference, _) = asked[of_reference[0]];
        let groups: Vec<&[usize]> = of_reference.chunk_by(|&a, &b| asked[a].1 == asked[b].1).collect();
        let keys: Vec<Key> = groups.iter().map(|group| asked[group[0]].1.clone()).collect();
        for (number, found) in pipeline.find_targets(tx, reference.index, &keys)?.into_iter().enumerate() {
            cache.insert(pipeline, reference, &keys[number], &found);
            for &index in groups[number] {
                resolutions[index] = found.clone();
            }
        }
    }
    Ok(resolutions)
}

/// Puts resolutions into their rows, in the order of [`Row::walk`].
struct Filler<'a> {
    pipeline: &'a Pipeline,
    pass: Pass,
    resolutions: std::vec::IntoIter<Match>,
    missing: MissingRows,
}

impl Filler<'_> {
    fn fill(&mut self, id: TableId, row: &mut Row, mode: Mode, result: &mut RecordResult) {
        let table = &self.pipeline.tables[id];
        for (Needed { field, reference, lookup_key: key, blank, created }, found) in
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
                (Match::None, OnMissing::Create) => Some(self.missing.add(MissingRow {
                    reference: reference.index,
                    key: key.clone(),
                    given: created.into(),
                })),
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
