//! Takes the records from their readers' threads to the sink, opening and closing the elements around them.

use std::iter::Peekable;

use super::Sink;
use super::build::{Builder, Chain};
use super::element::Element;
use super::filter::ExportFilter;
use super::mapping::{ExportMapping, Style};
use super::read::{Reader, Row};
use crate::common::{CancelToken, DbError, DbResult, Error};
use crate::config::Log;
use crate::db::{Connection, Schema};
use crate::descriptor::TableId;
use crate::model::Value;
use crate::plan::join;

type Records = Peekable<Box<dyn Iterator<Item = DbResult<Row>>>>;

pub struct Exporter<'b> {
    pub mapping: &'b ExportMapping<'b>,
    pub schema: &'b Schema,
    pub filter: &'b ExportFilter<'b>,
    pub page_size: usize,
    /// Whether the elements of one name have to follow each other, as JSON's do.
    pub groups_by_name: bool,
    pub log: &'b Log,
    pub cancel_token: &'b CancelToken,
}

struct Writer<'a, 'b> {
    walk: &'a Exporter<'b>,
    builder: Builder<'b>,
    sink: &'a mut dyn Sink<'b>,
    /// The open elements below the root.
    open: Chain<'b>,
    /// For each table.
    counts: Vec<u64>,
}

impl<'b> Exporter<'b> {
    /// How many the walk needs, all on one snapshot.
    pub fn connections(mapping: &ExportMapping<'_>) -> usize {
        2 * (1 + mapping.parts.iter().filter(|part| part.within.is_some()).count())
    }

    /// Tells how many records were written, and how many rows found no room.
    pub fn write(&self, connections: &mut [Box<dyn Connection>], sink: &mut dyn Sink<'b>) -> Result<(u64, u64), Error> {
        let (ExportMapping { pipeline, parts, .. }, mut total) = (self.mapping, 0);
        for query in pipeline.roots.iter().filter_map(|&root| self.filter.query(root)) {
            total += connections[0].count(&query)?;
        }
        let _bar = self.log.show_progress("Export", total);
        let builder = Builder { mapping: self.mapping, left_out: 0 };
        let (root, counts) = (builder.root(), vec![0; parts.len()]);
        let order = pipeline.export.order.get(root.name);
        let mut outermost: Vec<TableId> = pipeline
            .roots
            .iter()
            .copied()
            .filter(|&root| parts[root].within.is_none() && !parts[root].forms.is_empty())
            .collect();
        outermost.sort_by_key(|&table| {
            order.and_then(|order| {
                order.iter().position(|name| parts[table].forms[0].route.first().is_some_and(|stop| stop.name == *name))
            })
        });
        sink.open(root)?;
        let mut writer = Writer { walk: self, builder, sink, open: Vec::new(), counts };
        for table in outermost {
            match parts[table].forms.len() {
                forms @ 2.. if self.groups_by_name => {
                    (0..forms).try_for_each(|form| writer.table(table, Some(form), connections))
                }
                _ => writer.table(table, None, connections),
            }?;
            self.filter.inner(table).try_for_each(|inner| writer.table(inner, None, connections))?;
        }
        writer.finish()
    }
}

