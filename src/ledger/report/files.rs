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
    /// A submitted dry run's, as JSON Lines.
    pub changes: Option<PathBuf>,
}

/// What a file is to its run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Input,
    Export,
    Changes,
    Errors,
    Warnings,
    Rejects,
    Unmapped,
    Log,
}

impl Files {
    pub fn each(&mut self) -> impl Iterator<Item = (Role, &mut PathBuf)> {
        let lists = [
            (Role::Export, self.export.as_mut_slice()),
            (Role::Changes, self.changes.as_mut_slice()),
            (Role::Errors, self.errors.as_mut_slice()),
            (Role::Warnings, self.warnings.as_mut_slice()),
            (Role::Rejects, &mut self.rejects),
            (Role::Unmapped, &mut self.unmapped),
            (Role::Log, self.log.as_mut_slice()),
        ];
        lists.into_iter().flat_map(|(role, paths)| paths.iter_mut().map(move |path| (role, path)))
    }
}
