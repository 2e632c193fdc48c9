//! Describes a writer's statements to the journal.

use super::rows::{ChangedRow, NewRow};
use super::write::RowWriter;
use crate::common::DbResult;
use crate::context::{PassContext, PassKind};
use crate::db::{BoundTable, ColumnId};
use crate::descriptor::{Table, TableId};
use crate::ledger::journal::{
    Action, CellChange, JournalDetail, NamedKey, RecordHeader, Row, RowImage, TableChange, checksum,
};
use crate::model::{Key, NULL, Outcome};
use crate::plan::{self, Change, Position, Record, inserted_value};

/// What the journal gets of an insert, as far as that is known before it.
pub struct Inserts {
    with_values: TableChange,
    with_checksums: TableChange,
    /// Where the rows of `with_values` stand among all, if only their ids will tell them apart.
    positions: Vec<usize>,
    /// Whether the database fills in some value.
    is_incomplete: bool,
}

pub fn header(context: &PassContext<'_>, record: &Record, change: &Change<'_>) -> RecordHeader {
    let BoundTable { table, column_map, db_table } = context.run.pipeline.table(record.table);
    let Position { number, file, line, .. } = record.position;
    let has_natural_key = db_table.natural_key() == column_map.key;
    let key = table.key.iter().flat_map(|&field| record.row.key_part(field));
    let action = match (&context.kind, change.outcome()) {
        (PassKind::Relations(data_pass), _) if !data_pass.unchanged.contains(number) => None,
        (_, Outcome::Inserted) => Some(Action::Insert),
        (_, Outcome::Deleted) => Some(Action::Delete),
        _ => Some(Action::Update),
    };
    let is_as_stored = |field: usize| match &change.action {
        plan::Action::Insert { .. } => true,
        plan::Action::Update { stored, .. } | plan::Action::Delete { stored } => {
            stored.values[field] == *record.row.value(field)
        }
    };
    let is_plain_part = |&field: &usize| {
        !record.row.value(field).is_null() && record.row.lookup_key(field).is_none() && is_as_stored(field)
    };
    let is_plain = has_natural_key && table.key.iter().all(is_plain_part);
    let position = (!context.kind.is_prune()).then_some((file, line));
    RecordHeader {
        number,
        position,
        table: column_map.db_table,
        key: key.filter(|part| !part.is_null()).cloned().collect(),
        action,
        named_key: (!is_plain).then(|| named_key(table, record, change).into()),
    }
}

/// As the row has it: a key that finds a row may be spelled otherwise.
fn named_key(table: &Table, record: &Record, change: &Change<'_>) -> NamedKey {
    let part = |&field: &usize| match &change.action {
        plan::Action::Insert { .. } => (table.fields[field].name.clone(), record.row.value(field).clone()),
        plan::Action::Update { stored, .. } | plan::Action::Delete { stored } => {
            (table.fields[field].name.clone(), stored.values[field].clone())
        }
    };
    table.key.iter().map(part).collect()
}

