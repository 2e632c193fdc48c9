//! Deletes rows, and deals with all that points at them.

use foldhash::HashSet;

use super::Setback;
use super::write::{New, Writer, passed_over};
use crate::db::{Cells, ColumnId, Dependent, PointerKind};
use crate::descriptor::TableId;
use crate::ledger::journal::{Action, Owner, Step};
use crate::model::{Code, NULL, Problem, Value};
use crate::plan::Stored;

/// Cascades that go deeper are taken for a ring.
const MAX_DEPTH: usize = 64;

/// The values by which a dependent points at the rows that are to go, and whose each of those rows is.
struct PointedAt<'a> {
    dependent: &'a Dependent,
    values: Vec<Value>,
    owners: Vec<Owner>,
}

impl Writer<'_, '_> {
    pub(super) fn delete(&mut self, id: TableId, rows: &[(&Stored, Owner)]) -> Result<(), Setback> {
        let (layout, shape) = (&self.work.schema.layouts[id], self.work.schema.shape_of(id));
        let probes: Vec<&Value> = rows.iter().flat_map(|(stored, _)| &stored.identity).collect();
        let owners: Vec<Owner> = rows.iter().map(|(_, owner)| *owner).collect();
        let unique = if self.work.pipeline.tables[id].key.is_empty() { layout.identity() } else { &layout.key };
        let step = Step::new(layout.shape, Action::Delete, unique, self.work.label(id));
        let deleted = self.remove(step, (layout.identity(), &probes), &owners, 0)?;
        let is_kept = shape.has_triggers && !shape.is_view && deleted < rows.len();
        if is_kept { Err(passed_over()) } else { Ok(()) }
    }

    /// Makes way for links to targets that only one row may point at.
    pub(super) fn claim_targets(&mut self, id: TableId, rows: &[New<'_>]) -> Result<(), Setback> {
        let (table, layout, shape) =
            (&self.work.pipeline.tables[id], &self.work.schema.layouts[id], self.work.schema.shape_of(id));
        for (index, field) in
            table.fields.iter().enumerate().filter(|(_, field)| field.reference.as_ref().is_some_and(|r| r.exclusive))
        {
            let by = [layout.fields[index]];
            let targets: Vec<&Value> = rows.iter().map(|row| row.values[index].as_ref().unwrap_or(&NULL)).collect();
            let mut held = Vec::new();
            self.store.fetch(shape, &by, &targets, &[], &mut |row, _| held.push(row))?;
            let is_repeated = targets.iter().collect::<HashSet<_>>().len() < targets.len();
            if is_repeated || held.iter().any(|&row| !self.is_alone || !rows[row].displaces) {
                let reason = "another row points at its target, and only one may; remove that one, or use REPLACE to take it over";
                return Err(Setback::Refused(Problem::new(Code::Taken, reason).at(&table.name, &field.name)));
            }
            let (probes, owners): (Vec<&Value>, Vec<Owner>) =
                held.iter().map(|&row| (targets[row], rows[row].owner)).unzip();
            self.remove(Step::new(layout.shape, Action::Delete, &by, &layout.key), (&by, &probes), &owners, 0)?;
        }
        Ok(())
    }

    /// Tells how many rows of this table went.
    fn remove(
        &mut self,
        step: Step,
        (by, probes): (&[ColumnId], &Cells<'_>),
        owners: &[Owner],
        depth: usize,
    ) -> Result<usize, Setback> {
        if probes.is_empty() {
            return Ok(0);
        }
        let (schema, id) = (self.work.schema, step.table);
        let mut pointed_at: Vec<PointedAt<'_>> = Vec::new();
        for dependent in schema.dependents.iter().filter(|dependent| dependent.target == id) {
            let mut own = PointedAt { dependent, values: Vec::new(), owners: Vec::new() };
            match pointed_at.iter().find(|earlier| earlier.dependent.target_columns == dependent.target_columns) {
                Some(known) => (own.values, own.owners) = (known.values.clone(), known.owners.clone()),
                None if dependent.target_columns == by => {
                    (own.values, own.owners) = (probes.iter().copied().cloned().collect(), owners.into())
                }
                None => {
                    self.store.fetch(&schema.shapes[id], by, probes, &dependent.target_columns, &mut |probe, row| {
                        own.values.extend(row);
                        own.owners.push(owners[probe]);
                    })?
                }
            }
            pointed_at.push(own);
        }
        // A record may be needed by nothing but its own rows. Among several records, though, their order decides.
        if !self.is_alone {
            self.check_unneeded(&pointed_at)?;
        }
        for PointedAt { dependent, values, owners } in &pointed_at {
            let (holder, values) = (&schema.shapes[dependent.holder], values.iter().collect::<Vec<_>>());
            match dependent.kind {
                PointerKind::Cascade | PointerKind::Link if depth == MAX_DEPTH => {
                    return Err(still_needed(holder, dependent));
                }
                PointerKind::Cascade | PointerKind::Link => {
                    let mut step =
                        Step::new(dependent.holder, Action::Delete, &dependent.columns, holder.natural_key());
                    step.key.retain(|column| !dependent.columns.contains(column));
                    self.remove(step, (&dependent.columns, &values), owners, depth + 1)?;
                }
                PointerKind::Ref => {
                    self.recorder.add_nulled(self.store, (dependent.holder, dependent.columns[0]), &values, owners)?;
                    let changes = vec![vec![(dependent.columns[0], &NULL)]; values.len()];
                    self.store.update(holder, &dependent.columns, &values, &changes)?;
                }
                PointerKind::Lookup => {}
            }
        }
        self.recorder.add_doomed(self.store, step, (by, probes), owners)?;
        let deleted = self.store.delete(&schema.shapes[id], by, probes)?;
        if self.is_alone {
            self.check_unneeded(&pointed_at)?;
        }
        if deleted > 0 {
            let is_link =
                schema.dependents.iter().any(|dependent| dependent.holder == id && dependent.kind == PointerKind::Link);
            self.counts.table(&schema.shapes[id].name).deleted += deleted as i64;
            self.counts.relations.removed += if is_link { deleted as i64 } else { 0 };
        }
        Ok(deleted)
    }

    fn check_unneeded(&mut self, pointed_at: &[PointedAt<'_>]) -> Result<(), Setback> {
        for PointedAt { dependent, values, .. } in
            pointed_at.iter().filter(|own| own.dependent.kind == PointerKind::Lookup)
        {
            let (holder, mut is_needed) = (&self.work.schema.shapes[dependent.holder], false);
            self.store.fetch(holder, &dependent.columns, &values.iter().collect::<Vec<_>>(), &[], &mut |_, _| {
                is_needed = true
            })?;
            if is_needed {
                return Err(still_needed(holder, dependent));
            }
        }
        Ok(())
    }
}

fn still_needed(holder: &crate::db::Shape, dependent: &Dependent) -> Setback {
    let column = &holder.columns[dependent.columns[0]].name;
    let reason = format!("`{column}` of `{}` still points at it; delete or change those rows first", holder.name);
    Setback::Refused(Problem::new(Code::StillNeeded, reason))
}
