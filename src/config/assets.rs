//! Where assets come from, and where they go.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::transfer::sftp::PASSWORD_VARIABLE;

#[derive(Clone, Debug, Default)]
pub struct AssetSettings {
    /// Without one, nothing is fetched.
    pub source: Option<AssetSource>,
    pub target: Option<PathBuf>,
    pub identity_file: Option<PathBuf>,
    pub known_hosts: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub enum AssetSource {
    Folder(PathBuf),
    Sftp(SftpServer),
}

#[derive(Clone, Debug)]
pub struct SftpServer {
    pub user: String,
    pub host: String,
    pub port: u16,
    pub folder: String,
}

impl AssetSettings {
    pub fn rebase(&mut self, folder: &Path) {
        if let Some(AssetSource::Folder(source)) = &mut self.source {
            *source = folder.join(&source);
        }
        for path in [&mut self.target, &mut self.identity_file, &mut self.known_hosts].into_iter().flatten() {
            *path = folder.join(&path);
        }
    }
}

impl AssetSource {
    /// Fails with the remedy.
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            None => Ok(Self::Folder(text.into())),
            Some(("sftp", rest)) => SftpServer::parse(rest).map(Self::Sftp),
            Some(_) => Err("give a folder, or sftp://USER@HOST/FOLDER".into()),
        }
    }
}

impl fmt::Display for AssetSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Sftp(server) => server.fmt(f),
        }
    }
}

impl SftpServer {
    /// Reads `USER@HOST[:PORT]/FOLDER`, and fails with the remedy.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (user, rest) = text.rsplit_once('@').ok_or("write it as sftp://USER@HOST/FOLDER")?;
        if user.contains(':') {
            return Err(format!("leave out the password, and set Assets.IdentityFile or {PASSWORD_VARIABLE}"));
        }
        let (authority, folder) = rest.find('/').map_or((rest, "."), |slash| rest.split_at(slash));
        let with_port = authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
        let (host, port) = with_port.unwrap_or((authority, "22"));
        let port = port.parse().map_err(|_| "give the port as a number")?;
        Ok(Self { user: user.into(), host: host.trim_matches(['[', ']']).into(), port, folder: folder.into() })
    }
}

impl fmt::Display for SftpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sftp://{}@{}:{}{}", self.user, self.host, self.port, self.folder.trim_start_matches('.'))
    }
}
