//! The third stage. Bulkers write records, many to a transaction, with the result of writing them one at a time in
//! file order.
//!
//! A commit's records are sorted into dependency levels, within which they do not affect each other, and a level is cut
//! into batches. Each batch is resolved, fetched, planned and written with a few statements.
//!
//! The first attempt is optimistic. After a refusal the bulker checks what constraints it can by itself, writes under
//! savepoints, and bisects a refused batch until the record to blame stands alone. Where a refusal takes the whole
//! transaction with it, as a deferred constraint's does, the commit itself is halved.

mod assets;
mod batch;
mod bisector;
mod collation;
mod collisions;
mod commit;
mod constraints;
mod create;
mod delete;
mod error;
mod fetch;
mod held_change;
mod holds;
mod identify;
mod insert;
mod journal;
mod key_spelling;
mod levels;
mod pending;
mod post_commit;
mod queued;
mod resolve;
mod rows;
mod score;
mod stage;
mod stats;
mod targets;
#[cfg(test)]
mod tests;
mod versions;
mod write;
mod written;

pub use assets::Fetcher;
pub use commit::Bulker;
pub use identify::identify;
pub use levels::CommitOrder;
pub use stage::run;
