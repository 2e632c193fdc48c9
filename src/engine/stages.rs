//! The three stages' threads, and the bounded channels between them.
//!
//! The parser deals its batches out to the validators in turn. Each validator has a channel to every bulker, and
//! sends each of them one part of every batch. A bulker reads those channels in the same turn, so it gets its records
//! in file order without sorting them.
//!
//! A stage that ends, for whatever reason, drops its channels and closes the budget. That ends all others.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use crossbeam::queue::SegQueue;
use flume::{Receiver, RecvTimeoutError, Sender};
use tracing::Dispatch;

use super::budget::MemoryBudget;
use super::timer::{StageTimer, waiting};
use crate::common::Error;
use crate::ledger::Stage;

/// Batches wait as records, whose size is known, and not as trees.
const PARSED_AHEAD: usize = 2;

type Work<'a> = Box<dyn FnOnce() -> Result<(), Error> + Send + 'a>;

pub struct Stages<'a> {
    /// Starts each thread's name.
    pub name: &'a str,
    pub validators: usize,
    pub bulkers: usize,
    /// The batches that may wait for a bulker.
    pub queue_size: usize,
    pub budget: &'a MemoryBudget,
    pub clock: &'a StageTimer,
}

pub struct RoundRobinSender<'a, T> {
    channels: Vec<Sender<T>>,
    turn: usize,
    budget: &'a MemoryBudget,
}

pub struct RoundRobinReceiver<T> {
    channels: Vec<Receiver<T>>,
    turn: usize,
}

impl<T> RoundRobinSender<'_, T> {
    /// False if a later stage has ended.
    pub fn deal(&mut self, batch: T) -> bool {
        self.turn += 1;
        waiting(|| {
            self.channels[(self.turn - 1) % self.channels.len()].send(batch).is_ok() && self.budget.wait_for_room()
        })
    }
}

impl<T> RoundRobinReceiver<T> {
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<T, RecvTimeoutError> {
        let channel = &self.channels[self.turn % self.channels.len()];
        let part =
            waiting(|| deadline.map_or_else(|| Ok(channel.recv()?), |deadline| channel.recv_deadline(deadline)))?;
        self.turn += 1;
        Ok(part)
    }
}

/// Gives each bulker its part of a batch. False if one of them has ended.
pub fn hand_over<T>(channels: &[Sender<T>], parts: impl IntoIterator<Item = T>) -> bool {
    channels.iter().zip(parts).filter_map(|(channel, part)| waiting(|| channel.send(part)).err()).count() == 0
}

