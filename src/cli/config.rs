use clap::Args;
use serde_json::{Map, json};

use super::args::{GlobalArgs, SettingArgs};
use super::output::{print_json, print_table, remark};
use crate::common::{Error, Keyword};
use crate::config::{Effective, Settings};
use crate::descriptor::Pass;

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
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let pipeline = global.pipeline(&self.pipeline)?;
        let capabilities = global.address()?.capabilities();
        let settings = Settings::resolve(&pipeline, &global.home(), capabilities, &self.settings.into())?;
        for warning in &settings.warnings {
            remark("warning", warning);
        }
        let mut rows = Vec::new();
        let mut passes = Vec::new();
        for &pass in Pass::ALL {
            let id = pipeline.pass_id(pass);
            let mut by_key = Map::new();
            for Effective { key, value, origin } in &settings.of(pass).effective {
                rows.push(vec![id.into(), key.to_string(), value.clone(), origin.clone()]);
                by_key.insert(key.to_string(), json!({"value": value, "origin": origin}));
            }
            passes.push(json!({"id": id, "settings": by_key}));
        }
        if self.json {
            print_json(&json!({"pipeline": pipeline.name, "passes": passes}))
        } else {
            print_table("pass setting value origin", rows)
        }
    }
}
