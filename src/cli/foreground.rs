//! What `run`, `export`, `resume`, `undo` and `approve` share: signals, the preview, the report and the exit status.

use std::io;

use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::output::{Exit, print, print_json, print_json_line, remark};
use crate::common::{CancelToken, Error};
use crate::engine::{DiffSink, Engine, Handle, RunControl, RunResult};
use crate::ledger::change::RecordChange;
use crate::ledger::{Report, RunKind};

#[derive(Args)]
pub struct ForegroundArgs {
    /// Waits for locks that others hold, instead of failing
    #[arg(long)]
    pub wait: bool,
    /// Prints the report as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Default)]
pub struct PreviewArgs {
    /// Reports what would happen, and writes nothing
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run, shows each record's changes. With --json they are JSON Lines, and the report is the last line
    #[arg(long)]
    pub diff: bool,
}

impl ForegroundArgs {
    pub fn run(
        &self,
        engine: &Engine,
        preview: &PreviewArgs,
        run: impl FnOnce(&RunControl<'_>) -> RunResult,
    ) -> Result<Exit, Error> {
        let handle = Handle { cancel_token: cancel_on_signals()?, ..Handle::default() };
        let show = |change: &RecordChange| self.show_change(change);
        let diff = preview.diff.then_some(DiffSink { each: &show, limit: None });
        let control = RunControl { waits: self.wait, is_foreground: true, diff, ..RunControl::new(engine, &handle) };
        let (report, result) = run(&control);
        self.show_report(&report, preview.diff)?;
        for cause in &report.undelivered {
            remark("warning", cause);
        }
        let Err(error) = result else { return Ok(Exit::of(&report)) };
        let exit = Exit::after(&error);
        let is_resumable = report.kind != RunKind::Export && matches!(error, Error::Db(_) | Error::TooManyErrors(_));
        if is_resumable && let Some(run) = report.run {
            remark("note", &format!("`impex resume {run}` goes on from where it stopped"));
        }
        Ok(exit)
    }

    pub fn show_change(&self, change: &RecordChange) -> Result<(), Error> {
        if self.json { print_json_line(change) } else { print(&change.to_string()) }
    }

    pub fn show_report(&self, report: &Report, has_diff: bool) -> Result<(), Error> {
        match (self.json, has_diff) {
            (true, true) => print_json_line(report),
            (true, false) => print_json(report),
            _ if report.passes.is_empty() => Ok(()),
            _ => print(&format!("{}{report}", if has_diff { "\n" } else { "" })),
        }
    }
}

/// Until the run observes the token, Ctrl-C and SIGTERM end the process at once.
pub fn cancel_on_signals() -> io::Result<CancelToken> {
    let cancel_token = CancelToken { is_unobserved: std::sync::Arc::new(true.into()), ..CancelToken::default() };
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, Exit::CANCELLED.0.into(), cancel_token.is_unobserved.clone())?;
        flag::register(signal, cancel_token.is_cancelled.clone())?;
    }
    Ok(cancel_token)
}
