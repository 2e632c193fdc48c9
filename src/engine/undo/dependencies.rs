//! Which of a run's records point at the rows that others of them inserted.

use foldhash::HashMap;
use roaring::RoaringTreemap;

use crate::common::DbResult;
use crate::db::{ColumnId, DbTableId, DbTransaction, Schema};
use crate::ledger::journal::{Action, Page, TableChange};
use crate::model::{Value, digest};

/// Rows are known by a hash of their table and of the columns that are pointed at, and records by their numbers.
#[derive(Default)]
pub struct Dependencies {
    inserted_by: HashMap<u64, u64>,
    points_at: HashMap<u64, Vec<u64>>,
}

impl Dependencies {
    /// Reads the page's rows as they are now.
    pub fn add(&mut self, tx: &mut DbTransaction<'_>, schema: &Schema, page: &Page) -> DbResult<()> {
        for change in page.table_changes.iter().filter(|change| change.action != Action::Delete && !change.is_shared) {
            let number = |row: usize| page.records[change.rows[row].record_index as usize].number;
            for reference in &schema.bound_references {
                let hash = |id: &[Value]| hash(reference.target, &reference.target_columns, id);
                if reference.target == change.table && change.action == Action::Insert {
                    fetch(tx, schema, change, &reference.target_columns, |row, id| {
                        self.inserted_by.insert(hash(id), number(row));
                    })?;
                }
                if reference.referrer == change.table {
                    fetch(tx, schema, change, &reference.columns, |row, id| {
                        self.points_at.entry(number(row)).or_default().push(hash(id));
                    })?;
                }
            }
        }
        Ok(())
    }

    /// These records, and all that they need.
    pub fn needed_by(&self, records: &RoaringTreemap) -> RoaringTreemap {
        let mut needed = records.clone();
        let mut waiting: Vec<u64> = records.iter().collect();
        while let Some(record) = waiting.pop() {
            let targets = self.points_at.get(&record).into_iter().flatten();
            let owners = targets.filter_map(|row| self.inserted_by.get(row));
            waiting.extend(owners.filter(|&&owner| needed.insert(owner)));
        }
        needed
    }
}

fn fetch(
    tx: &mut DbTransaction<'_>,
    schema: &Schema,
    change: &TableChange,
    columns: &[ColumnId],
    mut each: impl FnMut(usize, &[Value]),
) -> DbResult<()> {
    let db_table = &schema.db_tables[change.table];
    tx.fetch(db_table, &change.by, &change.lookup_keys(), columns, &mut |row, values| each(row, &values))
}

fn hash(table: DbTableId, columns: &[ColumnId], id: &[Value]) -> u64 {
    digest((table as u64) << 32 | columns[0] as u64, id)
}
