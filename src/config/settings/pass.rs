//! One pass's settings: their keys, defaults and spellings.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};
use tracing::level_filters::LevelFilter;

use crate::common::Keyword;
use crate::config::{AssetSettings, AssetSource, InputLimits};
use crate::db::{Capabilities, InsertMethod};
use crate::model::Mode;

const MAX_THREADS: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Display, IntoStaticStr, VariantArray)]
pub enum SettingKey {
    DefaultImportMode,
    #[strum(serialize = "Validator.NumberThreads")]
    Validators,
    #[strum(serialize = "Bulker.NumberThreads")]
    Bulkers,
    BatchSize,
    CommitSize,
    QueueSize,
    BufferSize,
    ChunkSize,
    SortThreshold,
    MaxRecordSize,
    MaxDepth,
    MaxColumns,
    MaxExpansion,
    MaxErrors,
    RetrySeconds,
    History,
    InsertMethod,
    LogLevel,
    LogFacility,
    #[strum(serialize = "Assets.Source")]
    AssetSource,
    #[strum(serialize = "Assets.Target")]
    AssetTarget,
    #[strum(serialize = "Assets.IdentityFile")]
    AssetIdentityFile,
    #[strum(serialize = "Assets.KnownHosts")]
    AssetKnownHosts,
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
    /// The records from which a pass is worth sorting by key. None never sorts, and 0 wherever that is safe.
    pub sort_threshold: Option<u64>,
    pub limits: InputLimits,
    pub max_errors: Option<u64>,
    pub retry_timeout: Duration,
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
    pub key: SettingKey,
    pub value: String,
    pub origin: String,
}

