//! An import: set-up, the data pass, the relation pass, the guards, and the pruning of what the files do not name.

mod baseline;
mod chunks;
mod distinct_keys;
mod guards;
mod holding;
mod newer;
mod notices;
mod partitioning;
mod pass;
mod prune;
mod sample;
mod scope;
mod sorting;
mod spooling;
mod stages;
mod start;

use std::time::Instant;

use super::ImportRequest;
use super::request::Inputs;
use super::session::{RunSession, RunSetup};
use crate::common::Error;
use crate::config::{DefaultMode, PassSettings, Settings};
use crate::context::{GivenFields, InputSummary, PassContext, PassKind, RunContext, Spool};
use crate::descriptor::Pass;
use crate::ledger::commits::{Checkpoint, Phase};
use crate::ledger::{PassReport, Report, seconds_since};
use crate::model::{Outcome, Status};
use crate::parser::{Source, Sources};
use chunks::ChunkCoordinator;
use newer::Newer;
use partitioning::Chunks;
use pass::PassRunner;

pub use chunks::{MAX_CRASHES, work_on_chunk};
pub use newer::later_work;
pub use start::run;
pub(super) use start::start;

struct Import<'a> {
    request: &'a ImportRequest,
    settings: &'a Settings,
    session: &'a RunSession<'a>,
    run: RunContext<'a>,
    inputs: &'a Inputs,
    newer: &'a Newer,
    /// The inputs as workers share them, once they are partitioned.
    chunks: Option<Chunks>,
    /// What the data pass has left for the relation pass.
    relation_spool: Option<Spool>,
    /// Whether records were omitted for want of a valid mode.
    lacks_mode: bool,
    /// The notice about something unread that may hold records.
    left_out: Option<String>,
    given_fields: GivenFields,
}

/// What a pass has committed, also if it has failed.
struct PassEnd {
    committed: Checkpoint,
    result: Result<(), Error>,
}

impl<'a> Import<'a> {
    fn new(
        request: &'a ImportRequest,
        settings: &'a Settings,
        session: &'a RunSession<'a>,
        run: RunContext<'a>,
        inputs: &'a Inputs,
        newer: &'a Newer,
    ) -> Self {
        let (chunks, relation_spool, lacks_mode, left_out, given_fields) = Default::default();
        Self {
            request,
            settings,
            session,
            run,
            inputs,
            newer,
            chunks,
            relation_spool,
            lacks_mode,
            left_out,
            given_fields,
        }
    }

    fn execute(mut self, report: &mut Report) -> Result<(), Error> {
        report.add_notices(&self.run.pipeline.schema.notices);
        for table in &self.run.pipeline.tables {
            report.counts.table(&table.into);
            for (name, _) in &table.scorecard.counters {
                report.counts.scorecard.counters.add(name, 0);
            }
        }
        let result = self.load_with_guards(report);
        let kept = self.keep_for_review(report);
        result.and(kept)
    }

    fn load_with_guards(&mut self, report: &mut Report) -> Result<(), Error> {
        // A process may have died between the COMMIT and the report.
        if self.is_one_transaction() && self.run.committed(PassKind::first(self.request.pass).phase())?.done.is_empty()
        {
            let before = report.clone();
            let result = self.load_in_one_transaction(report);
            if report.rolled_back || report.status == Status::Held || !self.has_deferred_assets()? {
                return result;
            }
            *report = Report { notices: std::mem::take(&mut report.notices), ..before };
        }
        // After a guarded transaction this finds all committed, and only fetches the assets that had to wait.
        self.run.is_guarded = false;
        self.load(report)
    }

    fn is_one_transaction(&self) -> bool {
        self.request.is_atomic || self.run.is_guarded
    }

    fn has_deferred_assets(&self) -> Result<bool, Error> {
        let fetches = |kind| PassContext::new(self.run, kind, self.settings).map(|context| context.fetches_assets());
        Ok(self.run.is_guarded && (fetches(PassKind::Data)? || fetches(PassKind::RelationsOnly)?))
    }

