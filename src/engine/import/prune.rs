//! Full sync: deletes the stored records that the files do not name.
//!
//! The files are read once more, for their keys alone, and the database itself finds each key's row: only it knows which
//! keys it takes for equal. The rest of the scope is then deleted as DELETE records would be, in one transaction.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::quality::FixedState;
use parking_lot::Mutex;

use super::newer::name_runs;
use super::{Import, pass};
use crate::bulker::{self, Bulker, CommitOrder};
use crate::common::Error;
use crate::context::{PackedRecords, PassContext, PassKind, RunContext};
use crate::db::BoundTable;
use crate::descriptor::{Pass, TableId};
use crate::engine::PruneLimit;
use crate::ledger::commits::Phase;
use crate::ledger::{Counts, Report};
use crate::model::{Key, Mode, Value};
use crate::plan::{Position, Record, Row};

/// Pruned records are numbered from here, after those of any file.
const FIRST_NUMBER: u64 = 1 << 48;

pub(super) const REST_IS_STORED: &str = ". The run's inserts and updates are stored";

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

/// What a prune would delete.
#[derive(Default)]
pub(super) struct PrunePlan {
    pub keys: Vec<(TableId, Key)>,
    /// How many records its scopes had before the run.
    stored: u64,
    /// How that is beyond `--max-prune`, if it is.
    excess: Option<String>,
}

impl Import<'_> {
    pub(super) fn plan_prune(&self, limit: PruneLimit, report: &mut Report) -> Result<PrunePlan, Error> {
        if self.lacks_mode {
            return Err(self.refusal("records were omitted for want of a valid mode; choose one"));
        }
        if let Some(notice) = &self.left_out {
            return Err(self.refusal(&format!("something that may hold records was left out: {notice}")));
        }
        let mut plan = PrunePlan::default();
        let earlier = self.run.committed(Phase::Prune)?;
        if !earlier.done.is_empty() {
            report.counts.add(&earlier.counts);
            return Ok(plan);
        }
        if report.counts.records.read == 0 {
            return Err(self.refusal("the files have no records; delete them with DELETE if that is meant"));
        }
        let context = PassContext::new(self.run, PassKind::Prune, self.settings)?;
        let named = self.named(&context)?;
        // Later tables may look up earlier ones.
        for &table in self.run.pipeline.roots.iter().rev() {
            let (unnamed, stored) = self.unnamed(table, &named)?;
            let count = unnamed.len() as u64;
            let stored = self.count_before_run(table, stored, &report.counts).max(count);
            plan.keys.extend(unnamed.into_iter().map(|unnamed| (table, unnamed.key)));
            plan.stored += stored;
            let counted = if limit.is_share() { count } else { plan.keys.len() as u64 };
            if plan.excess.is_none() && limit.compare(counted, stored).is_gt() {
                let name = &self.run.pipeline.tables[table].into;
                plan.excess = Some(format!(
                    "{count} of {stored} records of `{name}` would go, and --max-prune is {limit}; check that the files are complete, or raise it"
                ));
            }
        }
        Ok(plan)
    }

    /// The preview of a held run goes beyond the limit, as its approval would.
    pub(super) fn prune(
        &self,
        PrunePlan { keys, stored, excess }: PrunePlan,
        report: &mut Report,
    ) -> Result<(), Error> {
        if let Some(excess) = excess.filter(|_| report.guards.is_empty()) {
            let control = self.session.setup.control;
            if self.run.is_dry && control.diff.is_some() && control.assignment.is_some() {
                // A submitted preview lists them all the same, and does not count them.
                self.delete(&keys)?;
            }
            let limit = self.request.prune.map(|limit| limit.to_string()).unwrap_or_default();
            let guard = format!("The guard max_changes={limit} would have held the whole run");
            return Err(Error::PruneRefused(format!("{excess}{}. {guard}", self.what_stays())));
        }
        if keys.is_empty() {
            return Ok(());
        }
        if let Some(trip) = self.check_late_prune(&report.counts, keys.len() as u64, stored) {
            return Err(self.refusal(&format!("the run {trip}; run the files again, so that it is held for review")));
        }
        if let Some(later) = name_runs(&self.newer.finished_imports).filter(|_| !self.request.overwrites_newer) {
            let count = keys.len();
            return Err(self.refusal(&format!(
                "{later} may have named some of the {count} records that would go; to prune them, resume with --overwrite-newer"
            )));
        }
        let RunContext { database, cancel_token, .. } = self.run;
        // A deadlock ends only when the whole transaction lets go of its rows.
        let deleted = match self.is_one_transaction() {
            true => self.delete(&keys),
            false => database.retry(cancel_token, || self.delete(&keys)),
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
        Error::PruneRefused(format!("{cause}{}", self.what_stays()))
    }

    fn what_stays(&self) -> &'static str {
        if self.run.is_dry || self.request.is_atomic { "" } else { REST_IS_STORED }
    }

    /// One for each of the pipeline's tables.
    fn named(&self, context: &PassContext<'_>) -> Result<Vec<Named>, Error> {
        let tables = &self.run.pipeline.tables;
        let named = Mutex::new(vec![Named::default(); tables.len()]);
        let sources = self.sources(Pass::Data);
        let has_records: Vec<AtomicBool> = self.inputs.all.iter().map(|_| AtomicBool::new(false)).collect();
        let log = &self.session.setup.log;
        let _bar = log.show_progress("Prune", sources.size());
        pass::read(context, &sources, log, |mut records| {
            for Record { position, problems, .. } in &records {
                has_records[position.file as usize].store(true, Relaxed);
                if let Some(problem) = problems.iter().find(|problem| problem.refuses()) {
                    let file = &self.inputs.all[position.file as usize].name;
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
        if let Some(empty) = has_records.iter().position(|has| !has.load(Relaxed)).filter(|_| self.request.allow_empty)
        {
            let file = &self.inputs.all[empty].name;
            return Err(self.refusal(&format!("{file} has no records; leave it out if its records are to go")));
        }
        let mut named = named.into_inner();
        for table in &mut named {
            table.rows.sort_unstable();
        }
        Ok(named)
    }

    /// The records to delete, the latest first, and how many the scope has. A dry run counts them as they were before it.
    fn unnamed(&self, id: TableId, named: &[Named]) -> Result<(Vec<Unnamed>, u64), Error> {
        let RunContext { pipeline, database, is_dry, .. } = self.run;
        let BoundTable { column_map, db_table, .. } = pipeline.table(id);
        let is_named = |identity: &[Value]| {
            let mut sections = named.iter().zip(&pipeline.schema.column_maps);
            sections.any(|(named, other)| {
                other.db_table == column_map.db_table && named.rows.binary_search(&hash(identity)).is_ok()
            })
        };
        let select = [column_map.identity(), &column_map.key].concat();
        let (mut unnamed, stored) = self.scan_scope(id, &named[id].scopes, &select, |mut identity| {
            let key = identity.split_off(column_map.identity().len());
            (!is_named(&identity))
                .then(|| Unnamed { identity: identity.into_iter().collect(), key: key.into_iter().collect() })
        })?;
        if is_dry && !unnamed.is_empty() {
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
