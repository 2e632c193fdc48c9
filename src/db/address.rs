//! Where a database is. Its password is never shown.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::Dialect;

#[derive(Clone)]
pub enum Address {
    Sqlite(PathBuf),
    Postgres(Url),
}

#[derive(Clone)]
pub struct Url {
    text: String,
    /// Marks the connections that were opened from this value or its clones: those of one run.
    mark: u32,
    lease: Option<Lease>,
}

/// Ties a worker's sessions to a holder, which dies if it is silent for so long.
#[derive(Clone, Copy)]
pub struct Lease {
    pub holder: i64,
    pub term: Duration,
}

/// Starts the name of each session under a lease. The holder's token follows.
pub const BOUND_NAME: &str = "impex holder ";

/// Without these, a server that stops answering would hold a run for hours. The URL's own values win.
const TIMEOUTS: &str = "connect_timeout=10&keepalives_idle=30&keepalives_interval=10&keepalives_count=3";

impl Address {
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => {
                Ok(Self::Postgres(Url { text: text.into(), mark: fastrand::u32(..), lease: None }))
            }
            Some(("sqlite", path)) => Self::parse(path),
            None if text.contains("dbname=") || text.contains("password=") => Err(Self::unknown("keywords")),
            None if text.is_empty() || text == ":memory:" => Err(Self::unknown("no file")),
            None => Ok(Self::Sqlite(text.into())),
            Some((scheme, _)) => Err(Self::unknown(&format!("a {scheme}:// URL"))),
        }
    }

    fn unknown(what: &str) -> String {
        format!("--db names {what}; give the path of a SQLite file or a postgres:// URL")
    }

    /// SQLite has no leases: its workers share a host, whose system knows which of them live.
    pub fn under(&self, lease: Option<Lease>) -> Self {
        match self {
            Self::Sqlite(_) => self.clone(),
            Self::Postgres(url) => Self::Postgres(Url { lease, ..url.clone() }),
        }
    }

    pub fn lease(&self) -> Option<Lease> {
        if let Self::Postgres(url) = self { url.lease } else { None }
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(_) => Dialect::Sqlite,
            Self::Postgres(_) => Dialect::Postgres,
        }
    }
}

impl Url {
    pub(super) fn with_defaults(&self) -> String {
        let (base, query) =
            self.text.split_once('?').map_or((&*self.text, String::new()), |(base, query)| (base, format!("&{query}")));
        format!("{base}?fallback_application_name=impex%20{:08x}&{TIMEOUTS}{query}", self.mark)
    }

    /// libpq quotes the parts of a URL that it cannot read, and takes what follows an unescaped `@` for the host.
    pub(super) fn hide_passwords(&self, message: &str) -> String {
        let rest = self.text.split_once("://").map_or("", |(_, rest)| rest);
        let in_authority =
            rest.rsplit_once('@').and_then(|(user, _)| user.split_once(':')).map(|(_, password)| password);
        let in_query = rest.split(['?', '&']).filter_map(|pair| Some(pair.split_once("password=")?.1));
        let parts = in_authority.into_iter().chain(in_query).flat_map(|password| password.split(['@', '/', '?', ':']));
        parts.filter(|part| !part.is_empty()).fold(message.into(), |message, part| hide_word(&message, part))
    }
}

fn hide_word(text: &str, word: &str) -> String {
    let (mut hidden, mut from) = (String::new(), 0);
    for (at, _) in text.match_indices(word) {
        let end = at + word.len();
        if !text[..at].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
            hidden.extend([&text[from..at], "***"]);
            from = end;
        }
    }
    hidden + &text[from..]
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(url) => {
                let rest = url.text.split_once("://").map_or("", |(_, rest)| rest);
                let place = rest.rsplit('@').next().and_then(|place| place.split('?').next()).unwrap_or_default();
                write!(f, "postgres://{}", url.hide_passwords(place))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_never_shown() {
        for url in
            ["postgres://ann:s3cret@db/shop", "postgres://ann:p@s3cret@db/shop", "postgresql://db/shop?password=s3cret"]
        {
            let address = Address::parse(url).unwrap();
            assert_eq!(address.to_string(), "postgres://db/shop");
            let Address::Postgres(parsed) = address else { panic!("{url} is no URL") };
            assert!(!parsed.hide_passwords(&format!("cannot read \"{url}\" at \"s3cret@db\"")).contains("s3cret"));
        }
    }
}
