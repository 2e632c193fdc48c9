//! Settings: each pass's effective values, and where each came from.

mod layers;
mod pass;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::common::{Diagnostic, Diagnostics, Error, Home, Keyword};
use crate::db::{Address, Capabilities};
use crate::descriptor::{Descriptor, Pass, Pipeline};
use crate::model::Mode;
use layers::{Assignment, Layer};

pub use pass::{DefaultMode, Effective, PassSettings, SettingKey};

/// What the command line says about settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overrides {
    pub properties: Option<PathBuf>,
    /// The content of that file, for a worker that cannot reach it.
    pub properties_text: Option<String>,
    pub set: Vec<(String, String)>,
    pub mode: Option<Mode>,
}

impl Overrides {
    /// Reads the properties file, so that the overrides can go to another host.
    pub fn detach(&mut self) -> Result<(), Error> {
        self.properties_text = self.properties.as_deref().map(layers::read).transpose()?;
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    passes: [PassSettings; 2],
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn resolve(
        pipeline: &Pipeline,
        home: &Home,
        database: Capabilities,
        overrides: &Overrides,
    ) -> Result<Self, Error> {
        let mut assignments = assignments(pipeline, home, overrides)?;
        let mut warnings = Vec::new();
        assignments.retain(|assignment| {
            let Assignment { key, origin, .. } = assignment;
            let address = assignment.address(pipeline);
            address.map_err(|remedy| warnings.push(format!("{origin}: unknown setting `{key}`; {remedy}"))).is_ok()
        });
        let mut passes = [(); 2].map(|()| PassSettings::defaults(database));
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
            let Effective { value, origin, .. } = &settings.effective[SettingKey::DefaultImportMode as usize];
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

    /// Each entry has its own mode, and none has assets.
    pub fn adapt_to_entries(&mut self) {
        for settings in &mut self.passes {
            settings.mode = DefaultMode::Unset;
            settings.assets.source = None;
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
        key: SettingKey::DefaultImportMode.to_string(),
        value: mode.to_string(),
        origin: "command line --mode".into(),
    }));
    Ok(all)
}

impl Descriptor {
    /// Checks all of it, its settings too.
    pub fn compile(&self) -> Result<Pipeline, Diagnostics> {
        self.compile_with(diagnostics)
    }
}

fn diagnostics(pipeline: &Pipeline) -> Vec<Diagnostic> {
    let check = |(entry, assignment): (&crate::descriptor::SettingEntry, Assignment)| {
        let (message, remedy) = match assignment.address(pipeline) {
            Err(remedy) => (format!("unknown setting `{}`", entry.key), remedy),
            Ok((key, _)) => {
                let remedy =
                    PassSettings::defaults(Address::file("".into()).capabilities()).set(key, &entry.value, "").err()?;
                (cannot_be(key, &entry.value), remedy)
            }
        };
        Some(Diagnostic::new(entry.line, message, remedy))
    };
    pipeline.settings.iter().zip(layers::of_descriptor(pipeline)).filter_map(check).collect()
}

/// A URL is not repeated, since it may hold a password.
fn cannot_be(key: SettingKey, value: &str) -> String {
    if value.contains("://") { format!("{key} cannot be this URL") } else { format!("{key} cannot be `{value}`") }
}
