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

    pub fn feeds(&self) -> PathBuf {
        self.config().join("feeds")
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

    pub fn create_folders(&self) -> Result<(), Error> {
        for folder in [self.drop_folder(), self.archive(), self.config(), self.export(), self.log(), self.temp()] {
            fs::create_dir_all(&folder).on_file("create", &folder)?;
        }
        Ok(())
    }

    /// Lays out the home, and makes a folder in `log` whose name no other run has, in this home or another worker's.
    pub fn new_run_folder(&self, pipeline: &str) -> Result<PathBuf, Error> {
        self.create_folders()?;
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let folder = self.log().join(format!("{time}-{pipeline}-{:08x}", fastrand::u32(..)));
        fs::create_dir(&folder).on_file("create", &folder)?;
        Ok(folder)
    }
}
