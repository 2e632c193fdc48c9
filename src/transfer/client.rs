//! Transfers with further attempts, and the checks that a fetched file is whole.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Seek;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::address::{FileAddress, Place, Scheme, host};
use super::credentials::Credentials;
use super::download::{Download, DownloadWriter, shows_its_end};
use super::error::{TransferError, TransferResult};
use super::ftp::FtpStore;
use super::http::{HttpAnswer, HttpFile};
use super::local::LocalStore;
use super::s3::S3Store;
use super::sftp::SftpStore;
use super::store::{FileStatus, Store, without_partial_suffix};
use crate::common::{CancelToken, DbError, Error, printable, wildcard_matcher};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MAX_FILES: usize = 10_000;

pub struct TransferPolicy {
    /// How long a transient failure is retried.
    pub retry_timeout: Duration,
    /// How long a file has to stay as it is.
    pub settle_seconds: u64,
    /// Of one file.
    pub max_bytes: u64,
    pub temp: PathBuf,
}

pub struct Client<'a> {
    pub address: &'a FileAddress,
    pub credentials: &'a Credentials,
    pub policy: TransferPolicy,
    pub cancel_token: &'a CancelToken,
}

/// Which of the matching files to fetch.
#[derive(Clone, Copy)]
pub struct FileFilter<'a> {
    /// What is known under a name.
    pub known: &'a dyn Fn(&str) -> Option<KnownFile>,
    /// Whether only the last by name counts.
    pub is_latest: bool,
    /// Whether they make up one whole. Then all are fetched if any is new.
    pub is_full_sync: bool,
}

/// The hash of its content, and its version.
pub type KnownFile = (u64, Option<String>);

/// Both in the order of the names.
pub struct Fetched {
    pub names: Vec<String>,
    pub downloads: Vec<Download>,
}

type Listing = BTreeMap<String, FileStatus>;

enum Connection<'a> {
    Store(Box<dyn Store + 'a>),
    Http(HttpFile<'a>),
}

impl FileFilter<'_> {
    pub const ALL: FileFilter<'static> = FileFilter { known: &|_| None, is_latest: false, is_full_sync: false };

    fn version(self, name: &str) -> Option<String> {
        (self.known)(name)?.1
    }

    fn compare(self, download: Download) -> Download {
        let is_new = (self.known)(&download.name).is_none_or(|(hash, _)| hash != download.content_hash);
        Download { is_new, ..download }
    }
}

