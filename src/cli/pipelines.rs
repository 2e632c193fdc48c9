use clap::Args;
use serde_json::json;

use super::{Exit, GlobalArgs, print, print_json};
use crate::common::{Error, FileContext};
use crate::descriptor::{self, Descriptor};
use crate::ledger::table;

/// Lists the pipelines in the home's config/, in ./pipelines/, and those that ship with impex
#[derive(Args)]
#[command(after_help = "Example: impex pipelines --copy products")]
pub struct Pipelines {
    /// Writes a shipped descriptor and its sample into the current folder, to start from
    #[arg(long, value_name = "PIPELINE", conflicts_with = "json")]
    copy: Option<String>,
    /// Prints the list as JSON
    #[arg(long)]
    json: bool,
}

impl Pipelines {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        if let Some(name) = &self.copy {
            return copy(name);
        }
        let describe = |descriptor: Descriptor| {
            let description = descriptor
                .compile()
                .map_or_else(|_| "(has mistakes; see impex check)".into(), |pipeline| pipeline.description);
            vec![descriptor.name, description, descriptor.origin]
        };
        let rows: Vec<Vec<String>> = descriptor::available(&global.home()).into_iter().map(describe).collect();
        if self.json {
            print_json(
                &rows
                    .iter()
                    .map(|row| json!({"name": row[0], "description": row[1], "descriptor": row[2]}))
                    .collect::<Vec<_>>(),
            )?;
        } else {
            print(&table(&[vec![["pipeline", "description", "descriptor"].map(String::from).into()], rows].concat()))?;
        }
        Ok(Exit::Success)
    }
}

fn copy(name: &str) -> Result<Exit, Error> {
    let ((text, (sample, records)), descriptor) = (descriptor::sample(name)?, format!("{name}.toml"));
    if let Some(taken) = [&descriptor, sample].into_iter().find(|file| std::path::Path::new(file).exists()) {
        return Err(Error::Precondition(format!("{taken} is there already; move it away first")));
    }
    [(descriptor.as_str(), text), (sample, records)]
        .into_iter()
        .try_for_each(|(file, text)| std::fs::write(file, text).on_file("write", file.as_ref()))?;
    print(&format!("Wrote {descriptor} and {sample}. Try: impex run {descriptor} {sample} --mode UPDATE\n"))
        .map(|()| Exit::Success)
}
