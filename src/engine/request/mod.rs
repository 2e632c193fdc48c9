//! What a run is asked to do. The ledger stores a request as JSON, so its fields keep their names.

mod export;
mod import;

use serde::{Deserialize, Serialize};

use crate::ledger::RunId;

pub use crate::model::RecordLimit as PruneLimit;
pub use export::{Destination, ExportRequest};
pub use import::{Approval, ImportRequest, Inputs, PreparedPipeline, Selection};

pub const DEFAULT_PRUNE_LIMIT: PruneLimit = PruneLimit::Percent(10.0);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct UndoRequest {
    pub run: RunId,
    pub dry_run: bool,
    pub skips_conflicts: bool,
    /// Whether the token of one unit has asked for it.
    #[serde(default)]
    pub is_confined: bool,
}
