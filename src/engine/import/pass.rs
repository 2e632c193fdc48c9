//! Wires the three stages together for one pass.

use std::sync::Arc;

use super::stages::Stages;
use crate::bulker::{self, Bulker, CommitOrder, Fetcher};
use crate::common::{Error, Home};
use crate::config::{DefaultMode, Log};
use crate::context::{
    KeyLog, PackedRecords, Parsed, PassContext, PassKind, RecordOrder, RoundRobinReceiver, RoundRobinSender, Spool,
    SpoolWriter, StageTimer, Validated, send_each,
};
use crate::parser::{self, Sources};
use crate::plan::Record;
use crate::validator::{self, SideOutputs};

/// The spool for the relation pass, and that pass's mode.
pub type RelationSpool<'a> = Option<(&'a SpoolWriter, DefaultMode)>;

pub struct PassRunner<'a> {
    pub context: &'a PassContext<'a>,
    pub home: &'a Home,
    pub log: &'a Log,
    pub timer: Arc<StageTimer>,
}

impl<'a> PassRunner<'a> {
    pub fn new(context: &'a PassContext<'a>, home: &'a Home, log: &'a Log) -> Self {
        Self { context, home, log, timer: Arc::default() }
    }

    /// Writes the records that `parse` sends.
    pub fn write<'p>(
        &self,
        order: CommitOrder,
        relations: RelationSpool<'_>,
        parse: impl FnOnce(RoundRobinSender<Parsed<'p>>) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let context = self.context;
        self.with_side_outputs(relations, |outputs| {
            self.with_bulkers(order, |bulk| {
                self.stages().run(
                    parse,
                    |input, bulkers| {
                        validator::run(context, input, outputs, |records, advance, budget| {
                            let packed = PackedRecords::pack(&records, context.run.pipeline)?;
                            Ok(validator::send_to_bulkers(context, &bulkers, packed, advance, budget))
                        })
                    },
                    bulk,
                )
            })
        })
    }

    /// Puts the files' records into a spool, and writes none. It stops early if the spool fails.
    pub fn spool(&self, sources: &Sources<'_>, spool: &SpoolWriter, relations: RelationSpool<'_>) -> Result<(), Error> {
        let Self { context, log, .. } = *self;
        self.with_side_outputs(relations, |outputs| {
            Stages { bulkers: 1, ..self.stages() }.run(
                |output| parser::run(context, sources, output),
                |input, output| {
                    validator::run(context, input, outputs, |records, advance, budget| {
                        let packed = PackedRecords::pack(&records, context.run.pipeline)?;
                        let permit = budget.acquire(packed.capacity());
                        Ok(send_each(&output, [(packed, advance, permit)]))
                    })
                },
                |input| {
                    for (packed, advance, _permit) in input {
                        if !spool.add(packed) {
                            break;
                        }
                        log.advance(advance.records, advance.bytes);
                    }
                    Ok(())
                },
            )
        })
    }

    pub fn write_spooled(&self, spool: &Spool) -> Result<(), Error> {
        let context @ PassContext { run, settings, .. } = self.context;
        // The data pass's spool lacks what was done before a resume.
        let done = if matches!(context.kind, PassKind::Data) { context.state.done_count() } else { 0 };
        let _bar = self.log.show_progress(run.pipeline.pass_id(context.pass), done + spool.count());
        self.log.advance(done, done);
        let order = if spool.order == RecordOrder::Key { CommitOrder::AsReceived } else { CommitOrder::ByKey };
        self.with_bulkers(order, |bulk| {
            self.stages().run(
                |mut output| {
                    spool.read(settings.batch_size, |records| {
                        run.cancel_token.check()?;
                        Ok(output.send_spooled(records))
                    })
                },
                |input, bulkers| {
                    validator::route(context, input, &bulkers);
                    Ok(())
                },
                bulk,
            )
        })
    }

    fn stages(&self) -> Stages {
        Stages { timer: self.timer.clone(), ..Stages::of(self.context) }
    }

    /// Gives `work` what each bulker thread does.
    fn with_bulkers<T>(
        &self,
        order: CommitOrder,
        work: impl FnOnce(&(dyn Fn(RoundRobinReceiver<Validated>) -> Result<(), Error> + Sync)) -> T,
    ) -> T {
        let Self { context, home, log, .. } = *self;
        let fetcher = Fetcher::new(&context.settings.assets, home.assets());
        let refused = context.refused();
        work(&|input| bulker::run(Bulker::new(context, fetcher.as_ref(), order), input, refused, log))
    }

    fn with_side_outputs(
        &self,
        relations: RelationSpool<'_>,
        work: impl FnOnce(SideOutputs<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let context = self.context;
        let key_log = matches!(context.kind, PassKind::Data).then(|| KeyLog::new(self.home.temp()));
        let result = work(SideOutputs { key_log: key_log.as_ref(), relations });
        let repeats = key_log.map(KeyLog::into_repeats).transpose();
        let merged = repeats.map(|repeats| context.summary.lock().repeated_keys.merge(repeats.unwrap_or_default()));
        result.and(merged)
    }
}

/// Gives each batch's records to a function instead of a bulker.
pub fn read(
    context: &PassContext<'_>,
    sources: &Sources<'_>,
    log: &Log,
    each: impl Fn(Vec<Record>) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    Stages { bulkers: 1, queue_size: 1, ..Stages::of(context) }.run(
        |output| parser::run(context, sources, output),
        |input, output| {
            validator::run(context, input, SideOutputs::default(), |records, advance, _| {
                Ok(send_each(&output, [(records, advance)]))
            })
        },
        |input| {
            for (records, advance) in input {
                each(records)?;
                log.advance(advance.records, advance.bytes);
            }
            Ok(())
        },
    )
}
