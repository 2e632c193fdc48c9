//! What the operator says in `impex.toml` in the home: the service's sizes, and where notifications go.

use std::io::ErrorKind;
use std::num::{NonZero, NonZeroU64, NonZeroUsize};

use lettre::message::Mailbox;
use serde::{Deserialize, Deserializer};

use crate::common::{Error, Home};
use crate::model::Status;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Configuration {
    pub service: Service,
    pub mail: Option<Mail>,
    pub webhook: Option<Webhook>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    pub normal_threads: NonZeroUsize,
    pub priority_threads: NonZeroUsize,
    pub entry_threads: NonZeroUsize,
    /// The threads, and the connections, that all jobs have together.
    pub budget: usize,
    pub lease_seconds: NonZeroU64,
    /// How long a dropped file has to stay as it is.
    pub settle_seconds: u64,
    pub max_upload_mb: u64,
    pub max_body_mb: u64,
    pub max_jobs: i64,
    pub max_entries: i64,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mail {
    pub url: String,
    pub user: Option<String>,
    /// Whether the password may go to a server that offers no TLS.
    #[serde(default)]
    pub login_without_tls: bool,
    pub from: Address,
    pub to: Vec<Address>,
}

#[derive(Clone)]
pub struct Address(pub Mailbox);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    /// The statuses that it is called for, if not `success` and `held`. Newly held records count as `held`.
    pub on: Option<Vec<Status>>,
}

impl Default for Service {
    fn default() -> Self {
        Self {
            normal_threads: const { NonZero::new(3).unwrap() },
            priority_threads: const { NonZero::new(3).unwrap() },
            entry_threads: const { NonZero::new(2).unwrap() },
            budget: 24,
            lease_seconds: const { NonZero::new(30).unwrap() },
            settle_seconds: 5,
            max_upload_mb: 4096,
            max_body_mb: 16,
            max_jobs: 10_000,
            max_entries: 1_000_000,
        }
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wrong = |_| serde::de::Error::custom("give a mail address, as in \"imports@example.com\"");
        String::deserialize(deserializer)?.parse().map(Self).map_err(wrong)
    }
}

impl Configuration {
    pub fn read(home: &Home) -> Result<Self, Error> {
        let file = home.0.join("impex.toml");
        let text = match std::fs::read_to_string(&file) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(Self::default());
            }
            read => read.map_err(|error| Error::Usage(format!("cannot read {}: {error}", file.display())))?,
        };
        // The line itself is not shown, since a URL may hold a secret.
        toml::from_str(&text).map_err(|error| {
            let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
            Error::Usage(format!("{}:{line}: {}", file.display(), error.message().trim()))
        })
    }
}
