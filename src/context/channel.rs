//! The bounded channels between the stages, and what goes through them.
//!
//! The parser sends its batches to the validators in turn. Each validator has a channel to every bulker, and sends
//! each of them one part of every batch. A bulker reads those channels in the same order, so it gets its records in
//! file order without sorting them.

use std::sync::Arc;
use std::time::Instant;

use flume::{Receiver, RecvTimeoutError, Sender};

use super::budget::{MemoryBudget, MemoryPermit};
use super::packed::PackedRecords;
use super::timer::waiting;
use crate::model::NumberStyle;
use crate::plan::ParsedBatch;

/// From the parser to a validator.
pub struct Parsed<'a> {
    pub parsed: ParsedBatch,
    /// That of the batch's file.
    pub number_style: &'a dyn NumberStyle,
    pub advance: Advance,
    pub permit: MemoryPermit,
}

/// From the thread that reads a spool, in the parser's place, to a validator.
pub struct Spooled {
    pub records: PackedRecords,
    pub permit: MemoryPermit,
}

/// From a validator to a bulker: that bulker's part of a batch.
pub struct Validated {
    pub records: PackedRecords,
    /// The numbers of the whole batch's refused records, by which every bulker finds the same record to stop at.
    pub refused: Arc<[u64]>,
    pub advance: Advance,
    pub permit: MemoryPermit,
}

/// How much further a message takes the progress bar.
#[derive(Clone, Copy, Default)]
pub struct Advance {
    pub records: u64,
    pub bytes: u64,
}

pub struct RoundRobinSender<T> {
    channels: Vec<Sender<T>>,
    sent: usize,
    budget: Arc<MemoryBudget>,
}

pub struct RoundRobinReceiver<T> {
    channels: Vec<Receiver<T>>,
    received: usize,
}

impl<T> RoundRobinSender<T> {
    pub fn new(channels: Vec<Sender<T>>, budget: &Arc<MemoryBudget>) -> Self {
        Self { channels, sent: 0, budget: budget.clone() }
    }

    /// Returns once the budget has room for more. False if a later stage has ended.
    pub fn send(&mut self, message: T) -> bool {
        let channel = &self.channels[self.sent % self.channels.len()];
        self.sent += 1;
        waiting(|| channel.send(message).is_ok() && self.budget.wait_for_room())
    }
}

impl<'a> RoundRobinSender<Parsed<'a>> {
    /// `bytes` is how much further into the input the batch reaches.
    pub fn send_batch(&mut self, parsed: ParsedBatch, number_style: &'a dyn NumberStyle, bytes: u64) -> bool {
        let advance = Advance { records: parsed.ordinals.len() as u64, bytes };
        let permit = self.budget.acquire(parsed.batch.tree.size());
        self.send(Parsed { parsed, number_style, advance, permit })
    }
}

impl RoundRobinSender<Spooled> {
    pub fn send_spooled(&mut self, records: PackedRecords) -> bool {
        let permit = self.budget.acquire(records.capacity());
        self.send(Spooled { records, permit })
    }
}

impl<T> RoundRobinReceiver<T> {
    pub fn new(channels: Vec<Receiver<T>>) -> Self {
        Self { channels, received: 0 }
    }

    pub fn receive(&mut self, deadline: Option<Instant>) -> Result<T, RecvTimeoutError> {
        let channel = &self.channels[self.received % self.channels.len()];
        let message = waiting(|| match deadline {
            Some(deadline) => channel.recv_deadline(deadline),
            None => Ok(channel.recv()?),
        })?;
        self.received += 1;
        Ok(message)
    }
}

/// Ends when the stage before has.
impl<T> Iterator for RoundRobinReceiver<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.receive(None).ok()
    }
}

/// Gives each bulker its part of a batch, also after one of them has ended. False if one has.
pub fn send_each<T>(channels: &[Sender<T>], parts: impl IntoIterator<Item = T>) -> bool {
    let mut is_open = true;
    for (channel, part) in channels.iter().zip(parts) {
        is_open &= waiting(|| channel.send(part)).is_ok();
    }
    is_open
}
