//! What one run of a feed has done.

use std::fmt;

use serde::Serialize;

use crate::common::{Error, host, printable};
use crate::ledger::Report;
use crate::ledger::feeds::{LastResult, StepResult, StepStatus};
use crate::model::Status;

#[derive(Serialize)]
pub struct FeedReport {
    pub feed: String,
    /// That of its worst step.
    pub status: StepStatus,
    pub steps: Vec<StepReport>,
}

#[derive(Default, Serialize)]
pub struct StepReport {
    pub name: String,
    pub status: StepStatus,
    pub reports: Vec<Report>,
    /// What it has left out, and why.
    pub notices: Vec<String>,
    /// It names the step.
    pub error: Option<String>,
    /// Whether the steps after it are skipped.
    #[serde(skip)]
    pub stops: bool,
}

impl FeedReport {
    pub fn error(&self) -> Option<&String> {
        self.steps.iter().find_map(|step| step.error.as_ref())
    }

    pub(super) fn last_result(&self) -> LastResult {
        let step = |StepReport { name, status, reports, .. }: &StepReport| StepResult {
            name: name.clone(),
            status: *status,
            runs: reports.iter().filter_map(|report| report.run).collect(),
        };
        let steps = self.steps.iter().map(step).collect();
        LastResult { status: self.status, ended: host::now(), error: self.error().cloned(), steps }
    }
}

impl StepReport {
    pub(super) fn add(&mut self, report: Report) {
        self.raise(match report.status {
            Status::Success => StepStatus::Success,
            Status::Partial => StepStatus::Partial,
            Status::Held => StepStatus::Held,
            Status::Cancelled => StepStatus::Cancelled,
            _ => StepStatus::Failed,
        });
        self.error = report.error.as_ref().map(|cause| format!("{}: {cause}", self.name));
        self.reports.push(report);
    }

    /// For a failure that is no run's.
    pub(super) fn fail(&mut self, error: &Error) {
        self.raise(if error.is_cancelled() { StepStatus::Cancelled } else { StepStatus::Failed });
        self.error = Some(format!("{}: {error}", self.name));
    }

    pub(super) fn add_notice(&mut self, text: String) {
        tracing::warn!("{}: {text}", self.name);
        self.notices.push(text);
    }

    fn raise(&mut self, status: StepStatus) {
        self.status = self.status.max(status);
        self.stops |= status > StepStatus::Partial;
    }
}

impl fmt::Display for FeedReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Feed {}: {}", printable(&self.feed), self.status)?;
        let mut is_stopped = false;
        for StepReport { name, status, reports, stops, .. } in &self.steps {
            let reason = match status {
                StepStatus::Skipped if is_stopped => ", after the stop",
                StepStatus::Skipped => ", nothing is new",
                _ => "",
            };
            writeln!(f, "  {}: {status}{reason}", printable(name))?;
            for report in reports {
                writeln!(f, "    {}", printable(&describe(report)))?;
            }
            is_stopped |= stops;
        }
        Ok(())
    }
}

/// As in `run 7, teas.csv: 2 inserted, 1 rejected`.
fn describe(report: &Report) -> String {
    let run =
        report.run.map_or(if report.dry_run { "dry run".into() } else { "no run".into() }, |run| format!("run {run}"));
    let written = report.files.export.as_ref().map(|path| path.display().to_string()).or(report.uploaded_to.clone());
    let parts: Vec<String> = [run].into_iter().chain(report.inputs.clone()).chain(written).collect();
    let counts = report.counts.records.named().into_iter().filter(|(name, _)| *name != "read");
    let counts = counts.chain([("pruned", report.counts.pruned), ("exported", report.counts.exported)]);
    let counts: Vec<String> =
        counts.filter(|(_, count)| *count > 0).map(|(name, count)| format!("{count} {name}")).collect();
    format!("{}: {}", parts.join(", "), if counts.is_empty() { "no records".into() } else { counts.join(", ") })
}
