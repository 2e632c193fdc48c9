//! A run's files: those in the database, and those in this host's own home.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::Serialize;
use utoipa::ToSchema;

use super::{ApiError, ApiResult, Handlers, schema};
use crate::common::{DbResult, Home};
use crate::ledger::contents::{self, FileId};
use crate::ledger::runs::StoredRun;
use crate::ledger::{FileRole, RunId};

#[derive(Serialize, ToSchema)]
pub struct RunFile {
    #[schema(value_type = schema::Role)]
    pub role: FileRole,
    pub name: String,
    pub size: u64,
    /// Its role, and from the second of a role on, its number.
    #[serde(rename = "file")]
    slug: String,
    pub url: String,
    #[serde(skip)]
    pub location: Location,
}

pub enum Location {
    Stored(FileId),
    Local(PathBuf),
    Temporary(File),
}

impl RunFile {
    pub(super) fn of_changes(name: String, size: u64, file: File) -> Self {
        let (slug, url) = Default::default();
        Self { role: FileRole::Changes, name, size, slug, url, location: Location::Temporary(file) }
    }
}

impl Handlers<'_> {
    pub(super) fn downloads(self, stored_run: &StoredRun) -> DbResult<Vec<RunFile>> {
        let mut downloads: Vec<RunFile> = Vec::new();
        let mut add = |role: FileRole, name, size, location| {
            let earlier = downloads.iter().filter(|other| other.role == role).count();
            let slug = if earlier == 0 { role.to_string() } else { format!("{role}-{}", earlier + 1) };
            let url = format!("/api/runs/{}/files/{slug}", stored_run.id);
            downloads.push(RunFile { role, name, size, slug, url, location });
        };
        let stored = self.state.reader.read(|connection| contents::for_run(connection, stored_run.id))?;
        for content in stored.iter().filter(|content| !content.role.is_internal()) {
            add(content.role, content.name.clone(), content.size as u64, Location::Stored(content.file));
        }
        for (role, reported) in stored_run.report.files.clone().iter_mut() {
            if stored.iter().all(|content| content.role != role)
                && let Some(path) = path_in_home(&self.state.engine.home, role, reported)
                && let Ok(metadata) = path.metadata()
                && metadata.is_file()
            {
                let name = path.file_name().unwrap_or_default().to_string_lossy().into();
                add(role, name, metadata.len(), Location::Local(path));
            }
        }
        Ok(downloads)
    }

    pub fn download(self, run: RunId, slug: &str) -> ApiResult<RunFile> {
        let found = self.downloads(&self.find_run(run)?)?.into_iter().find(|download| download.slug == slug);
        found.ok_or_else(|| {
            ApiError::not_found(format!("run {run} has no file `{slug}` here; its `contents` list those that it has"))
        })
    }
}

/// A path in the ledger is never followed: only its last two names are looked for in the home.
fn path_in_home(home: &Home, role: FileRole, reported: &Path) -> Option<PathBuf> {
    let tail = Path::new(reported.parent()?.file_name()?).join(reported.file_name()?);
    match role {
        FileRole::Export => Some(home.0.join(tail)).filter(|path| path.starts_with(home.export())),
        _ => Some(home.log().join(tail)),
    }
}
