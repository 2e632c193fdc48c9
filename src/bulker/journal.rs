//! Describes a writer's statements to the journal.

use super::Work;
use super::write::{Changed, New, Writer, key_of};
use crate::common::StoreResult;
use crate::db::ColumnId;
use crate::descriptor::TableId;
use crate::ledger::journal::{Action, Cell, Detail, Heading, Image, Row, Step, checksum};
use crate::model::{Key, NULL};
use crate::plan::{self, Change, Record, inserted_value};

/// The steps of an insert, as far as they are known before it.
pub struct Inserts {
    whole: Step,
    summed: Step,
    /// Where the rows of `whole` stand among all, if only their ids will tell them apart.
    positions: Vec<usize>,
    /// Whether the database fills in some value.
    is_incomplete: bool,
}

impl Work<'_> {
    pub(super) fn heading(&self, record: &Record, change: &Change<'_>) -> Heading {
        let (table, place) = (&self.pipeline.tables[record.table], record.place);
        let goes_on =
            self.books.data_pass.as_ref().is_some_and(|data_pass| !data_pass.unchanged.contains(place.number));
        let key = table.key.iter().flat_map(|&field| record.row.key_part(field));
        Heading {
            number: place.number,
            place: (!self.prunes()).then_some((place.file, place.line)),
            table: self.schema.layouts[record.table].shape,
            key: key.filter(|part| !part.is_null()).cloned().collect(),
            action: (!goes_on).then_some(match change.action {
                plan::Action::Insert { .. } => Action::Insert,
                plan::Action::Update { .. } => Action::Update,
                plan::Action::Delete { .. } => Action::Delete,
            }),
        }
    }

    /// What tells a row from the record's other rows: its key, and its parent if that is not the record.
    pub(super) fn label(&self, id: TableId) -> &[ColumnId] {
        let layout = &self.schema.layouts[id];
        match self.pipeline.lineage(id).count() {
            1 => &[],
            2 => &layout.key[layout.parent.len()..],
            _ => &layout.key,
        }
    }
}

impl Writer<'_, '_> {
    pub(super) fn keeps_whole(&self, row: &New<'_>) -> bool {
        match self.recorder.detail {
            Detail::Off => false,
            Detail::Compact => !self.recorder.is_new(row.owner),
            Detail::Full => true,
        }
    }

    /// To be called before the insert, which pushes the values out of the processor's cache. None without history.
    pub(super) fn insert_steps(&self, id: TableId, rows: &[New<'_>], goes_by_id: bool) -> Option<Inserts> {
        if !self.recorder.is_on() || rows.is_empty() {
            return None;
        }
        let (table, layout) = (&self.work.pipeline.tables[id], &self.work.schema.layouts[id]);
        let step = |by: &[ColumnId]| Step {
            columns: [&*layout.parent, &layout.fields].concat(),
            ..Step::new(layout.shape, Action::Insert, by, self.work.label(id))
        };
        let mut whole = step(if goes_by_id { layout.identity() } else { &layout.key });
        let mut summed = step(if table.parent.is_some() { &layout.parent } else { &layout.key });
        let (mut positions, mut is_incomplete) = (Vec::new(), false);
        for (position, row @ &New { owner, parent, .. }) in rows.iter().enumerate() {
            let own = table.stored_fields().iter().zip(row.values).map(|(field, given)| {
                inserted_value(field, given).unwrap_or_else(|| {
                    is_incomplete = true;
                    &NULL
                })
            });
            let (values, key) = (parent.iter().chain(own), || key_of(row, &table.key).cloned().collect());
            if self.keeps_whole(row) {
                positions.extend(goes_by_id.then_some(position));
                whole.rows.push(Row { owner, probe: key(), image: Image::Whole(values.cloned().collect()) });
                continue;
            }
            let own = checksum(values);
            match summed.rows.last_mut() {
                Some(Row { probe, image: Image::Sum { rows, checksum }, .. }) if **probe == *parent => {
                    (*rows, *checksum) = (*rows + 1, checksum.wrapping_add(own))
                }
                _ => {
                    let probe = if parent.is_empty() { key() } else { parent.into() };
                    summed.rows.push(Row { owner, probe, image: Image::Sum { rows: 1, checksum: own } })
                }
            }
        }
        Some(Inserts { whole, summed, positions, is_incomplete })
    }

    pub(super) fn record_inserts(&mut self, inserts: Inserts, ids: &[Key]) -> StoreResult<()> {
        let Inserts { mut whole, summed, positions, is_incomplete } = inserts;
        whole.rows.iter_mut().zip(positions).for_each(|(row, position)| row.probe = ids[position].clone());
        [whole, summed].into_iter().try_for_each(|step| self.recorder.add_written(self.store, step, is_incomplete))
    }

    /// To be called before the update. None without history.
    pub(super) fn update_step(&mut self, id: TableId, rows: &[Changed<'_>]) -> StoreResult<Option<Step>> {
        if !self.recorder.is_on() {
            return Ok(None);
        }
        let (table, layout) = (&self.work.pipeline.tables[id], &self.work.schema.layouts[id]);
        let mut step = Step::new(layout.shape, Action::Update, layout.identity(), self.work.label(id));
        for &Changed { owner, parent, stored, fields } in rows {
            let key = parent.iter().chain(stored.key(table)).skip(layout.key.len() - step.key.len()).cloned().collect();
            let cells = fields.iter().map(|(field, new)| Cell {
                column: layout.fields[*field],
                old: stored.values[*field].clone(),
                new: new.clone(),
            });
            step.rows.push(Row {
                owner,
                probe: stored.identity.clone(),
                image: Image::Changed { key, cells: cells.collect() },
            });
        }
        self.recorder.keep_verbatim(self.store, &mut step)?;
        Ok(Some(step))
    }
}
