use std::path::Path;

use clap::Args;
use serde_json::json;

use super::args::GlobalArgs;
use super::output::{print, print_json, print_table};
use crate::common::{Error, FileContext};
use crate::descriptor::{self, Catalog, Descriptor};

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
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        if let Some(name) = &self.copy {
            return copy(name);
        }
        let describe = |descriptor: Descriptor| {
            let description = descriptor.compile().map(|pipeline| pipeline.description);
            vec![descriptor.name, description.unwrap_or("(has mistakes; see impex check)".into()), descriptor.origin]
        };
        let rows = Catalog { home: &global.home(), folder: Path::new("") }.all().into_iter().map(describe);
        if self.json {
            let objects = rows.map(|row| json!({"name": row[0], "description": row[1], "descriptor": row[2]}));
            return print_json(&objects.collect::<Vec<_>>());
        }
        print_table("pipeline description descriptor", rows)
    }
}

fn copy(name: &str) -> Result<(), Error> {
    let (text, (sample, records)) = descriptor::sample(name)?;
    let descriptor = format!("{name}.toml");
    if let Some(taken) = [&descriptor, sample].into_iter().find(|file| Path::new(file).exists()) {
        return Err(Error::Precondition(format!("{taken} is there already; move it away first")));
    }
    std::fs::write(&descriptor, text).on_file("write", descriptor.as_ref())?;
    std::fs::write(sample, records).on_file("write", sample.as_ref())?;
    print(&format!("Wrote {descriptor} and {sample}. Try: impex run {descriptor} {sample} --mode UPDATE\n"))
}
