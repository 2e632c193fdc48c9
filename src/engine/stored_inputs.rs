//! A run's input files on their way into the ledger, and back.

use std::fs::File;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::common::{Error, FileContext, Home};
use crate::db::Database;
use crate::ledger::contents::{self, Content};
use crate::ledger::{FileRole, RunId};
use crate::parser::PlainFile;

/// Copies in the home's `temp`, which go when this does.
pub struct StoredInputs {
    pub folder: TempDir,
    pub files: Vec<PathBuf>,
    pub names: Vec<String>,
}

impl StoredInputs {
    pub fn fetch(database: &Database, run: RunId, home: &Home) -> Result<Self, Error> {
        home.create_folders()?;
        let folder = TempDir::with_prefix_in("job-", home.temp()).on_file("write into", &home.temp())?;
        let mut fetched = Self { folder, files: Vec::new(), names: Vec::new() };
        for input in database.read(|connection| contents::with_role(connection, run, FileRole::Input))? {
            let path = fetched.folder.path().join(fetched.files.len().to_string());
            contents::copy(database, &input, &mut File::create(&path).on_file("create", &path)?)?;
            fetched.files.push(path);
            fetched.names.push(input.name);
        }
        Ok(fetched)
    }

    pub fn store(database: &Database, originals: &[PlainFile]) -> Result<Vec<Content>, Error> {
        let store = |PlainFile { name, path, .. }: &PlainFile| {
            contents::store(database, FileRole::Input, name, File::open(path).on_file("read", path)?)
        };
        originals.iter().map(store).collect()
    }
}
