//! SQLite's registry: a folder beside the database, with a locked file for each holder.
//!
//! It cannot be a table, since a long transaction of one run would keep all others from even looking.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{Admission, Holder, Registry};
use crate::common::{Error, FileContext};
use crate::ledger::HolderId;

const HOLDER: &str = "holder";
const CANCEL: &str = "cancel";

pub struct Folder {
    path: PathBuf,
    /// The own holder's file, which stays locked while it is open.
    own: Option<(PathBuf, File)>,
}

impl Folder {
    pub fn beside(database: &Path) -> Self {
        Self { path: crate::db::locks_folder(database), own: None }
    }

    /// Keeps others from reading or changing the folder while the result is open.
    fn guard(&self) -> io::Result<File> {
        File::open(&self.path).and_then(|folder| folder.lock().map(|()| folder))
    }

    fn file(&self, token: HolderId, extension: &str) -> PathBuf {
        self.path.join(format!("{token}.{extension}"))
    }

    /// The living holders, and the files of the dead.
    fn read(&self) -> io::Result<(Vec<Holder>, Vec<PathBuf>)> {
        let (mut alive, mut dead) = (Vec::new(), Vec::new());
        for entry in fs::read_dir(&self.path)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == HOLDER) {
                match File::open(&path)?.try_lock_shared() {
                    Ok(()) => dead.push(path),
                    Err(TryLockError::WouldBlock) => alive.push(serde_json::from_slice(&fs::read(&path)?)?),
                    Err(TryLockError::Error(error)) => return Err(error),
                }
            }
        }
        Ok((alive, dead))
    }

    fn put(&mut self, holder: &Holder) -> io::Result<()> {
        let path = self.file(holder.token, HOLDER);
        fs::write(&path, serde_json::to_vec(holder)?)?;
        if self.own.is_none() {
            let file = File::open(&path)?;
            file.lock()?;
            self.own = Some((path, file));
        }
        Ok(())
    }
}

impl Registry for Folder {
    fn holders(&mut self) -> Result<Vec<Holder>, Error> {
        match self.guard() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            guard => guard.and_then(|_guard| self.read()).map(|(alive, _)| alive).on_file("read", &self.path),
        }
    }

    fn enter(&mut self, holder: &Holder, admit: Admission<'_>) -> Result<(), Error> {
        let created = fs::create_dir(&self.path).or_else(|error| if self.path.is_dir() { Ok(()) } else { Err(error) });
        let _guard = created.and_then(|()| self.guard()).on_file("create", &self.path)?;
        let (alive, dead) = self.read().on_file("read", &self.path)?;
        dead.iter().for_each(|path| forget(path));
        admit(&alive)?;
        self.put(holder).on_file("write into", &self.path)
    }

    fn ask_to_cancel(&mut self, token: HolderId) -> Result<(), Error> {
        let _guard = self.guard().on_file("read", &self.path)?;
        let is_there = self.file(token, HOLDER).exists();
        is_there.then(|| File::create(self.file(token, CANCEL))).transpose().map(drop).on_file("write into", &self.path)
    }

    fn is_asked_to_cancel(&mut self, token: HolderId) -> Result<bool, Error> {
        Ok(self.file(token, CANCEL).exists())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.own {
            let _guard = self.guard();
            forget(path);
        }
    }
}

/// A file that stays does no harm: it is not locked.
fn forget(holder: &Path) {
    let _ = [holder, &holder.with_extension(CANCEL)].map(fs::remove_file);
}
