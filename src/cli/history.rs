use clap::Args;

use super::{Exit, GlobalArgs, print, print_json};
use crate::common::{Error, printable};
use crate::descriptor;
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
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let pipeline = descriptor::find(&self.pipeline, &global.home())?.compile()?;
        let found =
            engine::open_ledger(&global.address()?)?.map(|database| history::search(&database, &pipeline, &self.key));
        let mut events = found.transpose()?.unwrap_or_default();
        events.retain(|event| global.unit.as_ref().is_none_or(|unit| *unit == event.unit));
        if self.json {
            return print_json(&events).map(|()| Exit::Success);
        }
        if events.is_empty() {
            let keys = pipeline.roots.iter().map(|&root| pipeline.tables[root].key_columns().join(" "));
            let (key, keys) = (printable(&self.key.join(" ")), keys.collect::<Vec<_>>().join("` or `"));
            print(&format!("History has no change of {key}. A key of {} is `{keys}`.\n", pipeline.name))?;
        }
        for (position, history::Event { run, pipeline, started, user, undoes, change, .. }) in events.iter().enumerate()
        {
            let undoes = undoes.map(|run| format!(", undoing run {run}")).unwrap_or_default();
            let heading = printable(&format!("Run {run} of {pipeline}, {started}, by {user}{undoes}"));
            print(&format!("{}{heading}\n{change}", if position > 0 { "\n" } else { "" }))?;
        }
        Ok(Exit::Success)
    }
}
