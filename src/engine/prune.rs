//! Full sync: deletes the stored records that the files do not name.
//!
//! The files are read once more, for their keys alone, and the database itself finds each key's row: only it knows which
//! keys it takes for equal. The rest of the scope is then deleted as DELETE records would be, in one transaction.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::BuildHasher;
use std::str::FromStr;

use foldhash::quality::FixedState;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::import::Import;
use crate::bulker::{Bulker, Work};
use crate::common::{DbError, Error};
use crate::config::{DefaultMode, PassSettings};
use crate::db::{ColumnId, WriteOrder, is_made_up};
use crate::descriptor::{Pass, TableId};
use crate::ledger::Report;
use crate::ledger::commits::Phase;
use crate::model::{Key, Mode, Value};
use crate::plan::{Position, Record, Row};

/// Pruned records are numbered from here, after those of any file.
const FIRST_NUMBER: u64 = 1 << 48;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum PruneLimit {
    /// In all tables together.
    Records(u64),
    /// Of the records that each table had in the scope before the run.
    Percent(f64),
}

/// What the files say of one table.
#[derive(Clone, Default)]
struct Named {
    /// Hashes of the rows' identities. A collision would spare a record, and never cost one.
    rows: Vec<u64>,
    scopes: BTreeSet<Key>,
}

/// A stored record that no file names.
struct Unnamed {
    identity: Key,
    key: Key,
}

