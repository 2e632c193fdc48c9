//! The stream of changes: which records were inserted, updated and deleted after a cursor.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value as Json};

use super::search::are_among;
use crate::common::{DbError, DbResult, Error};
use crate::db::{Address, Database, Schema, introspect, migrations};
use crate::descriptor::{Pipeline, TableName};
use crate::engine::runs::{open_ledger, open_to_write};
use crate::ledger::change::value_to_json;
use crate::ledger::journal::stream::{self, Position, PublishedPage, Selection};
use crate::ledger::journal::{self, Action, Page, RecordHeader};
use crate::ledger::runs::{self, History};
use crate::ledger::{RunId, lock};
use crate::plan::join;

const PAGES_PER_QUERY: i64 = 64;

/// The place behind a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    position: Position,
    /// How many of the page's records lie before it.
    records: u32,
}

/// Stands for all of a page's records, so that the page may be purged.
const WHOLE_PAGE: u32 = u32::MAX;

#[derive(Serialize)]
pub struct StreamedChange {
    pub cursor: Cursor,
    change: Action,
    table: String,
    key: Map<String, Json>,
    run: RunId,
}

pub struct ChangeReader<'a> {
    database: Database,
    schema: Schema,
    tables: Vec<&'a TableName>,
    unit: Option<&'a str>,
}

impl<'a> ChangeReader<'a> {
    /// None if impex has never run there.
    pub fn open(address: &Address, pipeline: &'a Pipeline, unit: Option<&'a str>) -> Result<Option<Self>, Error> {
        let Some(database) = open_ledger(address)? else { return Ok(None) };
        // A run that has died has not published its changes, and neither has one of an earlier release.
        let is_idle = || Ok::<_, DbError>(lock::holders(&database)?.iter().all(|holder| holder.run.is_none()));
        if !database.read(migrations::is_current)? || (database.read(stream::has_unpublished)? && is_idle()?) {
            open_to_write(address)?.write(|tx| stream::publish(tx.connection))?;
        }
        let tables: Vec<&TableName> = pipeline.roots.iter().map(|&root| &pipeline.tables[root].into).collect();
        let names: Vec<TableName> = tables.iter().copied().cloned().collect();
        let schema = database.read(|connection| introspect(connection, &names, Vec::new()))?;
        Ok(Some(Self { database, schema, tables, unit }))
    }

    /// The cursor from which on history is whole.
    pub fn start(&self) -> DbResult<Cursor> {
        let selection = Selection { tables: &self.tables, unit: self.unit };
        let gaps = self.database.read(|connection| selection.gaps(connection, Position::default()))?;
        Ok(gaps.last().map_or(Cursor::default(), |gap| Cursor::behind(gap.position)))
    }

    /// Up to `limit` changes.
    pub fn read(&self, start: Cursor, limit: usize) -> Result<Vec<StreamedChange>, Error> {
        let selection = Selection { tables: &self.tables, unit: self.unit };
        let gaps = |from| self.database.read(|connection| selection.gaps(connection, from));
        let changes = self.read_pages(&selection, start, limit);
        // This comes last, since a purge may have come in between.
        match gaps(start.position)?.iter().find(|gap| Cursor::behind(gap.position) > start) {
            Some(gap) => Err(self.overtaken(gap.run)?),
            None => Ok(changes?),
        }
    }

    fn read_pages(&self, selection: &Selection<'_>, mut cursor: Cursor, limit: usize) -> DbResult<Vec<StreamedChange>> {
        let mut changes = Vec::new();
        loop {
            let mut pages =
                self.database.read(|connection| selection.pages(connection, cursor.position, PAGES_PER_QUERY))?;
            pages.retain(|page| Cursor::behind(page.position) > cursor);
            if pages.is_empty() {
                return Ok(changes);
            }
            for page in pages {
                changes.extend(self.changes_on(&page)?.into_iter().filter(|change| change.cursor > cursor));
                if changes.len() >= limit {
                    changes.truncate(limit);
                    return Ok(changes);
                }
                cursor = Cursor::behind(page.position);
            }
        }
    }

    fn changes_on(
        &self,
        &PublishedPage { position, run, has_late_relations }: &PublishedPage,
    ) -> DbResult<Vec<StreamedChange>> {
        let page = self.database.read(|connection| journal::read(connection, position.page))?;
        let is_wanted = are_among(&self.database, &self.schema, &page, &self.tables)?;
        let mut changes = Vec::new();
        for (index, record) in (0..).zip(&page.records).filter(|(_, record)| is_wanted[record.table]) {
            let Some(change) = record.action.or(has_late_relations.then_some(Action::Update)) else {
                continue;
            };
            let table = page.tables[record.table].name.clone();
            let cursor = Cursor { position, records: index + 1 };
            changes.push(StreamedChange { cursor, change, table, key: self.key(&page, record), run });
        }
        if let Some(last) = changes.last_mut() {
            last.cursor = Cursor::behind(position);
        }
        Ok(changes)
    }

    /// A page of release 0.1 may not tell which column has which part. All of them then go under the name `key`.
    fn key(&self, page: &Page, record: &RecordHeader) -> Map<String, Json> {
        if let Some(named) = &record.named_key {
            return named.iter().map(|(name, value)| (name.clone(), value_to_json(value))).collect();
        }
        let on_page = TableName::parse(&page.tables[record.table].name);
        let db_table = self.schema.db_tables.iter().find(|table| table.name.name.eq_ignore_ascii_case(&on_page.name));
        match db_table.filter(|table| table.natural_key().len() == record.key.len()) {
            Some(table) => {
                let names = table.natural_key().iter().map(|&column| table.columns[column].name.clone());
                names.zip(record.key.iter().map(value_to_json)).collect()
            }
            None => Map::from_iter([("key".into(), join(&record.key).into())]),
        }
    }

    fn overtaken(&self, run: RunId) -> DbResult<Error> {
        let history =
            self.database.read(|connection| runs::find(connection, run))?.map(|stored_run| stored_run.history);
        let cause = if history == Some(History::Off) { "ran with History=off" } else { "has been purged" };
        Ok(Error::Precondition(format!(
            "changes after this cursor are missing, since run {run} {cause}; read all records anew, and go on after {}",
            self.start()?
        )))
    }
}

impl Cursor {
    fn behind(position: Position) -> Self {
        Self { position, records: WHOLE_PAGE }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Position { epoch, page } = self.position;
        if self.records == WHOLE_PAGE {
            write!(f, "{epoch}-{page}")
        } else {
            write!(f, "{epoch}-{page}-{}", self.records)
        }
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let mut parts = text.splitn(3, '-');
            let position = Position { epoch: parts.next()?.parse().ok()?, page: parts.next()?.parse().ok()? };
            Some(Self { position, records: parts.next().map_or(Some(WHOLE_PAGE), |records| records.parse().ok())? })
        };
        parse().ok_or("give the `cursor` of a change")
    }
}

impl Serialize for Cursor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
