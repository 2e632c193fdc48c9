//! Full sync: deletes the stored records that the files do not name.
//!
//! The files are read once more, for their keys alone, and the database itself finds each key's row: only it knows which
//! keys it takes for equal. The rest of the scope is then deleted as DELETE records would be, in one transaction.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;
use parking_lot::Mutex;

use super::newer::name_runs;
use super::{Import, pass};
use crate::bulker::{self, Bulker, CommitOrder};
use crate::common::Error;
use crate::context::{PackedRecords, PassContext, PassKind, RunContext};
use crate::db::{BoundTable, BoundUnitRule, ColumnId, is_placeholder_id};
use crate::descriptor::{Pass, TableId};
use crate::engine::PruneLimit;
use crate::ledger::commits::Phase;
use crate::ledger::{Counts, Report};
use crate::model::{Key, Mode, Value};
use crate::plan::{Position, Record, Row};

/// Pruned records are numbered from here, after those of any file.
const FIRST_NUMBER: u64 = 1 << 48;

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
        if self.lacks_mode {
            return Err(self.refusal("records were omitted for want of a valid mode; choose one"));
        }
        if let Some(notice) = &self.left_out {
            return Err(self.refusal(&format!("something that may hold records was left out: {notice}")));
        }
        let earlier = self.run.committed(Phase::Prune)?;
        if !earlier.done.is_empty() {
            report.counts.add(&earlier.counts);
            return Ok(());
        }
        if report.counts.records.read == 0 {
            return Err(self.refusal("the files have no records; delete them with DELETE if that is meant"));
        }
        let context = PassContext::new(self.run, PassKind::Prune, self.settings)?;
        let named = self.named(&context)?;
        let mut to_delete = Vec::new();
        // Later tables may look up earlier ones.
        for &table in self.run.pipeline.roots.iter().rev() {
            let (unnamed, mut stored) = self.unnamed(table, &named)?;
            let name = &self.run.pipeline.tables[table].into;
            let count = unnamed.len() as u64;
            if !self.run.is_dry {
                let rows = report.counts.table(name);
                stored = stored.saturating_add_signed(rows.deleted - rows.inserted).max(count);
            }
            let is_too_many = match limit {
                PruneLimit::Records(most) => to_delete.len() as u64 + count > most,
                PruneLimit::Percent(most) => count as f64 * 100.0 > stored as f64 * most,
            };
            if is_too_many {
                return Err(self.refusal(&format!(
                    "{count} of {stored} records of `{name}` would go, and --max-prune is {limit}; check that the files are complete, or raise it"
                )));
            }
            to_delete.extend(unnamed.into_iter().map(|unnamed| (table, unnamed.key)));
        }
        if let Some(later) =
            name_runs(&self.newer.finished_imports).filter(|_| !to_delete.is_empty() && !self.request.overwrites_newer)
        {
            let count = to_delete.len();
            return Err(self.refusal(&format!(
                "{later} may have named some of the {count} records that would go; to prune them, resume with --overwrite-newer"
            )));
        }
        let RunContext { database, cancel_token, .. } = self.run;
        // A deadlock ends only when the whole transaction lets go of its rows.
        let deleted = match self.request.is_atomic {
            true => self.delete(&to_delete),
            false => database.retry(cancel_token, || self.delete(&to_delete)),
        };
        report.counts.add(&deleted?);
        Ok(())
    }

    fn delete(&self, keys: &[(TableId, Key)]) -> Result<Counts, Error> {
        let context = PassContext::new(self.run, PassKind::Prune, self.settings)?;
        self.session.atomically(1, || {
            let mut records =
                (FIRST_NUMBER..).zip(keys).map(|(number, (table, key))| self.deletion(number, *table, key)).peekable();
            let mut bulker = Bulker::new(&context, None, CommitOrder::ByKey);
            while records.peek().is_some() {
                let batch: Vec<Record> = records.by_ref().take(context.settings.batch_size).collect();
                bulker.commit(&[PackedRecords::pack(&batch, self.run.pipeline)?])?;
            }
            Ok(())
        })?;
        Ok(context.state.committed().counts)
    }

    fn refusal(&self, cause: &str) -> Error {
        let rest =
            if self.run.is_dry || self.request.is_atomic { "" } else { ". The run's inserts and updates are stored" };
        Error::Precondition(format!("nothing was pruned, because {cause}{rest}"))
    }

    /// One for each of the pipeline's tables.
    fn named(&self, context: &PassContext<'_>) -> Result<Vec<Named>, Error> {
        let tables = &self.run.pipeline.tables;
        let named = Mutex::new(vec![Named::default(); tables.len()]);
        let sources = self.sources(Pass::Data);
        let log = &self.session.setup.log;
        let _bar = log.show_progress("Prune", sources.size());
        pass::read(context, &sources, log, |mut records| {
            for Record { position, problems, .. } in &records {
                if let Some(problem) = problems.iter().find(|problem| problem.refuses()) {
                    let file = &self.inputs[position.file as usize].name;
                    return Err(self
                        .refusal(&format!("the key at {file}:{} cannot be read: {}", position.line, problem.reason)));
                }
            }
            records.retain(|record| record.early_outcome.is_none());
            let identities = bulker::identify(context, &mut records)?;
            let mut named = named.lock();
            for (Record { table, row, .. }, identity) in records.iter().zip(identities) {
                if let Some(fields) = &tables[*table].prune_scope {
                    let scope: Option<Key> = fields.iter().map(|&field| row.values[field].clone()).collect();
                    named[*table].scopes.extend(scope);
                }
                named[*table].rows.extend(identity.map(|identity| hash(&identity)));
            }
            Ok(())
        })?;
        let mut named = named.into_inner();
        for table in &mut named {
            table.rows.sort_unstable();
        }
        Ok(named)
    }

    /// The records to delete, the latest first, and how many the scope has. A dry run counts them as they were before it.
    fn unnamed(&self, id: TableId, named: &[Named]) -> Result<(Vec<Unnamed>, u64), Error> {
        let RunContext { pipeline, database, is_dry, .. } = self.run;
        let BoundTable { table, column_map, db_table } = pipeline.table(id);
        let by: Vec<ColumnId> = table.prune_scope.iter().flatten().map(|&field| column_map.fields[field]).collect();
        let schema = &pipeline.schema;
        // A scope that has the unit's column can only name the run's unit, unless a file may name another.
        let lacks_unit =
            |rule: &BoundUnitRule| table.is_of_one_unit() && !rule.columns().iter().all(|column| by.contains(column));
        let unit_rule = schema.unit_rule(column_map.db_table).filter(|rule| schema.is_confined || lacks_unit(rule));
        let unit_columns = unit_rule.map_or(&[][..], BoundUnitRule::columns);
        let mut select = [column_map.identity(), &column_map.key, unit_columns].concat();
        let is_missing = is_dry && by.iter().chain(&select).any(|&column| db_table.columns[column].is_new);
        if named[id].scopes.is_empty() || is_missing {
            return Ok((Vec::new(), 0));
        }
        let mark = table.soft_delete.as_ref().map(|soft_delete| column_map.fields[soft_delete.field]);
        let mark = mark.filter(|&column| !(is_dry && db_table.columns[column].is_new));
        select.extend(mark);
        let scopes: Vec<&Value> =
            named[id].scopes.iter().filter(|scope| !scope.iter().any(is_placeholder_id)).flatten().collect();
        let is_named = |identity: &[Value]| {
            let mut sections = named.iter().zip(&pipeline.schema.column_maps);
            sections.any(|(named, other)| {
                other.db_table == column_map.db_table && named.rows.binary_search(&hash(identity)).is_ok()
            })
        };
        let mut unnamed = Vec::new();
        let mut stored = 0;
        database.original().unwrap_or(database).read(|connection| {
            // This may be a second attempt.
            unnamed.clear();
            stored = 0;
            let own_values = unit_rule.map(|rule| schema.own_values(connection, rule)).transpose()?;
            let own: Option<HashSet<&[Value]>> =
                own_values.as_ref().map(|values| values.chunks(unit_columns.len().max(1)).collect());
            connection.scan(db_table, &by, &scopes, &select, &mut |_, mut identity| {
                if identity.pop_if(|_| mark.is_some()).is_some_and(|mark| table.marks_deletion(&mark)) {
                    return;
                }
                let unit = identity.split_off(identity.len() - unit_columns.len());
                if own.as_ref().is_some_and(|own| !own.contains(&*unit)) {
                    return;
                }
                let key = identity.split_off(column_map.identity().len());
                if !is_named(&identity) {
                    unnamed.push(Unnamed { identity: identity.into_iter().collect(), key: key.into_iter().collect() });
                }
                stored += 1;
            })
        })?;
        if is_dry {
            let identities: Vec<&Value> = unnamed.iter().flat_map(|row| &row.identity).collect();
            let left = database.fetch(db_table, column_map.identity(), &identities, &[])?;
            let left: BTreeSet<usize> = left.into_iter().map(|(position, _)| position).collect();
            unnamed = (0..).zip(unnamed).filter(|(position, _)| left.contains(position)).map(|(_, row)| row).collect();
        }
        unnamed.sort_unstable_by(|a, b| b.identity.cmp(&a.identity));
        self.run.cancel_token.check()?;
        Ok((unnamed, stored))
    }

    fn deletion(&self, number: u64, id: TableId, key: &Key) -> Record {
        let table = &self.run.pipeline.tables[id];
        let mut row = Row { values: vec![None; table.fields.len()].into(), ..Row::default() };
        for (&field, part) in table.key.iter().zip(key) {
            row.values[field] = Some(part.clone());
        }
        Record::new(Position { number, ..Position::default() }, self.run.pipeline, id, Mode::Delete, row)
    }
}

fn hash(identity: &[Value]) -> u64 {
    FixedState::default().hash_one(identity)
}
