use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::args::GlobalArgs;
use super::foreground::{ForegroundArgs, cancel_on_signals};
use super::output::{Exit, print, print_json, remark};
use super::run::Options;
use crate::common::{DbError, Error, FileContext, ProgressCell, host, printable};
use crate::config::Log;
use crate::engine;
use crate::ledger::{Report, RunId, contents, lock};
use crate::model::Status;
use crate::service::AppState;
use crate::transfer::FileAddress;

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
        let state = AppState::open(global.engine()?)?;
        let files = request.files.clone();
        let submission = state.check_import(request, &host::user(), if preview.diff { u64::MAX } else { 0 })?;
        let run = state.submit_import(submission, files.iter().map(|file| open(file)))?;
        follow(&state, run, &foreground)
    }
}

/// The file's name, and its content.
fn open(file: &Path) -> Result<(String, Box<dyn Read>), Error> {
    if file == "-" {
        return Ok(("stdin".into(), Box::new(io::stdin())));
    }
    if file.to_str().is_some_and(FileAddress::is_url) {
        return Err(Error::Usage(
            "a worker fetches only for a feed; give the URL to `impex run`, or write a feed".into(),
        ));
    }
    Ok((file.display().to_string(), Box::new(File::open(file).on_file("read", file)?)))
}

/// With `--wait`, until the run has left the queue.
pub fn follow(state: &AppState, run: RunId, foreground: &ForegroundArgs) -> Result<Exit, Error> {
    if lock::holders(&state.reader)?.iter().all(|holder| holder.pools.is_none()) {
        remark("note", "no worker is running; `impex serve` is one");
    }
    if !foreground.wait {
        if foreground.json {
            print_json(&engine::open_run(&state.engine.address, run)?.1.report)?;
        } else {
            print(&format!("Run {run} is in the queue; `impex runs {run}` shows how it goes.\n"))?;
        }
        return Ok(Exit::SUCCESS);
    }
    let mut report = wait(state, run)?;
    fetch_files(state, run, &mut report)?;
    let diff = report.files.changes.as_ref().filter(|_| report.dry_run);
    if let Some(path) = diff {
        let file = BufReader::new(File::open(path).on_file("read", path)?);
        for change in serde_json::Deserializer::from_reader(file).into_iter() {
            foreground.show_change(&change.on_file("read", path)?)?;
        }
    }
    foreground.show_report(&report, diff.is_some())?;
    for notice in &report.notices {
        remark("warning", &printable(notice));
    }
    Ok(match report.status {
        status if status.is_complete() => Exit::of(&report),
        Status::Cancelled => Exit::CANCELLED,
        _ => Exit::after(&Error::Precondition(report.error.unwrap_or_default())),
    })
}

/// A signal cancels the run, as it would one of `impex run`.
fn wait(state: &AppState, run: RunId) -> Result<Report, Error> {
    let cancel_token = cancel_on_signals()?;
    let progress_cell = ProgressCell::default();
    let log = Log::create(None, &progress_cell, true)?;
    let mut bar = None;
    cancel_token.observe();
    loop {
        let stored_run = engine::find_run(&state.database, run)?.ok_or(DbError::TakenOver)?;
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
            let steps = (progress.fraction - shown.fraction) * STEPS;
            log.advance(progress.records.saturating_sub(shown.records), steps as u64);
        }
        std::thread::sleep(INTERVAL);
    }
}

/// Copies the files of a worker elsewhere into this home.
fn fetch_files(state: &AppState, run: RunId, report: &mut Report) -> Result<(), Error> {
    let stored = state.database.read(|connection| contents::for_run(connection, run))?;
    let mut folder = PathBuf::new();
    for (role, path) in report.files.iter_mut() {
        let name = PathBuf::from(path.file_name().unwrap_or_default());
        let Some(content) = stored.iter().find(|content| content.role == role && name == *content.name) else {
            continue;
        };
        if path.metadata().is_ok_and(|own| own.len() == content.size as u64) {
            continue;
        }
        if folder.as_os_str().is_empty() {
            folder = state.engine.home.new_run_folder(&format!("run-{run}"))?;
        }
        *path = folder.join(name);
        contents::copy(&state.database, content, &mut File::create(&*path).on_file("create", path)?)?;
    }
    Ok(())
}
