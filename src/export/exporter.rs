//! Takes the records from their readers' threads to the sink, opening and closing the elements around them.

use std::io::ErrorKind;

use super::Sink;
use super::builder::{Chain, ElementBuilder};
use super::element::Element;
use super::mapping::ExportMapping;
use super::reader::{Reader, RowStream};
use super::row::StoredRow;
use super::style::Style;
use crate::common::{CancelToken, DbError, Error};
use crate::config::Log;
use crate::db::Connection;
use crate::descriptor::{Format, TableId};
use crate::model::Value;
use crate::plan::join;

pub struct Exporter<'a> {
    reader: Reader<'a>,
    builder: ElementBuilder<'a>,
    sink: Box<dyn Sink<'a> + 'a>,
    log: &'a Log,
    cancel_token: &'a CancelToken,
    /// The open elements below the root.
    open: Chain<'a>,
    /// The records written, for each table.
    counts: Vec<u64>,
}

pub struct ExportCounts {
    pub records: u64,
    /// The rows for which the format has no room.
    pub left_out: u64,
    pub lost_references: u64,
}

impl<'a> Exporter<'a> {
    pub fn new(reader: Reader<'a>, sink: Box<dyn Sink<'a> + 'a>, log: &'a Log, cancel_token: &'a CancelToken) -> Self {
        let builder = ElementBuilder { mapping: reader.mapping, left_out: 0, lost_references: 0 };
        let counts = vec![0; reader.mapping.tables.len()];
        Self { reader, builder, sink, log, cancel_token, open: Chain::new(), counts }
    }

    /// Two for each table that is read at the same time. All must be on one snapshot.
    pub fn connections_needed(mapping: &ExportMapping<'_>) -> usize {
        2 * (1 + mapping.tables.iter().filter(|table| table.nesting.is_some()).count())
    }

    /// With `groups_names` the elements of one name follow each other, as JSON's have to.
    pub fn run(mut self, connections: &mut [Box<dyn Connection>], groups_names: bool) -> Result<ExportCounts, Error> {
        let Reader { pipeline, mapping, filter, .. } = self.reader;
        let mut total = 0;
        for query in pipeline.roots.iter().filter_map(|&root| filter.query(root)) {
            total += connections[0].count(&query)?;
        }
        let _bar = self.log.show_progress("Export", total);
        let is_single = total == 1 && filter.changed.is_none() && mapping.format == Some(Format::Xml);
        if !(is_single && pipeline.export.unwraps_single) {
            self.sink.open(self.builder.root().map_err(Error::Precondition)?)?;
        }
        for table in mapping.outermost_tables() {
            let alternatives = mapping.tables[table].alternatives.len();
            for alternative in 0..if groups_names { alternatives } else { 1 } {
                self.write_table(table, groups_names.then_some(alternative), connections)?;
            }
            for nested in mapping.nested_in(table) {
                self.write_table(nested, None, connections)?;
            }
        }
        self.finish()
    }

    /// Of a nested table, this writes the records that belong to no other.
    fn write_table(
        &mut self,
        table: TableId,
        only_alternative: Option<usize>,
        connections: &mut [Box<dyn Connection>],
    ) -> Result<(), Error> {
        let reader @ Reader { mapping, filter, .. } = self.reader;
        let [first_pair, other_pairs @ ..] = connections.as_chunks_mut().0 else { return Ok(()) };
        let query = if mapping.tables[table].nesting.is_some() { filter.orphans(table) } else { filter.query(table) };
        std::thread::scope(|scope| {
            let mut rows = reader.spawn(scope, table, query, first_pair)?;
            let mut streams = Vec::new();
            for (nested, pair) in mapping.nested_in(table).zip(other_pairs) {
                streams.push(reader.spawn(scope, nested, filter.query(nested), pair)?);
            }
            while let Some(row) = rows.next_if(|_| true)? {
                let is_skipped = only_alternative.is_some_and(|only| only != mapping.tables[table].alternative(&row));
                self.write_record(table, &row, is_skipped, &mut streams)?;
            }
            for stream in &mut streams {
                if let Some(row) = stream.next_if(|_| true)? {
                    let cause =
                        "the record that it lies in was not met in its turn; give that table's key a unique index";
                    return Err(self.error(stream.table, &row, cause));
                }
            }
            Ok(())
        })
    }