impl<'b> Writer<'_, 'b> {
    /// For a table that lies within another, this writes the records that belong to none.
    fn table(
        &mut self,
        table: TableId,
        form: Option<usize>,
        connections: &mut [Box<dyn Connection>],
    ) -> Result<(), Error> {
        let Exporter { mapping, schema, filter, page_size, .. } = *self.walk;
        let reader = Reader { mapping, schema, filter, page_size };
        std::thread::scope(|scope| {
            let mut streams = Vec::new();
            let own = if mapping.parts[table].within.is_some() { filter.strays(table) } else { filter.query(table) };
            for ((table, query), pair) in [(table, own)]
                .into_iter()
                .chain(filter.inner(table).map(|inner| (inner, filter.query(inner))))
                .zip(connections.as_chunks_mut().0)
            {
                let (sender, pages) = flume::bounded(1);
                let read = move || {
                    reader
                        .read(table, query, pair, |page| sender.send(Ok(page)).is_ok())
                        .or_else(|error| sender.send(Err(error)))
                };
                std::thread::Builder::new()
                    .name(format!("export-reader-{table}"))
                    .spawn_scoped(scope, read)
                    .map_err(Error::Spawn)?;
                let rows = pages.into_iter().flat_map(|page| {
                    let (rows, error) = page.map_or_else(|error| (Vec::new(), Some(Err(error))), |rows| (rows, None));
                    rows.into_iter().map(Ok).chain(error)
                });
                streams.push((table, (Box::new(rows) as Box<dyn Iterator<Item = _>>).peekable()));
            }
            let Some(((_, outer), inner)) = streams.split_first_mut() else { return Ok(()) };
            outer.try_for_each(|row| {
                let row = row?;
                self.record(table, &row, form.is_none_or(|form| form == mapping.parts[table].form_of(&row)), inner)
            })?;
            inner.iter_mut().flat_map(|(_, rest)| rest).try_for_each(|row| Ok(row.map(drop)?))
        })
    }

    /// Writes a record with those that lie within it.
    fn record(
        &mut self,
        table: TableId,
        row: &Row,
        is_due: bool,
        inner: &mut [(TableId, Records)],
    ) -> Result<(), Error> {
        let (mapping, mut chain) = (self.walk.mapping, if is_due { self.build(table, row)? } else { Vec::new() });
        if mapping.style == Style::Names && is_due && row.is_chosen {
            self.emit(table, row, std::mem::take(&mut chain))?;
        }
        let mut is_open = false;
        for (own, records) in inner {
            let lookup = mapping.parts[*own].within.map_or(0, |(_, lookup)| lookup);
            while let Some(next) =
                records.next_if(|next| !next.as_ref().is_ok_and(|next| next.values[lookup] != row.identity[0]))
            {
                let next = next?;
                if is_due {
                    let mut own_chain = self.build(*own, &next)?;
                    match mapping.style {
                        Style::Document => drop(own_chain.splice(..chain.len(), chain.iter().cloned())),
                        Style::Rows => drop(own_chain.splice(..0, chain.iter().cloned())),
                        Style::Names => {}
                    }
                    is_open = mapping.style != Style::Names;
                    self.emit(*own, &next, own_chain)?;
                }
            }
        }
        match () {
            () if is_open => self.counts[table] += 1,
            () if row.is_chosen && !chain.is_empty() => self.emit(table, row, chain)?,
            () => {}
        }
        Ok(())
    }

    fn build(&mut self, table: TableId, row: &Row) -> Result<Chain<'b>, Error> {
        self.builder.record(table, row).map_err(|cause| self.fault(table, row, &cause))
    }

    fn emit(&mut self, table: TableId, row: &Row, chain: Chain<'b>) -> Result<(), Error> {
        if self.walk.cancel_token.is_cancelled() {
            return Err(DbError::Cancelled.into());
        }
        self.counts[table] += 1;
        if self.counts[table].is_multiple_of(1000) {
            self.walk.log.advance(1000, 1000);
        }
        self.place(chain).map_err(|error| match error {
            Error::Output(cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
                self.fault(table, row, &cause.to_string())
            }
            other => other,
        })
    }

    fn place(&mut self, mut chain: Chain<'b>) -> Result<(), Error> {
        let Some(own) = chain.pop() else { return Ok(()) };
        let shared = chain.iter().zip(&self.open).take_while(|(own, open)| own == open).count();
        self.open.drain(shared..).try_for_each(|_| self.sink.close())?;
        for wrapper in chain.into_iter().skip(shared) {
            self.open.push(wrapper.clone());
            self.sink.open(wrapper)?;
        }
        self.sink.add(own)
    }

    fn finish(mut self) -> Result<(u64, u64), Error> {
        let mut trailer = Element::new("");
        for (part, &count) in self.walk.mapping.parts.iter().zip(&self.counts) {
            part.count.iter().for_each(|location| trailer.put(location, Value::Integer(count as i64)));
        }
        trailer.children.into_iter().try_for_each(|element| self.place(vec![element]))?;
        (0..=self.open.len()).try_for_each(|_| self.sink.close())?;
        Ok((self.counts.iter().sum(), self.builder.left_out))
    }

    fn fault(&self, table: TableId, row: &Row, cause: &str) -> Error {
        let table = &self.walk.mapping.pipeline.tables[table];
        Error::Precondition(format!(
            "{} {} cannot be exported: {cause}",
            table.name,
            join(row.key(&table.key).filter(|part| !part.is_null()))
        ))
    }
}
