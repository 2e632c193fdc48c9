//! Carries out a run: set-up, the data pass, the relation pass, and the report.

mod budget;
mod pass;
mod prepare;
mod setup;
mod stages;

use std::path::Path;
use std::time::Instant;

use crate::assets::Fetcher;
use crate::bulk::{Books, Totals, Work};
use crate::descriptor::{Pass, Pipeline};
use crate::error::Error;

use crate::ledger;
use crate::log::{FILE_ONLY, Log};
use crate::report::{Findings, PassReport, Report, Status, seconds_since};
use crate::schema::Order;
use crate::settings::{DefaultMode, PassSettings, Settings};
use crate::source::{Input, Source};

use budget::Budget;
use pass::{Notes, PassRun};
use prepare::Prepared;
use setup::Setup;

pub use prepare::Request;
pub use setup::preview;

/// There is a report whatever happens, and its counts are those of what has been committed.
pub fn run(request: &Request) -> (Report, Result<(), Error>) {
    let mut report = Report::new(
        &request.pipeline,
        &request.unit,
        request.files.iter().map(|file| file.display().to_string()).collect(),
    );
    report.dry_run = request.dry_run;
    let result = Run::start(request, &mut report);
    result.as_ref().err().into_iter().for_each(|error| report.fail(error));
    (report, result)
}

struct Run<'a> {
    request: &'a Request,
    pipeline: &'a Pipeline,
    settings: &'a Settings,
    setup: &'a Setup,
    inputs: &'a [Input],
    log: &'a Log,
    folder: &'a Path,
    started: Instant,
    /// Whether records were omitted for want of a valid mode.
    lacks_mode: bool,
}