    /// Writes a record with those nested in it. These leave their streams even if it is skipped.
    fn write_record(
        &mut self,
        table: TableId,
        row: &StoredRow,
        is_skipped: bool,
        streams: &mut [RowStream],
    ) -> Result<(), Error> {
        let mapping = self.reader.mapping;
        let mut chain = if is_skipped { Chain::new() } else { self.build(table, row)? };
        if mapping.style == Style::Names && !is_skipped && row.is_selected {
            self.emit(table, row, std::mem::take(&mut chain))?;
        }
        let mut is_wrapper = false;
        for stream in streams {
            let lookup = mapping.tables[stream.table].nesting.map_or(0, |nesting| nesting.lookup);
            while let Some(nested) = stream.next_if(|nested| nested.values[lookup] == row.identity[0])? {
                if is_skipped {
                    continue;
                }
                let mut nested_chain = self.build(stream.table, &nested)?;
                if mapping.style != Style::Names {
                    // In a document, the nested record's route starts with this record's.
                    let overlap = if mapping.style == Style::Document { chain.len() } else { 0 };
                    nested_chain.splice(..overlap, chain.iter().cloned());
                    is_wrapper = true;
                }
                self.emit(stream.table, &nested, nested_chain)?;
            }
        }
        if is_wrapper {
            self.counts[table] += 1;
        } else if row.is_selected && !chain.is_empty() {
            self.emit(table, row, chain)?;
        }
        Ok(())
    }

    fn build(&mut self, table: TableId, row: &StoredRow) -> Result<Chain<'a>, Error> {
        self.builder.record(table, row).map_err(|cause| self.error(table, row, &cause))
    }

    fn emit(&mut self, table: TableId, row: &StoredRow, chain: Chain<'a>) -> Result<(), Error> {
        if self.cancel_token.is_cancelled() {
            return Err(DbError::Cancelled.into());
        }
        self.counts[table] += 1;
        if self.counts[table].is_multiple_of(1000) {
            self.log.advance(1000, 1000);
        }
        self.write_chain(chain).map_err(|error| match error {
            Error::Output(cause) if cause.kind() == ErrorKind::InvalidData => {
                self.error(table, row, &cause.to_string())
            }
            other => other,
        })
    }

    /// The wrappers that it shares with the previous chain stay open.
    fn write_chain(&mut self, mut chain: Chain<'a>) -> Result<(), Error> {
        let Some(element) = chain.pop() else { return Ok(()) };
        let shared = chain.iter().zip(&self.open).take_while(|(wrapper, open)| wrapper == open).count();
        for _ in self.open.drain(shared..) {
            self.sink.close()?;
        }
        for wrapper in chain.into_iter().skip(shared) {
            self.open.push(wrapper.clone());
            self.sink.open(wrapper)?;
        }
        self.sink.add(element)
    }

    fn finish(mut self) -> Result<ExportCounts, Error> {
        let mut trailer = Element::new("");
        for (table, &count) in self.reader.mapping.tables.iter().zip(&self.counts) {
            if let Some(location) = &table.count {
                trailer.put(location, Value::Integer(count as i64));
            }
        }
        for element in trailer.children {
            self.write_chain(vec![element])?;
        }
        for _ in 0..=self.open.len() {
            self.sink.close()?;
        }
        let ElementBuilder { left_out, lost_references, .. } = self.builder;
        Ok(ExportCounts { records: self.counts.iter().sum(), left_out, lost_references })
    }

    fn error(&self, table: TableId, row: &StoredRow, cause: &str) -> Error {
        let table = &self.reader.pipeline.tables[table];
        let key = join(row.key(&table.key).filter(|part| !part.is_null()));
        Error::Precondition(format!("{} {key} cannot be exported: {cause}", table.name))
    }
}
