use std::path::PathBuf;

use clap::Args;

use super::{Exit, GlobalArgs, assignment, print};
use crate::common::Error;
use crate::db::Database;
use crate::descriptor::TableName;

/// Drafts a descriptor from a file
#[derive(Args)]
#[command(after_help = "Example: impex init supplier.xlsx > supplier.toml")]
pub struct Init {
    /// A file of any format; - is standard input
    file: PathBuf,
    /// Maps the file onto this table of the database
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Says how the file is written, as in --source encoding=windows-1252
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    source: Vec<(String, String)>,
}

impl Init {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let db_table = |name: &String| {
            let address = global.address()?;
            let db_table = Database::open_to_read(&address)?
                .map(|database| database.read(|connection| connection.table_info(&TableName::parse(name))));
            db_table.transpose()?.flatten().ok_or_else(|| {
                Error::Usage(format!("{address} has no table `{name}`; check --db, or leave out --table"))
            })
        };
        let table = self.table.as_ref().map(db_table).transpose()?;
        print(&crate::engine::infer::draft(&self.file, self.source, table.as_ref())?).map(|()| Exit::Success)
    }
}
