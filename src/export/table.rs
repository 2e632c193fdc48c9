//! Elements as rows: the reverse of `fold`, `split` and `columns`. Any other list is JSON in a cell.

use std::io;

use foldhash::HashMap;

use super::Sink;
use super::element::{Element, ValueFormatter};
use super::json::Printer;
use super::mapping::ExportMapping;
use super::output::{Output, unwritable};
use super::pending_rows::PendingRows;
use super::style::Style;
use crate::common::Error;
use crate::descriptor::{BY_NAME_MARK, Pattern, Split, Table, TableId};
use crate::model::Value;
use crate::parser::ROW;

/// Cells by column.
type Row = Vec<Value>;

pub struct TableSink<'a> {
    mapping: &'a ExportMapping<'a>,
    formatter: ValueFormatter<'a>,
    headings: Vec<String>,
    columns: HashMap<String, usize>,
    /// For each open element, the cells that all rows within it repeat.
    open: Vec<Row>,
    pending: PendingRows<'a>,
    out: &'a mut Output,
}

impl<'a> TableSink<'a> {
    pub fn new(mapping: &'a ExportMapping<'a>, pending: PendingRows<'a>, out: &'a mut Output) -> Self {
        let formatter = ValueFormatter::of(mapping.pipeline);
        let columns = HashMap::default();
        let mut sink = Self { mapping, formatter, headings: Vec::new(), columns, open: Vec::new(), pending, out };
        for &root in &mapping.pipeline.roots {
            sink.add_headings(root);
        }
        if mapping.style == Style::Names {
            sink.column(BY_NAME_MARK);
        }
        sink
    }

    /// Adds those that do not depend on the records.
    fn add_headings(&mut self, id: TableId) {
        let ExportMapping { pipeline, tables, .. } = self.mapping;
        let Some(element) = tables[id].alternatives.first() else { return };
        let list = element.route.first().filter(|_| pipeline.tables[id].parent.is_some());
        if let Some(list) = list
            .filter(|list| self.mapping.style == Style::Names || list.name != ROW || pipeline.source.fold.is_empty())
        {
            if self.mapping.style != Style::Rows || self.patterns(&list.name).next().is_none() {
                self.column(&list.name);
            }
            return;
        }
        for step in element.fields.iter().filter_map(|field| field.location.route.first()) {
            self.column(&step.name);
        }
        for &child in &pipeline.tables[id].children {
            self.add_headings(child);
        }
    }

