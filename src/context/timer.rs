//! Measures how long each stage's threads work, and how long they wait for each other.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use strum::VariantArray;

use crate::ledger::{Stage, StageReport};

thread_local!(static WAITED: Cell<Duration> = const { Cell::new(Duration::ZERO) });

#[derive(Default)]
pub struct StageTimer(Mutex<Vec<ThreadTime>>);

struct ThreadTime {
    /// A pass that sorts starts threads of the same names twice.
    name: String,
    stage: Stage,
    worked: Duration,
    waited: Duration,
}

pub fn waiting<T>(wait: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = wait();
    WAITED.set(WAITED.get() + started.elapsed());
    result
}

impl StageTimer {
    /// `work` is all that the current thread does.
    pub fn time<T>(&self, stage: Stage, name: &str, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        let waited = WAITED.get();
        let worked = started.elapsed().saturating_sub(waited);
        self.0.lock().push(ThreadTime { name: name.into(), stage, worked, waited });
        result
    }

    pub fn stages(&self) -> Vec<StageReport> {
        let all = self.0.lock();
        let seconds = |time: Duration| time.as_millis() as f64 / 1000.0;
        let report = |&stage: &Stage| {
            let threads = || all.iter().filter(|thread| thread.stage == stage);
            let worked = seconds(threads().map(|thread| thread.worked).sum());
            let waited = seconds(threads().map(|thread| thread.waited).sum());
            let names: BTreeSet<&str> = threads().map(|thread| &*thread.name).collect();
            StageReport { stage, threads: names.len(), worked, waited }
        };
        Stage::VARIANTS.iter().map(report).collect()
    }
}
