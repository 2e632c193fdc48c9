use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::foreground::{ForegroundArgs, stop_on_signals};
use super::run::Options;
use super::{Exit, GlobalArgs, print, print_json, remark};
use crate::common::{DbError, Error, FileContext, ProgressCell, printable};
use crate::config::Log;
use crate::engine;
use crate::ledger::{Report, RunId, contents, lock};
use crate::model::Status;
use crate::service::AppState;

const INTERVAL: Duration = Duration::from_millis(50);
/// The length of the progress bar.
const STEPS: f64 = 1000.0;

/// Puts an import into the queue, for `impex serve`
#[derive(Args)]
#[command(after_help = "Example: impex submit products catalogue.xml --mode UPDATE --wait")]
#[command(mut_arg("wait", |wait| wait.help("Follows the run, and exits as `impex run` would")))]
pub struct Submit {
    #[command(flatten)]
    options: Options,
}

impl Submit {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let (request, preview, foreground) = self.options.into_parts(global)?;
        if preview.diff && !preview.dry_run {
            return Err(Error::Usage("--diff previews a run; add --dry-run".into()));
        }
        let open = |file: &PathBuf| -> Result<(String, Box<dyn Read>), Error> {
            Ok(if file == "-" {
                ("stdin".into(), Box::new(io::stdin()))
            } else {
                (file.display().to_string(), Box::new(File::open(file).on_file("read", file)?))
            })
        };
        let (state, files) = (AppState::open(global.engine()?)?, request.files.clone());
        let submission =
            state.check_import(request, &crate::common::host::user(), if preview.diff { u64::MAX } else { 0 })?;
        follow(&state, state.submit_import(submission, files.iter().map(open))?, &foreground)
    }
}

/// With `--wait`, until the run has left the queue.
pub fn follow(state: &AppState, run: RunId, foreground: &ForegroundArgs) -> Result<Exit, Error> {
    if lock::holders(&state.reader)?.iter().all(|holder| holder.pools.is_none()) {
        remark("note", "no worker is running; `impex serve` is one");
    }
    if !foreground.wait {
        let report = engine::find(&state.engine.address, run)?.1.report;
        return if foreground.json {
            print_json(&report)
        } else {
            print(&format!("Run {run} is in the queue; `impex runs {run}` shows how it goes.\n"))
        }
        .map(|()| Exit::Success);
    }
    let mut report = wait(state, run)?;
    fetch_files(state, run, &mut report)?;
    if let Some(path) = &report.files.changes {
        let changes =
            serde_json::Deserializer::from_reader(BufReader::new(File::open(path).on_file("read", path)?)).into_iter();
        changes.into_iter().try_for_each(|change| foreground.show_change(&change.on_file("read", path)?))?;
    }
    foreground.show_report(&report, report.files.changes.is_some())?;
    report.notices.iter().for_each(|notice| remark("warning", &printable(notice)));
    Ok(match report.status {
        Status::Success => Exit::Success,
        Status::Partial => Exit::Partial,
        Status::Cancelled => Exit::Cancelled,
        _ => Exit::after(&Error::Precondition(report.error.unwrap_or_default())),
    })
}

/// A signal cancels the run, as it would one of `impex run`.
fn wait(state: &AppState, run: RunId) -> Result<Report, Error> {
    let (cancel_token, progress_cell) = (stop_on_signals()?, ProgressCell::default());
    let (log, mut bar) = (Log::create(None, &progress_cell, true)?, None);
    cancel_token.observe();
    loop {
        let stored_run = engine::find_in(&state.database, run)?.ok_or(DbError::TakenOver)?;
        if !stored_run.is_in_queue {
            return Ok(stored_run.report);
        }
        if cancel_token.is_cancelled() {
            let _ = engine::cancel(&state.engine.address, run, Duration::ZERO);
        }
        if let Some(progress) = stored_run.progress {
            if progress_cell.read().is_none_or(|shown| shown.pass != progress.pass) {
                drop(bar.take());
                bar = Some(log.show_progress(&progress.pass, STEPS as u64));
            }
            let shown = progress_cell.read().unwrap_or_default();
            log.advance(
                progress.records.saturating_sub(shown.records),
                ((progress.fraction - shown.fraction) * STEPS) as u64,
            );
        }
        std::thread::sleep(INTERVAL);
    }
}

/// Copies the files of a worker elsewhere into this home.
fn fetch_files(state: &AppState, run: RunId, report: &mut Report) -> Result<(), Error> {
    let (stored, mut folder) = (state.database.read(|connection| contents::of(connection, run))?, None::<PathBuf>);
    for (role, path) in report.files.each() {
        let Some(name) = path.file_name().map(PathBuf::from) else { continue };
        let content = stored.iter().find(|content| content.role == role && name == *content.name);
        let Some(content) =
            content.filter(|content| !path.metadata().is_ok_and(|own| own.len() == content.size as u64))
        else {
            continue;
        };
        *path = folder
            .insert(folder.clone().map_or_else(|| state.engine.home.new_run_folder(&format!("run-{run}")), Ok)?)
            .join(name);
        contents::copy(&state.database, content, &mut File::create(&*path).on_file("create", path)?)?;
    }
    Ok(())
}