impl<'a> RowWriter<'a, '_> {
    /// What tells a row from the record's other rows: its key, and its parent if that is not the record.
    pub(super) fn label_columns(&self, id: TableId) -> &'a [ColumnId] {
        let column_map = self.pipeline.table(id).column_map;
        match self.pipeline.lineage(id).count() {
            1 => &[],
            2 => &column_map.key[column_map.parent.len()..],
            _ => &column_map.key,
        }
    }

    /// Whether the journal keeps a new row's values, and not only their checksum.
    pub(super) fn journals_values(&self, row: &NewRow<'_>) -> bool {
        match self.recorder.detail {
            JournalDetail::Off => false,
            JournalDetail::Compact => !self.recorder.is_new(row.record_index),
            JournalDetail::Full => true,
        }
    }

    /// To be called before the insert, which pushes the values out of the processor's cache. None without history.
    pub(super) fn describe_inserts(&self, id: TableId, rows: &[NewRow<'_>], is_found_by_id: bool) -> Option<Inserts> {
        if !self.recorder.is_on() || rows.is_empty() {
            return None;
        }
        let BoundTable { table, column_map, .. } = self.pipeline.table(id);
        let found_by = |by: &[ColumnId]| TableChange {
            columns: [&*column_map.parent, &column_map.fields].concat(),
            ..TableChange::new(column_map.db_table, Action::Insert, by, self.label_columns(id))
        };
        let mut with_values = found_by(if is_found_by_id { column_map.identity() } else { &column_map.key });
        let mut with_checksums = found_by(if table.parent.is_some() { &column_map.parent } else { &column_map.key });
        let mut positions = Vec::new();
        let mut is_incomplete = false;
        for (position, row @ &NewRow { record_index, parent, .. }) in rows.iter().enumerate() {
            let own_values = table.stored_fields().iter().zip(row.values).map(|(field, given)| {
                let value = inserted_value(field, given);
                is_incomplete |= value.is_none();
                value.unwrap_or(&NULL)
            });
            let values = parent.iter().chain(own_values);
            let key = || row.key(table).cloned().collect();
            if self.journals_values(row) {
                if is_found_by_id {
                    positions.push(position);
                }
                with_values.rows.push(Row {
                    record_index,
                    lookup_key: key(),
                    image: RowImage::Whole(values.cloned().collect()),
                });
                continue;
            }
            let sum = checksum(values);
            match with_checksums.rows.last_mut() {
                Some(Row { lookup_key, image: RowImage::Checksum { rows, checksum }, .. })
                    if **lookup_key == *parent =>
                {
                    *rows += 1;
                    *checksum = checksum.wrapping_add(sum);
                }
                _ => {
                    let lookup_key = if parent.is_empty() { key() } else { parent.into() };
                    with_checksums.rows.push(Row {
                        record_index,
                        lookup_key,
                        image: RowImage::Checksum { rows: 1, checksum: sum },
                    });
                }
            }
        }
        Some(Inserts { with_values, with_checksums, positions, is_incomplete })
    }

    pub(super) fn journal_inserts(&mut self, mut inserts: Inserts, identities: &[Key]) -> DbResult<()> {
        for (row, position) in inserts.with_values.rows.iter_mut().zip(inserts.positions) {
            row.lookup_key = identities[position].clone();
        }
        self.recorder.add_written(self.tx, inserts.with_values, inserts.is_incomplete)?;
        self.recorder.add_written(self.tx, inserts.with_checksums, inserts.is_incomplete)
    }

    /// In a table that may give an id out again, an undo has to see that each record's id still has its key.
    pub(super) fn journal_anchors(&mut self, changes: &[Change<'_>]) {
        for &id in &self.pipeline.roots {
            let BoundTable { table, column_map, db_table } = self.pipeline.table(id);
            if !self.recorder.is_on() || column_map.id.is_none() || db_table.is_own() {
                continue;
            }
            let mut anchors =
                TableChange::new(column_map.db_table, Action::Update, column_map.identity(), &column_map.key);
            for (record_index, change) in (0..).zip(changes).filter(|(_, change)| change.table == id) {
                if let plan::Action::Update { stored, .. } = change.action {
                    let image = RowImage::Changed { key: stored.key(table).cloned().collect(), cells: Vec::new() };
                    anchors.rows.push(Row { record_index, lookup_key: stored.identity.clone(), image });
                }
            }
            self.recorder.add(anchors);
        }
    }

    /// To be called before the update. None without history.
    pub(super) fn describe_update(&mut self, id: TableId, rows: &[ChangedRow<'_>]) -> DbResult<Option<TableChange>> {
        if !self.recorder.is_on() {
            return Ok(None);
        }
        let BoundTable { table, column_map, .. } = self.pipeline.table(id);
        let mut change =
            TableChange::new(column_map.db_table, Action::Update, column_map.identity(), self.label_columns(id));
        let unlabelled = column_map.key.len() - change.key.len();
        for &ChangedRow { record_index, parent, stored, fields, .. } in rows {
            let key = parent.iter().chain(stored.key(table)).skip(unlabelled).cloned().collect();
            let cells = fields.iter().map(|(field, new)| CellChange {
                column: column_map.fields[*field],
                old: stored.values[*field].clone(),
                new: new.clone(),
            });
            let image = RowImage::Changed { key, cells: cells.collect() };
            change.rows.push(Row { record_index, lookup_key: stored.identity.clone(), image });
        }
        self.recorder.keep_verbatim(self.tx, &mut change)?;
        Ok(Some(change))
    }
}
