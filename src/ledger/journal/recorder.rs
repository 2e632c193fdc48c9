//! Fills a page while a slice is written. It reads from the database only what the writer cannot know.

use super::{Action, Cell, Heading, Image, Owner, Page, Row, Step, Table, checksum};
use crate::common::StoreResult;
use crate::db::{Cells, ColumnId, Shape, ShapeId, Store};
use crate::model::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    Off,
    /// New records have only checksums.
    Compact,
    Full,
}

pub struct Recorder<'a> {
    shapes: &'a [Shape],
    pub detail: Detail,
    page: Page,
}

impl<'a> Recorder<'a> {
    pub fn new(shapes: &'a [Shape], detail: Detail) -> Self {
        Self { shapes, detail, page: Page::default() }
    }

    pub fn is_on(&self) -> bool {
        self.detail != Detail::Off
    }

    pub fn add_record(&mut self, heading: Heading) -> Owner {
        self.page.records.push(heading);
        self.page.records.len() as Owner - 1
    }

    pub fn is_new(&self, owner: Owner) -> bool {
        self.page.records[owner as usize].action == Some(Action::Insert)
    }

    /// Forgets the steps that the work adds if it fails, as a savepoint does its rows.
    pub fn attempt<T, E>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let steps = self.page.steps.len();
        work(self).inspect_err(|_| self.page.steps.truncate(steps))
    }

    /// Adds a step as it is.
    pub fn add(&mut self, step: Step) {
        self.page.steps.extend((self.is_on() && !step.rows.is_empty()).then_some(step));
    }

    /// Adds a step that has just been carried out, with its new values as the database has made them.
    pub fn add_written(&mut self, store: &mut Store<'_>, mut step: Step, is_incomplete: bool) -> StoreResult<()> {
        let (shape, dialect) = (&self.shapes[step.table], store.connection.dialect());
        let columns = if step.action == Action::Update { changed_columns(&step) } else { step.columns.clone() };
        if is_incomplete
            || shape.has_triggers
            || columns.iter().any(|&column| !shape.columns[column].reads_back(dialect))
        {
            read_back(store, shape, &columns, &mut step)?;
        }
        self.add(step);
        Ok(())
    }

    /// Makes the old values of an update that is about to happen those that would put back the very same.
    pub fn keep_verbatim(&self, store: &mut Store<'_>, step: &mut Step) -> StoreResult<()> {
        let (shape, dialect) = (&self.shapes[step.table], store.connection.dialect());
        let is_doubtful = |cell: &Cell| !shape.columns[cell.column].is_verbatim(&cell.old, dialect);
        let mut rows: Vec<&mut Row> = step.rows.iter_mut().filter(|row| row.cells().iter().any(is_doubtful)).collect();
        let columns = distinct(rows.iter().flat_map(|row| row.cells()).filter(|cell| is_doubtful(cell)));
        let mut found = Vec::new();
        let probes: Vec<&Value> = rows.iter().flat_map(|row| &row.probe).collect();
        store.fetch_verbatim(shape, &step.by, &probes, &columns, &mut |row, values| found.push((row, values)))?;
        found.into_iter().for_each(|(row, values)| rows[row].set(&columns, values, |cell| &mut cell.old));
        Ok(())
    }

    /// Adds the rows that are about to be deleted. `step.by` is what shows that one has been replaced since.
    pub fn add_doomed(
        &mut self,
        store: &mut Store<'_>,
        mut step: Step,
        (by, probes): (&[ColumnId], &Cells<'_>),
        owners: &[Owner],
    ) -> StoreResult<()> {
        if !self.is_on() {
            return Ok(());
        }
        let shape = &self.shapes[step.table];
        let (columns, mut rows) = (shape.writable(), Vec::new());
        store.fetch_verbatim(shape, by, probes, &[&*columns, &step.by].concat(), &mut |probe, mut values| {
            let found_by = values.split_off(columns.len()).into_iter().collect();
            rows.push(Row { owner: owners[probe], probe: found_by, image: Image::Whole(values) })
        })?;
        (step.columns, step.rows) = (columns, rows);
        self.add(step);
        Ok(())
    }

    /// Adds the update that is about to null a column wherever it has one of these values.
    pub fn add_nulled(
        &mut self,
        store: &mut Store<'_>,
        (table, column): (ShapeId, ColumnId),
        values: &Cells<'_>,
        owners: &[Owner],
    ) -> StoreResult<()> {
        if !self.is_on() {
            return Ok(());
        }
        let shape = &self.shapes[table];
        let (key, all) = (shape.natural_key(), shape.writable());
        let by = [&*shape.primary_key, key].into_iter().find(|by| !by.is_empty()).unwrap_or(&all);
        let (mut step, select) = (Step::new(table, Action::Update, by, key), [by, key].concat());
        store.fetch_verbatim(shape, &[column], values, &select, &mut |value, mut found| {
            let key = found.split_off(by.len());
            let probe = found.into_iter().zip(by).map(|(part, &own)| if own == column { Value::Null } else { part });
            let cells = vec![Cell { column, old: values[value].clone(), new: Value::Null }];
            step.rows.push(Row { owner: owners[value], probe: probe.collect(), image: Image::Changed { key, cells } });
        })?;
        self.add(step);
        Ok(())
    }

    /// None if nothing was changed.
    pub fn finish(mut self) -> Option<Page> {
        let Page { tables, records, steps } = &mut self.page;
        let used = steps.iter().map(|step| step.table).chain(records.iter().map(|record| record.table));
        tables.resize_with(self.shapes.len(), Table::default);
        for id in used {
            if tables[id].name.is_empty() {
                let columns = self.shapes[id].columns.iter().map(|column| (column.name.clone(), column.kind));
                tables[id] = Table { name: self.shapes[id].name.to_string(), columns: columns.collect() };
            }
        }
        (!steps.is_empty()).then_some(self.page)
    }
}

fn read_back(store: &mut Store<'_>, shape: &Shape, columns: &[ColumnId], step: &mut Step) -> StoreResult<()> {
    let mut found: Vec<Vec<Vec<Value>>> = vec![Vec::new(); step.rows.len()];
    store.fetch(shape, &step.by, &step.probes(), columns, &mut |row, values| found[row].push(values))?;
    for (row, mut found) in step.rows.iter_mut().zip(found) {
        match &mut row.image {
            Image::Sum { rows, checksum: sum } if found.len() == *rows as usize => {
                *sum = found.iter().map(checksum).fold(0, u32::wrapping_add)
            }
            Image::Whole(values) if found.len() == 1 => *values = found.swap_remove(0),
            Image::Changed { .. } if found.len() == 1 => row.set(columns, found.swap_remove(0), |cell| &mut cell.new),
            _ => {}
        }
    }
    Ok(())
}

fn changed_columns(step: &Step) -> Vec<ColumnId> {
    distinct(step.rows.iter().flat_map(Row::cells))
}

/// The cells' columns, in order.
pub fn distinct<'a>(cells: impl Iterator<Item = &'a Cell>) -> Vec<ColumnId> {
    cells.map(|cell| cell.column).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

impl Row {
    pub fn cells(&self) -> &[Cell] {
        if let Image::Changed { cells, .. } = &self.image { cells } else { &[] }
    }

    fn set(&mut self, columns: &[ColumnId], values: Vec<Value>, side: fn(&mut Cell) -> &mut Value) {
        let Image::Changed { cells, .. } = &mut self.image else { return };
        for (column, value) in columns.iter().zip(values) {
            if let Some(cell) = cells.iter_mut().find(|cell| cell.column == *column) {
                *side(cell) = value;
            }
        }
    }
}
