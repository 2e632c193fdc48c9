//! SFTP. A server's key has to be among the known hosts.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use ssh2::{ErrorCode, MethodType, Session, Sftp};
use url::Url;

use super::address::{decode, host};
use super::credentials::{Credentials, Secret, variable};
use super::download::{BUFFER_BYTES, DownloadWriter};
use super::error::{TransferError, TransferResult};
use super::known_hosts::KnownHosts;
use super::store::{FileStatus, FileSystem, Store, write_and_rename};
use super::tcp;

pub use super::credentials::SFTP_PASSWORD as PASSWORD_VARIABLE;

const IDENTITY_FILE_VARIABLE: &str = "IMPEX_SFTP_IDENTITY_FILE";
const KNOWN_HOSTS_VARIABLE: &str = "IMPEX_SFTP_KNOWN_HOSTS";

/// A server has several keys and shows one, which need not be the known one. So each kind is asked for in turn.
const HOST_KEY_KINDS: [&str; 3] =
    ["ssh-ed25519", "ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521", "rsa-sha2-512,rsa-sha2-256"];

/// libssh2's codes for a broken connection: the banner, a send, the time, a disconnect, the socket's time, a receive.
const CONNECTION_ERRORS: [i32; 7] = [-2, -3, -7, -9, -13, -30, -43];

/// It takes the key if there is one, or else the password, or else the agent.
pub struct Login<'a> {
    pub user: &'a str,
    pub host: &'a str,
    pub port: u16,
    pub identity_file: Option<&'a Path>,
    pub password: Option<String>,
    pub known_hosts: Option<&'a Path>,
}

pub(super) struct SftpStore {
    sftp: Sftp,
    folder: PathBuf,
}

impl Login<'_> {
    pub fn connect(&self) -> TransferResult<Sftp> {
        let session = self.trusted_session()?;
        let logged_in = match (self.identity_file, &self.password) {
            (Some(key), _) => session.userauth_pubkey_file(self.user, None, key, None),
            (None, Some(password)) => session.userauth_password(self.user, password),
            (None, None) => session.userauth_agent(self.user),
        };
        logged_in.map_err(|error| match error.into() {
            TransferError::Permanent(cause) => {
                TransferError::Permanent(format!("the login was refused: {cause}; check the key or the password"))
            }
            other => other,
        })?;
        Ok(session.sftp()?)
    }

    fn trusted_session(&self) -> TransferResult<Session> {
        let known = KnownHosts::read(self.known_hosts, self.host, self.port).map_err(TransferError::permanent)?;
        let mut failure = None;
        for kind in HOST_KEY_KINDS {
            let mut session = Session::new()?;
            session.set_timeout(tcp::CONNECT_TIMEOUT.as_millis() as u32);
            session.set_tcp_stream(tcp::connect((self.host, self.port))?);
            session.method_pref(MethodType::HostKey, kind)?;
            match session.handshake().map_err(io::Error::from) {
                Ok(()) => match known.check(&session, session.host_key().map_or(&[], |(key, _)| key)) {
                    Ok(()) => return Ok(session),
                    Err(error) => failure = Some(TransferError::permanent(error)),
                },
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(error.into()),
                Err(error) => failure = failure.or(Some(error.into())),
            }
        }
        Err(failure.unwrap_or_else(|| io::Error::from(io::ErrorKind::ConnectionRefused).into()))
    }
}

impl SftpStore {
    /// A folder below `/~/` starts where the user logs in.
    pub fn connect(url: &Url, folder: &str, credentials: &Credentials) -> TransferResult<Self> {
        let default_key = || variable(IDENTITY_FILE_VARIABLE).filter(|_| credentials.password.is_none());
        let identity_file = credentials.identity_file.clone().or_else(|| default_key().map(PathBuf::from));
        let known_hosts = credentials.known_hosts.clone().or_else(|| variable(KNOWN_HOSTS_VARIABLE).map(PathBuf::from));
        let login = Login {
            user: &decode(url.username()),
            host: host(url),
            port: url.port().unwrap_or(22),
            identity_file: identity_file.as_deref(),
            password: Secret::reveal_or(credentials.password.as_ref(), PASSWORD_VARIABLE)?,
            known_hosts: known_hosts.as_deref(),
        };
        let sftp = login.connect()?;
        let folder = Path::new(".").join(folder.strip_prefix("/~/").unwrap_or(folder));
        sftp.stat(&folder)?;
        Ok(Self { sftp, folder })
    }
}

impl Store for SftpStore {
    fn list(&mut self) -> TransferResult<Vec<String>> {
        let entries = self.sftp.readdir(&self.folder)?;
        Ok(entries.iter().filter_map(|(path, _)| Some(path.file_name()?.to_string_lossy().into())).collect())
    }

    fn status(&mut self, name: &str) -> TransferResult<Option<FileStatus>> {
        let status = self.sftp.stat(&self.folder.join(name))?;
        Ok((!status.is_dir()).then(|| FileStatus::of_remote(status.size, status.mtime.map(u64::cast_signed))))
    }

    fn download(&mut self, name: &str, out: &mut DownloadWriter<'_>) -> TransferResult<()> {
        out.copy_from(self.sftp.open(self.folder.join(name))?)
    }

    fn upload(&mut self, name: &str, file: &File) -> TransferResult<()> {
        write_and_rename(self, name, file)
    }
}

impl FileSystem for SftpStore {
    fn write(&mut self, name: &str, file: &File) -> TransferResult<()> {
        let mut remote = self.sftp.create(&self.folder.join(name))?;
        io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, file), &mut remote)?;
        Ok(remote.close()?)
    }

    fn rename(&mut self, from: &str, to: &str) -> TransferResult<()> {
        Ok(self.sftp.rename(&self.folder.join(from), &self.folder.join(to), None)?)
    }

    fn remove(&mut self, name: &str) -> TransferResult<()> {
        Ok(self.sftp.unlink(&self.folder.join(name))?)
    }
}

impl From<ssh2::Error> for TransferError {
    fn from(error: ssh2::Error) -> Self {
        let is_transient = matches!(error.code(), ErrorCode::Session(code) if CONNECTION_ERRORS.contains(&code));
        Self::new(is_transient, error.message())
    }
}
