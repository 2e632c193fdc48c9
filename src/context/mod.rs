//! What the three stages share: the contexts of their run and pass, and the channels between them.

mod budget;
mod channel;
mod given_fields;
mod key_log;
mod packed;
mod pass;
mod review;
mod run;
mod spool;
mod state;
mod timer;

pub use budget::MemoryBudget;
pub use channel::{Advance, Parsed, RoundRobinReceiver, RoundRobinSender, Spooled, Validated, send_each};
pub use given_fields::GivenFields;
pub use key_log::{KeyLog, LoggedKey, Place, RepeatedKeys};
pub use packed::{Header, KeyPrefix, PackedRecord, PackedRecords, RecordOrder};
pub use pass::{InputSummary, PassContext, PassKind};
pub use review::{Approved, ReviewState};
pub use run::RunContext;
pub use spool::{Spool, SpoolWriter};
pub use timer::StageTimer;
