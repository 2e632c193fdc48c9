//! Removes old history, checkpoints and files. Each run's report stays.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::runs::{find_run, open_ledger, open_to_write};
use crate::common::{DbResult, Error, FileContext, Home, host};
use crate::db::{Address, Connection, Database};
use crate::ledger::runs::{self, History, StoredRun};
use crate::ledger::{Files, Report, RunId, RunKind, contents, entries, journal, random_id};
use crate::model::Status;

/// How the names start of what a run keeps in the home's `temp`.
const TEMP_PREFIXES: [&str; 4] = [".tmp", "dry-", "job-", "sample-"];

#[derive(Default, Serialize)]
pub struct Purged {
    pub runs: Vec<RunId>,
    /// Those of them that could be undone until now.
    pub no_longer_undoable: Vec<RunId>,
    /// What was removed from the home's `log` and `temp`.
    pub files: Vec<PathBuf>,
}

/// Spares what is running, and what waits for review. A path in the ledger is never followed: only this home's own folders go.
pub fn purge(address: &Address, home: &Home, before: Timestamp, is_dry: bool) -> Result<Purged, Error> {
    let mut purged = Purged::default();
    let mut spared_logs = Vec::new();
    let mut is_any_running = false;
    if let Some(reader) = open_ledger(address)? {
        let writer = if is_dry { None } else { Some(open_to_write(address)?) };
        let waiting = super::review::backlog(&reader)?;
        for (run, started) in reader.read(runs::unpurged)? {
            let Some(stored_run) = find_run(&reader, run)? else { continue };
            is_any_running |= matches!(stored_run.report.status, Status::Queued | Status::Running);
            let is_needed = is_in_use(&stored_run, &started) || waiting.iter().any(|waiting| waiting.run == run);
            if is_needed || started.parse().is_ok_and(|started: Timestamp| started > before) {
                spared_logs.push(stored_run.report.files.log);
                continue;
            }
            purged.runs.push(run);
            if reader.read(|connection| is_undoable(connection, &stored_run))? {
                purged.no_longer_undoable.push(run);
            }
            if let Some(writer) = &writer {
                purge_run(writer, &stored_run)?;
            }
        }
        if let Some(writer) = writer {
            writer.write(|tx| {
                contents::drop_orphans(tx.connection)?;
                entries::purge(tx.connection, &format!("{before:.0}"))
            })?;
        }
    }

    let spared: Vec<_> = spared_logs.iter().flatten().filter_map(|log| log.parent()?.file_name()).collect();
    let log_folders = paths_in(&home.log()).filter(|folder| !spared.iter().any(|name| folder.ends_with(name)));
    purged.files.extend(log_folders.filter(|folder| has_old_log(folder, before)));
    if !is_any_running {
        purged.files.extend(paths_in(&home.temp()).filter(|path| is_temporary(path) && is_older(path, before)));
    }
    purged.files.sort();
    if !is_dry {
        for path in &purged.files {
            let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            removed.on_file("remove", path)?;
        }
    }
    Ok(purged)
}

/// The inbox adds to a day's run until the day ends.
fn is_in_use(stored_run: &StoredRun, started: &str) -> bool {
    let is_todays_entries = stored_run.report.kind == RunKind::Entries && started.get(..10) == host::now().get(..10);
    stored_run.report.status.is_open() || stored_run.is_in_queue || is_todays_entries
}

fn is_undoable(connection: &mut dyn Connection, stored_run: &StoredRun) -> DbResult<bool> {
    Ok(stored_run.history == History::Kept
        && matches!(stored_run.report.kind, RunKind::Import | RunKind::Undo)
        && !journal::pages(connection, stored_run.id)?.is_empty()
        && !runs::undone_by(connection, stored_run.id)?.is_some_and(|undo| undo.is_complete))
}

fn purge_run(writer: &Database, stored_run: &StoredRun) -> DbResult<()> {
    let holder = random_id();
    let report = Report { files: Files::default(), ..stored_run.report.clone() };
    writer.write(|tx| {
        let fence = runs::take_over(tx.connection, stored_run, holder)?;
        runs::purge(tx.connection, fence, &report)
    })
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn has_old_log(folder: &Path, before: Timestamp) -> bool {
    let log = folder.join("run.log");
    log.is_file() && is_older(&log, before)
}

fn is_temporary(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    TEMP_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn is_older(path: &Path, before: Timestamp) -> bool {
    let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| Timestamp::try_from(time).is_ok_and(|time| time <= before))
}