impl PassSettings {
    pub fn defaults(database: Capabilities) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut settings = Self {
            mode: DefaultMode::Unset,
            validators: (cores / 2).clamp(1, 4),
            bulkers: if database.concurrent_writers { cores.clamp(2, 4) } else { 1 },
            batch_size: database.batch_size,
            commit_size: database.commit_size,
            queue_size: database.commit_size,
            buffer_bytes: database.buffer_megabytes << 20,
            chunk_size: 50_000,
            sort_threshold: Some(300_000),
            limits: InputLimits::default(),
            max_errors: None,
            retry_timeout: Duration::from_secs(60),
            keeps_history: true,
            assets: AssetSettings::default(),
            insert_method: InsertMethod::Copy,
            log_level: LevelFilter::INFO,
            log_facility: "impex".into(),
            effective: Vec::new(),
        };
        let default = |&key: &SettingKey| Effective { key, value: settings.show(key), origin: "default".into() };
        settings.effective = SettingKey::ALL.iter().map(default).collect();
        settings
    }

    /// Fails with the remedy.
    pub(super) fn set(&mut self, key: SettingKey, value: &str, origin: &str) -> Result<(), String> {
        let value = value.trim();
        let number = |least: u64, most: u64| {
            let number = value.parse().ok().filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| format!("give a whole number from {least} to {most}"))
        };
        let count = |most: u64| number(1, most).map(|count| count as usize);
        let is_unset = value.is_empty() || value.eq_ignore_ascii_case("none");
        let path = (!is_unset).then(|| PathBuf::from(value));
        match key {
            SettingKey::DefaultImportMode if is_unset => self.mode = DefaultMode::Unset,
            SettingKey::DefaultImportMode => {
                self.mode = Mode::from_keyword(value).map_or(DefaultMode::Invalid, DefaultMode::Set)
            }
            SettingKey::Validators => self.validators = count(MAX_THREADS)?,
            SettingKey::Bulkers => self.bulkers = count(MAX_THREADS)?,
            SettingKey::BatchSize => self.batch_size = count(1_000_000)?,
            SettingKey::CommitSize => self.commit_size = count(1_000_000)?,
            SettingKey::QueueSize => self.queue_size = count(1_000_000)?,
            SettingKey::BufferSize => self.buffer_bytes = count(65_536)? << 20,
            SettingKey::ChunkSize => self.chunk_size = count(1_000_000_000)?,
            SettingKey::SortThreshold if is_unset => self.sort_threshold = None,
            SettingKey::SortThreshold => self.sort_threshold = Some(number(0, 1_000_000_000)?),
            SettingKey::MaxRecordSize => self.limits.record_bytes = count(1024)? << 20,
            SettingKey::MaxDepth => self.limits.depth = count(1000)?,
            SettingKey::MaxColumns => self.limits.columns = count(1_000_000)?,
            SettingKey::MaxExpansion => self.limits.expansion = number(1, 1_000_000)?,
            SettingKey::AssetSource => self.assets.source = path.map(|_| AssetSource::parse(value)).transpose()?,
            SettingKey::AssetTarget => self.assets.target = path,
            SettingKey::AssetIdentityFile => self.assets.identity_file = path,
            SettingKey::AssetKnownHosts => self.assets.known_hosts = path,
            SettingKey::MaxErrors if is_unset => self.max_errors = None,
            SettingKey::MaxErrors => self.max_errors = Some(number(0, u32::MAX.into())?),
            SettingKey::RetrySeconds => self.retry_timeout = Duration::from_secs(number(0, 86_400)?),
            SettingKey::History => match value.to_ascii_lowercase().as_str() {
                "on" | "true" => self.keeps_history = true,
                "off" | "false" => self.keeps_history = false,
                _ => return Err("use on or off".into()),
            },
            SettingKey::InsertMethod => {
                let remedy = || format!("use one of {}", InsertMethod::choices());
                self.insert_method = InsertMethod::from_keyword(value).ok_or_else(remedy)?;
            }
            SettingKey::LogLevel => {
                let name = if value.eq_ignore_ascii_case("warning") { "warn" } else { value };
                let level = name.parse().ok().filter(|_| name.starts_with(char::is_alphabetic));
                self.log_level = level.ok_or("use one of OFF, ERROR, WARN, INFO, DEBUG, TRACE")?;
            }
            SettingKey::LogFacility if value.is_empty() => return Err("give the logger's name".into()),
            SettingKey::LogFacility => self.log_facility = value.into(),
        }
        let invalid = key == SettingKey::DefaultImportMode && self.mode == DefaultMode::Invalid;
        let value = if invalid { value.into() } else { self.show(key) };
        self.effective[key as usize] = Effective { key, value, origin: origin.into() };
        Ok(())
    }

    fn show(&self, key: SettingKey) -> String {
        let path = |path: &Option<PathBuf>, default: &str| {
            path.as_ref().map_or(default.into(), |path| path.display().to_string())
        };
        match key {
            SettingKey::DefaultImportMode if self.mode == DefaultMode::Unset => "none".into(),
            SettingKey::DefaultImportMode => self.mode.mode().to_string(),
            SettingKey::Validators => self.validators.to_string(),
            SettingKey::Bulkers => self.bulkers.to_string(),
            SettingKey::BatchSize => self.batch_size.to_string(),
            SettingKey::CommitSize => self.commit_size.to_string(),
            SettingKey::QueueSize => self.queue_size.to_string(),
            SettingKey::BufferSize => (self.buffer_bytes >> 20).to_string(),
            SettingKey::ChunkSize => self.chunk_size.to_string(),
            SettingKey::SortThreshold => self.sort_threshold.map_or("none".into(), |count| count.to_string()),
            SettingKey::MaxRecordSize => (self.limits.record_bytes >> 20).to_string(),
            SettingKey::MaxErrors => self.max_errors.map_or("none".into(), |limit| limit.to_string()),
            SettingKey::RetrySeconds => self.retry_timeout.as_secs().to_string(),
            SettingKey::History => if self.keeps_history { "on" } else { "off" }.into(),
            SettingKey::MaxDepth => self.limits.depth.to_string(),
            SettingKey::MaxColumns => self.limits.columns.to_string(),
            SettingKey::MaxExpansion => self.limits.expansion.to_string(),
            SettingKey::AssetSource => self.assets.source.as_ref().map_or("none".into(), AssetSource::to_string),
            SettingKey::AssetTarget => path(&self.assets.target, "assets in the home"),
            SettingKey::AssetIdentityFile => path(&self.assets.identity_file, "none"),
            SettingKey::AssetKnownHosts => path(&self.assets.known_hosts, "~/.ssh/known_hosts"),
            SettingKey::InsertMethod => self.insert_method.to_string(),
            SettingKey::LogLevel => self.log_level.to_string().to_uppercase(),
            SettingKey::LogFacility => self.log_facility.clone(),
        }
    }
}
