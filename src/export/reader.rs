//! Reads a table's records in key order. One connection streams them, and another fetches their lists and targets.

use std::collections::VecDeque;
use std::thread::{self, Scope};

use foldhash::HashMap;

use super::filter::ExportFilter;
use super::mapping::ExportMapping;
use super::row::StoredRow;
use crate::common::{DbResult, Error};
use crate::db::{BoundPipeline, BoundTable, ColumnId, Connection, DbTransaction, OrderedQuery};
use crate::descriptor::TableId;
use crate::model::{Key, Value};

type Page = Vec<StoredRow>;
type ConnectionPair = [Box<dyn Connection>; 2];

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub pipeline: &'a BoundPipeline,
    pub mapping: &'a ExportMapping<'a>,
    pub filter: &'a ExportFilter<'a>,
    pub page_size: usize,
}

/// The records from a reader's thread. Dropping it ends the thread.
pub struct RowStream {
    pub table: TableId,
    pages: flume::Receiver<DbResult<Page>>,
    page: VecDeque<StoredRow>,
}

impl RowStream {
    pub fn next_if(&mut self, accepts: impl FnOnce(&StoredRow) -> bool) -> DbResult<Option<StoredRow>> {
        while self.page.is_empty() {
            let Ok(page) = self.pages.recv() else { return Ok(None) };
            self.page = page?.into();
        }
        Ok(if accepts(&self.page[0]) { self.page.pop_front() } else { None })
    }
}

impl<'a> Reader<'a> {
    /// Without a query the stream is empty.
    pub fn spawn(
        self,
        scope: &'a Scope<'a, '_>,
        table: TableId,
        query: Option<OrderedQuery<'a>>,
        connections: &'a mut ConnectionPair,
    ) -> Result<RowStream, Error> {
        let (sender, pages) = flume::bounded(1);
        if let Some(query) = query {
            let read = move || {
                if let Err(error) = self.read(table, &query, connections, &sender) {
                    _ = sender.send(Err(error));
                }
            };
            let thread = thread::Builder::new().name(format!("export-reader-{table}"));
            thread.spawn_scoped(scope, read).map_err(Error::Spawn)?;
        }
        Ok(RowStream { table, pages, page: VecDeque::new() })
    }

    fn read(
        self,
        table: TableId,
        query: &OrderedQuery<'_>,
        [streaming, fetching]: &mut ConnectionPair,
        sender: &flume::Sender<DbResult<Page>>,
    ) -> DbResult<()> {
        let mut send = |page| {
            let page = self.complete(table, page, &mut **fetching)?;
            DbResult::Ok(sender.send(Ok(page)).is_ok())
        };
        let mut page = Page::new();
        let mut wants_more = Ok(true);
        streaming.read_ordered(query, &self.columns(table), &mut |values| {
            page.push(self.row(table, &[], values));
            if page.len() == self.page_size {
                wants_more = send(std::mem::take(&mut page));
            }
            matches!(wants_more, Ok(true))
        })?;
        if wants_more? {
            send(page)?;
        }
        Ok(())
    }

    fn complete(self, table: TableId, mut page: Page, connection: &mut dyn Connection) -> DbResult<Page> {
        self.fetch_targets(table, &mut Vec::from_iter(&mut page), connection)?;
        self.deselect_foreign(table, &mut Vec::from_iter(&mut page), connection)?;
        for row in &mut page {
            row.is_selected &= self.filter.selects(table, row);
        }
        if self.mapping.nested_in(table).next().is_none() {
            page.retain(|row| row.is_selected);
        }
        self.fetch_lists(table, &mut Vec::from_iter(&mut page), connection)?;
        Ok(page)
    }

    fn deselect_foreign(
        self,
        id: TableId,
        rows: &mut [&mut StoredRow],
        connection: &mut dyn Connection,
    ) -> DbResult<()> {
        if !self.filter.needs_owners(id) {
            return Ok(());
        }
        let column_map = self.pipeline.table(id).column_map;
        let keys: Vec<&Value> = rows.iter().flat_map(|row| &row.identity).collect();
        let tx = &mut DbTransaction::new(connection, None);
        for row in self.pipeline.schema.foreign_rows(tx, column_map.db_table, column_map.identity(), &keys)? {
            rows[row].is_selected = false;
        }
        Ok(())
    }

