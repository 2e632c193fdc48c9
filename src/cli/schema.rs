use clap::Args;

use super::args::GlobalArgs;
use super::output::{print, print_json};
use crate::common::{Error, Keyword};
use crate::config::SettingKey;
use crate::db::Database;
use crate::descriptor;
use crate::engine::bind_read_only;

/// Prints the SQL that would create or extend a pipeline's tables
#[derive(Args)]
#[command(after_help = "Example: impex schema products --db postgres://localhost/shop > migration.sql")]
pub struct Schema {
    /// A pipeline's name, or the path of a descriptor
    #[arg(required_unless_present = "descriptor")]
    pipeline: Option<String>,
    /// Takes the database for empty, and does not connect to it
    #[arg(long)]
    empty: bool,
    /// Prints the JSON Schema of descriptors instead, for editors
    #[arg(long, conflicts_with_all = ["pipeline", "empty"])]
    descriptor: bool,
}

impl Schema {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let Some(name) = self.pipeline else { return print_json(&descriptor::json_schema(SettingKey::ALL)) };
        let pipeline = global.pipeline(&name)?;
        let address = global.address()?;
        let database = if self.empty { None } else { Database::open_to_read(&address)? };
        match bind_read_only(&pipeline, &address, database.as_ref())?.schema.statements.as_slice() {
            [] => print("-- The tables are as the descriptor needs them.\n"),
            statements => print(&(statements.join(";\n") + ";\n")),
        }
    }
}
