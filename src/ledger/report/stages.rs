//! Where a pass spent its time.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Parser,
    Validator,
    Bulker,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PassReport {
    pub id: String,
    pub validators: usize,
    pub bulkers: usize,
    /// 0 unless workers shared it.
    pub chunks: usize,
    pub seconds: f64,
    pub stages: Vec<StageReport>,
    /// The stage whose threads each worked longest.
    pub bottleneck: Option<Stage>,
}

/// Seconds are those of all its threads together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageReport {
    pub stage: Stage,
    pub threads: usize,
    /// For a bulker this includes the database's time.
    pub worked: f64,
    /// For the stage before it, or the one after it.
    pub waited: f64,
}

impl PassReport {
    pub fn with_stages(self, stages: Vec<StageReport>) -> Self {
        let load = |stage: &StageReport| stage.worked / stage.threads as f64;
        let bottleneck = stages.iter().max_by(|a, b| load(a).total_cmp(&load(b))).map(|stage| stage.stage);
        Self { stages, bottleneck, ..self }
    }
}

impl Stage {
    /// What to do when it is the bottleneck.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Parser => "it has one thread, so run several files side by side",
            Self::Validator => "raise Validator.NumberThreads",
            Self::Bulker => "raise Bulker.NumberThreads on a server, or BufferSize and CommitSize",
        }
    }
}
