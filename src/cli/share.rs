use clap::Args;

use super::args::GlobalArgs;
use super::output::print;
use crate::common::{DbResult, Error};
use crate::descriptor::TableName;
use crate::ledger::writers;

/// Opens tables without a unit to the tokens of all units, or lists those that are
#[derive(Args)]
#[command(after_help = "Example: impex share member_product member_line_code")]
pub struct Share {
    /// Tables of the database
    tables: Vec<String>,
    /// Closes them again
    #[arg(long, requires = "tables")]
    revoke: bool,
}

impl Share {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let database = global.engine()?.open()?;
        let tables: Vec<TableName> = self.tables.iter().map(|name| TableName::parse(name)).collect();
        for table in tables.iter().filter(|_| !self.revoke) {
            if database.read(|connection| connection.table_info(table))?.is_none() {
                return Err(Error::Usage(format!("there is no table `{table}` in {}", database.address)));
            }
        }
        let shared = database.write(|tx| {
            tables.iter().try_for_each(|table| writers::set_shared(tx.connection, table, !self.revoke))?;
            DbResult::Ok(writers::shared(tx.connection)?.iter().map(TableName::to_string).collect::<Vec<_>>())
        })?;
        print(&format!("Shared tables: {}.\n", if shared.is_empty() { "none".into() } else { shared.join(", ") }))
    }
}
