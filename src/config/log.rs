//! What a run shows while it works: log lines on standard error and in its file, and a progress bar on a terminal.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing::field::Field;
use tracing::{Dispatch, Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::PassSettings;
use crate::common::{Error, FileContext, ProgressCell, printable};

/// The target of events that the command shows in its own way.
pub const FILE_ONLY: &str = "file";

#[derive(Clone)]
pub struct Log {
    file: Option<Arc<File>>,
    /// Draws nothing unless standard error is a terminal.
    bar: ProgressBar,
    progress_cell: ProgressCell,
    /// Whether the run has standard error to itself.
    is_foreground: bool,
}

impl Log {
    pub fn create(path: Option<&Path>, progress_cell: &ProgressCell, is_foreground: bool) -> Result<Self, Error> {
        let open = |path| File::options().create(true).append(true).open(path).on_file("create", path);
        let file = path.map(open).transpose()?.map(Arc::new);
        let style = ProgressStyle::with_template("{prefix} [{bar:24}] {percent:>3}%  {msg}  {eta} left");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        let bar = ProgressBar::hidden().with_style(style);
        Ok(Self { file, bar, progress_cell: progress_cell.clone(), is_foreground })
    }

    /// The same log, for work whose progress is not the run's.
    pub fn without_progress(&self) -> Self {
        Self { bar: ProgressBar::hidden(), progress_cell: ProgressCell::default(), ..self.clone() }
    }

    /// Where the threads of a pass send their events.
    pub fn dispatch(&self, settings: &PassSettings) -> Dispatch {
        let layer = LogLayer { log: self.clone(), facility: settings.log_facility.clone() };
        Dispatch::new(tracing_subscriber::registry().with(layer).with(settings.log_level))
    }

    /// Shows the bar until the guard is dropped.
    pub fn show_progress(&self, pass: &str, bytes: u64) -> impl Drop + use<'_> {
        struct BarGuard<'a>(&'a ProgressBar);
        impl Drop for BarGuard<'_> {
            fn drop(&mut self) {
                self.0.finish_and_clear();
            }
        }
        self.progress_cell.begin(pass);
        self.bar.reset();
        self.bar.set_length(bytes);
        self.bar.set_prefix(pass.to_owned());
        if self.is_foreground {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.advance(0, 0);
        if !self.bar.is_hidden() {
            self.bar.enable_steady_tick(Duration::from_millis(200));
        }
        BarGuard(&self.bar)
    }

    pub fn records(&self) -> u64 {
        self.progress_cell.read().map_or(0, |progress| progress.records)
    }

    pub fn advance(&self, records: u64, bytes: u64) {
        self.bar.inc(bytes);
        let fraction = self.bar.position() as f64 / self.bar.length().unwrap_or(0).max(1) as f64;
        let total = self.progress_cell.advance(records, fraction);
        let rate = total as f64 / self.bar.elapsed().as_secs_f64().max(0.001);
        self.bar.set_message(format!("{} records  {}/s", HumanCount(total), HumanCount(rate as u64)));
    }
}

struct LogLayer {
    log: Log,
    facility: String,
}

impl<S: Subscriber> Layer<S> for LogLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| _ = write!(message, "{value:?}"));
        let message = printable(&message);
        let level = event.metadata().level();
        let facility = &self.facility;
        if let Some(mut file) = self.log.file.as_deref() {
            let now = jiff::Timestamp::now();
            let thread = std::thread::current();
            let line = format!("{now:.3} {level:<5} {facility} [{}] {message}\n", thread.name().unwrap_or_default());
            // A log that cannot be written is no reason to stop a load.
            let _ = file.write_all(line.as_bytes());
        }
        if self.log.is_foreground && event.metadata().target() != FILE_ONLY {
            let _ = self.log.bar.suspend(|| writeln!(std::io::stderr(), "{level:<5} {facility}: {message}"));
        }
    }
}
