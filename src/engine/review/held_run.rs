//! A run that has been held, or has held records, and the decisions about it.

use std::collections::BTreeMap;

use crate::common::{DbResult, Error, count_of};
use crate::context::Approved;
use crate::db::{Connection, Database, migrations};
use crate::engine::job::{Job, ResumableRun, Task};
use crate::engine::request::{Approval, Selection};
use crate::engine::runs::{open_run, open_to_write};
use crate::engine::{Engine, ImportRequest, PruneLimit};
use crate::ledger::change::HeldRecord;
use crate::ledger::holds::{self, Decision, Hold, HoldGroup, HoldStatus, WHOLE_RUN};
use crate::ledger::runs::{self, History};
use crate::ledger::{FileRole, RunId, contents, from_json};
use crate::model::notice::list_names;
use crate::plan::Footprint;

pub struct HeldRun {
    /// It only reads.
    pub database: Database,
    pub run: ResumableRun,
    /// The run that first brought its files.
    pub origin: RunId,
    /// False where it has held single records.
    pub is_whole: bool,
}

impl HeldRun {
    pub fn open(engine: &Engine, run: RunId) -> Result<Self, Error> {
        let (database, stored_run) = open_run(&engine.address, run)?;
        let is_readable = stored_run.history != History::Purged && database.read(migrations::is_current)?;
        let first = if is_readable { database.read(|connection| holds::first(connection, run))? } else { None };
        let Some(first) = first else {
            let reason = match stored_run.history {
                _ if stored_run.report.dry_run => "is a dry run, so nothing of it waits; run it for real",
                History::Purged => "has been purged, so nothing of it waits",
                _ if stored_run.report.counts.records.held > 0 => {
                    "has held only records that waited already; `impex review` lists them under their first run"
                }
                _ => "has held nothing; `impex review` lists what waits",
            };
            return Err(Error::Precondition(format!("run {run} {reason}")));
        };
        let job = database.read(|connection| Job::of(connection, &stored_run))?;
        Ok(Self {
            database,
            run: ResumableRun { stored_run, job },
            origin: first.origin,
            is_whole: first.record == WHOLE_RUN,
        })
    }

    pub fn id(&self) -> RunId {
        self.run.stored_run.id
    }

    pub fn check_waiting(&self, connection: &mut dyn Connection) -> Result<(), Error> {
        let is_waiting = holds::groups(connection, self.id())?.iter().any(|group| group.status == HoldStatus::Waiting);
        if is_waiting { Ok(()) } else { Err(not_waiting(connection, self.id())?) }
    }

    /// The import that applies the selected records.
    pub fn approval(&self, selection: Selection) -> Result<ImportRequest, Error> {
        self.choose(&selection, None)?;
        let Task::Import(held) = &self.run.job.task else { return Err(self.not_waiting()) };
        Ok(ImportRequest {
            pipeline: self.run.stored_run.report.pipeline.clone(),
            files: Vec::new(),
            names: Vec::new(),
            // It may prune what was shown, whatever the limit.
            prune: held.prune.filter(|_| self.is_whole).map(|_| PruneLimit::Percent(100.0)),
            guards: Vec::new(),
            overwrites_newer: false,
            approval: Some(Approval { run: self.id(), is_of_whole_run: self.is_whole, selection }),
            ..(**held).clone()
        })
    }

    /// What the run `approval` is to apply.
    pub fn approved(&self, selection: &Selection, approval: RunId) -> Result<Approved, Error> {
        let chosen = self.choose(selection, Some(approval))?;
        let mut bytes = Vec::new();
        for content in
            self.database.read(|connection| contents::with_role(connection, self.id(), FileRole::Footprint))?
        {
            contents::copy(&self.database, &content, &mut bytes)?;
        }
        holds::for_each(&self.database, self.id(), Some(approval), |hold| {
            bytes.extend(chosen.binary_search(&hold.record).map_or(Vec::new(), |_| hold.footprint));
            DbResult::Ok(())
        })?;
        let mut footprint = Footprint::from_bytes(&bytes);
        footprint.sort();
        let records = (!self.is_whole).then(|| chosen.iter().map(|record| record.cast_unsigned()).collect());
        Ok(Approved { run: self.id(), records, footprint })
    }

