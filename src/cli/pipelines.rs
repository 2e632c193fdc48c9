use clap::Args;
use serde_json::json;

use super::{Exit, Place, print, print_json};
use crate::descriptor::{self, Descriptor};
use crate::error::Error;
use crate::report::table;

/// Lists the pipelines in the home's config/, in ./pipelines/, and those that ship with impex
#[derive(Args)]
pub struct Pipelines {
    /// Prints the list as JSON
    #[arg(long)]
    json: bool,
}

impl Pipelines {
    pub fn execute(self, place: &Place) -> Result<Exit, Error> {
        let describe = |descriptor: Descriptor| {
            let description = descriptor
                .compile()
                .map_or_else(|_| "(has mistakes; see impex check)".into(), |pipeline| pipeline.description);
            vec![descriptor.name, description, descriptor.origin]
        };
        let rows: Vec<Vec<String>> = descriptor::available(&place.home()).into_iter().map(describe).collect();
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
