//! Resolves the references that have to see what the run has written.

use foldhash::HashMap;

use super::slice::Slice;
use super::write::Writer;
use super::{Setback, Task, Verdict};
use crate::common::StoreResult;
use crate::db::{Store, find};
use crate::descriptor::{Missing, Pass, Reference, TableId, Timing};
use crate::ledger::journal::{self, Image, Owner, Step};
use crate::model::{Key, Mode, Outcome, Value};
use crate::plan::{Action, Change, Match, Pending, Row, no_single_match};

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

impl Slice<'_> {
    /// Starts each task's verdict anew, with the problems of its references.
    pub(super) fn resolve(self, store: &mut Store<'_>, tasks: &mut [Task<'_>]) -> Result<MissingRows, Setback> {
        tasks.iter_mut().for_each(|task| task.verdict = Verdict::of(Outcome::Ignored));
        let mut missing = MissingRows::default();
        if self.work.pipeline.references().all(|(.., reference)| !self.resolves(reference)) {
            return Ok(missing);
        }
        let mut asked = Vec::new();
        for Task { record, .. } in tasks.iter() {
            record.row.walk(record.table, &mut |table, row| {
                asked.extend(self.references(table, &row.pending).map(|(_, reference, probe)| (reference, probe)))
            });
        }
        let mut answers = self.answer(store, &asked)?.into_iter();
        for Task { record, verdict, .. } in tasks {
            self.fill(record.table, &mut record.row, record.mode, (&mut answers, &mut missing), verdict);
        }
        Ok(missing)
    }

    /// Seeks each distinct probe whose target is not known, in the order of their values.
    fn answer(self, store: &mut Store<'_>, asked: &[(&Reference, &Key)]) -> StoreResult<Vec<Answer>> {
        let mut known = self.known.borrow_mut();
        let mut answers: Vec<Answer> = known.find(asked).map(|found| Answer { found, number: 0 }).collect();
        let mut open: Vec<usize> = (0..asked.len()).filter(|&own| matches!(answers[own].found, Match::None)).collect();
        open.sort_unstable_by_key(|&own| (asked[own].0.index, asked[own].1));
        for of_reference in open.chunk_by(|&a, &b| asked[a].0.index == asked[b].0.index) {
            let reference = asked[of_reference[0]].0;
            let alike: Vec<&[usize]> = of_reference.chunk_by(|&a, &b| asked[a].1 == asked[b].1).collect();
            let probes: Vec<Key> = alike.iter().map(|alike| asked[alike[0]].1.clone()).collect();
            let matches = match &self.work.schema.targets[reference.index] {
                None => vec![Match::None; probes.len()],
                Some(target) => {
                    let shape = &self.work.schema.shapes[target.shape];
                    find(target, &probes, &mut |by, probes, select, each| store.fetch(shape, by, probes, select, each))?
                }
            };
            for (number, (found, alike)) in matches.iter().zip(alike).enumerate() {
                known.learn(self.work.pipeline, reference, &probes[number], found);
                alike.iter().for_each(|&own| answers[own] = Answer { found: found.clone(), number });
            }
        }
        Ok(answers)
    }

    fn resolves(self, reference: &Reference) -> bool {
        reference.timing == Timing::Bulker || (reference.is_ref() && self.work.pass == Pass::Relations)
    }

    /// A row's references that this pass needs: those that it writes, and those in the key.
    fn references<'r>(
        &'r self,
        table: TableId,
        pending: &'r [Pending],
    ) -> impl Iterator<Item = (usize, &'r Reference, &'r Key)> {
        let table = &self.work.pipeline.tables[table];
        pending.iter().filter_map(move |pending| {
            let Pending::Reference { field: index, probe } = pending else { return None };
            let field = &table.fields[*index];
            let is_needed = table.key.contains(index) || table.writes(field, self.work.pass);
            field
                .reference
                .as_ref()
                .filter(|reference| is_needed && self.resolves(reference))
                .map(|reference| (*index, reference, probe))
        })
    }

    /// Takes the answers in the order of [`Row::walk`].
    fn fill(
        self,
        id: TableId,
        row: &mut Row,
        mode: Mode,
        (answers, missing): (&mut impl Iterator<Item = Answer>, &mut MissingRows),
        verdict: &mut Verdict,
    ) {
        let table = &self.work.pipeline.tables[id];
        let writes = mode.stores();
        let asked = self.references(id, &row.pending);
        for ((field, reference, probe), Answer { found, number }) in asked.zip(&mut *answers) {
            if !writes && !table.key.contains(&field) {
                continue;
            }
            row.values[field] = match (&found, reference.missing) {
                (Match::One(found), _) => found.first().cloned(),
                (Match::None, Missing::Null) => Some(Value::Null),
                (Match::None, _) if !writes => None,
                (Match::None, Missing::Create) => {
                    missing.0.insert(placeholder(reference.index, number), (reference.index, probe.clone()));
                    Some(placeholder(reference.index, number))
                }
                (other, _) => {
                    match no_single_match(reference, probe, other) {
                        Some(problem) => {
                            verdict.problems.push(*problem.at(&table.name, &table.fields[field].name).line(row.line))
                        }
                        None => verdict.ignored += 1,
                    }
                    None
                }
            };
        }
        for list in &mut row.lists {
            for child in &mut list.rows {
                let own = child.mode.or(list.mode).filter(|_| writes).unwrap_or(mode);
                self.fill(list.table, child, own, (answers, missing), verdict);
            }
        }
    }
}