impl Stages<'_> {
    /// Returns when all threads have ended, with the first error.
    pub fn run<Batch: Send, Part: Send>(
        &self,
        parse: impl FnOnce(RoundRobinSender<'_, Batch>) -> Result<(), Error> + Send,
        validate: impl Fn(RoundRobinReceiver<Batch>, Vec<Sender<Part>>) -> Result<(), Error> + Sync,
        bulk: impl Fn(RoundRobinReceiver<Part>) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        let capacity = self.queue_size.div_ceil(self.validators);
        let mut sender = RoundRobinSender { channels: Vec::new(), turn: 0, budget: self.budget };
        let mut inboxes: Vec<_> =
            (0..self.bulkers).map(|_| RoundRobinReceiver { channels: Vec::new(), turn: 0 }).collect();
        let mut threads: Vec<(Stage, String, Work<'_>)> = Vec::new();
        for number in 1..=self.validators {
            let (channel, batches) = flume::bounded(capacity.min(PARSED_AHEAD));
            sender.channels.push(channel);
            let connect = |inbox: &mut RoundRobinReceiver<Part>| {
                let (sender, receiver) = flume::bounded(capacity);
                inbox.channels.push(receiver);
                sender
            };
            let (bulkers, validate) = (inboxes.iter_mut().map(connect).collect(), &validate);
            threads.push((
                Stage::Validator,
                format!("-{number}"),
                Box::new(move || validate(RoundRobinReceiver { channels: vec![batches], turn: 0 }, bulkers)),
            ));
        }
        for (number, inbox) in (1..).zip(inboxes) {
            let bulk = &bulk;
            threads.push((Stage::Bulker, format!("-{number}"), Box::new(move || bulk(inbox))));
        }
        threads.push((Stage::Parser, String::new(), Box::new(move || parse(sender))));

        let (errors, dispatch) = (&SegQueue::new(), &tracing::dispatcher::get_default(Dispatch::clone));
        let joined = crossbeam::scope(|scope| {
            for (stage, number, work) in threads {
                let thread = format!("{}-{stage}{number}", self.name);
                let spawned = scope.builder().name(thread.clone()).spawn(move |_| {
                    let result = tracing::dispatcher::with_default(dispatch, || {
                        tracing::debug!("started");
                        self.clock.time(stage, || catch_unwind(AssertUnwindSafe(work)))
                    });
                    result
                        .unwrap_or_else(|panic| Err(panicked(thread, &*panic)))
                        .unwrap_or_else(|error| errors.push(error));
                    self.budget.close();
                });
                if let Err(error) = spawned {
                    self.budget.close();
                    return errors.push(Error::Spawn(error));
                }
            }
        });
        joined.map_err(|panic| panicked(self.name.into(), &*panic))?;
        // After a break in the file the records before it count as written, so a failure to write them goes first.
        let all: Vec<Error> = std::iter::from_fn(|| errors.pop()).collect();
        all.into_iter().min_by_key(|error| matches!(error, Error::Source(_))).map_or(Ok(()), Err)
    }
}

fn panicked(thread: String, panic: &(dyn std::any::Any + Send)) -> Error {
    let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    Error::Panic { thread, message: message.unwrap_or("no message").into() }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    /// Sends numbers through the stages without end or up to a count, and lets one thread panic at its tenth.
    fn flow(count: usize, failing: &str) -> (Result<(), Error>, Vec<Vec<usize>>) {
        let (budget, received) = (MemoryBudget::new(8), Mutex::new(Vec::new()));
        let trip = |seen: usize| assert!(seen < 10 || std::thread::current().name() != Some(failing), "tripped");
        let stages = Stages {
            name: "run1",
            validators: 3,
            bulkers: 2,
            queue_size: 50,
            budget: &budget,
            clock: &StageTimer::default(),
        };
        let result = stages.run(
            |mut sender| {
                (0..count).inspect(|&number| trip(number)).all(|number| sender.deal(number));
                Ok(())
            },
            |mut batches, bulkers| {
                let mut numbers =
                    std::iter::from_fn(|| batches.next(None).ok()).enumerate().inspect(|(seen, _)| trip(*seen));
                numbers.all(|(_, number)| hand_over(&bulkers, [(); 2].map(|()| (number, budget.lease(1)))));
                Ok(())
            },
            |mut inbox| {
                let numbers = std::iter::from_fn(|| inbox.next(None).ok()).enumerate().inspect(|(seen, _)| trip(*seen));
                let numbers = numbers.map(|(_, (number, _))| number).collect();
                received.lock().push(numbers);
                Ok(())
            },
        );
        (result, received.into_inner())
    }

    #[test]
    fn every_bulker_gets_the_batches_in_file_order() {
        let (result, received) = flow(500, "none");
        result.unwrap();
        assert_eq!(received, vec![(0..500).collect::<Vec<_>>(); 2]);
    }

    #[test]
    fn a_stage_that_panics_ends_the_others_and_is_named() {
        for thread in ["run1-parser", "run1-validator-2", "run1-bulker-1"] {
            let message = flow(usize::MAX, thread).0.unwrap_err().to_string();
            assert!(message.starts_with(&format!("the thread {thread} panicked: tripped")), "{message}");
        }
    }
}
