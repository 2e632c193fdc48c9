//! Who is calling: tokens, and the console's sessions.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strum::{Display, IntoStaticStr, VariantArray};

use super::AppState;
use crate::common::{DbResult, Error, Keyword, host};
use crate::ledger::tokens::{self, Credential};

pub const SESSION_SECONDS: i64 = 12 * 3600;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Viewer,
    Operator,
}

#[derive(Clone, Serialize)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// The only one that it may see.
    pub unit: Option<String>,
}

impl From<Credential> for Caller {
    fn from(Credential { name, role, unit, .. }: Credential) -> Self {
        Self { name, role: Role::from_keyword(&role).unwrap_or(Role::Viewer), unit }
    }
}

impl Caller {
    /// Whoever uses the command line.
    pub fn administrator() -> Self {
        Self { name: host::user(), role: Role::Operator, unit: None }
    }

    pub fn is_confined(&self) -> bool {
        self.unit.is_some()
    }

    pub fn sees(&self, unit: &str) -> bool {
        self.unit.as_ref().is_none_or(|own| own == unit)
    }
}

impl AppState {
    /// Returns the secret, which is stored nowhere.
    pub fn add_token(&self, name: &str, role: Role, unit: Option<String>) -> Result<String, Error> {
        let secret = format!("impex_{}", new_secret()?);
        let role = role.to_string();
        let credential = Credential { name: name.into(), hash: hash(&secret), role, unit, created: host::now() };
        let is_new = self.database.write(|tx| tokens::add(tx.connection, &credential))?;
        is_new.then_some(secret).ok_or_else(|| {
            Error::Precondition(format!("there is a token `{name}` already; revoke it, or choose another name"))
        })
    }

    pub(super) fn token_caller(&self, token: &str) -> DbResult<Option<Caller>> {
        Ok(self.reader.read(|connection| tokens::find(connection, &hash(token)))?.map(Caller::from))
    }

    pub(super) fn session_caller(&self, secret: &str) -> DbResult<Option<Caller>> {
        Ok(self.reader.read(|connection| tokens::find_by_session(connection, &hash(secret), now()))?.map(Caller::from))
    }

    /// Returns the session's secret, if the token is valid.
    pub(super) fn sign_in(&self, token: &str) -> Result<Option<String>, Error> {
        if self.token_caller(token)?.is_none() {
            return Ok(None);
        }
        let secret = new_secret()?;
        let expires = now() + SESSION_SECONDS;
        self.database.write(|tx| tokens::start_session(tx.connection, &hash(&secret), &hash(token), now(), expires))?;
        Ok(Some(secret))
    }

    pub(super) fn sign_out(&self, secret: &str) -> DbResult<()> {
        self.database.write(|tx| tokens::end_session(tx.connection, &hash(secret)))
    }
}

/// A secret is random and long, so a slow hash would add nothing.
pub fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

fn new_secret() -> Result<String, Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::Precondition(format!("the system gives no random numbers: {error}")))?;
    Ok(hex::encode(bytes))
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
