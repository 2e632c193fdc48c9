//! Measures how long each stage's threads work, and how long they wait for each other.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crossbeam::queue::SegQueue;

use crate::common::Keyword;
use crate::ledger::{Stage, StageReport};

thread_local!(static WAITED: Cell<Duration> = const { Cell::new(Duration::ZERO) });

/// Each thread's stage, work and wait.
#[derive(Default)]
pub struct StageTimer(SegQueue<(Stage, Duration, Duration)>);

pub fn waiting<T>(wait: impl FnOnce() -> T) -> T {
    let (started, result) = (Instant::now(), wait());
    WAITED.set(WAITED.get() + started.elapsed());
    result
}

impl StageTimer {
    /// `work` is all that the current thread does.
    pub fn time<T>(&self, stage: Stage, work: impl FnOnce() -> T) -> T {
        let (started, result) = (Instant::now(), work());
        self.0.push((stage, started.elapsed().saturating_sub(WAITED.get()), WAITED.get()));
        result
    }

    pub fn stages(&self) -> Vec<StageReport> {
        let threads: Vec<_> = std::iter::from_fn(|| self.0.pop()).collect();
        let seconds = |time: Duration| time.as_millis() as f64 / 1000.0;
        let report = |&stage: &Stage| {
            let (worked, waited): (Vec<Duration>, Vec<Duration>) =
                threads.iter().filter(|(own, ..)| *own == stage).map(|&(_, worked, waited)| (worked, waited)).unzip();
            StageReport {
                stage,
                threads: worked.len(),
                worked: seconds(worked.iter().sum()),
                waited: seconds(waited.iter().sum()),
            }
        };
        Stage::ALL.iter().map(report).collect()
    }
}