impl Client<'_> {
    pub fn fetch(&self, filter: FileFilter<'_>) -> Result<Fetched, Error> {
        self.retry("fetch", |connection| match connection {
            Connection::Store(mut store) => self.fetch_from_store(&mut *store, filter),
            Connection::Http(file) => {
                let downloads = Vec::from_iter(self.fetch_over_http(&file, filter)?);
                Ok(Fetched { names: vec![self.address.name.clone()], downloads })
            }
        })
    }

    pub fn upload(&self, file: &File) -> Result<(), Error> {
        self.retry("write", |connection| {
            { file }.rewind().map_err(TransferError::permanent)?;
            match connection {
                Connection::Store(mut store) => store.upload(&self.address.name, file),
                Connection::Http(http) => http.put(file),
            }
        })
    }

    /// Tells how many files there are, and fetches none.
    pub fn check_source(&self) -> Result<usize, Error> {
        self.retry("fetch", |connection| match connection {
            Connection::Store(mut store) => Ok(self.list(&mut *store, FileFilter::ALL)?.len()),
            Connection::Http(file) => file.get(None).map(|_| 1),
        })
    }

    /// Logs in and finds the folder. Only a write could show the right to write.
    pub fn check_destination(&self) -> Result<(), Error> {
        self.retry("write", |connection| match connection {
            Connection::Store(mut store) => store.list().map(drop),
            Connection::Http(file) => file.check_login(),
        })
    }

    fn connect(&self) -> TransferResult<Connection<'_>> {
        let Self { credentials, cancel_token, .. } = *self;
        let settle_seconds = self.policy.settle_seconds;
        Ok(Connection::Store(match &self.address.place {
            Place::Http(url) => return Ok(Connection::Http(HttpFile { url, credentials })),
            Place::Folder(folder) => Box::new(LocalStore { folder, settle_seconds }),
            Place::Server { scheme: Scheme::Sftp, url, folder } => {
                Box::new(SftpStore::connect(url, folder, credentials)?)
            }
            Place::Server { scheme: Scheme::S3, url, folder } => {
                Box::new(S3Store::connect(host(url), folder, credentials, cancel_token)?)
            }
            Place::Server { scheme, url, folder } => Box::new(FtpStore::connect(*scheme, url, folder, credentials)?),
        }))
    }

    fn retry<T>(&self, action: &str, attempt: impl Fn(Connection<'_>) -> TransferResult<T>) -> Result<T, Error> {
        self.cancel_token.observe();
        let describe =
            |cause: String| format!("cannot {action} {}: {}", self.address, printable(&self.credentials.scrub(cause)));
        let mut first_failure = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let cause = match self.connect().and_then(&attempt) {
                Ok(value) => return Ok(value),
                Err(TransferError::Cancelled) => return Err(DbError::Cancelled.into()),
                Err(TransferError::Permanent(cause)) => return Err(Error::Precondition(describe(cause))),
                Err(TransferError::Transient(cause)) => describe(cause),
            };
            let left =
                self.policy.retry_timeout.saturating_sub(first_failure.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() {
                return Err(Error::Precondition(cause));
            }
            tracing::warn!("{cause}; trying again");
            self.cancel_token.sleep(pause.min(left))?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn fetch_from_store(&self, store: &mut dyn Store, filter: FileFilter<'_>) -> TransferResult<Fetched> {
        let listing = self.list(store, filter)?;
        let listed = Instant::now();
        let has_changed =
            |name: &str, status: &FileStatus| status.version.is_none() || status.version != filter.version(name);
        let takes_all = filter.is_full_sync && listing.iter().any(|(name, status)| has_changed(name, status));
        let wanted: Vec<_> = listing.iter().filter(|(name, status)| takes_all || has_changed(name, status)).collect();
        let mut downloads = Vec::new();
        for &(name, status) in &wanted {
            if status.size.is_none() {
                self.accept_unknown_size(filter)?;
            }
            let mut out = self.new_writer(status.size)?;
            store.download(name, &mut out)?;
            let download = out.finish(name, self.address.sibling(name), status.size, status.version.clone())?;
            downloads.push(filter.compare(download));
        }
        if downloads.iter().any(|file| file.is_new) && wanted.iter().any(|(_, status)| !status.is_complete) {
            self.settle(listed)?;
        }
        for (name, status) in wanted {
            if store.status(name)?.is_none_or(|now| (now.size, &now.version) != (status.size, &status.version)) {
                return Err(TransferError::being_written(name));
            }
        }
        if takes_all && let Some(added) = self.list(store, filter)?.keys().find(|name| !listing.contains_key(*name)) {
            return Err(TransferError::being_written(added));
        }
        Ok(Fetched { names: listing.into_keys().collect(), downloads })
    }

    fn list(&self, store: &mut dyn Store, filter: FileFilter<'_>) -> TransferResult<Listing> {
        let name = &self.address.name;
        if !self.address.is_pattern() {
            let status = store.status(name)?.ok_or_else(|| TransferError::permanent("it is a folder; add /*"))?;
            return Ok(Listing::from([(name.clone(), status)]));
        }
        let matches = wildcard_matcher(name);
        let mut names = store.list()?;
        names.retain(|name| !name.is_empty() && !name.starts_with(['.', '~']));
        let is_missing_part = |name: &&String| without_partial_suffix(name).is_some_and(&matches);
        if let Some(part) = names.iter().find(is_missing_part).filter(|_| filter.is_full_sync && !filter.is_latest) {
            return Err(TransferError::being_written(part));
        }
        names.retain(|name| matches(name) && without_partial_suffix(name).is_none());
        names.sort();
        let mut listing = Listing::new();
        while let Some(name) = names.pop().filter(|_| listing.is_empty() || !filter.is_latest) {
            if names.len() >= MAX_FILES && !filter.is_latest {
                return Err(TransferError::Permanent(format!(
                    "more than {MAX_FILES} files match; move the old ones away"
                )));
            }
            listing.extend(store.status(&name)?.map(|status| (name, status)));
        }
        Ok(listing)
    }

    fn fetch_over_http(&self, file: &HttpFile<'_>, filter: FileFilter<'_>) -> TransferResult<Option<Download>> {
        let name = &self.address.name;
        let Some(mut content) = file.get(filter.version(name).as_deref())? else { return Ok(None) };
        // A file that is made for each request is always new, so only its size can show that it grows.
        let mut earlier_size = None;
        if content.age().is_some_and(|age| age < self.policy.settle_seconds.cast_signed()) {
            earlier_size = Some(self.measure(content)?);
            self.settle(Instant::now())?;
            content = file.get(None)?.ok_or_else(|| TransferError::being_written(name))?;
        }
        if !content.has_known_end() && !shows_its_end(&content.start) {
            self.accept_unknown_size(filter)?;
        }
        let size = content.size();
        // A part must not be known by the version of the whole.
        let version = content.version().filter(|_| content.has_known_end());
        let mut out = self.new_writer(size)?;
        out.copy_from(content.into_reader())?;
        if earlier_size.is_some_and(|earlier| earlier < out.size()) {
            return Err(TransferError::being_written(name));
        }
        Ok(Some(filter.compare(out.finish(name, self.address.sibling(name), size, version)?)))
    }

    fn accept_unknown_size(&self, filter: FileFilter<'_>) -> TransferResult<()> {
        let cause = "the server does not say how long it is, so a part could pass for the whole";
        if filter.is_full_sync {
            return Err(TransferError::Permanent(format!("{cause}; fetch it from elsewhere, or do not prune")));
        }
        tracing::warn!("{}: {cause}", self.address);
        Ok(())
    }

    fn measure(&self, content: HttpAnswer) -> TransferResult<u64> {
        if let Some(size) = content.size() {
            return Ok(size);
        }
        let mut out = self.new_writer(None)?;
        out.copy_from(content.into_reader())?;
        Ok(out.size())
    }

    fn settle(&self, seen: Instant) -> TransferResult<()> {
        let left = Duration::from_secs(self.policy.settle_seconds).saturating_sub(seen.elapsed());
        self.cancel_token.sleep(left).map_err(|_| TransferError::Cancelled)
    }

    fn new_writer(&self, size: Option<u64>) -> TransferResult<DownloadWriter<'_>> {
        let out = DownloadWriter::new(&self.policy.temp, self.policy.max_bytes, self.cancel_token)?;
        out.check_size(size.unwrap_or(0))?;
        Ok(out)
    }
}