    /// Those that the database has. The descriptor may have gained others since the last run.
    fn columns(self, table: TableId) -> Vec<ColumnId> {
        let BoundTable { column_map, db_table, .. } = self.pipeline.table(table);
        let columns = column_map.fields.iter().chain(&column_map.id).copied();
        columns.filter(|&column| !db_table.columns[column].is_new).collect()
    }

    fn row(self, table: TableId, parent: &[Value], mut values: Vec<Value>) -> StoredRow {
        let BoundTable { table, column_map, db_table } = self.pipeline.table(table);
        for (field, _) in column_map.fields.iter().enumerate().filter(|(_, column)| db_table.columns[**column].is_new) {
            values.insert(field, Value::Null);
        }
        let identity = match column_map.id {
            Some(_) => values.last().into_iter().cloned().collect(),
            None => parent.iter().chain(table.key.iter().map(|&field| &values[field])).cloned().collect(),
        };
        StoredRow { values, identity, targets: Vec::new(), lists: Vec::new(), is_selected: true }
    }

    fn fetch_targets(self, id: TableId, rows: &mut [&mut StoredRow], connection: &mut dyn Connection) -> DbResult<()> {
        let schema = &self.pipeline.schema;
        for (index, field) in self.pipeline.tables[id].stored_fields().iter().enumerate() {
            let Some(reference) = &field.reference else { continue };
            let Some(target) = &schema.targets[reference.index] else { continue };
            let mut ids: Vec<&Value> = rows.iter().map(|row| &row.values[index]).filter(|id| !id.is_null()).collect();
            ids.sort_unstable();
            ids.dedup();
            let keys = self.pipeline.lookup_keys(connection, target, &ids)?;
            let found: HashMap<Value, Key> =
                ids.into_iter().zip(keys).filter_map(|(id, key)| Some((id.clone(), key?))).collect();
            for row in rows.iter_mut() {
                if let Some(target) = found.get(&row.values[index]) {
                    row.targets.push((index, target.clone()));
                }
            }
        }
        Ok(())
    }

    fn fetch_lists(self, id: TableId, parents: &mut [&mut StoredRow], connection: &mut dyn Connection) -> DbResult<()> {
        for &child in &self.pipeline.tables[id].children {
            let BoundTable { table, column_map, db_table } = self.pipeline.table(child);
            let mapping = &self.mapping.tables[child];
            let mut lists: Vec<Vec<StoredRow>> = parents.iter().map(|_| Vec::new()).collect();
            if mapping.is_exported() && !db_table.is_new {
                let keys: Vec<&Value> = parents.iter().flat_map(|parent| &parent.identity).collect();
                connection.fetch(
                    db_table,
                    &column_map.parent,
                    &keys,
                    &self.columns(child),
                    &mut |parent, values| {
                        let row = self.row(child, &parents[parent].identity, values);
                        if self.filter.selects_child(child, &row) {
                            lists[parent].push(row);
                        }
                    },
                )?;
                let mut rows: Vec<&mut StoredRow> = lists.iter_mut().flatten().collect();
                self.deselect_foreign(child, &mut rows, connection)?;
                self.fetch_targets(child, &mut rows, connection)?;
                self.fetch_lists(child, &mut rows, connection)?;
            }
            let order = mapping.position_field.as_ref().map_or(table.key.as_slice(), std::slice::from_ref);
            for (parent, mut rows) in parents.iter_mut().zip(lists) {
                rows.retain(|row| row.is_selected);
                rows.sort_by(|a, b| a.key(order).cmp(b.key(order)).then_with(|| a.identity.cmp(&b.identity)));
                parent.lists.push(rows);
            }
        }
        Ok(())
    }
}
