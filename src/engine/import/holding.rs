//! Puts into the ledger what a review needs: the run's files and, if it is held as a whole, its preview.
//!
//! The preview is a dry run after the rollback, so that describing a million changes keeps no row locked.

use std::fs::File;
use std::io::{BufWriter, Write};

use parking_lot::Mutex;

use super::Import;
use crate::common::{DbResult, Error, FileContext};
use crate::context::{Approved, ReviewState, RunContext};
use crate::db::Database;
use crate::engine::job::RunFingerprint;
use crate::engine::review::{CHANGES_FILE, ChangeSummary, SummaryBuilder, not_waiting};
use crate::engine::{StoredInputs, history};
use crate::ledger::change::{HeldRecord, RecordChange};
use crate::ledger::change_list::ChangeListWriter;
use crate::ledger::contents::{self, Content};
use crate::ledger::holds::{self, Decision, Hold, HoldStatus, WHOLE_RUN};
use crate::ledger::journal::JournalDetail;
use crate::ledger::{Counts, FileRole, Report, runs};
use crate::model::{Outcome, Status};
use crate::plan::Footprint;

struct Preview {
    summary: ChangeSummary,
    footprint: Footprint,
    change_list: Content,
}

impl Import<'_> {
    /// Begins an approval's transaction. Of two approvals at the same time only one gets past this.
    pub(super) fn claim_approval(&self, report: &Report) -> Result<(), Error> {
        let Some(Approved { run, records, .. }) = self.run.review.and_then(|review| review.approved.as_ref()) else {
            return Ok(());
        };
        let records =
            records.as_ref().map_or(vec![WHOLE_RUN], |records| records.iter().map(u64::cast_signed).collect());
        let decision =
            Decision { status: HoldStatus::Approved, user: Some(&report.user), run: Some(self.run.fence.run) };
        let database = self.run.database;
        database.transaction(|tx| match holds::decide(tx.connection, *run, &records, decision)? == records.len() {
            true => Ok(()),
            false => Err(not_waiting(tx.connection, *run)?),
        })
    }

    pub(super) fn keep_for_review(&self, report: &mut Report) -> Result<(), Error> {
        let RunContext { database, fence, is_dry, review: Some(review), .. } = self.run else { return Ok(()) };
        let is_held = report.status == Status::Held;
        if is_dry || !(is_held || report.counts.review.new > 0) {
            return Ok(());
        }
        let mut files = Vec::new();
        let mut hold = None;
        if is_held {
            let attempted = report.counts.clone();
            report.counts.roll_back(Outcome::Held);
            let Preview { summary, footprint, change_list } = self.preview(review, attempted, report)?;
            files.push(change_list);
            files.push(contents::store(database, FileRole::Footprint, "footprint", &*footprint.to_bytes())?);
            if let Some(path) = &report.files.changes {
                let file = File::open(path).on_file("read", path)?;
                files.push(contents::store(database, FileRole::Changes, CHANGES_FILE, file)?);
            }
            let files_hash = RunFingerprint::hash_of(self.run.pipeline, &self.inputs.all)?.cast_signed();
            let details =
                summary.into_json_within(database.read(|connection| Ok(connection.max_statement_bytes()))?)?;
            hold = Some(Hold { values_hash: files_hash, details, ..Hold::new(&review.origin, fence.run, WHOLE_RUN) });
        }
        files.splice(..0, self.stored_inputs(report)?);
        Ok(database.write(|tx| {
            runs::check_fence(tx.connection, fence)?;
            contents::set(tx.connection, fence.run, &files)?;
            holds::clear_whole_run(tx.connection, fence.run)?;
            holds::add(tx.connection, &Vec::from_iter(&hold))?;
            DbResult::Ok(())
        })?)
    }

    /// A submitted run has them there already, and an approval shares those of its held run.
    fn stored_inputs(&self, report: &Report) -> Result<Vec<Content>, Error> {
        let RunContext { database, fence, .. } = self.run;
        let owner = report.approves.unwrap_or(fence.run);
        let stored = database.read(|connection| contents::with_role(connection, owner, FileRole::Input))?;
        if stored.is_empty() { StoredInputs::store(database, &self.inputs.originals) } else { Ok(stored) }
    }

    /// Gives the report its preview and its file of changes. `attempted` are the counts that were rolled back.
    fn preview(&self, review: &ReviewState, attempted: Counts, report: &mut Report) -> Result<Preview, Error> {
        let RunContext { pipeline, extensions, lookup_database, .. } = self.run;
        let setup = &self.session.setup;
        tracing::info!("the run is held; making its preview");
        let original = Database::open_to_read(setup.control.address())?;
        let session = setup.clone().open_scratch(original, &pipeline.schema)?;
        let review = ReviewState {
            discarded: review.discarded.clone(),
            footprint: Some(Mutex::default()),
            ..ReviewState::new(review.origin.clone())
        };
        let run = RunContext::new(
            pipeline,
            extensions,
            &session.database,
            lookup_database,
            session.fence,
            JournalDetail::Full,
        );
        let run = RunContext { review: Some(&review), newer: self.run.newer, ..run };
        let mut dry = Report { counts: Counts::default(), ..report.clone() };
        Import::new(self.request, self.settings, &session, run, self.inputs, self.newer).write_all(&mut dry)?;
        // Only the attempt knows what the database's own constraints refuse.
        let Counts { records, scorecard, .. } = attempted;
        report.preview = Some(Box::new(Counts { records, scorecard, ..dry.counts }));

        let path = setup.folder.join(CHANGES_FILE);
        let file = BufWriter::new(File::create(&path).on_file("create", &path)?);
        let output = Mutex::new((file, SummaryBuilder::default(), ChangeListWriter::new(self.run.database)));
        let each = |change: &RecordChange| {
            let (file, summary, list) = &mut *output.lock();
            run.cancel_token.check()?;
            list.add(change)?;
            summary.add(&HeldRecord { change: change.clone(), reasons: Vec::new() });
            writeln!(file, "{}", serde_json::json!(change)).on_file("write", &path)
        };
        history::for_each_change(&session.database, &pipeline.schema, session.fence.run, &report.inputs, None, &each)?;
        let (mut file, summary, list) = output.into_inner();
        file.flush().on_file("write", &path)?;
        report.files.changes = Some(path);
        let mut footprint = review.footprint.map(Mutex::into_inner).unwrap_or_default();
        footprint.sort();
        Ok(Preview { summary: summary.finish(), footprint, change_list: list.finish()? })
    }
}
