//! One pass's settings: their keys, defaults and spellings.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tracing::level_filters::LevelFilter;

use crate::common::Word;
use crate::config::{AssetSettings, Limits, Origin};
use crate::db::{Dialect, InsertMethod};
use crate::model::Mode;

const MAX_THREADS: u64 = 64;

crate::common::words! {
    pub enum Key {
        DefaultImportMode = "DefaultImportMode",
        Validators = "Validator.NumberThreads",
        Bulkers = "Bulker.NumberThreads",
        BatchSize = "BatchSize",
        CommitSize = "CommitSize",
        QueueSize = "QueueSize",
        BufferSize = "BufferSize",
        ChunkSize = "ChunkSize",
        MaxRecordSize = "MaxRecordSize",
        MaxDepth = "MaxDepth",
        MaxColumns = "MaxColumns",
        MaxExpansion = "MaxExpansion",
        MaxErrors = "MaxErrors",
        RetrySeconds = "RetrySeconds",
        History = "History",
        InsertMethod = "InsertMethod",
        LogLevel = "LogLevel",
        LogFacility = "LogFacility",
        AssetSource = "Assets.Source",
        AssetTarget = "Assets.Target",
        AssetIdentityFile = "Assets.IdentityFile",
        AssetKnownHosts = "Assets.KnownHosts",
    }
}

/// The mode of records that name none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DefaultMode {
    /// They are omitted, with a notice.
    Unset,
    Set(Mode),
    /// The run is a dry run, with a warning.
    Invalid,
}

impl DefaultMode {
    pub fn mode(self) -> Mode {
        self.named().unwrap_or(Mode::Omit)
    }

    pub fn named(self) -> Option<Mode> {
        if let Self::Set(mode) = self { Some(mode) } else { None }
    }

    /// Whether nothing is written, whatever the records say.
    pub fn omits_all(self) -> bool {
        matches!(self, Self::Set(Mode::Omit) | Self::Invalid)
    }
}

#[derive(Clone, Debug)]
pub struct PassSettings {
    pub mode: DefaultMode,
    pub validators: usize,
    pub bulkers: usize,
    pub batch_size: usize,
    pub commit_size: usize,
    pub queue_size: usize,
    pub buffer_bytes: usize,
    pub chunk_size: usize,
    pub limits: Limits,
    pub max_errors: Option<u64>,
    pub patience: Duration,
    pub keeps_history: bool,
    pub assets: AssetSettings,
    pub insert_method: InsertMethod,
    pub log_level: LevelFilter,
    pub log_facility: String,
    /// Every key's value as text, for `impex config`.
    pub effective: Vec<Effective>,
}

#[derive(Clone, Debug)]
pub struct Effective {
    pub key: Key,
    pub value: String,
    pub origin: String,
}

