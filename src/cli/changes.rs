use clap::Args;

use super::args::GlobalArgs;
use super::output::{print, remark};
use crate::common::Error;
use crate::engine::history::{ChangeReader, Cursor};

const CHANGES_PER_READ: usize = 10_000;

/// Prints a JSON object for each change of a record, the oldest first
#[derive(Args)]
#[command(after_help = "Example: impex changes products --after 12-3408")]
pub struct Changes {
    /// A pipeline's name, or the path of a descriptor
    pipeline: String,
    /// The `cursor` of the last change that was read
    #[arg(long, value_name = "CURSOR")]
    after: Option<Cursor>,
    /// Prints at most so many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Changes nothing: the output is always JSON Lines
    #[arg(long)]
    json: bool,
}

impl Changes {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let pipeline = global.pipeline(&self.pipeline)?;
        let Some(reader) = ChangeReader::open(&global.address()?, &pipeline, global.unit.as_deref())? else {
            return Ok(());
        };
        let mut cursor = self.after.map_or_else(|| reader.start(), Ok)?;
        if self.after.is_none() && cursor != Cursor::default() {
            remark("note", &format!("history lacks earlier changes, so this starts after {cursor}"));
        }
        let mut left = self.limit.unwrap_or(usize::MAX);
        while left > 0 {
            let changes = reader.read(cursor, left.min(CHANGES_PER_READ))?;
            let Some(last) = changes.last() else { break };
            cursor = last.cursor;
            left -= changes.len();
            print(&changes.iter().map(|change| format!("{}\n", serde_json::json!(change))).collect::<String>())?;
        }
        Ok(())
    }
}
