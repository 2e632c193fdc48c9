//! The home folder, laid out as an Intershop impex folder.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use crate::error::{Error, OnFile};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Home(pub PathBuf);

impl Home {
    pub fn config(&self) -> PathBuf {
        self.0.join("config")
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

    /// Lays out the home, and makes a folder in `log` that no other run has.
    pub fn new_run_folder(&self, pipeline: &str) -> Result<PathBuf, Error> {
        for folder in ["src", "archive", "config", "export", "log", "temp"].map(|name| self.0.join(name)) {
            fs::create_dir_all(&folder).on_file("create", &folder)?;
        }
        let name = format!("{}-{pipeline}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
        let mut folder = self.log().join(&name);
        for attempt in 2.. {
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    folder.set_file_name(format!("{name}-{attempt}"))
                }
                created => return created.on_file("create", &folder).map(|()| folder),
            }
        }
        unreachable!("one of endless names is free")
    }
}