    fn patterns<'n>(&self, list: &'n str) -> impl Iterator<Item = &'a Pattern> + use<'a, 'n> {
        self.mapping.pipeline.source.columns.iter().filter(move |pattern| pattern.group == list)
    }

    /// A row's number stands in only for a placeholder that no field reads.
    fn check_placeholders(&self, pattern: &Pattern, row: &Element<'_>) -> io::Result<()> {
        let specs = || self.mapping.pipeline.tables.iter().flat_map(Table::specs);
        let is_read =
            |name: &str| specs().flat_map(|spec| &spec.paths).any(|path| path.text.strip_prefix('@') == Some(name));
        let has_cell = row.children.iter().any(|cell| cell.name == pattern.cell);
        match pattern.placeholders.iter().find(|name| has_cell && row.attribute(name).is_none() && is_read(name)) {
            Some(name) => Err(unwritable(name, "it is empty, and a heading needs it; choose another format")),
            None => Ok(()),
        }
    }

    /// Adds it if it is new.
    fn column(&mut self, heading: &str) -> usize {
        if let Some(&column) = self.columns.get(heading) {
            return column;
        }
        self.columns.insert(heading.into(), self.headings.len());
        self.headings.push(heading.into());
        self.headings.len() - 1
    }

    fn cell<'r>(&mut self, rows: &'r mut Vec<Row>, row: usize, heading: &str) -> &'r mut Value {
        let column = self.column(heading);
        rows.resize(rows.len().max(row + 1), Row::new());
        rows[row].resize(self.headings.len(), Value::Null);
        &mut rows[row][column]
    }

    /// A part of a split cell. `separators` are those within it.
    fn join(&self, part: &Element<'_>, split: &Split, separators: &[String]) -> io::Result<String> {
        let Some((separator, inner)) = separators.split_first().filter(|_| !part.children.is_empty()) else {
            let text = self.formatter.format(&part.value);
            let text = split.escape(&text);
            if !split.keeps_whole(&text, &split.separators[..split.separators.len() - separators.len()]) {
                let cause = format!("'{text}' holds the separator of its list; choose another format");
                return Err(unwritable(&split.heading, &cause));
            }
            return Ok(text.into());
        };
        let join_child = |child: &Element<'_>| match split.pairs.as_ref().filter(|_| inner.is_empty()) {
            Some(mark) => Ok(format!("{}{mark}{}", child.name, self.join(child, split, inner)?)),
            None => self.join(child, split, inner),
        };
        Ok(part.children.iter().map(join_child).collect::<io::Result<Vec<_>>>()?.join(separator))
    }

    fn append_part(
        &mut self,
        part: &Element<'_>,
        split: &Split,
        rows: &mut Vec<Row>,
        row: usize,
        heading: &str,
    ) -> io::Result<()> {
        let separators = &split.separators;
        let has_one_part = split.pairs.is_some() && separators.len() == 1;
        let text = self.join(part, split, if has_one_part { separators } else { &separators[1..] })?;
        let cell = self.cell(rows, row, heading);
        *cell = if cell.is_null() { (*text).into() } else { (*format!("{cell}{}{text}", separators[0])).into() };
        Ok(())
    }

    fn flatten(&mut self, mut element: Element<'_>, rows: &mut Vec<Row>, row: usize) -> io::Result<()> {
        let source = &self.mapping.pipeline.source;
        for child in std::mem::take(&mut element.children) {
            let name = child.name;
            let Some(position) = child.position.filter(|_| self.mapping.style == Style::Rows) else {
                if child.position.is_none() && child.is_leaf() {
                    *self.cell(rows, row, name) = child.value;
                } else {
                    element.children.push(child);
                }
                continue;
            };
            if name == ROW && !source.fold.is_empty() {
                self.flatten(child, rows, position)?;
            } else if let Some(split) = source.split_of(name) {
                self.append_part(&child, split, rows, row, name)?;
            } else if self.patterns(name).next().is_some() {
                let fill =
                    |name: &str| child.attribute(name).map_or_else(|| (position + 1).to_string(), Value::to_string);
                for pattern in self.patterns(name) {
                    self.check_placeholders(pattern, &child)?;
                    for cell in child.children.iter().filter(|cell| cell.name == pattern.cell) {
                        let heading = pattern.write(fill);
                        match source.split_of(cell.name) {
                            Some(split) => self.append_part(cell, split, rows, row, &heading)?,
                            None => *self.cell(rows, row, &heading) = cell.value.clone(),
                        }
                    }
                }
            } else {
                element.children.push(child);
            }
        }
        for group in element.groups() {
            let mut printer = Printer::new(self.formatter, None);
            printer.group(&group)?;
            *self.cell(rows, row, group[0].name) = (*String::from_utf8_lossy(&printer.text)).into();
        }
        Ok(())
    }
}

impl<'a> Sink<'a> for TableSink<'a> {
    fn open(&mut self, element: Element<'a>) -> Result<(), Error> {
        let mut rows = vec![Row::new()];
        self.flatten(element, &mut rows, 0)?;
        self.open.push(rows.swap_remove(0));
        Ok(())
    }

    fn add(&mut self, element: Element<'a>) -> Result<(), Error> {
        let mut rows = vec![Row::new()];
        self.flatten(element, &mut rows, 0)?;
        let mut repeated = self.open.last().cloned().unwrap_or_default();
        if rows.len() > 1 {
            // The import folds the rows that agree under these headings.
            repeated.resize(self.headings.len(), Value::Null);
            for &column in self.mapping.pipeline.source.fold.iter().filter_map(|heading| self.columns.get(heading)) {
                if let Some(value) = rows[0].get(column).filter(|value| !value.is_null()) {
                    repeated[column] = value.clone();
                }
            }
        }
        for mut row in rows {
            row.resize(self.headings.len(), Value::Null);
            for (cell, value) in row.iter_mut().zip(&repeated).filter(|(cell, _)| cell.is_null()) {
                cell.clone_from(value);
            }
            self.pending.add(&row, &self.headings)?;
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), Error> {
        self.open.pop();
        if self.open.is_empty() {
            self.pending.finish(&self.headings, self.out)?;
        }
        Ok(())
    }
}