    /// Tells how many holds that were.
    pub fn discard(&self, selection: &Selection, user: &str) -> Result<u64, Error> {
        let chosen = self.choose(selection, None)?;
        let decision = Decision { status: HoldStatus::Discarded, user: Some(user), run: None };
        open_to_write(&self.database.address)?.write(|tx| {
            match holds::decide(tx.connection, self.id(), &chosen, decision)? {
                0 => Err(not_waiting(tx.connection, self.id())?),
                discarded => Ok(discarded as u64),
            }
        })
    }

    /// The sorted numbers of the selected records, each of which has to be waiting.
    fn choose(&self, selection: &Selection, approval: Option<RunId>) -> Result<Vec<i64>, Error> {
        let Selection { keys, records } = selection;
        let run = self.id();
        if self.is_whole && !selection.is_all() {
            return Err(Error::Usage(format!("run {run} is held as a whole, so it takes no key")));
        }
        let mut all = Vec::new();
        let mut matches: BTreeMap<&str, Vec<(String, i64)>> =
            keys.iter().map(|key| (key.as_str(), Vec::new())).collect();
        holds::for_each(&self.database, run, approval, |Hold { record, details, .. }| {
            all.push(record);
            if !keys.is_empty() {
                let key = from_json::<HeldRecord>(&details)?.change.key;
                for start in std::iter::once(0).chain(key.match_indices('/').map(|(slash, _)| slash + 1)) {
                    if let Some(found) = matches.get_mut(&key[start..]) {
                        found.push((key.clone(), record));
                    }
                }
            }
            DbResult::Ok(())
        })?;
        if all.is_empty() || records.iter().any(|record| all.binary_search(record).is_err()) {
            return Err(self.not_waiting());
        }
        if selection.is_all() {
            return Ok(all);
        }
        let mut chosen = records.clone();
        for (given, mut found) in matches {
            if found.iter().any(|(key, _)| key == given) {
                found.retain(|(key, _)| key == given);
            }
            let (mut whole_keys, records): (Vec<String>, Vec<i64>) = found.into_iter().unzip();
            whole_keys.dedup();
            if whole_keys.len() != 1 {
                return Err(Error::Precondition(match whole_keys.is_empty() {
                    true => format!("no record `{given}` waits in run {run}; `impex review {run}` lists those that do"),
                    false => format!("`{given}` may be {}; give the whole key", list_names(&whole_keys)),
                }));
            }
            chosen.extend(records);
        }
        chosen.sort_unstable();
        chosen.dedup();
        Ok(chosen)
    }

    fn not_waiting(&self) -> Error {
        self.database.read(|connection| not_waiting(connection, self.id())).unwrap_or_else(Error::from)
    }
}

/// Says what has become of a run's holds.
pub fn not_waiting(connection: &mut dyn Connection, run: RunId) -> DbResult<Error> {
    let is_whole = holds::first(connection, run)?.is_some_and(|hold| hold.record == WHOLE_RUN);
    let groups = holds::groups(connection, run)?;
    let fates: Vec<String> = groups.iter().map(|group| describe(group, is_whole)).collect();
    let is_unfinished = runs::find(connection, run)?.is_some_and(|found| !found.report.status.is_complete());
    let is_pending = groups.iter().any(|group| group.status == HoldStatus::Pending);
    let remedy = if is_pending && is_unfinished {
        format!("; let it end, or finish it with `impex resume {run}`")
    } else {
        String::new()
    };
    Ok(Error::Precondition(format!("that does not wait in run {run}: {}{remedy}", fates.join(", "))))
}

/// As in `2 records approved by olga in run 9`.
pub(super) fn describe(HoldGroup { status, count, by, at, run }: &HoldGroup, is_whole: bool) -> String {
    let mut words = Vec::from_iter((!is_whole).then(|| count_of(*count as u64, "record")));
    words.push(status.to_string());
    words.extend(by.as_ref().map(|user| format!("by {user}")));
    words.extend(run.map(|run| format!("{} run {run}", if by.is_some() { "in" } else { "by" })));
    words.extend(at.as_ref().map(|time| format!("at {time}")));
    words.join(" ")
}
