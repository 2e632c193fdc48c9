//! The home folder, laid out as an Intershop impex folder.

use std::fs;
use std::path::PathBuf;

use super::{Error, FileContext};

pub const DEFAULT_UNIT: &str = "default";

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Home(pub PathBuf);

impl Home {
    pub fn config(&self) -> PathBuf {
        self.0.join("config")
    }

    pub fn drop_folder(&self) -> PathBuf {
        self.0.join("src")
    }

    pub fn archive(&self) -> PathBuf {
        self.0.join("archive")
    }

    pub fn export(&self) -> PathBuf {
        self.0.join("export")
    }

    pub fn temp(&self) -> PathBuf {
        self.0.join("temp")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn assets(&self) -> PathBuf {
        self.0.join("assets")
    }

    pub fn default_database(&self) -> PathBuf {
        self.0.join("impex.db")
    }

    pub fn lay_out(&self) -> Result<(), Error> {
        let folders = [self.drop_folder(), self.archive(), self.config(), self.export(), self.log(), self.temp()];
        folders.iter().try_for_each(|folder| fs::create_dir_all(folder).on_file("create", folder))
    }

    /// Lays out the home, and makes a folder in `log` whose name no other run has, in this home or another worker's.
    pub fn new_run_folder(&self, pipeline: &str) -> Result<PathBuf, Error> {
        self.lay_out()?;
        let folder = self.log().join(format!(
            "{}-{pipeline}-{:08x}",
            jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"),
            fastrand::u32(..)
        ));
        fs::create_dir(&folder).on_file("create", &folder).map(|()| folder)
    }
}
