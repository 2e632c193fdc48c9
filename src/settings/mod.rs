//! Settings: each pass's effective values, and where each came from.

mod layers;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tracing::level_filters::LevelFilter;

use crate::assets::{AssetSettings, Origin};
use crate::descriptor::{Pass, Pipeline};
use crate::error::Error;
use crate::home::Home;
use crate::plan::Mode;
use crate::source::Limits;
use crate::store::{Dialect, InsertMethod};
use crate::words::Word;
use layers::{Assignment, Layer};

const MAX_THREADS: u64 = 64;

crate::words! {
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

/// What the command line says about settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overrides {
    pub properties: Option<PathBuf>,
    /// The content of that file, for a worker that cannot reach it.
    pub properties_text: Option<String>,
    pub set: Vec<(String, String)>,
    pub mode: Option<Mode>,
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

impl Overrides {
    /// Reads the properties file, so that the overrides can go to another host.
    pub fn detach(&mut self) -> Result<(), Error> {
        self.properties_text = self.properties.as_deref().map(layers::read).transpose()?;
        Ok(())
    }
}

impl DefaultMode {
    pub fn mode(self) -> Mode {
        if let Self::Set(mode) = self { mode } else { Mode::Omit }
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

#[derive(Clone, Debug)]
pub struct Settings {
    passes: [PassSettings; 2],
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn resolve(pipeline: &Pipeline, home: &Home, dialect: Dialect, overrides: &Overrides) -> Result<Self, Error> {
        let mut assignments = assignments(pipeline, home, overrides)?;
        let mut warnings = Vec::new();
        assignments.retain(|assignment| {
            let Assignment { key, origin, .. } = assignment;
            let address = assignment.address(pipeline);
            address.map_err(|remedy| warnings.push(format!("{origin}: unknown setting `{key}`; {remedy}"))).is_ok()
        });
        let mut passes = [(); 2].map(|()| PassSettings::defaults(dialect));
        for (settings, &pass) in passes.iter_mut().zip(Pass::ALL) {
            let addressed =
                assignments.iter().filter_map(|assignment| Some((assignment, assignment.address(pipeline).ok()?)));
            let mut applying: Vec<_> =
                addressed.filter(|(_, (_, only))| only.is_none_or(|only| only == pass)).collect();
            applying.sort_by_key(|(assignment, (_, only))| (assignment.layer, only.is_some()));
            for (Assignment { value, origin, .. }, (key, _)) in applying {
                let wrong = |remedy| Error::Usage(format!("{origin}: {}; {remedy}", cannot_be(key, value)));
                settings.set(key, value, origin).map_err(wrong)?;
            }
            let Effective { value, origin, .. } = &settings.effective[Key::DefaultImportMode as usize];
            let warning =
                format!("{origin}: `{value}` is not a mode, so nothing is written; use one of {}", Mode::choices());
            if settings.mode == DefaultMode::Invalid && !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        Ok(Self { passes, warnings })
    }

    /// A resumed run keeps the modes and the history that it began with.
    pub fn keep(&mut self, modes: [DefaultMode; 2], keeps_history: bool) {
        for (settings, mode) in self.passes.iter_mut().zip(modes) {
            (settings.mode, settings.keeps_history) = (mode, keeps_history);
        }
    }

    /// Keeps each pass to so many threads, and so connections: the parser, half for the bulkers, and the validators.
    pub fn limit(&mut self, threads: usize) {
        for settings in &mut self.passes {
            settings.bulkers = settings.bulkers.min(threads / 2).max(1);
            settings.validators = settings.validators.min(threads.saturating_sub(1 + settings.bulkers)).max(1);
        }
    }

    pub fn modes(&self) -> [DefaultMode; 2] {
        self.passes.each_ref().map(|settings| settings.mode)
    }

    pub fn of(&self, pass: Pass) -> &PassSettings {
        &self.passes[pass as usize]
    }
}

fn assignments(pipeline: &Pipeline, home: &Home, overrides: &Overrides) -> Result<Vec<Assignment>, Error> {
    let mut all: Vec<_> = layers::of_descriptor(pipeline).chain(layers::of_environment()).collect();
    let default_file = Some(home.config().join(format!("{}.properties", pipeline.name))).filter(|file| file.exists());
    if let Some(file) = overrides.properties.clone().or(default_file) {
        all.extend(layers::of_properties(
            &file,
            &overrides.properties_text.clone().map_or_else(|| layers::read(&file), Ok)?,
        ));
    }
    all.extend(overrides.set.iter().cloned().map(|(key, value)| Assignment {
        layer: Layer::CommandLine,
        origin: format!("command line --set {key}"),
        key,
        value,
    }));
    all.extend(overrides.mode.map(|mode| Assignment {
        layer: Layer::ModeFlag,
        key: Key::DefaultImportMode.to_string(),
        value: mode.to_string(),
        origin: "command line --mode".into(),
    }));
    Ok(all)
}

/// The line, message and remedy of each mistake in a descriptor's `[settings]`.
pub fn mistakes(pipeline: &Pipeline) -> Vec<(usize, String, String)> {
    let check = |(entry, assignment): (&crate::descriptor::SettingEntry, Assignment)| {
        let (message, remedy) = match assignment.address(pipeline) {
            Err(remedy) => (format!("unknown setting `{}`", entry.key), remedy),
            Ok((key, _)) => {
                let remedy = PassSettings::defaults(Dialect::Sqlite).set(key, &entry.value, "").err()?;
                (cannot_be(key, &entry.value), remedy)
            }
        };
        Some((entry.line, message, remedy))
    };
    pipeline.settings.iter().zip(layers::of_descriptor(pipeline)).filter_map(check).collect()
}

/// A URL is not repeated, since it may hold a password.
fn cannot_be(key: Key, value: &str) -> String {
    if value.contains("://") { format!("{key} cannot be this URL") } else { format!("{key} cannot be `{value}`") }
}

impl PassSettings {
    pub fn defaults(dialect: Dialect) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut settings = Self {
            mode: DefaultMode::Unset,
            validators: (cores / 2).clamp(1, 4),
            bulkers: if dialect == Dialect::Sqlite { 1 } else { cores.clamp(2, 4) },
            batch_size: 2000,
            commit_size: 50,
            queue_size: 50,
            buffer_bytes: 48 << 20,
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
    fn set(&mut self, key: Key, value: &str, origin: &str) -> Result<(), String> {
        let value = value.trim();
        let number = |least: u64, most: u64| {
            let number = value.parse().ok().filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| format!("give a whole number from {least} to {most}"))
        };
        let count = |most: u64| number(1, most).map(|count| count as usize);
        let unset = value.is_empty() || value.eq_ignore_ascii_case("none");
        let path = (!unset).then(|| PathBuf::from(value));
        match key {
            Key::DefaultImportMode if value.is_empty() => self.mode = DefaultMode::Unset,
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
