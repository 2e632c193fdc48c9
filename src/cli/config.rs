use clap::Args;
use serde_json::{Map, json};

use super::{Exit, GlobalArgs, SettingArgs, print, print_json, remark};
use crate::common::{Error, Keyword};
use crate::config::{Effective, Settings};
use crate::descriptor::{self, Pass};
use crate::ledger::table;

/// Shows each pass's effective settings, and where each came from
#[derive(Args)]
#[command(after_help = "Example: INTERSHOP_IMPORT_BULKER_NUMBERTHREADS=2 impex config products")]
pub struct Config {
    /// A pipeline's name, or the path of a descriptor
    pipeline: String,
    #[command(flatten)]
    settings: SettingArgs,
    /// Prints the settings as JSON
    #[arg(long)]
    json: bool,
}

impl Config {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let pipeline = descriptor::find(&self.pipeline, &global.home())?.compile()?;
        let settings =
            Settings::resolve(&pipeline, &global.home(), global.address()?.capabilities(), &self.settings.into())?;
        settings.warnings.iter().for_each(|warning| remark("warning", warning));
        let passes = Pass::ALL.iter().map(|&pass| (pipeline.pass_id(pass), &settings.of(pass).effective));
        if self.json {
            let entry = |Effective { key, value, origin }: &Effective| {
                (key.to_string(), json!({"value": value, "origin": origin}))
            };
            let passes = passes.map(
                |(id, effective)| json!({"id": id, "settings": effective.iter().map(entry).collect::<Map<_, _>>()}),
            );
            print_json(&json!({"pipeline": pipeline.name, "passes": passes.collect::<Vec<_>>()}))?;
        } else {
            let mut rows = vec![["pass", "setting", "value", "origin"].map(String::from).to_vec()];
            for (id, effective) in passes {
                rows.extend(
                    effective.iter().map(|e| vec![id.into(), e.key.to_string(), e.value.clone(), e.origin.clone()]),
                );
            }
            print(&table(&rows))?;
        }
        Ok(Exit::Success)
    }
}