impl Import<'_> {
    pub(super) fn prune(&self, limit: PruneLimit, report: &mut Report) -> Result<(), Error> {
        let earlier = self.state(Phase::Prune)?.close();
        if !earlier.done.is_empty() {
            report.counts.add(&earlier.counts);
            return Ok(());
        }
        if report.counts.records.read == 0 {
            return Err(refusal("the files have no records; delete them with DELETE if that is meant"));
        }
        let settings =
            PassSettings { mode: DefaultMode::Set(Mode::Delete), bulkers: 1, ..self.settings.of(Pass::Data).clone() };
        let (order, state) = (WriteOrder::of(self.schema, self.pipeline, Pass::Data), self.state(Phase::Prune)?);
        let work = self.work(Pass::Data, &order, &settings, &state);
        let (named, mut to_delete) = (self.named(work)?, Vec::new());
        // Later tables may look up earlier ones.
        for &table in self.pipeline.roots.iter().rev() {
            let (unnamed, mut stored) = self.unnamed(table, &named)?;
            let (name, count) = (&self.pipeline.tables[table].into, unnamed.len() as u64);
            if !self.is_dry {
                let rows = report.counts.table(name);
                stored = stored.saturating_add_signed(rows.deleted - rows.inserted).max(count);
            }
            let is_too_many = match limit {
                PruneLimit::Records(most) => to_delete.len() as u64 + count > most,
                PruneLimit::Percent(most) => count as f64 * 100.0 > stored as f64 * most,
            };
            if is_too_many {
                return Err(refusal(&format!(
                    "{count} of {stored} records of `{name}` would go, and --max-prune is {limit}; check that the files are complete, or raise it"
                )));
            }
            to_delete.extend(unnamed.into_iter().map(|unnamed| (table, unnamed.key)));
        }
        self.session.atomically(1, || {
            let mut records = (FIRST_NUMBER..)
                .zip(to_delete)
                .map(|(number, (table, key))| self.deletion(number, table, key))
                .peekable();
            let mut bulker = Bulker::new(work);
            while records.peek().is_some() {
                bulker.commit(&mut records.by_ref().take(settings.batch_size).collect::<Vec<_>>())?;
            }
            Ok(())
        })?;
        report.counts.add(&state.close().counts);
        Ok(())
    }

    /// One for each of the pipeline's tables.
    fn named(&self, work: Work<'_>) -> Result<Vec<Named>, Error> {
        let named = Mutex::new(vec![Named::default(); self.pipeline.tables.len()]);
        self.pass_run(work).read_keys(|mut records| {
            if let Some((record, problem)) =
                records.iter().find_map(|r| Some((r, r.problems.iter().find(|problem| problem.refuses())?)))
            {
                let (file, line) = (&self.inputs[record.position.file as usize].name, record.position.line);
                return Err(refusal(&format!("the key at {file}:{line} cannot be read: {}", problem.reason)));
            }
            records.retain(|record| record.early_outcome.is_none());
            let identities = work.identify(&mut records)?;
            let mut named = named.lock();
            for (Record { table, row, .. }, identity) in records.iter().zip(identities) {
                let scope = self.pipeline.tables[*table].prune_scope.as_ref();
                named[*table].scopes.extend(
                    scope.and_then(|fields| {
                        fields.iter().map(|&field| row.values[field].clone()).collect::<Option<Key>>()
                    }),
                );
                named[*table].rows.extend(identity.map(|identity| hash(&identity)));
            }
            Ok(())
        })?;
        let mut named = named.into_inner();
        named.iter_mut().for_each(|named| named.rows.sort_unstable());
        Ok(named)
    }

    /// The records to delete, the latest first, and how many the scope has. A dry run counts them as they were before it.
    fn unnamed(&self, table: TableId, named: &[Named]) -> Result<(Vec<Unnamed>, u64), Error> {
        let (column_map, db_table, database) =
            (&self.schema.column_maps[table], self.schema.db_table(table), &self.session.database);
        let by: Vec<ColumnId> =
            self.pipeline.tables[table].prune_scope.iter().flatten().map(|&field| column_map.fields[field]).collect();
        let select = [column_map.identity(), &column_map.key].concat();
        let is_missing = self.is_dry && by.iter().chain(&select).any(|&column| db_table.columns[column].is_new);
        if named[table].scopes.is_empty() || is_missing {
            return Ok((Vec::new(), 0));
        }
        let lookup_keys: Vec<&Value> =
            named[table].scopes.iter().filter(|scope| !scope.iter().any(is_made_up)).flatten().collect();
        let sections =
            || named.iter().zip(&self.schema.column_maps).filter(|(_, other)| other.db_table == column_map.db_table);
        let (mut unnamed, stored) = database.original().unwrap_or(database).read(|connection| {
            let (mut unnamed, mut stored) = (Vec::new(), 0);
            connection.scan(db_table, (&by, &lookup_keys), &select, &mut |_, mut identity| {
                let key = identity.split_off(column_map.identity().len());
                if sections().all(|(named, _)| named.rows.binary_search(&hash(&identity)).is_err()) {
                    unnamed.push(Unnamed { identity: identity.into_iter().collect(), key: key.into_iter().collect() });
                }
                stored += 1;
            })?;
            Ok((unnamed, stored))
        })?;
        if self.is_dry {
            let lookup_keys: Vec<&Value> = unnamed.iter().flat_map(|row| &row.identity).collect();
            let left: BTreeSet<usize> = database
                .fetch(db_table, column_map.identity(), &lookup_keys, &[])?
                .into_iter()
                .map(|(row, _)| row)
                .collect();
            unnamed = (0..).zip(unnamed).filter(|(position, _)| left.contains(position)).map(|(_, row)| row).collect();
        }
        unnamed.sort_unstable_by(|a, b| b.identity.cmp(&a.identity));
        if database.cancel_token.is_cancelled() { Err(DbError::Cancelled.into()) } else { Ok((unnamed, stored)) }
    }

    fn deletion(&self, number: u64, id: TableId, key: Key) -> Record {
        let table = &self.pipeline.tables[id];
        let mut row = Row { values: vec![None; table.fields.len()].into(), ..Row::default() };
        table.key.iter().zip(key).for_each(|(&field, part)| row.values[field] = Some(part));
        Record::new(Position { number, ..Position::default() }, self.pipeline, id, Mode::Delete, row)
    }
}

fn hash(identity: &[Value]) -> u64 {
    FixedState::default().hash_one(identity)
}

fn refusal(cause: &str) -> Error {
    Error::Precondition(format!("nothing was pruned, because {cause}"))
}

impl FromStr for PruneLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limit = match text.strip_suffix('%') {
            Some(percent) => {
                percent.trim().parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Records),
        };
        limit.ok_or("give a number of records, as in 500, or a share up to 100%")
    }
}

impl fmt::Display for PruneLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Records(count) => count.fmt(f),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}
