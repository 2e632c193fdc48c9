//! Submits the files that appear in `src/PIPELINE/` and `src/PIPELINE/UNIT/`, and archives them.
//!
//! A file is first renamed, with its run's ticket in the name. So it is submitted once, whenever a worker dies.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use super::AppState;
use crate::common::{DEFAULT_UNIT, Error, FileContext};
use crate::engine::ImportRequest;

const INTERVAL: Duration = Duration::from_millis(250);
const FAULT_PAUSE: Duration = Duration::from_secs(30);
const TAKEN: &str = ".taken-";
/// What programs call a file while they write it.
const UNFINISHED: [&str; 6] = [".part", ".partial", ".filepart", ".tmp", ".crdownload", "~"];

pub struct DropFolder<'d> {
    state: &'d AppState,
    is_empty: AtomicBool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Dropped {
    modified: SystemTime,
    path: PathBuf,
    size: u64,
    pipeline: String,
    unit: String,
}

/// What is known of a file that has not changed.
#[derive(Clone, Copy)]
struct Watch {
    due: Instant,
    has_failed: bool,
}

impl<'d> DropFolder<'d> {
    pub fn new(state: &'d AppState) -> Self {
        Self { state, is_empty: false.into() }
    }

    /// Whether the last look found no file that could be taken.
    pub fn is_empty(&self) -> bool {
        self.is_empty.load(SeqCst)
    }

    pub fn watch(&self) {
        let (settling, mut watched) =
            (Duration::from_secs(self.state.engine.configuration.service.settle_seconds), BTreeMap::new());
        while !self.state.cancel_token.is_cancelled() {
            let watch = |file: Dropped| {
                (
                    file.clone(),
                    watched.get(&file).copied().unwrap_or(Watch { due: Instant::now() + settling, has_failed: false }),
                )
            };
            watched = self.files().into_iter().map(watch).collect();
            self.is_empty.store(watched.values().all(|watch| watch.has_failed), SeqCst);
            let mut being_written = None;
            for (file, watch) in watched.iter_mut().filter(|(_, watch)| watch.due <= Instant::now()) {
                let is_open = file
                    .path
                    .canonicalize()
                    .is_ok_and(|path| being_written.get_or_insert_with(open_for_writing).contains(&path));
                if let Some(Err(error)) = (!is_open && !self.state.cancel_token.is_cancelled()).then(|| self.take(file))
                {
                    tracing::warn!("{} stays where it is: {error}", file.path.display());
                    *watch = Watch { due: Instant::now() + FAULT_PAUSE, has_failed: true };
                }
            }
            std::thread::sleep(INTERVAL);
        }
    }

    fn files(&self) -> Vec<Dropped> {
        let mut found = Vec::new();
        for (pipeline, folder) in
            entries(&self.state.engine.home.drop_folder()).filter(|(name, _)| !name.starts_with('.'))
        {
            let units = entries(&folder).filter(|(name, path)| !name.starts_with('.') && !path.is_symlink());
            for (unit, folder) in units.chain([(DEFAULT_UNIT.into(), folder.clone())]) {
                for (_, path) in entries(&folder).filter(|(name, _)| is_meant(name)) {
                    // A link could lead to any file of this host.
                    let Some(metadata) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) else { continue };
                    let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
                    found.push(Dropped {
                        modified,
                        path,
                        size: metadata.len(),
                        pipeline: pipeline.clone(),
                        unit: unit.clone(),
                    });
                }
            }
        }
        found
    }

    fn take(&self, Dropped { path, pipeline, unit, size, modified }: &Dropped) -> Result<(), Error> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let request = ImportRequest {
            pipeline: crate::descriptor::named(pipeline, &self.state.engine.home)?.name,
            unit: unit.clone(),
            ..ImportRequest::default()
        };
        let mut submission = self.state.check_import(request, "drop folder", 0)?;
        let file = match File::open(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
            opened => opened.on_file("read", path)?,
        };
        let earlier = name
            .strip_prefix(TAKEN)
            .and_then(|rest| rest.split_once('-'))
            .and_then(|(idempotency_key, name)| Some((idempotency_key.parse().ok()?, name)));
        let (idempotency_key, name) = earlier.unwrap_or((submission.idempotency_key, &name));
        let taken = path.with_file_name(format!("{TAKEN}{idempotency_key}-{name}"));
        let is_same = |path: &Path| {
            let both = path.symlink_metadata().and_then(|named| Ok((named, file.metadata()?)));
            both.is_ok_and(|(named, open)| {
                named.ino() == open.ino() && (open.len(), open.modified().ok()) == (*size, Some(*modified))
            })
        };
        if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) || !is_same(path) || self.state.is_full()? {
            return Ok(());
        }
        fs::rename(path, &taken).on_file("rename", path)?;
        submission.idempotency_key = idempotency_key;
        // Asked once the file has been stored, and before it enters the queue.
        let changed = std::iter::from_fn(|| {
            (!is_same(&taken)).then(|| Err(Error::Precondition("it has changed, and has to settle again".into())))
        });
        let run = self.state.submit_import(submission, [Ok((name.to_owned(), &file))].into_iter().chain(changed))?;
        tracing::info!("{name} is run {run} of {pipeline}");
        let folder = self.state.engine.home.archive().join(pipeline);
        let archived = folder.join(format!("{run}-{name}"));
        // The archive may be on another file system.
        let moved = || {
            fs::rename(&taken, &archived).or_else(|_| fs::copy(&taken, &archived).and_then(|_| fs::remove_file(&taken)))
        };
        fs::create_dir_all(&folder).and_then(|()| moved()).on_file("write into", &folder)
    }
}

fn is_meant(name: &str) -> bool {
    name.starts_with(TAKEN) || !(name.starts_with(['.', '~']) || UNFINISHED.iter().any(|end| name.ends_with(end)))
}

fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| (entry.file_name().to_string_lossy().into(), entry.path()))
}

/// As far as Linux shows them to this user. The link of a descriptor has its access as its mode.
fn open_for_writing() -> BTreeSet<PathBuf> {
    let descriptors = entries(Path::new("/proc"))
        .filter(|(name, _)| name.parse::<u32>().is_ok())
        .flat_map(|(_, process)| entries(&process.join("fd")));
    let writes =
        |link: &PathBuf| link.symlink_metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o200 != 0);
    descriptors.map(|(_, link)| link).filter(writes).flat_map(fs::read_link).collect()
}