impl Run<'_> {
    fn start(request: &Request, report: &mut Report) -> Result<(), Error> {
        let Request { home, address, .. } = request;
        let started = Instant::now();
        let Prepared { mut pipeline, settings, inputs, warnings } = request.prepare(report)?;
        let first = settings.of(request.pass.unwrap_or(Pass::Data));
        report.dry_run |= first.mode.omits_all();

        let folder = home.new_run_folder(&pipeline.name)?;
        let log = Log::create(report.files.log.insert(folder.join("run.log")))?;
        let _logging = tracing::dispatcher::set_default(&log.dispatch(first));
        report.counts.warnings = warnings.len() as i64;
        warnings.into_iter().for_each(|warning| report.notice(warning));
        let setup = match report.dry_run {
            true => Setup::dry(&mut pipeline, address, &home.temp()),
            false => Setup::real(&mut pipeline, address, report),
        };
        let result = setup.and_then(|setup| {
            let (pipeline, settings, setup, inputs, log, folder) =
                (&pipeline, &settings, &setup, &*inputs, &log, &*folder);
            Run { request, pipeline, settings, setup, inputs, log, folder, started, lacks_mode: false }
                .carry_out(report)
        });
        result.inspect_err(|error| tracing::error!(target: FILE_ONLY, "{error}"))
    }

    fn carry_out(mut self, report: &mut Report) -> Result<(), Error> {
        let Setup { database, schema, run, .. } = self.setup;
        report.run = Some(*run).filter(|_| !report.dry_run);
        let kind = report.run.map_or_else(|| "dry run".into(), |run| format!("run {run}"));
        tracing::info!("{kind} of {} into {}, unit {}", report.pipeline, self.request.address, report.unit);
        schema.notices.iter().for_each(|notice| report.notice(notice.clone()));
        for table in &self.pipeline.tables {
            report.counts.table(&table.into);
            table.scoring.counters.iter().for_each(|(name, _)| report.counts.scorecard.counters.add(name, 0));
        }
        let mut result = self.passes(report);
        if report.counts.has_errors() || report.counts.warnings > 0 {
            let sources = self.sources(Pass::Data);
            let written =
                Findings { database, run: *run, sources: &sources, folder: self.folder }.write(&mut report.files);
            result = result.and(written);
        }
        report.unread.ignore(&self.pipeline.source.ignore);
        report.status = if report.counts.has_errors() || self.lacks_mode { Status::Partial } else { Status::Success };
        result.as_ref().err().into_iter().for_each(|error| report.fail(error));
        report.seconds = seconds_since(self.started);
        let counts = report.counts.records.named().into_iter().map(|(name, count)| format!("{count} {name}"));
        tracing::info!(target: FILE_ONLY, "{}: {}", report.status, counts.collect::<Vec<_>>().join(", "));
        let entered = database.transaction(|store| {
            ledger::deletions::clear(&mut store.connection, *run)?;
            ledger::runs::finish(&mut store.connection, *run, report)
        });
        result.and(entered.map_err(Error::from))
    }

    fn passes(&mut self, report: &mut Report) -> Result<(), Error> {
        if let Some(pass) = self.request.pass {
            return self.pass(pass, None, report).1;
        }
        let (totals, result) = self.pass(Pass::Data, None, report);
        // The whole records before a break in the file stay, and get their relations.
        if self.pipeline.has_relations() && matches!(result, Ok(()) | Err(Error::Source(_))) {
            return self.pass(Pass::Relations, Some(totals), report).1.and(result);
        }
        result
    }

    fn pass(&mut self, pass: Pass, data_pass: Option<Totals>, report: &mut Report) -> (Totals, Result<(), Error>) {
        let (pipeline, Setup { database, reader, schema, run, .. }, started) =
            (self.pipeline, self.setup, Instant::now());
        let mut settings: PassSettings = self.settings.of(pass).clone();
        if settings.mode == DefaultMode::Unset && data_pass.is_some() {
            settings.mode = self.settings.of(Pass::Data).mode;
        }
        let _logging = tracing::dispatcher::set_default(&self.log.dispatch(&settings));
        let (id, order, books) = (pipeline.pass_id(pass), Order::of(schema, pipeline, pass), Books::after(data_pass));
        if let Some(reason) = order.one_bulker.as_ref().filter(|_| settings.bulkers > 1) {
            report.notice(format!(
                "{id} has one bulker, in file order, because {reason}; `independent = true` overrides this"
            ));
            settings.bulkers = 1;
        }
        let PassSettings { validators, bulkers, mode, .. } = settings;
        let mode_text = if mode == DefaultMode::Unset { "no mode".into() } else { mode.mode().to_string() };
        tracing::info!("{id}: {mode_text}, validators: {validators}, bulkers: {bulkers}");
        let fetcher = Fetcher::new(&settings.assets, self.request.home.assets()).filter(|_| !report.dry_run);
        let pass_run = PassRun {
            work: Work {
                pipeline,
                schema,
                pass,
                order: &order,
                settings: &settings,
                database,
                run: *run,
                books: &books,
                fetcher: fetcher.as_ref(),
                is_dry: report.dry_run,
            },
            sources: &self.sources(pass),
            reader: reader.as_ref(),
            log: self.log,
            allow_empty: self.request.allow_empty,
            bulkers,
            budget: Budget::new(settings.buffer_bytes),
            notes: Default::default(),
        };
        let result = pass_run.run(&report.run.map_or_else(|| "dry".into(), |run| format!("run{run}")));
        let Notes { unread, without_mode, warnings } = pass_run.notes.into_inner().unwrap_or_default();
        report.unread.merge(&unread);
        report.counts.warnings += warnings.len() as i64;
        warnings.into_iter().for_each(|warning| report.notice(warning));
        if without_mode > 0 {
            report.notice(format!(
                "no mode is set, so {without_mode} records were omitted; choose one, as in --mode UPDATE"
            ));
        }
        let totals = books.close();
        self.lacks_mode |= without_mode > 0 || totals.saw_invalid_mode || mode == DefaultMode::Invalid;
        report.counts.add(&totals.counts);
        report.passes.push(PassReport { id: id.into(), validators, bulkers, seconds: seconds_since(started) });
        (totals, result)
    }
}

impl<'a> Run<'a> {
    fn sources(&self, pass: Pass) -> Vec<Source<'a>> {
        let (pipeline, max_record_bytes) = (self.pipeline, self.settings.of(pass).max_record_bytes);
        self.inputs.iter().map(|input| Source { input, pipeline, max_record_bytes }).collect()
    }
}
