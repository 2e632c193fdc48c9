use std::path::PathBuf;

use clap::Args;

use super::args::{GlobalArgs, assignment};
use super::output::print;
use crate::common::{Error, printable};
use crate::engine::infer::{self, Basis};

/// Drafts a descriptor from a file
#[derive(Args)]
#[command(after_help = "Example: impex init supplier.xlsx > supplier.toml")]
pub struct Init {
    /// A file of any format; - is standard input
    file: PathBuf,
    /// Maps the file onto this table of the database
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Drafts a new descriptor even if a pipeline reads the file
    #[arg(long)]
    from_scratch: bool,
    /// Says how the file is written, as in --source encoding=windows-1252
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    source: Vec<(String, String)>,
}

impl Init {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let mut table = None;
        if let Some(name) = &self.table {
            let message = format!("{} has no table `{name}`; check --db, or leave out --table", global.address()?);
            table = Some(global.existing_table(name)?.ok_or(Error::Usage(message))?);
        }
        let engine = global.engine()?;
        let basis = match &table {
            Some(table) => Basis::Table(table),
            None if self.from_scratch => Basis::FileAlone,
            None => Basis::Pipelines(engine.catalog()),
        };
        let draft = infer::draft(&self.file, self.source, basis)?;
        for notice in &draft.notices {
            eprintln!("note: {}", printable(notice));
        }
        print(&draft.text)
    }
}
