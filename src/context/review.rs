//! What a run's threads know of the records that wait for review, and what they note for its guards.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use parking_lot::{Mutex, RwLock};
use roaring::RoaringTreemap;

use crate::common::DbResult;
use crate::db::Connection;
use crate::descriptor::TableId;
use crate::ledger::RunId;
use crate::ledger::holds::{self, Origin};
use crate::model::Key;
use crate::plan::Footprint;

pub struct ReviewState {
    pub origin: Origin,
    /// The names of the run's inputs.
    pub inputs: Vec<String>,
    /// The key hashes of the records that may be waiting. Only these take a query.
    pub waiting: RwLock<HashSet<u64>>,
    /// The value hashes of the records that a person has discarded.
    pub discarded: HashSet<u64>,
    pub approved: Option<Approved>,
    /// Set where it previews a held run, to take what that would touch.
    pub footprint: Option<Mutex<Footprint>>,
    /// Set where a guard asks how many records are stored, to take the scopes that the files name.
    pub scopes: Option<Mutex<BTreeMap<TableId, BTreeSet<Key>>>>,
}

/// What a person has been shown, and has approved.
pub struct Approved {
    pub run: RunId,
    /// None for the whole run.
    pub records: Option<RoaringTreemap>,
    pub footprint: Footprint,
}

impl ReviewState {
    pub fn new(origin: Origin) -> Self {
        let (inputs, waiting, discarded) = Default::default();
        Self { origin, inputs, waiting, discarded, approved: None, footprint: None, scopes: None }
    }

    pub fn load(connection: &mut dyn Connection, origin: Origin) -> DbResult<Self> {
        let waiting = RwLock::new(holds::waiting_keys(connection)?.collect());
        let discarded = holds::discarded_values(connection, &origin)?.collect();
        Ok(Self { waiting, discarded, ..Self::new(origin) })
    }

    /// Whether the record with this number is a part of the run.
    pub fn takes(&self, number: u64) -> bool {
        let chosen = self.approved.as_ref().and_then(|approved| approved.records.as_ref());
        chosen.is_none_or(|records| records.contains(number))
    }
}