impl MissingRows {
    /// Creates the rows that the changes point at, and tells whether there were any.
    pub fn create_needed(mut self, changes: &[Change<'_>], writer: &mut Writer<'_, '_>) -> Result<bool, Setback> {
        let mut needed = Vec::new();
        let mut waiting: Vec<(Owner, &Change<'_>)> = (0..).zip(changes).filter(|_| !self.0.is_empty()).collect();
        waiting.reverse();
        while let Some((owner, change)) = waiting.pop() {
            let mut take = |value: &Value| {
                let missing = is_placeholder(value).then(|| self.0.remove(value)).flatten();
                needed.extend(missing.map(|(reference, probe)| (reference, probe, owner)))
            };
            match &change.action {
                Action::Insert { values, .. } => values.iter().flatten().for_each(take),
                Action::Update { fields, .. } => fields.iter().for_each(|(_, value)| take(value)),
                Action::Delete { .. } => {}
            }
            waiting.extend(change.children.iter().map(|child| (owner, child)));
        }
        needed.sort_unstable();
        for group in needed.chunk_by(|a, b| a.0 == b.0) {
            let Some(target) = &writer.work.schema.targets[group[0].0] else { continue };
            let shape = &writer.work.schema.shapes[target.shape];
            // Another reference may just have created the same rows.
            let probes: Vec<Key> = group.iter().map(|(_, probe, _)| probe.clone()).collect();
            let matches = find(target, &probes, &mut |by, probes, select, each| {
                writer.store.fetch(shape, by, probes, select, each)
            })?;
            let mut step = Step::new(target.shape, journal::Action::Insert, &target.matches, &target.matches);
            (step.columns, step.is_shared) = (target.matches.clone(), true);
            for ((_, probe, owner), _) in group.iter().zip(matches).filter(|(_, found)| matches!(found, Match::None)) {
                step.rows.push(journal::Row {
                    owner: *owner,
                    probe: probe.clone(),
                    image: Image::Whole(probe.to_vec()),
                });
            }
            writer.counts.table(&shape.name).inserted +=
                writer.store.insert(shape, &target.matches, &step.probes())? as i64;
            if writer.recorder.is_on() {
                writer.recorder.add_written(writer.store, step, false)?;
            }
        }
        Ok(!needed.is_empty())
    }
}
