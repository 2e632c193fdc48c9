//! The run that guards compare with: the last one that applied whole files of the same pipeline and unit.

use crate::common::DbResult;
use crate::config::DefaultMode;
use crate::db::{Connection, migrations};
use crate::descriptor::Pass;
use crate::engine::ImportRequest;
use crate::engine::job::{Job, Task};
use crate::ledger::runs::{self, StoredRun};
use crate::ledger::{Report, RunId, from_json};
use crate::model::Mode;

pub struct Baseline {
    pub run: RunId,
    pub records: u64,
    pub fields: Vec<String>,
}

impl Baseline {
    pub fn find(connection: &mut dyn Connection, report: &Report) -> DbResult<Option<Self>> {
        if !migrations::has_ledger(connection)? {
            return Ok(None);
        }
        for run in runs::finished(connection, &report.pipeline, &report.unit)? {
            let Some(stored_run) = runs::find(connection, run)?.filter(has_applied_whole_files) else { continue };
            if runs::undone_by(connection, run)?.is_none() {
                let fields =
                    if migrations::is_current(connection)? { runs::fields(connection, run)? } else { Vec::new() };
                return Ok(Some(Self { run, records: stored_run.report.counts.records.read as u64, fields }));
            }
        }
        Ok(None)
    }
}

/// Whether a run takes its files for the whole of a catalogue, and so can be compared with another.
pub fn is_comparable(request: &ImportRequest, mode: DefaultMode) -> bool {
    request.pass != Some(Pass::Relations)
        && request.only.is_empty()
        && mode != DefaultMode::Set(Mode::Delete)
        && request.approval.as_ref().is_none_or(|approval| approval.is_of_whole_run)
}

fn has_applied_whole_files(StoredRun { report, job, .. }: &StoredRun) -> bool {
    let Ok(Job { task: Task::Import(request), fingerprint: Some(fingerprint), .. }) = from_json(job) else {
        return false;
    };
    !report.dry_run
        && !report.counts.has_applied_nothing()
        && is_comparable(&request, fingerprint.modes[Pass::Data as usize])
}