    fn load_in_one_transaction(&mut self, report: &mut Report) -> Result<(), Error> {
        let mut refused_prune = Ok(());
        let mut is_held = false;
        let result = self.session.atomically(0, || {
            self.claim_approval(report)?;
            match self.load(report) {
                // As without guards, the inserts and updates stay.
                Err(error @ Error::PruneRefused(_)) if !self.request.is_atomic => refused_prune = Err(error),
                result => result?,
            }
            is_held = report.status == Status::Held;
            if is_held || (self.request.is_atomic && report.status != Status::Success) {
                let message =
                    "not everything could be loaded, so --atomic took it all back; mend the errors, and run it again";
                return Err(Error::Precondition(message.into()));
            }
            Ok(())
        });
        if is_held {
            return Ok(());
        }
        if result.is_err() {
            report.rolled_back = true;
            report.guards.clear();
            report.conclude(self.lacks_mode);
            report.counts.roll_back(Outcome::Omitted);
        }
        result.and(refused_prune)
    }

    fn load(&mut self, report: &mut Report) -> Result<(), Error> {
        let result = self.write_all(report);
        report.unread.0.retain(|path, _| !self.run.pipeline.source.ignores(path));
        report.add_notices(notices::discarded(report.counts.review.discarded).as_slice());
        report.given_fields = self.given_fields.names(self.run.pipeline);
        report.conclude(self.lacks_mode);
        let published = self.session.publish(&self.run.pipeline.schema, &self.sources(Pass::Data).files, report);
        result.and(published)
    }

    fn write_all(&mut self, report: &mut Report) -> Result<(), Error> {
        let result = self.passes(report);
        self.relation_spool = None;
        if let Some(chunks) = self.chunks.take() {
            chunks.discard(self.run);
        }
        result?;
        let (plan, refusal) = match self.request.prune.map(|limit| self.plan_prune(limit, report)).transpose() {
            Err(refusal @ Error::PruneRefused(_)) => (None, Err(refusal)),
            plan => (plan?, Ok(())),
        };
        if self.run.is_guarded {
            report.guards = self.check_guards(report, plan.as_ref().map_or(0, |plan| plan.keys.len() as u64))?;
        }
        if let Some(plan) = plan.filter(|_| report.guards.is_empty() || self.run.is_dry) {
            self.prune(plan, report)?;
        }
        report.guards.extend(self.check_approval(&report.counts).filter(|_| self.run.is_guarded));
        match refusal {
            Err(refusal) if !report.guards.is_empty() => {
                report.add_notice(refusal.to_string().replace(prune::REST_IS_STORED, ""))
            }
            refusal => refusal?,
        }
        Ok(())
    }

    fn passes(&mut self, report: &mut Report) -> Result<(), Error> {
        self.run.has_distinct_keys = self.has_distinct_keys()?;
        let PassEnd { committed, result } = self.pass(PassKind::first(self.request.pass), report)?;
        if self.request.pass.is_some() {
            return result;
        }
        // The whole records before a break in the file stay, and get their relations.
        if self.run.pipeline.has_relations() && matches!(result, Ok(()) | Err(Error::Source(_))) {
            let relations = self.pass(PassKind::Relations(Box::new(committed)), report)?;
            return relations.result.and(result);
        }
        // An earlier process may have come further.
        report.counts.add(&self.run.committed(Phase::Relations).unwrap_or_default().counts);
        result
    }

