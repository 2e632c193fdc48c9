//! A run's files: those in the database, and those that this host's own home has.

use std::path::PathBuf;

use serde_json::Value as Json;

use super::{ApiError, ApiResult, Handlers};
use crate::common::DbResult;
use crate::ledger::contents::{self, FileId};
use crate::ledger::runs::StoredRun;
use crate::ledger::{Role, RunId};

pub struct Download {
    /// Its role, and from the second of a role on, its number.
    pub slug: String,
    pub role: Role,
    pub name: String,
    pub size: u64,
    pub place: Place,
}

pub enum Place {
    Stored(FileId),
    Local(PathBuf),
}

impl Handlers<'_> {
    /// A path in the ledger is never followed: only its last names are looked for in the home.
    pub(super) fn downloads(self, stored_run: &StoredRun) -> DbResult<Vec<Download>> {
        let (home, stored) =
            (&self.state.engine.home, self.state.reader.read(|connection| contents::of(connection, stored_run.id))?);
        let mut found: Vec<_> = stored
            .iter()
            .map(|content| (content.role, content.name.clone(), content.size as u64, Place::Stored(content.file)))
            .collect();
        for (role, path) in stored_run
            .report
            .files
            .clone()
            .each()
            .filter(|(role, _)| stored.iter().all(|content| content.role != *role))
        {
            let Some((folder, name)) = path.parent().and_then(|folder| folder.file_name()).zip(path.file_name()) else {
                continue;
            };
            let own =
                if role == Role::Export { home.0.join(folder).join(name) } else { home.log().join(folder).join(name) };
            let metadata = own
                .metadata()
                .ok()
                .filter(|metadata| metadata.is_file() && (role != Role::Export || own.starts_with(home.export())));
            found.extend(
                metadata.map(|metadata| (role, name.to_string_lossy().into(), metadata.len(), Place::Local(own))),
            );
        }
        let mut all: Vec<Download> = Vec::new();
        for (role, name, size, place) in found {
            let earlier = all.iter().filter(|other| other.role == role).count();
            all.push(Download {
                slug: if earlier == 0 { role.to_string() } else { format!("{role}-{}", earlier + 1) },
                role,
                name,
                size,
                place,
            });
        }
        Ok(all)
    }

    pub fn download(self, run: RunId, slug: &str) -> ApiResult<Download> {
        let found = self.downloads(&self.find(run)?)?.into_iter().find(|download| download.slug == slug);
        found.ok_or_else(|| {
            ApiError::unknown(format!("run {run} has no file `{slug}` here; its `contents` list those that it has"))
        })
    }

    /// Those of a preview's changes that its first block holds.
    pub fn changes(self, run: RunId) -> ApiResult<Vec<Json>> {
        let Ok(Download { place: Place::Stored(file), .. }) = self.download(run, "changes") else {
            return Ok(Vec::new());
        };
        let block = self.state.reader.read(|connection| contents::block(connection, file, 0))?.unwrap_or_default();
        Ok(serde_json::Deserializer::from_slice(&block).into_iter().map_while(Result::ok).collect())
    }
}
