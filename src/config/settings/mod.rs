//! Settings: each pass's effective values, and where each came from.

mod layers;
mod pass;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::common::{Diagnostic, Diagnostics, Error, Home, Keyword};
use crate::db::{Address, Capabilities};
use crate::descriptor::{Descriptor, Pass, Pipeline};
use crate::model::Mode;
use layers::{Assignment, Layer, Target};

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
        self.properties_text = self.properties.as_deref().map(layers::read_properties).transpose()?;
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
        let mut warnings = Vec::new();
        let mut known = Vec::new();
        for assignment in assignments(pipeline, home, overrides)? {
            let Assignment { key, origin, .. } = &assignment;
            match assignment.target(pipeline) {
                Ok(target) => known.push((assignment, target)),
                Err(remedy) => warnings.push(format!("{origin}: unknown setting `{key}`; {remedy}")),
            }
        }
        // The last one wins: within a layer, that is one that names its pass.
        known.sort_by_key(|(assignment, target)| (assignment.layer, target.pass.is_some()));
        let mut passes = [PassSettings::defaults(database), PassSettings::defaults(database)];
        for (settings, &pass) in passes.iter_mut().zip(Pass::ALL) {
            for (Assignment { value, origin, .. }, target) in &known {
                if target.pass.is_none_or(|only| only == pass) {
                    let usage = |remedy| Error::Usage(format!("{origin}: {}; {remedy}", cannot_be(target.key, value)));
                    if value.contains(char::REPLACEMENT_CHARACTER) {
                        return Err(usage("it is not UTF-8, so save it as that".into()));
                    }
                    settings.set(target.key, value, origin).map_err(usage)?;
                }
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
            settings.mode = mode;
            settings.keeps_history = keeps_history;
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

    /// Makes relative paths start at this folder.
    pub fn rebase(&mut self, folder: &Path) {
        for settings in &mut self.passes {
            settings.assets.rebase(folder);
        }
    }

    pub fn modes(&self) -> [DefaultMode; 2] {
        self.passes.each_ref().map(|settings| settings.mode)
    }

    /// That of a relation pass which follows its data pass.
    pub fn mode_after_data(&self) -> DefaultMode {
        match self.modes() {
            [of_data, DefaultMode::Unset] => of_data,
            [_, own] => own,
        }
    }

    pub fn of(&self, pass: Pass) -> &PassSettings {
        &self.passes[pass as usize]
    }
}

fn assignments(pipeline: &Pipeline, home: &Home, overrides: &Overrides) -> Result<Vec<Assignment>, Error> {
    let mut all: Vec<_> = layers::of_descriptor(pipeline).chain(layers::of_environment()).collect();
    let default_file = Some(home.config().join(format!("{}.properties", pipeline.name))).filter(|file| file.exists());
    if let Some(file) = overrides.properties.clone().or(default_file) {
        let text = overrides.properties_text.clone().map_or_else(|| layers::read_properties(&file), Ok)?;
        all.extend(layers::of_properties(&file, &text));
    }
    for (key, value) in overrides.set.iter().cloned() {
        all.push(Assignment { layer: Layer::CommandLine, origin: format!("command line --set {key}"), key, value });
    }
    if let Some(mode) = overrides.mode {
        let key = SettingKey::DefaultImportMode.to_string();
        let origin = "command line --mode".into();
        all.push(Assignment { layer: Layer::ModeFlag, key, value: mode.to_string(), origin });
    }
    Ok(all)
}

impl Descriptor {
    /// Checks all of it, its settings too.
    pub fn compile(&self) -> Result<Pipeline, Diagnostics> {
        self.compile_with(diagnostics)
    }
}

fn diagnostics(pipeline: &Pipeline) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for (entry, assignment) in pipeline.settings.iter().zip(layers::of_descriptor(pipeline)) {
        match assignment.target(pipeline) {
            Err(remedy) => found.push(Diagnostic::new(entry.line, format!("unknown setting `{}`", entry.key), remedy)),
            Ok(Target { key, .. }) => {
                // Which values are valid does not depend on the database.
                let mut settings = PassSettings::defaults(Address::file("".into()).capabilities());
                if let Err(remedy) = settings.set(key, &entry.value, "") {
                    found.push(Diagnostic::new(entry.line, cannot_be(key, &entry.value), remedy));
                }
            }
        }
    }
    found
}

/// A URL is not repeated, since it may hold a password.
fn cannot_be(key: SettingKey, value: &str) -> String {
    if value.contains("://") { format!("{key} cannot be this URL") } else { format!("{key} cannot be `{value}`") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::descriptor::json_schema;

    #[test]
    fn the_schema_file_is_current() {
        let stored: serde_json::Value = serde_json::from_str(include_str!("../../../schema/descriptor.json")).unwrap();
        assert!(stored == json_schema(SettingKey::ALL), "run `impex schema --descriptor > schema/descriptor.json`");
    }
}
