//! What a server needs beside the address. A secret is given as the name of a variable.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::address::{FileAddress, Place, Scheme};
use super::error::{TransferError, TransferResult};

pub const SFTP_PASSWORD: &str = "IMPEX_SFTP_PASSWORD";
pub const FTP_PASSWORD: &str = "IMPEX_FTP_PASSWORD";
pub const HTTP_PASSWORD: &str = "IMPEX_HTTP_PASSWORD";
pub const S3_SECRET: &str = "AWS_SECRET_ACCESS_KEY";
pub const S3_TOKEN: &str = "AWS_SESSION_TOKEN";

const AS_VARIABLE: &str = "a secret is the name of a variable; write { env = \"NAME\" }";
/// A header or a parameter with one of these in its name is taken for a secret.
const SECRET_WORDS: [&str; 6] = ["auth", "cookie", "key", "password", "secret", "token"];
/// To hide a shorter text would only garble messages.
const MIN_SECRET_BYTES: usize = 4;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Credentials {
    pub(super) password: Option<Secret>,
    pub(super) identity_file: Option<PathBuf>,
    pub(super) known_hosts: Option<PathBuf>,
    pub(super) headers: BTreeMap<String, Text>,
    pub(super) query: BTreeMap<String, Text>,
    pub(super) access_key_id: Option<Text>,
    pub(super) secret_access_key: Option<Secret>,
    pub(super) endpoint: Option<String>,
    pub(super) region: Option<String>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Secret {
    env: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "give a text, or { env = \"NAME\" }")]
pub enum Text {
    Plain(String),
    Secret(Secret),
}

impl Credentials {
    pub const KEYS: [&str; 9] = [
        "password",
        "identity_file",
        "known_hosts",
        "headers",
        "query",
        "access_key_id",
        "secret_access_key",
        "endpoint",
        "region",
    ];

    /// Those of [`Self::KEYS`] that mean something at an address.
    pub fn keys_for(address: &FileAddress) -> &'static [&'static str] {
        match address.place {
            Place::Folder(_) => &[],
            Place::Http(_) => &["password", "headers", "query"],
            Place::Server { scheme: Scheme::Sftp, .. } => &["password", "identity_file", "known_hosts"],
            Place::Server { scheme: Scheme::S3, .. } => &["access_key_id", "secret_access_key", "endpoint", "region"],
            Place::Server { .. } => &["password"],
        }
    }

    /// Fails with the remedy if a secret is written out.
    pub fn check(&self) -> Result<(), String> {
        let is_secret = |name: &str| SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word));
        let mut all = self.headers.iter().chain(&self.query);
        match all.find(|(name, value)| is_secret(name) && matches!(value, Text::Plain(_))) {
            Some((name, _)) => Err(format!("`{name}`: {AS_VARIABLE}")),
            None => Ok(()),
        }
    }

    pub fn rebase(&mut self, folder: &Path) {
        for path in [&mut self.identity_file, &mut self.known_hosts].into_iter().flatten() {
            *path = folder.join(&path);
        }
    }

    /// Hides the secrets, which a server may repeat in its answer.
    pub(super) fn scrub(&self, text: String) -> String {
        let texts = self.headers.values().chain(self.query.values()).chain(&self.access_key_id);
        let in_texts = texts.filter_map(|text| if let Text::Secret(secret) = text { Some(secret) } else { None });
        let named = in_texts.chain(&self.password).chain(&self.secret_access_key).map(|secret| secret.env.as_str());
        let values =
            named.chain([SFTP_PASSWORD, FTP_PASSWORD, HTTP_PASSWORD, S3_SECRET, S3_TOKEN]).filter_map(variable);
        values.filter(|value| value.len() >= MIN_SECRET_BYTES).fold(text, |text, value| text.replace(&value, "***"))
    }
}

impl Secret {
    fn reveal(&self) -> TransferResult<String> {
        variable(&self.env).ok_or_else(|| TransferError::Permanent(format!("the variable {} is not set", self.env)))
    }

    /// The one that was given, or else the value of a variable.
    pub(super) fn reveal_or(given: Option<&Self>, name: &str) -> TransferResult<Option<String>> {
        Ok(given.map(Self::reveal).transpose()?.or_else(|| variable(name)))
    }
}

impl Text {
    pub(super) fn reveal(&self) -> TransferResult<String> {
        match self {
            Self::Plain(text) => Ok(text.clone()),
            Self::Secret(secret) => secret.reveal(),
        }
    }
}

/// A derived one would quote a secret that is written out.
impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut table = BTreeMap::<String, String>::deserialize(deserializer).unwrap_or_default();
        let is_name = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let env = table.remove("env").filter(|name| table.is_empty() && is_name(name));
        env.map(|env| Self { env }).ok_or_else(|| D::Error::custom(AS_VARIABLE))
    }
}

/// An empty one is not set.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
