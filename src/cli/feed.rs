use clap::{Args, Subcommand};

use super::args::GlobalArgs;
use super::foreground::cancel_on_signals;
use super::output::{Exit, print, print_json, print_table, remark};
use crate::common::{Error, host, printable};
use crate::engine::feed::{self, FeedOptions, FeedSession, FeedView, StepCheck, Trigger};
use crate::engine::{Engine, Handle, RunControl};
use crate::ledger::feeds::StepStatus;

/// Lists, checks and runs the feeds in the home's config/feeds
#[derive(Args)]
#[command(after_help = "Example: impex feed run acme")]
pub struct Feed {
    #[command(subcommand)]
    action: Action,
    /// Prints JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Shows each feed's last result and next time
    #[command(after_help = "Example: impex feed list")]
    List,
    /// Tries a feed's pipelines, addresses and credentials, and writes nothing
    #[command(after_help = "Example: impex feed check acme")]
    Check { name: String },
    /// Takes a feed's steps now, and exits as the worst of them does
    #[command(after_help = "Example: impex feed run acme --json")]
    Run {
        name: String,
        /// Takes all files for new, and exports again
        #[arg(long)]
        force: bool,
        /// Goes on without the files of a run that has failed
        #[arg(long, conflicts_with = "force")]
        skip_failed: bool,
        /// Waits while the feed is running elsewhere, instead of failing
        #[arg(long)]
        wait: bool,
    },
}

impl Feed {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let engine = &global.engine()?;
        let find = |name: &str| match feed::Feed::find(&engine.home, name)? {
            feed if global.unit.as_ref().is_none_or(|unit| feed.is_within(unit)) => Ok(feed),
            _ => Err(Error::Usage(format!("the feed `{name}` names its own unit; leave out --unit"))),
        };
        match &self.action {
            Action::List => self.list(feed::list(engine, global.unit.as_deref())?),
            Action::Check { name } => self.check(&find(name)?, engine),
            Action::Run { name, force, skip_failed, wait } => {
                let options = FeedOptions { is_forced: *force, skips_failed: *skip_failed };
                self.run(&find(name)?, engine, &Trigger::Person { user: host::user(), options }, *wait)
            }
        }
    }

    fn list(&self, views: Vec<FeedView>) -> Result<Exit, Error> {
        if self.json {
            return print_json(&views).map(Exit::from);
        }
        print_table("feed unit schedule last ended next note", views.iter().map(row))?;
        for view in &views {
            if let Some(error) = view.error.as_ref().or(view.last.as_ref().and_then(|last| last.error.as_ref())) {
                remark(&printable(&view.name), &printable(error));
            }
        }
        Ok(Exit::SUCCESS)
    }

    fn check(&self, feed: &feed::Feed, engine: &Engine) -> Result<Exit, Error> {
        let steps = feed::check(feed, engine, &cancel_on_signals()?)?;
        if self.json {
            print_json(&serde_json::json!({ "feed": feed.name, "steps": steps }))?;
        }
        for StepCheck { name, address, found, error, warnings } in &steps {
            warnings.iter().for_each(|warning| remark("warning", &printable(warning)));
            error.iter().for_each(|error| remark("error", &printable(error)));
            if let Some(found) = found.as_ref().filter(|_| !self.json) {
                print(&(printable(&format!("{name}: {address}: {found}")) + "\n"))?;
            }
        }
        Ok(if steps.iter().any(|step| step.error.is_some()) { Exit::FAILED } else { Exit::SUCCESS })
    }

    fn run(&self, feed: &feed::Feed, engine: &Engine, trigger: &Trigger, waits: bool) -> Result<Exit, Error> {
        feed::check_pipelines(feed, engine)?;
        let handle = Handle { cancel_token: cancel_on_signals()?, ..Handle::default() };
        let control = RunControl { waits, is_foreground: true, ..RunControl::new(engine, &handle) };
        let report = feed::run(&FeedSession::lock(feed, feed.holder(), &control)?, trigger)?;
        if self.json { print_json(&report) } else { print(&report.to_string()) }?;
        for run in report.steps.iter().flat_map(|step| &step.reports) {
            run.undelivered.iter().for_each(|cause| remark("warning", cause));
            Exit::of(run);
        }
        Ok(match report.status {
            StepStatus::Skipped | StepStatus::Success => Exit::SUCCESS,
            StepStatus::Partial => Exit::PARTIAL,
            StepStatus::Held => Exit::HELD,
            StepStatus::Failed => Exit::after(&Error::Precondition(report.error().cloned().unwrap_or_default())),
            StepStatus::Cancelled => Exit::CANCELLED,
        })
    }
}

fn row(view: &FeedView) -> Vec<String> {
    let flags = [("running", view.running), ("late", view.late), ("cannot be read", view.error.is_some())];
    let note: Vec<&str> = flags.into_iter().filter_map(|(word, holds)| holds.then_some(word)).collect();
    let last = view.last.as_ref();
    let cells = [
        view.unit.clone(),
        view.schedule.clone(),
        last.map(|last| last.status.to_string()),
        last.map(|last| last.ended.clone()),
        view.next.clone(),
    ];
    let cells = cells.map(|cell| cell.unwrap_or("-".into()));
    [view.name.clone()].into_iter().chain(cells).chain([note.join(", ")]).collect()
}
