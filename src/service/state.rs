//! What a worker's threads and its requests share.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::wakeup::Wakeup;
use crate::common::{CancelToken, Error};
use crate::db::{Access, Database};
use crate::engine::Engine;

const WRITER_RETRY_TIMEOUT: Duration = Duration::from_secs(30);
const READER_RETRY_TIMEOUT: Duration = Duration::from_secs(3);

pub struct AppState {
    pub engine: Engine,
    pub database: Database,
    /// It never waits for SQLite's one writer.
    pub reader: Database,
    pub(super) wakeup: Wakeup,
    pub(super) cancel_token: CancelToken,
    pub(super) backlog: Mutex<EntryCount>,
}

#[derive(Default)]
pub(super) struct EntryCount {
    pub counted: Option<Instant>,
    /// Those that waited when they were counted, and those posted since.
    pub entries: i64,
}

impl AppState {
    pub fn open(engine: Engine) -> Result<Self, Error> {
        Ok(Self {
            database: engine.open()?.with_retry_timeout(WRITER_RETRY_TIMEOUT),
            reader: Database::open(&engine.address, Access::Read)?.with_retry_timeout(READER_RETRY_TIMEOUT),
            engine,
            wakeup: Wakeup::default(),
            cancel_token: CancelToken::default(),
            backlog: Mutex::default(),
        })
    }

    pub(super) fn with_cancel_token(self, cancel_token: &CancelToken) -> Self {
        Self { cancel_token: cancel_token.clone(), database: self.database.with_cancel_token(cancel_token), ..self }
    }
}
