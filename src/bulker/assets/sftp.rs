//! An SFTP server as the source of assets.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ssh2::Sftp;

use super::{SourceFile, check_asset};
use crate::config::{AssetSettings, SftpServer};
use crate::transfer::sftp::{Login, PASSWORD_VARIABLE};

pub struct Connection {
    sftp: Sftp,
    folder: PathBuf,
}

impl SftpServer {
    /// Fails with the cause.
    pub fn connect(&self, settings: &AssetSettings) -> Result<Connection, String> {
        let login = Login {
            user: &self.user,
            host: &self.host,
            port: self.port,
            identity_file: settings.identity_file.as_deref(),
            password: std::env::var(PASSWORD_VARIABLE).ok(),
            known_hosts: settings.known_hosts.as_deref(),
        };
        let open = |sftp: Sftp| Ok(Connection { folder: sftp.realpath(Path::new(&self.folder))?, sftp });
        login.connect().and_then(open).map_err(|error| format!("cannot use {self}: {error}"))
    }
}

impl Connection {
    pub(super) fn open(&self, relative: &Path) -> io::Result<SourceFile> {
        let path = self.sftp.realpath(&self.folder.join(relative))?;
        let status = self.sftp.stat(&path)?;
        check_asset(path.starts_with(&self.folder), status.is_file())?;
        let modified = status.mtime.map(|seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
        Ok(SourceFile { content: Box::new(self.sftp.open(&path)?), size: status.size, modified })
    }

    pub fn is_lost(&self) -> bool {
        self.sftp.stat(&self.folder).is_err()
    }
}
