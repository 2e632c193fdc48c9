//! The files that a run leaves.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

/// A file that would be empty is not written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Files {
    pub errors: Option<PathBuf>,
    pub warnings: Option<PathBuf>,
    pub log: Option<PathBuf>,
    pub rejects: Vec<PathBuf>,
    pub unmapped: Vec<PathBuf>,
    pub export: Option<PathBuf>,
    /// A held run's, or a submitted dry run's, as JSON Lines.
    pub changes: Option<PathBuf>,
}

/// What a file is to its run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FileRole {
    Input,
    Export,
    Changes,
    Errors,
    Warnings,
    Rejects,
    Unmapped,
    Log,
    /// What an approval of a held run may touch. It is no file for people.
    Footprint,
    /// All changes of a preview, indexed. It is none either.
    ChangeList,
}

impl FileRole {
    pub fn is_internal(self) -> bool {
        matches!(self, Self::Footprint | Self::ChangeList)
    }
}

impl Files {
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (FileRole, &mut PathBuf)> {
        let lists = [
            (FileRole::Export, self.export.as_mut_slice()),
            (FileRole::Changes, self.changes.as_mut_slice()),
            (FileRole::Errors, self.errors.as_mut_slice()),
            (FileRole::Warnings, self.warnings.as_mut_slice()),
            (FileRole::Rejects, &mut self.rejects),
            (FileRole::Unmapped, &mut self.unmapped),
            (FileRole::Log, self.log.as_mut_slice()),
        ];
        lists.into_iter().flat_map(|(role, paths)| paths.iter_mut().map(move |path| (role, path)))
    }
}
