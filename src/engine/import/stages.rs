//! Starts the threads of the three stages, with bounded channels between them.
//!
//! A stage that ends, for whatever reason, drops its channels and closes the budget. That ends all others.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crossbeam::queue::SegQueue;
use flume::Sender;
use tracing::Dispatch;

use crate::common::Error;
use crate::context::{MemoryBudget, PassContext, RoundRobinReceiver, RoundRobinSender, StageTimer};
use crate::ledger::Stage;

/// Batches wait as records, whose size is known, and not as trees.
const PARSED_AHEAD: usize = 2;

pub struct Stages {
    /// Starts each thread's name.
    pub name: String,
    pub validators: usize,
    pub bulkers: usize,
    /// The batches that may wait for a bulker.
    pub queue_size: usize,
    pub budget: Arc<MemoryBudget>,
    pub timer: Arc<StageTimer>,
}

struct StageThread<'a> {
    stage: Stage,
    name: String,
    work: Box<dyn FnOnce() -> Result<(), Error> + Send + 'a>,
}

impl Stages {
    pub fn of(PassContext { run, settings, .. }: &PassContext<'_>) -> Self {
        Self {
            name: if run.is_dry { "dry".into() } else { format!("run{}", run.fence.run) },
            validators: settings.validators,
            bulkers: settings.bulkers,
            queue_size: settings.queue_size,
            budget: MemoryBudget::new(settings.buffer_bytes),
            timer: Arc::default(),
        }
    }

    /// Returns when all threads have ended, with the first error.
    pub fn run<Batch: Send, Part: Send>(
        &self,
        parse: impl FnOnce(RoundRobinSender<Batch>) -> Result<(), Error> + Send,
        validate: impl Fn(RoundRobinReceiver<Batch>, Vec<Sender<Part>>) -> Result<(), Error> + Sync,
        bulk: impl Fn(RoundRobinReceiver<Part>) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        let (validate, bulk) = (&validate, &bulk);
        let capacity = self.queue_size.div_ceil(self.validators);
        let mut threads = Vec::new();
        let mut to_validators = Vec::new();
        let mut bulker_inputs: Vec<Vec<_>> = (0..self.bulkers).map(|_| Vec::new()).collect();
        for number in 1..=self.validators {
            let (sender, input) = flume::bounded(capacity.min(PARSED_AHEAD));
            to_validators.push(sender);
            let mut to_bulkers = Vec::new();
            for inputs in &mut bulker_inputs {
                let (sender, receiver) = flume::bounded(capacity);
                to_bulkers.push(sender);
                inputs.push(receiver);
            }
            let work = Box::new(move || validate(RoundRobinReceiver::new(vec![input]), to_bulkers));
            threads.push(StageThread {
                stage: Stage::Validator,
                name: format!("{}-validator-{number}", self.name),
                work,
            });
        }
        for (number, inputs) in (1..).zip(bulker_inputs) {
            let work = Box::new(move || bulk(RoundRobinReceiver::new(inputs)));
            threads.push(StageThread { stage: Stage::Bulker, name: format!("{}-bulker-{number}", self.name), work });
        }
        let work = Box::new(move || parse(RoundRobinSender::new(to_validators, &self.budget)));
        threads.push(StageThread { stage: Stage::Parser, name: format!("{}-parser", self.name), work });
        self.spawn_and_join(threads)
    }

    fn spawn_and_join(&self, threads: Vec<StageThread<'_>>) -> Result<(), Error> {
        let errors = SegQueue::new();
        let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
        let run = |StageThread { stage, name, work }: StageThread<'_>| {
            let _logging = tracing::dispatcher::set_default(&dispatch);
            tracing::debug!("started");
            match self.timer.time(stage, &name, || catch_unwind(AssertUnwindSafe(work))) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => errors.push(error),
                Err(panic) => errors.push(panicked(name, &*panic)),
            }
            self.budget.close();
        };
        let joined = crossbeam::scope(|scope| {
            for thread in threads {
                if let Err(error) = scope.builder().name(thread.name.clone()).spawn(|_| run(thread)) {
                    errors.push(Error::Spawn(error));
                    self.budget.close();
                    break;
                }
            }
        });
        joined.map_err(|panic| panicked(self.name.clone(), &*panic))?;
        // After a break in the file the records before it count as written, so a failure to write them goes first.
        errors.into_iter().min_by_key(|error| matches!(error, Error::Source(_))).map_or(Ok(()), Err)
    }
}

fn panicked(thread: String, panic: &(dyn Any + Send)) -> Error {
    let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    Error::Panic { thread, message: message.unwrap_or("no message").into() }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;
    use crate::context::send_each;

    /// Sends numbers through the stages, and lets one thread panic at its tenth.
    fn flow(count: usize, failing: &str) -> (Result<(), Error>, Vec<Vec<usize>>) {
        let received = Mutex::new(Vec::new());
        let trip =
            |(seen, _): &(usize, _)| assert!(*seen < 10 || std::thread::current().name() != Some(failing), "tripped");
        let budget = MemoryBudget::new(8);
        let stages =
            Stages { name: "run1".into(), validators: 3, bulkers: 2, queue_size: 50, budget, timer: Arc::default() };
        let result = stages.run(
            |mut output| {
                (0..count).enumerate().inspect(trip).all(|(_, number)| output.send(number));
                Ok(())
            },
            |input, bulkers| {
                let parts = |number| [(); 2].map(|()| (number, stages.budget.acquire(1)));
                input.enumerate().inspect(trip).all(|(_, number)| send_each(&bulkers, parts(number)));
                Ok(())
            },
            |input| {
                let numbers =
                    input.map(|(number, _)| number).enumerate().inspect(trip).map(|(_, number)| number).collect();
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
