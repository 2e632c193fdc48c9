//! Which of a pipeline's records some pages have changed, whatever pipeline wrote those and by whatever key.
//!
//! Each changed row is followed up to its record in the tables as they are now. A deleted one is known from its image.

use foldhash::HashMap;

use super::{Action, PageId, RowImage, Table, TableChange, storage};
use crate::common::DbResult;
use crate::db::{BoundPipeline, BoundTable, Cells, ColumnId, Connection, DbTableId};
use crate::descriptor::{TableId, TableName};
use crate::ledger::RunId;
use crate::model::{Value, digest};

/// Sorted hashes of tables and keys, each with a run that changed the record. A collision would add one.
#[derive(Default)]
pub struct ChangedRecords(Vec<(u64, RunId)>);

/// What counts as a change of a record.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    OwnRows,
    /// Also one of the columns by which a file names the target of a reference.
    Targets,
}

impl ChangedRecords {
    pub fn read(
        connection: &mut dyn Connection,
        pipeline: &BoundPipeline,
        pages: &[(PageId, RunId)],
        reach: Reach,
    ) -> DbResult<Self> {
        let mut finder = RecordFinder { connection, pipeline, reach, hashes: Vec::new() };
        let mut known_tables: HashMap<String, Option<DbTableId>> = HashMap::default();
        let mut all = Vec::new();
        for &(id, run) in pages {
            let page = storage::read(finder.connection, id)?;
            for change in &page.table_changes {
                let table = &page.tables[change.table];
                if !known_tables.contains_key(&table.name) {
                    let found = pipeline.schema.find_any(finder.connection, &TableName::parse(&table.name))?;
                    known_tables.insert(table.name.clone(), found);
                }
                if let Some(db_table) = known_tables[&table.name] {
                    finder.add_change(db_table, table, change)?;
                }
            }
            finder.hashes.sort_unstable();
            finder.hashes.dedup();
            all.extend(finder.hashes.drain(..).map(|hash| (hash, run)));
        }
        all.sort_unstable();
        Ok(Self(all))
    }

    /// `key` has the values of the key's columns.
    pub fn changed_by<'v>(&self, table: TableId, key: impl IntoIterator<Item = &'v Value>) -> Option<RunId> {
        let wanted = digest(table as u64, key);
        let index = self.0.binary_search_by_key(&wanted, |(hash, _)| *hash).ok()?;
        Some(self.0[index].1)
    }
}

struct RecordFinder<'a> {
    connection: &'a mut dyn Connection,
    pipeline: &'a BoundPipeline,
    reach: Reach,
    hashes: Vec<u64>,
}

impl<'a> RecordFinder<'a> {
    /// `on_page` names the change's columns.
    fn add_change(&mut self, db_table: DbTableId, on_page: &Table, change: &TableChange) -> DbResult<()> {
        let pipeline = self.pipeline;
        let info = &pipeline.schema.db_tables[db_table];
        let current_id = |column: ColumnId| info.column(&on_page.columns[column].0);
        let by: Option<Vec<ColumnId>> = change.by.iter().map(|&column| current_id(column)).collect();
        let Some(by) = by.filter(|_| !info.is_new) else { return Ok(()) };
        let keys = change.lookup_keys();
        for id in (0..pipeline.tables.len()).filter(|&id| pipeline.table(id).column_map.db_table == db_table) {
            if change.action != Action::Delete {
                self.add_rows(id, &by, &keys)?;
            }
            let former_value = |image: &RowImage, wanted: ColumnId| {
                let is_wanted = |column: ColumnId| current_id(column) == Some(wanted);
                let value = match image {
                    RowImage::Whole(values) if change.action == Action::Delete => {
                        &values[change.columns.iter().position(|&column| is_wanted(column))?]
                    }
                    RowImage::Changed { cells, .. } => &cells.iter().find(|cell| is_wanted(cell.column))?.old,
                    _ => return None,
                };
                Some(info.columns[wanted].typed(value))
            };
            let columns = self.place_columns(id);
            let former_place = |image| columns.iter().map(|&column| former_value(image, column)).collect();
            let places = change.rows.iter().filter_map(|row| former_place(&row.image)).collect();
            self.add_places(id, places)?;
        }
        if self.reach == Reach::Targets {
            let changed: Vec<ColumnId> = change.changed_columns().into_iter().filter_map(current_id).collect();
            self.add_referrers(db_table, &changed, &by, &keys)?;
        }
        Ok(())
    }

    /// The columns that tell where a row belongs: a record's key, or a list row's parent.
    fn place_columns(&self, id: TableId) -> &'a [ColumnId] {
        let BoundTable { table, column_map, .. } = self.pipeline.table(id);
        if table.parent.is_some() { &column_map.parent } else { &column_map.key }
    }

    fn add_rows(&mut self, id: TableId, by: &[ColumnId], keys: &Cells<'_>) -> DbResult<()> {
        let db_table = self.pipeline.table(id).db_table;
        let select = self.place_columns(id);
        if by.iter().chain(select).any(|&column| db_table.columns[column].is_new) {
            return Ok(());
        }
        let mut places = Vec::new();
        self.connection.fetch(db_table, by, keys, select, &mut |_, place| places.push(place))?;
        self.add_places(id, places)
    }

    fn add_places(&mut self, id: TableId, mut places: Vec<Vec<Value>>) -> DbResult<()> {
        let Some(parent) = self.pipeline.tables[id].parent else {
            self.hashes.extend(places.iter().map(|key| digest(id as u64, key)));
            return Ok(());
        };
        places.sort_unstable();
        places.dedup();
        let identity = self.pipeline.table(parent).column_map.identity();
        self.add_rows(parent, identity, &places.iter().flatten().collect::<Vec<_>>())
    }

    /// Adds the rows that point at these, if they name them by one of the `changed` columns.
    fn add_referrers(
        &mut self,
        target: DbTableId,
        changed: &[ColumnId],
        by: &[ColumnId],
        keys: &Cells<'_>,
    ) -> DbResult<()> {
        let BoundPipeline { schema, .. } = self.pipeline;
        for (id, table) in self.pipeline.tables.iter().enumerate() {
            for (field, &column) in table.fields.iter().zip(&schema.column_maps[id].fields) {
                let lookup = field.reference.as_ref().and_then(|reference| schema.targets[reference.index].as_ref());
                let Some(lookup) = lookup.filter(|lookup| lookup.db_table == target) else { continue };
                if lookup.matches.iter().any(|column| changed.contains(column)) {
                    let mut ids = Vec::new();
                    self.connection
                        .fetch(&schema.db_tables[target], by, keys, &lookup.select[..1], &mut |_, id| ids.extend(id))?;
                    self.add_rows(id, &[column], &Vec::from_iter(&ids))?;
                }
            }
        }
        Ok(())
    }
}
