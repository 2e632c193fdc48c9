//! What the three stages share: the contexts of their run and pass, and the channels between them.

mod budget;
mod channel;
mod pass;
mod run;
mod state;
mod timer;

pub use budget::MemoryBudget;
pub use channel::{Advance, Parsed, RoundRobinReceiver, RoundRobinSender, Validated, send_each};
pub use pass::{InputSummary, PassContext, PassKind};
pub use run::RunContext;
pub use timer::StageTimer;
