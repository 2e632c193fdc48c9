//! Removes old history, checkpoints and files. Each run's report stays.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::runs::{find_in, open_ledger};
use crate::common::{Error, FileContext, Home};
use crate::db::{Access, Address, Database};
use crate::ledger::runs::{self, History};
use crate::ledger::{self, Files, RunId, RunKind, contents, entries, journal};
use crate::model::Status;

#[derive(Default, Serialize)]
pub struct Purged {
    pub runs: Vec<RunId>,
    /// Those of them that could be undone until now.
    pub no_longer_undoable: Vec<RunId>,
    /// What was removed from the home's `log` and `temp`.
    pub files: Vec<PathBuf>,
}

/// Spares what is running. A path in the ledger is never followed: only this home's own folders go.
pub fn purge(address: &Address, home: &Home, before: Timestamp, is_dry: bool) -> Result<Purged, Error> {
    let (mut purged, mut spared, mut is_any_running) = (Purged::default(), Vec::new(), false);
    if let Some(reader) = open_ledger(address)? {
        let writer = (!is_dry).then(|| Database::open(address, Access::Write)).transpose()?;
        for (run, started) in reader.read(runs::unpurged)? {
            let Some(mut stored_run) = find_in(&reader, run)? else { continue };
            is_any_running |= matches!(stored_run.report.status, Status::Queued | Status::Running);
            let is_todays =
                stored_run.report.kind == RunKind::Entries && started.get(..10) == crate::common::host::now().get(..10);
            if stored_run.report.status.is_open()
                || stored_run.is_in_queue
                || is_todays
                || started.parse().is_ok_and(|started: Timestamp| started > before)
            {
                spared.extend(
                    stored_run.report.files.log.as_ref().and_then(|log| log.parent()?.file_name()).map(PathBuf::from),
                );
                continue;
            }
            let has_changes = stored_run.history == History::Kept
                && matches!(stored_run.report.kind, RunKind::Import | RunKind::Undo)
                && !reader.read(|connection| journal::pages(connection, run))?.is_empty();
            let is_undone = matches!(reader.read(|connection| runs::undone_by(connection, run))?, Some((_, true)));
            let token = ledger::random_id();
            stored_run.report.files = Files::default();
            writer.iter().try_for_each(|writer| {
                writer.write(|tx| {
                    let fence = runs::take_over(tx.connection, &stored_run, token)?;
                    runs::purge(tx.connection, fence, &stored_run.report)
                })
            })?;
            purged.runs.push(run);
            purged.no_longer_undoable.extend((has_changes && !is_undone).then_some(run));
        }
        if let Some(writer) = writer {
            writer.write(|tx| {
                contents::sweep(tx.connection).and_then(|()| entries::purge(tx.connection, &format!("{before:.0}")))
            })?;
        }
    }
    let is_run_folder =
        |path: &PathBuf| path.join("run.log").is_file() && !spared.iter().any(|name| path.ends_with(name));
    let is_leftover = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| [".tmp", "dry-", "job-"].iter().any(|start| name.to_string_lossy().starts_with(start)))
    };
    purged
        .files
        .extend(paths_in(&home.log()).filter(is_run_folder).filter(|folder| is_older(&folder.join("run.log"), before)));
    purged
        .files
        .extend(paths_in(&home.temp()).filter(|path| !is_any_running && is_leftover(path) && is_older(path, before)));
    purged.files.sort();
    for path in purged.files.iter().filter(|_| !is_dry) {
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.on_file("remove", path)?;
    }
    Ok(purged)
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_older(path: &Path, before: Timestamp) -> bool {
    fs::metadata(path)
        .and_then(|metadata| metadata.modified())
        .is_ok_and(|modified| Timestamp::try_from(modified).is_ok_and(|modified| modified <= before))
}