impl PassSettings {
    pub fn defaults(dialect: Dialect) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // A small batch stays in the processor's cache; a large one saves round trips.
        let (batch_size, batches, megabytes) = if dialect == Dialect::Sqlite { (512, 200, 64) } else { (2000, 50, 48) };
        let mut settings = Self {
            mode: DefaultMode::Unset,
            validators: (cores / 2).clamp(1, 4),
            bulkers: if dialect == Dialect::Sqlite { 1 } else { cores.clamp(2, 4) },
            batch_size,
            commit_size: batches,
            queue_size: batches,
            buffer_bytes: megabytes << 20,
            chunk_size: 50_000,
            limits: Limits { record_bytes: 16 << 20, depth: 256, columns: 16_384, expansion: 200 },
            max_errors: None,
            patience: Duration::from_secs(60),
            keeps_history: true,
            assets: AssetSettings::default(),
            insert_method: InsertMethod::Copy,
            log_level: LevelFilter::INFO,
            log_facility: "impex".into(),
            effective: Vec::new(),
        };
        let default = |&key: &Key| Effective { key, value: settings.show(key), origin: "default".into() };
        settings.effective = Key::ALL.iter().map(default).collect();
        settings
    }

    /// Fails with the remedy.
    pub(super) fn set(&mut self, key: Key, value: &str, origin: &str) -> Result<(), String> {
        let value = value.trim();
        let number = |least: u64, most: u64| {
            let number = value.parse().ok().filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| format!("give a whole number from {least} to {most}"))
        };
        let count = |most: u64| number(1, most).map(|count| count as usize);
        let unset = value.is_empty() || value.eq_ignore_ascii_case("none");
        let path = (!unset).then(|| PathBuf::from(value));
        match key {
            Key::DefaultImportMode if unset => self.mode = DefaultMode::Unset,
            Key::DefaultImportMode => self.mode = Mode::from_word(value).map_or(DefaultMode::Invalid, DefaultMode::Set),
            Key::Validators => self.validators = count(MAX_THREADS)?,
            Key::Bulkers => self.bulkers = count(MAX_THREADS)?,
            Key::BatchSize => self.batch_size = count(1_000_000)?,
            Key::CommitSize => self.commit_size = count(1_000_000)?,
            Key::QueueSize => self.queue_size = count(1_000_000)?,
            Key::BufferSize => self.buffer_bytes = count(65_536)? << 20,
            Key::ChunkSize => self.chunk_size = count(1_000_000_000)?,
            Key::MaxRecordSize => self.limits.record_bytes = count(1024)? << 20,
            Key::MaxDepth => self.limits.depth = count(1000)?,
            Key::MaxColumns => self.limits.columns = count(1_000_000)?,
            Key::MaxExpansion => self.limits.expansion = number(1, 1_000_000)?,
            Key::AssetSource => self.assets.source = path.map(|_| Origin::parse(value)).transpose()?,
            Key::AssetTarget => self.assets.target = path,
            Key::AssetIdentityFile => self.assets.identity_file = path,
            Key::AssetKnownHosts => self.assets.known_hosts = path,
            Key::MaxErrors if unset => self.max_errors = None,
            Key::MaxErrors => self.max_errors = Some(number(0, u32::MAX.into())?),
            Key::RetrySeconds => self.patience = Duration::from_secs(number(0, 86_400)?),
            Key::History => {
                self.keeps_history = match value.to_ascii_lowercase().as_str() {
                    "on" | "true" => true,
                    "off" | "false" => false,
                    _ => return Err("use on or off".into()),
                }
            }
            Key::InsertMethod => {
                self.insert_method =
                    InsertMethod::from_word(value).ok_or(format!("use one of {}", InsertMethod::choices()))?;
            }
            Key::LogLevel => {
                let name = if value.eq_ignore_ascii_case("warning") { "warn" } else { value };
                let level = name.parse().ok().filter(|_| name.starts_with(char::is_alphabetic));
                self.log_level = level.ok_or("use one of OFF, ERROR, WARN, INFO, DEBUG, TRACE")?;
            }
            Key::LogFacility if value.is_empty() => return Err("give the logger's name".into()),
            Key::LogFacility => self.log_facility = value.into(),
        }
        let invalid = key == Key::DefaultImportMode && self.mode == DefaultMode::Invalid;
        let value = if invalid { value.into() } else { self.show(key) };
        self.effective[key as usize] = Effective { key, value, origin: origin.into() };
        Ok(())
    }

    fn show(&self, key: Key) -> String {
        let path = |path: &Option<PathBuf>, default: &str| {
            path.as_ref().map_or(default.into(), |path| path.display().to_string())
        };
        match key {
            Key::DefaultImportMode if self.mode == DefaultMode::Unset => "none".into(),
            Key::DefaultImportMode => self.mode.mode().to_string(),
            Key::Validators => self.validators.to_string(),
            Key::Bulkers => self.bulkers.to_string(),
            Key::BatchSize => self.batch_size.to_string(),
            Key::CommitSize => self.commit_size.to_string(),
            Key::QueueSize => self.queue_size.to_string(),
            Key::BufferSize => (self.buffer_bytes >> 20).to_string(),
            Key::ChunkSize => self.chunk_size.to_string(),
            Key::MaxRecordSize => (self.limits.record_bytes >> 20).to_string(),
            Key::MaxErrors => self.max_errors.map_or("none".into(), |limit| limit.to_string()),
            Key::RetrySeconds => self.patience.as_secs().to_string(),
            Key::History => if self.keeps_history { "on" } else { "off" }.into(),
            Key::MaxDepth => self.limits.depth.to_string(),
            Key::MaxColumns => self.limits.columns.to_string(),
            Key::MaxExpansion => self.limits.expansion.to_string(),
            Key::AssetSource => self.assets.source.as_ref().map_or("none".into(), Origin::to_string),
            Key::AssetTarget => path(&self.assets.target, "assets in the home"),
            Key::AssetIdentityFile => path(&self.assets.identity_file, "none"),
            Key::AssetKnownHosts => path(&self.assets.known_hosts, "~/.ssh/known_hosts"),
            Key::InsertMethod => self.insert_method.to_string(),
            Key::LogLevel => self.log_level.to_string().to_uppercase(),
            Key::LogFacility => self.log_facility.clone(),
        }
    }
}
