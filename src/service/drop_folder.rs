//! Submits the files that appear in `src/PIPELINE/` and `src/PIPELINE/UNIT/`, and archives them.
//!
//! A file is first renamed, with its idempotency key in the name. So it is submitted once, whenever a worker dies.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use super::AppState;
use super::submission::Submission;
use crate::common::{DEFAULT_UNIT, Error, FileContext};
use crate::engine::ImportRequest;
use crate::ledger::Report;
use crate::transfer::local::{files_open_for_writing, list};
use crate::transfer::without_partial_suffix;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_DELAY: Duration = Duration::from_secs(30);
const USER: &str = "drop folder";
const TAKEN_PREFIX: &str = ".taken-";

pub struct DropFolder<'a> {
    state: &'a AppState,
    is_empty: AtomicBool,
}

/// One that has changed counts as another. The oldest sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DroppedFile {
    modified: SystemTime,
    path: PathBuf,
    size: u64,
    pipeline: String,
    unit: String,
}

#[derive(Clone, Copy)]
struct Schedule {
    due: Instant,
    has_failed: bool,
}

impl<'a> DropFolder<'a> {
    pub fn new(state: &'a AppState) -> Self {
        Self { state, is_empty: false.into() }
    }

    /// Whether the last scan found no file that could be taken.
    pub fn is_empty(&self) -> bool {
        self.is_empty.load(SeqCst)
    }

    pub fn run(&self) {
        let AppState { engine, cancel_token, .. } = self.state;
        let settle_time = Duration::from_secs(engine.configuration.service.settle_seconds);
        let mut schedules = BTreeMap::new();
        while !cancel_token.is_cancelled() {
            let earlier = std::mem::take(&mut schedules);
            for file in scan(&engine.home.drop_folder()) {
                let fresh = Schedule { due: Instant::now() + settle_time, has_failed: false };
                let schedule = earlier.get(&file).copied().unwrap_or(fresh);
                schedules.insert(file, schedule);
            }
            self.is_empty.store(schedules.values().all(|schedule| schedule.has_failed), SeqCst);
            let being_written = LazyCell::new(files_open_for_writing);
            let now = Instant::now();
            let due = schedules.iter().filter(|(_, schedule)| schedule.due <= now);
            let active: BTreeSet<String> = due.map(|(file, _)| file.pipeline.clone()).collect();
            // What has kept an older file back may be mended by now, and a newer one must not overtake it.
            let is_due =
                |file: &DroppedFile, it: &Schedule| it.due <= now || (it.has_failed && active.contains(&file.pipeline));
            for (file, schedule) in schedules.iter_mut().filter(|(file, schedule)| is_due(file, schedule)) {
                if self.state.is_queue_full().unwrap_or(false) {
                    break;
                }
                let is_open = file.path.canonicalize().is_ok_and(|path| being_written.contains(&path));
                if is_open || cancel_token.is_cancelled() {
                    continue;
                }
                if let Err(error) = self.take(file) {
                    tracing::warn!("{} stays where it is: {error}", file.path.display());
                    *schedule = Schedule { due: Instant::now() + RETRY_DELAY, has_failed: true };
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn check(&self, DroppedFile { pipeline, unit, .. }: &DroppedFile) -> Result<Submission, Error> {
        let descriptor = self.state.engine.catalog().named(pipeline)?;
        let request = ImportRequest { pipeline: descriptor.name, unit: unit.clone(), ..ImportRequest::default() };
        self.state.check_import(request, USER, 0)
    }

    /// Lists a failed run, once for each file and cause.
    fn enter_unstarted(&self, dropped: &DroppedFile, error: &Error) -> Result<(), Error> {
        let DroppedFile { modified, path, pipeline, unit, .. } = dropped;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let cause = format!("{error}\nThe file stays in the drop folder, and is taken once that is mended");
        let mut report =
            Report { user: USER.into(), error: Some(cause), ..Report::new(pipeline, unit, vec![name.into()]) };
        report.fail(error);
        Ok(self.state.enter_unstarted(&report, &[USER, &format!("{path:?} {modified:?} {error}")])?)
    }

    fn take(&self, dropped: &DroppedFile) -> Result<(), Error> {
        let DroppedFile { path, pipeline, .. } = dropped;
        let home = &self.state.engine.home;
        let fail = |error: Error| self.enter_unstarted(dropped, &error).err().unwrap_or(error);
        let mut submission = self.check(dropped).map_err(fail)?;
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened.on_file("read", path).map_err(fail)?,
        };
        let lock = file.try_lock();
        if matches!(lock, Err(TryLockError::WouldBlock)) || !dropped.is_at(path, &file) {
            return Ok(());
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (idempotency_key, name) = parse_taken(&name).unwrap_or((submission.idempotency_key, &name));
        submission.idempotency_key = idempotency_key;
        let taken = path.with_file_name(format!("{TAKEN_PREFIX}{idempotency_key}-{name}"));
        match fs::rename(path, &taken) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            renamed => renamed.on_file("rename", path).map_err(fail)?,
        }
        // This is checked once the file has been stored, and before it enters the queue.
        let changed = || Err(Error::Precondition("it has changed, and has to settle again".into()));
        let recheck = std::iter::from_fn(|| (!dropped.is_at(&taken, &file)).then(changed));
        let run = self.state.submit_import(submission, [Ok((name.to_owned(), &file))].into_iter().chain(recheck))?;
        tracing::info!("{name} is run {run} of {pipeline}");
        let folder = home.archive().join(pipeline);
        fs::create_dir_all(&folder).on_file("write into", &folder)?;
        move_file(&taken, &folder.join(format!("{run}-{name}"))).on_file("write into", &folder)
    }
}

impl DroppedFile {
    /// Whether the path names the open file, and that is still as it was scanned.
    fn is_at(&self, path: &Path, file: &File) -> bool {
        let Ok(named) = path.symlink_metadata() else { return false };
        let Ok(open) = file.metadata() else { return false };
        named.ino() == open.ino() && open.len() == self.size && open.modified().ok() == Some(self.modified)
    }
}

fn scan(root: &Path) -> Vec<DroppedFile> {
    let mut files = Vec::new();
    for (pipeline, folder) in list(root).filter(|(name, _)| !name.starts_with('.')) {
        let units = list(&folder).filter(|(name, path)| !name.starts_with('.') && !path.is_symlink());
        for (unit, folder) in units.chain([(DEFAULT_UNIT.into(), folder.clone())]) {
            for (_, path) in list(&folder).filter(|(name, _)| is_input(name)) {
                // A link could lead to any file of this host.
                let Some(metadata) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) else { continue };
                let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
                let size = metadata.len();
                files.push(DroppedFile { modified, path, size, pipeline: pipeline.clone(), unit: unit.clone() });
            }
        }
    }
    files
}

fn is_input(name: &str) -> bool {
    let is_partial = without_partial_suffix(name).is_some();
    name.starts_with(TAKEN_PREFIX) || !(name.starts_with(['.', '~']) || is_partial)
}

/// The idempotency key and the original name of a file that a worker has renamed.
fn parse_taken(name: &str) -> Option<(i64, &str)> {
    let (idempotency_key, original) = name.strip_prefix(TAKEN_PREFIX)?.split_once('-')?;
    Some((idempotency_key.parse().ok()?, original))
}

/// Also to another file system.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to).or_else(|_| {
        fs::copy(from, to)?;
        fs::remove_file(from)
    })
}
