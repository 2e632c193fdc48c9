//! SQLite's lock registry: a folder beside the database, with a locked file for each holder.
//!
//! It cannot be a table, since a long transaction of one run would keep all others from even looking.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::common::{Claim, Error, FileContext, HolderId};
use crate::db::backend::{Admission, LockRegistry};

const HOLDER: &str = "holder";
const CANCEL: &str = "cancel";

pub struct LockFolder {
    pub path: PathBuf,
    /// The own holder's file, which stays locked while it is open.
    own: Option<(PathBuf, File)>,
}

#[derive(Default)]
struct Listing {
    alive: Vec<String>,
    dead: Vec<PathBuf>,
}

impl LockFolder {
    pub fn beside(database: &Path) -> Self {
        let mut path = database.canonicalize().unwrap_or_else(|_| database.into()).into_os_string();
        path.push("-locks");
        Self { path: path.into(), own: None }
    }

    /// Keeps others from reading or changing the folder while the result is open.
    fn lock(&self) -> io::Result<File> {
        let folder = File::open(&self.path)?;
        folder.lock()?;
        Ok(folder)
    }

    fn file(&self, holder: HolderId, extension: &str) -> PathBuf {
        self.path.join(format!("{holder}.{extension}"))
    }

    fn list(&self) -> io::Result<Listing> {
        let mut listing = Listing::default();
        for entry in fs::read_dir(&self.path)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == HOLDER) {
                match File::open(&path)?.try_lock_shared() {
                    Ok(()) => listing.dead.push(path),
                    Err(TryLockError::WouldBlock) => listing.alive.push(fs::read_to_string(&path)?),
                    Err(TryLockError::Error(error)) => return Err(error),
                }
            }
        }
        Ok(listing)
    }

    fn put(&mut self, holder: HolderId, entry: &str) -> io::Result<()> {
        let path = self.file(holder, HOLDER);
        fs::write(&path, entry)?;
        if self.own.is_none() {
            let file = File::open(&path)?;
            file.lock()?;
            self.own = Some((path, file));
        }
        Ok(())
    }
}

impl LockRegistry for LockFolder {
    fn holders(&mut self) -> Result<Vec<String>, Error> {
        let _guard = match self.lock() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            guard => guard.on_file("read", &self.path)?,
        };
        Ok(self.list().on_file("read", &self.path)?.alive)
    }

    fn enter(&mut self, holder: HolderId, entry: &str, _: &[Claim], admit: Admission<'_>) -> Result<(), Error> {
        let created = fs::create_dir(&self.path);
        if !self.path.is_dir() {
            created.on_file("create", &self.path)?;
        }
        let _guard = self.lock().on_file("create", &self.path)?;
        let Listing { alive, dead } = self.list().on_file("read", &self.path)?;
        for path in dead {
            remove_holder(&path);
        }
        admit(&alive)?;
        self.put(holder, entry).on_file("write into", &self.path)
    }

    fn request_cancel(&mut self, holder: HolderId) -> Result<(), Error> {
        let _guard = self.lock().on_file("read", &self.path)?;
        if self.file(holder, HOLDER).exists() {
            File::create(self.file(holder, CANCEL)).on_file("write into", &self.path)?;
        }
        Ok(())
    }

    fn is_cancel_requested(&mut self, holder: HolderId) -> Result<bool, Error> {
        Ok(self.file(holder, CANCEL).exists())
    }

    /// No transaction waits for longer than the busy timeout.
    fn interrupt(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

impl Drop for LockFolder {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.own {
            let _guard = self.lock();
            remove_holder(path);
        }
    }
}

/// A file that stays does no harm: it is not locked.
fn remove_holder(path: &Path) {
    let _ = fs::remove_file(path);
    let _ = fs::remove_file(path.with_extension(CANCEL));
}
