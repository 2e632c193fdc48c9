//! Reads a table's records in key order. One connection streams them, and another fetches each page's lists and targets.

use foldhash::HashMap;

use super::filter::ExportFilter;
use super::mapping::ExportMapping;
use crate::common::DbResult;
use crate::db::{ColumnId, Connection, OrderedQuery, Schema};
use crate::descriptor::TableId;
use crate::model::{Key, Value};

pub struct Row {
    /// One for each stored field, and then the id.
    pub values: Vec<Value>,
    pub identity: Key,
    /// For each reference that has a target, the values that it is matched on.
    targets: Vec<(usize, Key)>,
    /// One for each child table.
    pub lists: Vec<Vec<Row>>,
    /// False for a record that is only there for the sake of those within it.
    pub is_chosen: bool,
}

impl Row {
    pub fn target(&self, field: usize) -> Option<&Key> {
        self.targets.iter().find(|(own, _)| *own == field).map(|(_, target)| target)
    }

    /// What a reference matches on stands in for it.
    pub fn key<'r>(&'r self, fields: &'r [usize]) -> impl Iterator<Item = &'r Value> {
        fields
            .iter()
            .flat_map(|&field| self.target(field).map_or(std::slice::from_ref(&self.values[field]), Key::as_slice))
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub mapping: &'a ExportMapping<'a>,
    pub schema: &'a Schema,
    pub filter: &'a ExportFilter<'a>,
    pub page_size: usize,
}

impl Reader<'_> {
    /// Gives pages for as long as `each` asks for more.
    pub fn read(
        self,
        table: TableId,
        query: Option<OrderedQuery<'_>>,
        [stream, other]: &mut [Box<dyn Connection>; 2],
        mut each: impl FnMut(Vec<Row>) -> bool,
    ) -> DbResult<()> {
        let Some(query) = query else { return Ok(()) };
        let (mut page, mut result) = (Vec::new(), Ok(true));
        stream.read_ordered(&query, &self.columns(table), &mut |values| {
            page.push(self.row(table, &[], values));
            if page.len() == self.page_size {
                result = self.complete(table, std::mem::take(&mut page), &mut **other).map(&mut each);
            }
            matches!(result, Ok(true))
        })?;
        if result? {
            each(self.complete(table, page, &mut **other)?);
        }
        Ok(())
    }

    fn complete(self, table: TableId, mut page: Vec<Row>, connection: &mut dyn Connection) -> DbResult<Vec<Row>> {
        self.find_targets(table, &mut page.iter_mut().collect::<Vec<_>>(), connection)?;
        page.retain_mut(|row| self.filter.keeps(table, row));
        self.fetch_lists(table, &mut page.iter_mut().collect::<Vec<_>>(), connection).map(|()| page)
    }

    /// Those that the database has. The descriptor may have gained others since the last run.
    fn columns(self, table: TableId) -> Vec<ColumnId> {
        let (column_map, db_table) = (&self.schema.column_maps[table], self.schema.db_table(table));
        column_map
            .fields
            .iter()
            .chain(&column_map.id)
            .copied()
            .filter(|&column| !db_table.columns[column].is_new)
            .collect()
    }

    fn row(self, table: TableId, parent: &[Value], mut values: Vec<Value>) -> Row {
        let (column_map, db_table) = (&self.schema.column_maps[table], self.schema.db_table(table));
        for (field, _) in column_map.fields.iter().enumerate().filter(|(_, column)| db_table.columns[**column].is_new) {
            values.insert(field, Value::Null);
        }
        let key = self.mapping.pipeline.tables[table].key.iter().map(|&field| &values[field]);
        let identity = if column_map.id.is_some() {
            values.last().into_iter().cloned().collect()
        } else {
            parent.iter().chain(key).cloned().collect()
        };
        Row { values, identity, targets: Vec::new(), lists: Vec::new(), is_chosen: true }
    }

    fn find_targets(self, table: TableId, rows: &mut [&mut Row], connection: &mut dyn Connection) -> DbResult<()> {
        for (index, field) in self.mapping.pipeline.tables[table].stored_fields().iter().enumerate() {
            let Some(target) =
                field.reference.as_ref().and_then(|reference| self.schema.targets[reference.index].as_ref())
            else {
                continue;
            };
            let mut ids: Vec<&Value> = rows.iter().map(|row| &row.values[index]).filter(|id| !id.is_null()).collect();
            ids.sort_unstable();
            ids.dedup();
            let mut found: HashMap<Value, Key> = HashMap::default();
            connection.fetch(
                &self.schema.db_tables[target.db_table],
                &target.select[..1],
                &ids,
                &target.matches,
                &mut |id, values| _ = found.insert(ids[id].clone(), values.into()),
            )?;
            for row in rows.iter_mut() {
                row.targets.extend(found.get(&row.values[index]).map(|target| (index, target.clone())));
            }
        }
        Ok(())
    }

    fn fetch_lists(self, table: TableId, parents: &mut [&mut Row], connection: &mut dyn Connection) -> DbResult<()> {
        let tables = &self.mapping.pipeline.tables;
        for &child in &tables[table].children {
            let (part, db_table, key) = (&self.mapping.parts[child], self.schema.db_table(child), &tables[child].key);
            let mut lists: Vec<Vec<Row>> = parents.iter().map(|_| Vec::new()).collect();
            if !part.forms.is_empty() && !db_table.is_new {
                let lookup_keys: Vec<&Value> = parents.iter().flat_map(|parent| &parent.identity).collect();
                connection.fetch(
                    db_table,
                    &self.schema.column_maps[child].parent,
                    &lookup_keys,
                    &self.columns(child),
                    &mut |parent, values| lists[parent].push(self.row(child, &parents[parent].identity, values)),
                )?;
                lists.iter_mut().for_each(|rows| rows.retain(|row| self.filter.keeps_row(child, row)));
                let mut rows: Vec<&mut Row> = lists.iter_mut().flatten().collect();
                self.find_targets(child, &mut rows, connection)?;
                self.fetch_lists(child, &mut rows, connection)?;
            }
            for (parent, mut rows) in parents.iter_mut().zip(lists) {
                let order = part.position_field.as_ref().map_or(key.as_slice(), std::slice::from_ref);
                rows.sort_by(|a, b| a.key(order).cmp(b.key(order)).then_with(|| a.identity.cmp(&b.identity)));
                parent.lists.push(rows);
            }
        }
        Ok(())
    }
}
