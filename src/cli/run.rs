use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::{Exit, Place, SettingArgs, assignment, print, print_json, unit};
use crate::descriptor::Pass;
use crate::engine::{self, Request};
use crate::error::Error;
use crate::report::Status;

/// Imports files through a pipeline
#[derive(Args)]
#[command(after_help = "Example: impex run products catalogue.xml --mode UPDATE")]
pub struct Run {
    /// A pipeline's name, or the path of a descriptor
    pipeline: String,
    /// The files, in order; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    settings: SettingArgs,
    /// Reports what the mode would do, and writes nothing
    #[arg(long)]
    dry_run: bool,
    /// The passes to run
    #[arg(long, default_value = "all")]
    pass: Passes,
    /// Gives the descriptor a parameter
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    param: Vec<(String, String)>,
    /// Says how the files are written, as in --source decimal=, (also format, encoding, delimiter, quote, sheet,
    /// date_format and timezone)
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    source: Vec<(String, String)>,
    /// Writes only these child tables, and only for records that are stored
    #[arg(long, value_name = "TABLE", value_delimiter = ',')]
    only: Vec<String>,
    /// Accepts a file that has no records
    #[arg(long)]
    allow_empty: bool,
    /// Prints the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Passes {
    Data,
    Relations,
    All,
}

impl Run {
    pub fn execute(self, place: &Place) -> Result<Exit, Error> {
        let params: BTreeMap<String, String> = self.param.into_iter().collect();
        let unit = unit(params.get("unit").unwrap_or(&place.unit))
            .map_err(|remedy| Error::Usage(format!("--param unit: {remedy}")))?;
        let (report, result) = engine::run(&Request {
            pipeline: self.pipeline,
            files: self.files,
            home: place.home(),
            address: place.address()?,
            unit,
            params,
            overrides: self.settings.into(),
            source: self.source,
            only: self.only,
            pass: match self.pass {
                Passes::Data => Some(Pass::Data),
                Passes::Relations => Some(Pass::Relations),
                Passes::All => None,
            },
            dry_run: self.dry_run,
            allow_empty: self.allow_empty,
        });
        if self.json {
            print_json(&report)?;
        } else if !report.passes.is_empty() {
            print(&report.to_string())?;
        }
        result.map(|()| if report.status == Status::Partial { Exit::Partial } else { Exit::Success })
    }
}