    fn pass(&mut self, kind: PassKind, report: &mut Report) -> Result<PassEnd, Error> {
        let started = Instant::now();
        let RunSetup { log, control, .. } = &*self.session.setup;
        let context = PassContext::new(self.run, kind, self.settings)?;
        let _logging = tracing::dispatcher::set_default(&log.dispatch(&context.settings));
        let id = self.run.pipeline.pass_id(context.pass);
        let PassSettings { validators, bulkers, mode, .. } = context.settings;
        if let Some(reason) = &context.order.one_bulker
            && self.settings.of(context.pass).bulkers > 1
        {
            report.add_notice(format!(
                "{id} has one bulker, in file order, because {reason}; `independent = true` overrides this"
            ));
        }
        let mode_text = if mode == DefaultMode::Unset { "no mode".into() } else { mode.mode().to_string() };
        tracing::info!("{id}: {mode_text}, validators: {validators}, bulkers: {bulkers}");

        let mut pass_report = PassReport { id: id.into(), validators, bulkers, ..PassReport::default() };
        let sources = self.sources(context.pass);
        let (home, settings) = (&control.engine.home, self.settings);
        let result = if let Some(chunks) = self.chunks_for(&context, &sources, report)? {
            pass_report.chunks = chunks.files.len();
            ChunkCoordinator { context: &context, chunks, settings, home, log }.run()
        } else {
            let runner = PassRunner::new(&context, home, log);
            let result = self.write(&runner, &sources, report);
            pass_report = pass_report.with_stages(runner.timer.stages());
            result
        };
        // Other workers have committed a part of a chunked pass.
        let committed =
            if pass_report.chunks > 0 { self.run.committed(context.kind.phase())? } else { context.state.committed() };
        self.add_summary(context.summary.into_inner(), report);
        self.lacks_mode |= committed.counts.invalid_modes > 0 || mode == DefaultMode::Invalid;
        report.counts.add(&committed.counts);
        report.passes.push(PassReport { seconds: seconds_since(started), ..pass_report });
        Ok(PassEnd { committed, result })
    }

    /// None unless workers are to share the pass.
    fn chunks_for(
        &mut self,
        context: &PassContext<'_>,
        sources: &Sources<'_>,
        report: &mut Report,
    ) -> Result<Option<&Chunks>, Error> {
        let RunSetup { log, control, .. } = &*self.session.setup;
        let is_shareable = control.assignment.is_some()
            && control.address().capabilities().concurrent_writers
            && !self.run.is_dry
            && !self.is_one_transaction();
        if !is_shareable || !self.run.pipeline.queue_options.is_chunked {
            return Ok(None);
        }
        if let Some(reason) = &context.order.one_bulker {
            let id = self.run.pipeline.pass_id(context.pass);
            report.add_notice(format!("{id} is not chunked, because {reason}; `independent = true` overrides this"));
            return Ok(None);
        }
        if self.chunks.is_none() {
            self.chunks = Chunks::partition(context, sources, log)?;
        }
        Ok(self.chunks.as_ref())
    }

    fn add_summary(&mut self, summary: InputSummary, report: &mut Report) {
        for notice in &summary.notices {
            report.add_notice(notice.text.clone());
            if notice.blocks_prune {
                self.left_out.get_or_insert_with(|| notice.text.clone());
            }
        }
        report.add_notices(&notices::renamed_fields(&summary, self.run.pipeline));
        report.add_notices(notices::repeated_keys(&summary.repeated_keys, &self.inputs.all).as_slice());
        let InputSummary { unread, without_mode, warnings, given_fields, headings, .. } = summary;
        report.headings.extend(headings);
        self.given_fields.merge(given_fields);
        report.unread.merge(&unread);
        report.counts.warnings += warnings.len() as i64;
        report.add_notices(&warnings);
        if without_mode > 0 {
            self.lacks_mode = true;
            report.add_notice(format!(
                "no mode is set, so {without_mode} records were omitted; choose one, as in --mode UPDATE, or set DefaultImportMode"
            ));
        }
    }

    fn sources(&self, pass: Pass) -> Sources<'a> {
        let limits = self.settings.of(pass).limits;
        let files = self.inputs.all.iter().map(|input| Source { input, pipeline: self.run.pipeline, limits }).collect();
        Sources { files, allow_empty: self.request.allow_empty }
    }
}
