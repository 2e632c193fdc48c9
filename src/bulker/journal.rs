//! Describes a writer's statements to the journal.

use super::Work;
use super::write::{ChangedRow, NewRow, RowWriter, key_of};
use crate::common::DbResult;
use crate::db::ColumnId;
use crate::descriptor::TableId;
use crate::ledger::journal::{Action, CellChange, JournalDetail, RecordHeader, Row, RowImage, TableChange, checksum};
use crate::model::{Key, NULL};
use crate::plan::{self, Change, Record, inserted_value};

/// The steps of an insert, as far as they are known before it.
pub struct Inserts {
    whole: TableChange,
    summed: TableChange,
    /// Where the rows of `whole` stand among all, if only their ids will tell them apart.
    positions: Vec<usize>,
    /// Whether the database fills in some value.
    is_incomplete: bool,
}

impl Work<'_> {
    pub(super) fn header(&self, record: &Record, change: &Change<'_>) -> RecordHeader {
        let (table, position) = (&self.pipeline.tables[record.table], record.position);
        let goes_on =
            self.state.data_pass.as_ref().is_some_and(|data_pass| !data_pass.unchanged.contains(position.number));
        let key = table.key.iter().flat_map(|&field| record.row.key_part(field));
        RecordHeader {
            number: position.number,
            place: (!self.prunes()).then_some((position.file, position.line)),
            table: self.schema.column_maps[record.table].db_table,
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
        let column_map = &self.schema.column_maps[id];
        match self.pipeline.lineage(id).count() {
            1 => &[],
            2 => &column_map.key[column_map.parent.len()..],
            _ => &column_map.key,
        }
    }
}

impl RowWriter<'_, '_> {
    pub(super) fn keeps_whole(&self, row: &NewRow<'_>) -> bool {
        match self.recorder.detail {
            JournalDetail::Off => false,
            JournalDetail::Compact => !self.recorder.is_new(row.record_index),
            JournalDetail::Full => true,
        }
    }

    /// To be called before the insert, which pushes the values out of the processor's cache. None without history.
    pub(super) fn describe_inserts(&self, id: TableId, rows: &[NewRow<'_>], goes_by_id: bool) -> Option<Inserts> {
        if !self.recorder.is_on() || rows.is_empty() {
            return None;
        }
        let (table, column_map) = (&self.work.pipeline.tables[id], &self.work.schema.column_maps[id]);
        let table_change = |by: &[ColumnId]| TableChange {
            columns: [&*column_map.parent, &column_map.fields].concat(),
            ..TableChange::new(column_map.db_table, Action::Insert, by, self.work.label(id))
        };
        let mut whole = table_change(if goes_by_id { column_map.identity() } else { &column_map.key });
        let mut summed = table_change(if table.parent.is_some() { &column_map.parent } else { &column_map.key });
        let (mut positions, mut is_incomplete) = (Vec::new(), false);
        for (position, row @ &NewRow { record_index, parent, .. }) in rows.iter().enumerate() {
            let own = table.stored_fields().iter().zip(row.values).map(|(field, given)| {
                inserted_value(field, given).unwrap_or_else(|| {
                    is_incomplete = true;
                    &NULL
                })
            });
            let (values, key) = (parent.iter().chain(own), || key_of(row, &table.key).cloned().collect());
            if self.keeps_whole(row) {
                positions.extend(goes_by_id.then_some(position));
                whole.rows.push(Row {
                    record_index,
                    lookup_key: key(),
                    image: RowImage::Whole(values.cloned().collect()),
                });
                continue;
            }
            let own = checksum(values);
            match summed.rows.last_mut() {
                Some(Row { lookup_key, image: RowImage::Sum { rows, checksum }, .. }) if **lookup_key == *parent => {
                    (*rows, *checksum) = (*rows + 1, checksum.wrapping_add(own))
                }
                _ => {
                    let lookup_key = if parent.is_empty() { key() } else { parent.into() };
                    summed.rows.push(Row { record_index, lookup_key, image: RowImage::Sum { rows: 1, checksum: own } })
                }
            }
        }
        Some(Inserts { whole, summed, positions, is_incomplete })
    }

    pub(super) fn record_inserts(&mut self, inserts: Inserts, ids: &[Key]) -> DbResult<()> {
        let Inserts { mut whole, summed, positions, is_incomplete } = inserts;
        whole.rows.iter_mut().zip(positions).for_each(|(row, position)| row.lookup_key = ids[position].clone());
        [whole, summed]
            .into_iter()
            .try_for_each(|table_change| self.recorder.add_written(self.tx, table_change, is_incomplete))
    }

    /// To be called before the update. None without history.
    pub(super) fn describe_update(&mut self, id: TableId, rows: &[ChangedRow<'_>]) -> DbResult<Option<TableChange>> {
        if !self.recorder.is_on() {
            return Ok(None);
        }
        let (table, column_map) = (&self.work.pipeline.tables[id], &self.work.schema.column_maps[id]);
        let mut table_change =
            TableChange::new(column_map.db_table, Action::Update, column_map.identity(), self.work.label(id));
        for &ChangedRow { record_index, parent, stored, fields } in rows {
            let key = parent
                .iter()
                .chain(stored.key(table))
                .skip(column_map.key.len() - table_change.key.len())
                .cloned()
                .collect();
            let cells = fields.iter().map(|(field, new)| CellChange {
                column: column_map.fields[*field],
                old: stored.values[*field].clone(),
                new: new.clone(),
            });
            table_change.rows.push(Row {
                record_index,
                lookup_key: stored.identity.clone(),
                image: RowImage::Changed { key, cells: cells.collect() },
            });
        }
        self.recorder.keep_verbatim(self.tx, &mut table_change)?;
        Ok(Some(table_change))
    }
}
