//! FTP in passive mode, and FTPS. That uses rustls, since most servers want the data connection to resume the session.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use jiff::tz::TimeZone;
use rustls::{ClientConfig, RootCertStore};
use suppaftp::types::FileType;
use suppaftp::{FtpError, FtpResult, Mode, RustlsConnector, RustlsFtpStream, Status};
use url::Url;

use super::address::{Scheme, decode, host};
use super::credentials::{Credentials, FTP_PASSWORD, Secret};
use super::download::{BUFFER_BYTES, DownloadWriter};
use super::error::{TransferError, TransferResult};
use super::store::{FileStatus, FileSystem, Store, write_and_rename};
use super::tcp;

const MAX_LISTING_BYTES: u64 = 64 << 20;
const PORT: u16 = 21;
/// There TLS comes before the first word.
const IMPLICIT_TLS_PORT: u16 = 990;

pub struct FtpStore {
    stream: RustlsFtpStream,
    /// As the server names it.
    folder: String,
}

/// Many servers end the data without TLS's last message. Their reply, and the size, tell whether all has come.
struct UntilClosed<R>(R);

impl FtpStore {
    /// The folder starts where the user logs in, unless it starts with a second slash.
    pub fn connect(scheme: Scheme, url: &Url, folder: &str, credentials: &Credentials) -> TransferResult<Self> {
        let is_anonymous = url.username().is_empty();
        let user = if is_anonymous { "anonymous".into() } else { decode(url.username()) };
        let password = match is_anonymous {
            true => Some("impex@".into()),
            false => Secret::reveal_or(credentials.password.as_ref(), FTP_PASSWORD)?,
        };
        let password = password.ok_or_else(|| TransferError::Permanent(format!("set {FTP_PASSWORD}")))?;
        let mut stream = open(scheme, url)?;
        stream.login(user, password)?;
        stream.transfer_type(FileType::Binary)?;
        if let Some(folder) = folder.get(1..).filter(|folder| !folder.is_empty()) {
            stream.cwd(folder)?;
        }
        Ok(Self { folder: stream.pwd()?, stream })
    }
}

fn open(scheme: Scheme, url: &Url) -> TransferResult<RustlsFtpStream> {
    let port = url.port().unwrap_or(PORT);
    let socket = tcp::connect((host(url), port))?;
    let server = socket.peer_addr()?.ip();
    let mut stream = match (scheme, port) {
        (Scheme::Ftps, IMPLICIT_TLS_PORT) => {
            let mut stream = RustlsFtpStream::connect_secure_implicit_with_stream(socket, tls()?, host(url))?;
            stream.custom_command("PBSZ 0", &[Status::CommandOk])?;
            stream.custom_command("PROT P", &[Status::CommandOk])?;
            stream
        }
        (Scheme::Ftps, _) => RustlsFtpStream::connect_with_stream(socket)?.into_secure(tls()?, host(url))?,
        _ => RustlsFtpStream::connect_with_stream(socket)?,
    };
    stream.set_mode(if server.is_ipv6() { Mode::ExtendedPassive } else { Mode::Passive });
    // The address that a server names is often a private one, and could be any other host's.
    Ok(stream
        .passive_stream_builder(move |named| tcp::connect((server, named.port())).map_err(FtpError::ConnectionError)))
}

fn tls() -> TransferResult<RustlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, whose provider is a further C library")]
    let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(TransferError::permanent)?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}

/// None if the server does not know the command.
fn if_implemented<T>(result: FtpResult<T>) -> TransferResult<Option<T>> {
    match result {
        Err(FtpError::UnexpectedResponse(reply)) if matches!(reply.status.code(), 500 | 502) => Ok(None),
        result => Ok(Some(result?)),
    }
}

impl Store for FtpStore {
    fn list(&mut self) -> TransferResult<Vec<String>> {
        let mut data = match self.stream.custom_data_command("NLST", &[Status::AboutToSend, Status::AlreadyOpen]) {
            // That is how some servers list an empty folder.
            Err(FtpError::UnexpectedResponse(reply)) if reply.to_string().to_lowercase().contains("no files") => {
                return Ok(Vec::new());
            }
            opened => opened?.1,
        };
        let mut bytes = Vec::new();
        if UntilClosed(&mut data).take(MAX_LISTING_BYTES).read_to_end(&mut bytes)? as u64 == MAX_LISTING_BYTES {
            return Err(TransferError::permanent("the folder has too many files; move the old ones away"));
        }
        data.finish()?;
        Ok(String::from_utf8_lossy(&bytes)
            .lines()
            .filter_map(|path| path.rsplit('/').next())
            .map(String::from)
            .collect())
    }

    fn status(&mut self, name: &str) -> TransferResult<Option<FileStatus>> {
        let size = if_implemented(self.stream.size(name));
        if !matches!(size, Ok(Some(_))) && self.stream.cwd(name).is_ok() {
            self.stream.cwd(&self.folder)?;
            return Ok(None);
        }
        let size = size?.map(|size| size as u64);
        let modified = if_implemented(self.stream.mdtm(name))?;
        let modified = modified.and_then(|time| TimeZone::UTC.to_timestamp(time).ok());
        Ok(Some(FileStatus::of_remote(size, modified.map(|time| time.as_second()))))
    }

    fn download(&mut self, name: &str, out: &mut DownloadWriter<'_>) -> TransferResult<()> {
        let mut data = self.stream.retr_as_stream(name)?;
        out.copy_from(UntilClosed(&mut data))?;
        Ok(data.finish()?)
    }

    fn upload(&mut self, name: &str, file: &File) -> TransferResult<()> {
        write_and_rename(self, name, file)
    }
}

impl FileSystem for FtpStore {
    fn write(&mut self, name: &str, file: &File) -> TransferResult<()> {
        self.stream.put_file(name, &mut BufReader::with_capacity(BUFFER_BYTES, file))?;
        Ok(())
    }

    fn rename(&mut self, from: &str, to: &str) -> TransferResult<()> {
        Ok(self.stream.rename(from, to)?)
    }

    fn remove(&mut self, name: &str) -> TransferResult<()> {
        Ok(self.stream.rm(name)?)
    }
}

impl<R: Read> Read for UntilClosed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
            read => read,
        }
    }
}

/// A reply in the 400s asks for another attempt (RFC 959).
impl From<FtpError> for TransferError {
    fn from(error: FtpError) -> Self {
        match error {
            FtpError::ConnectionError(cause) => cause.into(),
            FtpError::UnexpectedResponse(response) => {
                let answer = String::from_utf8_lossy(&response.body);
                Self::new(response.status.code() / 100 == 4, format!("the server answers {}", answer.trim()))
            }
            FtpError::BadResponse => Self::Transient("the server's answer breaks off, or is not FTP".into()),
            other => Self::permanent(other),
        }
    }
}
