use clap::Args;

use super::args::GlobalArgs;
use super::output::{print, print_json};
use crate::common::{Error, printable};
use crate::engine::{self, history};

/// Shows which runs changed a record, and how
#[derive(Args)]
#[command(after_help = "Example: impex history products tea-shop SENCHA-100")]
pub struct History {
    /// A pipeline's name, or the path of a descriptor
    pipeline: String,
    /// The parts of the key as they are stored, in the descriptor's order. The first ones may be left out
    #[arg(required = true)]
    key: Vec<String>,
    /// Prints a JSON list of the changes
    #[arg(long)]
    json: bool,
}

impl History {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let pipeline = global.pipeline(&self.pipeline)?;
        let mut events = match engine::open_ledger(&global.address()?)? {
            Some(database) => history::search(&database, &pipeline, &self.key)?,
            None => Vec::new(),
        };
        events.retain(|event| global.unit.as_ref().is_none_or(|unit| *unit == event.unit));
        if self.json {
            return print_json(&events);
        }
        if events.is_empty() {
            let given = printable(&self.key.join(" "));
            let keys: Vec<_> =
                pipeline.roots.iter().map(|&root| pipeline.tables[root].key_columns().join(" ")).collect();
            let keys = keys.join("` or `");
            return print(&format!("History has no change of {given}. A key of {} is `{keys}`.\n", pipeline.name));
        }
        let describe =
            |history::Event { run, pipeline, committed, user, resumed_by, undoes, change, .. }: &history::Event| {
                let undoes = undoes.map(|run| format!(", undoing run {run}")).unwrap_or_default();
                let resumed = resumed_by.as_ref().map(|user| format!(", resumed by {user}")).unwrap_or_default();
                let heading = printable(&format!("Run {run} of {pipeline}, {committed}, by {user}{resumed}{undoes}"));
                format!("{heading}\n{change}")
            };
        print(&events.iter().map(describe).collect::<Vec<_>>().join("\n"))
    }
}
