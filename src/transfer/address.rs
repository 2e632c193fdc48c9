//! Where a file is: a path, or a URL. Its last part may be a pattern.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use strum::{IntoStaticStr, VariantArray};
use url::{Position, Url};

use crate::common::{Error, Keyword};

/// Stands for a query, which may be a secret.
const HIDDEN_QUERY: &str = "?...";

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Scheme {
    Sftp,
    Https,
    Http,
    Ftps,
    Ftp,
    S3,
}

#[derive(Clone)]
pub struct FileAddress {
    pub(super) place: Place,
    /// As it is shown, up to the name.
    prefix: String,
    pub name: String,
}

#[derive(Clone)]
pub(super) enum Place {
    Folder(PathBuf),
    /// The URL is that of the server alone.
    Server {
        scheme: Scheme,
        url: Url,
        folder: String,
    },
    Http(Url),
}

impl FileAddress {
    pub fn is_url(text: &str) -> bool {
        text.split_once("://").and_then(|(scheme, _)| Scheme::from_keyword(scheme)).is_some()
    }

    /// A relative path starts at `base`. Fails with the remedy, which never repeats the text.
    pub fn parse(text: &str, base: &Path) -> Result<Self, String> {
        let address = match text.split_once("://") {
            None => Self::of_path(&base.join(text), text.ends_with('/')),
            Some((scheme, rest)) => {
                let unknown = || format!("give a path, or a URL with one of {}", Scheme::choices());
                Self::of_url(Scheme::from_keyword(scheme).ok_or_else(unknown)?, rest)?
            }
        };
        match address.place {
            Place::Http(_) => Ok(address),
            _ if address.name.is_empty() => Err("end it with a file's name, or a pattern such as *.csv".into()),
            _ if address.prefix.contains('*') => Err("only its last part can be a pattern".into()),
            _ => Ok(address),
        }
    }

    /// One from the command line.
    pub fn parse_url(text: &str) -> Result<Self, Error> {
        Self::parse(text, Path::new("")).map_err(|remedy| Error::Usage(format!("a URL cannot be used: {remedy}")))
    }

    fn of_path(path: &Path, is_folder: bool) -> Self {
        let name = path.file_name().filter(|_| !is_folder).unwrap_or_default().to_string_lossy().into();
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        Self { prefix: folder.join("").display().to_string(), place: Place::Folder(folder.into()), name }
    }

    fn of_url(scheme: Scheme, rest: &str) -> Result<Self, String> {
        if rest.ends_with(HIDDEN_QUERY) {
            return Err("its query has not been kept; start a new run".into());
        }
        let is_http = matches!(scheme, Scheme::Http | Scheme::Https);
        // Only HTTP has queries, so elsewhere `?` and `#` are part of a name.
        let (server, path) = if is_http { (rest, "") } else { rest.split_once('/').unwrap_or((rest, "")) };
        let url = Url::parse(&format!("{}://{server}", scheme.as_str()));
        let url = url.map_err(|cause| format!("{cause}; write it as {}://HOST/PATH", scheme.as_str()))?;
        if url.password().is_some() {
            return Err("leave out the password, and give it in a variable".into());
        }
        if !url.has_host() || (scheme == Scheme::Sftp && url.username().is_empty()) {
            return Err("write it as sftp://USER@HOST/PATH, s3://BUCKET/KEY or ftp://HOST/PATH".into());
        }
        let path = if is_http { url.path().into() } else { decode(&format!("/{path}")) };
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let prefix = format!("{}{folder}", &url[..Position::BeforePath]);
        let place = if is_http { Place::Http(url) } else { Place::Server { scheme, url, folder: folder.into() } };
        Ok(Self { place, prefix, name: name.into() })
    }

    /// The text as it may be stored.
    pub fn redact(text: &str) -> String {
        Self::parse(text, Path::new(""))
            .map_or_else(|_| "an address that cannot be read".into(), |parsed| parsed.to_string())
    }

    pub fn is_pattern(&self) -> bool {
        !matches!(self.place, Place::Http(_)) && self.name.contains(['*', '?'])
    }

    /// None unless it is on this host.
    pub fn path(&self) -> Option<PathBuf> {
        if let Place::Folder(folder) = &self.place { Some(folder.join(&self.name)) } else { None }
    }

    /// The address of a file in the same folder.
    pub(super) fn sibling(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

impl fmt::Display for FileAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_query = matches!(&self.place, Place::Http(url) if url.query().is_some());
        write!(f, "{}{}{}", self.prefix, self.name, if has_query { HIDDEN_QUERY } else { "" })
    }
}

pub(super) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// Without the brackets of an IPv6 address.
pub(super) fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_shown_without_what_may_be_secret_or_is_refused() {
        let cases = [
            ("in/a-*.csv", "/home/in/a-*.csv"),
            ("sftp://ann@[::1]:2222/~/out/a%20b-?.xml", "sftp://ann@[::1]:2222/~/out/a b-?.xml"),
            ("HTTPS://shop.example/feed.csv?key=hush#top", "https://shop.example/feed.csv?..."),
            ("https://shop.example", "https://shop.example/"),
            ("s3://bucket/a/#1.csv", "s3://bucket/a/#1.csv"),
            ("ftp://ann:hush@host/a.csv", "leave out the password"),
            ("ftp://ann:hu/sh@host/a.csv", "invalid port number"),
            ("sftp://host/a.csv", "write it as sftp://USER@HOST/PATH"),
            ("ftps://host/out/", "end it with a file's name"),
            ("s3://bucket/*/a.csv", "only its last part"),
            ("gopher://host/a", "give a path, or a URL"),
        ];
        for (text, expected) in cases {
            let shown = FileAddress::parse(text, Path::new("/home")).map_or_else(|remedy| remedy, |it| it.to_string());
            assert!(shown.starts_with(expected) && !shown.contains("hush"), "{text}: {shown}");
        }
    }
}
