//! The ways in which one process takes a pass's records to the bulkers: from the files, or through a spool.
//!
//! A spool only saves time. Where one fails, the pass reads the files instead.

use super::Import;
use super::pass::PassRunner;
use super::sorting::{self, Sorting};
use crate::bulker::CommitOrder;
use crate::common::Error;
use crate::context::{InputSummary, PassKind, RecordOrder, Spool, SpoolWriter};
use crate::db::WriteOrder;
use crate::descriptor::Pass;
use crate::ledger::Report;
use crate::parser::{self, Sources};

struct Sorted {
    spool: Spool,
    /// Fails where a break in the files has ended the spool.
    read: Result<(), Error>,
}

impl Import<'_> {
    pub(super) fn write(
        &mut self,
        runner: &PassRunner<'_>,
        sources: &Sources<'_>,
        report: &mut Report,
    ) -> Result<(), Error> {
        if let Some(spool) = self.relation_spool.take() {
            return runner.write_spooled(&spool);
        }
        let context = runner.context;
        let sorting = Sorting::choose(context, sources)?;
        if sorting == Sorting::WholePass
            && let Some(Sorted { spool, read }) = self.sort(runner, sources, report)?
        {
            return runner.write_spooled(&spool).and(read);
        }
        let _bar = runner.log.show_progress(self.run.pipeline.pass_id(context.pass), sources.size());
        let relations = self.start_relation_spool(runner, RecordOrder::File);
        let with_mode = relations.as_ref().map(|spool| (spool, self.settings.mode_after_data()));
        let order = if sorting == Sorting::None { CommitOrder::AsReceived } else { CommitOrder::ByKey };
        let result = runner.write(order, with_mode, |output| parser::run(context, sources, output));
        self.finish_relation_spool(relations, report);
        result
    }

    /// None if the spool has failed.
    fn sort(
        &mut self,
        runner: &PassRunner<'_>,
        sources: &Sources<'_>,
        report: &mut Report,
    ) -> Result<Option<Sorted>, Error> {
        let PassRunner { context, home, log, .. } = *runner;
        let id = self.run.pipeline.pass_id(context.pass);
        tracing::info!("{id}: sorting by key");
        let _bar = log.show_progress("Sorting", sources.size());
        let spool = SpoolWriter::new(RecordOrder::Key, &context.settings, home.temp());
        let relations = self.start_relation_spool(runner, RecordOrder::Key);
        let read =
            runner.spool(sources, &spool, relations.as_ref().map(|spool| (spool, self.settings.mode_after_data())));
        match (read, spool.finish()) {
            (read @ (Ok(()) | Err(Error::Source(_))), Ok(spool)) => {
                self.finish_relation_spool(relations, report);
                Ok(Some(Sorted { spool, read }))
            }
            (Ok(()) | Err(Error::Source(_)), Err(cause)) | (Err(cause @ Error::File { .. }), _) => {
                report.add_notice(format!("{id} is not sorted by key, and so may take longer: {cause}"));
                *context.summary.lock() = InputSummary::default();
                Ok(None)
            }
            (Err(error), _) => Err(error),
        }
    }

    /// None unless a relation pass follows. It meets the rows in the order of the data pass, if it may.
    fn start_relation_spool(&self, runner: &PassRunner<'_>, data_order: RecordOrder) -> Option<SpoolWriter> {
        let pipeline = self.run.pipeline;
        if !matches!(runner.context.kind, PassKind::Data) || self.request.pass.is_some() || !pipeline.has_relations() {
            return None;
        }
        let settings = self.settings.of(Pass::Relations);
        let may_sort =
            sorting::is_allowed(&WriteOrder::new(pipeline, Pass::Relations, self.run.has_distinct_keys), settings);
        let order = if may_sort { data_order } else { RecordOrder::File };
        Some(SpoolWriter::new(order, settings, runner.home.temp()))
    }

    fn finish_relation_spool(&mut self, spool: Option<SpoolWriter>, report: &mut Report) {
        match spool.map(SpoolWriter::finish).transpose() {
            Ok(spool) => self.relation_spool = spool,
            Err(cause) => {
                let id = self.run.pipeline.pass_id(Pass::Relations);
                report.add_notice(format!("{id} reads the files again, and so takes longer: {cause}"));
            }
        }
    }
}
