//! One pass over a run's records: which ones it takes, and under which settings.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::state::PassState;
use super::{GivenFields, RepeatedKeys, RunContext};
use crate::common::DbResult;
use crate::config::{DefaultMode, PassSettings, Settings};
use crate::db::WriteOrder;
use crate::descriptor::{Pass, Table, TableId};
use crate::ledger::commits::{Checkpoint, Phase};
use crate::model::Mode;
use crate::model::notice::Notice;
use crate::model::unread::Unread;
use crate::plan::Record;

#[derive(Clone)]
pub enum PassKind {
    Data,
    /// Follows the same run's data pass, which has committed this.
    Relations(Box<Checkpoint>),
    /// `--pass relations`
    RelationsOnly,
    /// Deletes the stored records that the files do not name.
    Prune,
}

pub struct PassContext<'a> {
    pub run: RunContext<'a>,
    pub kind: PassKind,
    /// Whose tables and fields it writes.
    pub pass: Pass,
    pub settings: PassSettings,
    pub order: WriteOrder,
    pub state: PassState,
    pub summary: Mutex<InputSummary>,
}

/// What the parser and the validators find out about the files as a whole.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct InputSummary {
    pub unread: Unread,
    /// The records that were omitted because neither they nor the run named a mode.
    pub without_mode: u64,
    pub warnings: Vec<String>,
    pub notices: Vec<Notice>,
    /// As in the report.
    pub headings: BTreeMap<String, String>,
    pub repeated_keys: RepeatedKeys,
    pub given_fields: GivenFields,
    /// The tables that a document has records to store in.
    pub document_tables: BTreeSet<TableId>,
}

impl PassKind {
    /// The pass that a run begins with, if it is limited to one or not.
    pub fn first(only: Option<Pass>) -> Self {
        if only == Some(Pass::Relations) { Self::RelationsOnly } else { Self::Data }
    }

    pub fn phase(&self) -> Phase {
        match self {
            Self::Data => Phase::Data,
            Self::Relations(_) | Self::RelationsOnly => Phase::Relations,
            Self::Prune => Phase::Prune,
        }
    }

    pub fn is_prune(&self) -> bool {
        matches!(self, Self::Prune)
    }
}

impl<'a> PassContext<'a> {
    /// Reads what earlier processes have committed of the pass.
    pub fn new(run: RunContext<'a>, kind: PassKind, all_settings: &Settings) -> DbResult<Self> {
        let pass = if kind.phase() == Phase::Relations { Pass::Relations } else { Pass::Data };
        let order = WriteOrder::new(run.pipeline, pass, run.has_distinct_keys && !kind.is_prune());
        let mut settings = all_settings.of(pass).clone();
        match kind {
            PassKind::Relations(_) => settings.mode = all_settings.mode_after_data(),
            PassKind::Prune => settings.mode = DefaultMode::Set(Mode::Delete),
            _ => {}
        }
        if order.one_bulker.is_some() || kind.is_prune() {
            settings.bulkers = 1;
        }
        if run.is_dry {
            settings.assets.source = None;
        }
        let state = run.database.read(|connection| PassState::load(connection, run.fence.run, kind.phase()))?;
        Ok(Self { run, kind, pass, settings, order, state, summary: Mutex::default() })
    }

    /// Whether a record is worth validating. The relation pass leaves out what the data pass did not load.
    pub fn wants(&self, number: u64) -> bool {
        let PassKind::Relations(data_pass) = &self.kind else { return true };
        self.run.pipeline.table_of_record(number).has_relations && data_pass.loaded.contains(number)
    }

    /// Whether a validated record goes on to a bulker. The relation pass leaves out one that cannot change a relation,
    /// and an approval of records leaves out all others.
    pub fn concerns(&self, record: &Record) -> bool {
        match self.kind {
            PassKind::Relations(_) => record.concerns_relations(self.run.pipeline),
            _ => self.run.review.is_none_or(|review| review.takes(record.position.number)),
        }
    }

    /// Whether its records have assets to fetch, or duplicates to look for, once they are committed.
    pub fn has_post_commit(&self) -> bool {
        self.fetches_assets() || self.written_tables().any(|table| !table.scorecard.duplicates.is_empty())
    }

    pub fn fetches_assets(&self) -> bool {
        self.settings.assets.source.is_some()
            && self.written_tables().flat_map(|table| &table.fields).any(|field| field.is_fetched)
    }

    fn written_tables(&self) -> impl Iterator<Item = &Table> {
        self.run.pipeline.tables.iter().filter(|table| table.is_written_in(self.pass))
    }

    /// The records that the run has refused so far, for MaxErrors.
    pub fn refused(&self) -> u64 {
        self.state.with_counts(|own| match &self.kind {
            PassKind::Relations(data_pass) => data_pass.counts.records.refused() + own.relations.rejected,
            _ => own.records.refused(),
        }) as u64
    }
}

impl InputSummary {
    pub fn merge(&mut self, other: Self) {
        self.unread.merge(&other.unread);
        self.without_mode += other.without_mode;
        self.warnings.extend(other.warnings);
        self.notices.extend(other.notices);
        self.headings.extend(other.headings);
        self.repeated_keys.merge(other.repeated_keys);
        self.given_fields.merge(other.given_fields);
        self.document_tables.extend(other.document_tables);
    }
}
