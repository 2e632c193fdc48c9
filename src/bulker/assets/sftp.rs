//! An SFTP server as the source of assets. Its key has to be among the known hosts.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ssh2::{MethodType, Session, Sftp};

use super::known_hosts::KnownHosts;
use super::{SourceFile, check_asset};
use crate::config::{AssetSettings, PASSWORD_VARIABLE, SftpServer};

const TIMEOUT: Duration = Duration::from_secs(20);

/// A server has several keys and shows one, which need not be the known one. So each kind is asked for in turn.
const HOST_KEY_KINDS: [&str; 3] =
    ["ssh-ed25519", "ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521", "rsa-sha2-512,rsa-sha2-256"];

pub struct Connection {
    sftp: Sftp,
    folder: PathBuf,
}

impl SftpServer {
    /// Fails with the cause.
    pub fn connect(&self, settings: &AssetSettings) -> Result<Connection, String> {
        let open = || {
            let session = self.trusted_session(settings)?;
            match (&settings.identity_file, std::env::var(PASSWORD_VARIABLE)) {
                (Some(key), _) => session.userauth_pubkey_file(&self.user, None, key, None),
                (None, Ok(password)) => session.userauth_password(&self.user, &password),
                (None, Err(_)) => session.userauth_agent(&self.user),
            }?;
            let sftp = session.sftp()?;
            io::Result::Ok(Connection { folder: sftp.realpath(Path::new(&self.folder))?, sftp })
        };
        open().map_err(|error| format!("cannot use {self}: {error}"))
    }

    fn trusted_session(&self, settings: &AssetSettings) -> io::Result<Session> {
        let known = KnownHosts::read(settings.known_hosts.as_deref(), &self.host, self.port)?;
        let mut failure = None;
        for kind in HOST_KEY_KINDS {
            let mut session = Session::new()?;
            session.set_timeout(TIMEOUT.as_millis() as u32);
            session.set_tcp_stream(self.stream()?);
            session.method_pref(MethodType::HostKey, kind)?;
            match session.handshake().map_err(io::Error::from) {
                Ok(()) => match known.check(&session, session.host_key().map_or(&[], |(key, _)| key)) {
                    Ok(()) => return Ok(session),
                    Err(error) => failure = Some(error),
                },
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(error),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.unwrap_or_else(|| io::ErrorKind::ConnectionRefused.into()))
    }

    fn stream(&self) -> io::Result<TcpStream> {
        let addresses = (self.host.as_str(), self.port).to_socket_addrs()?;
        let mut result = Err(io::ErrorKind::HostUnreachable.into());
        for address in addresses {
            result = result.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT));
        }
        let stream = result?;
        stream.set_nodelay(true)?;
        Ok(stream)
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
