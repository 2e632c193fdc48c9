use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::args::{GlobalArgs, SettingArgs, assignment};
use super::foreground::{ForegroundArgs, PreviewArgs};
use super::output::Exit;
use crate::common::Error;
use crate::descriptor::Pass;
use crate::engine::api::Import;
use crate::engine::{ImportRequest, PruneLimit};

/// Imports files through a pipeline
#[derive(Args)]
#[command(after_help = "Example: impex run products catalogue.xml --mode UPDATE")]
pub struct Run {
    #[command(flatten)]
    options: Options,
}

/// What `run` and `submit` share.
#[derive(Args)]
pub struct Options {
    /// A pipeline's name, or the path of a descriptor
    pipeline: String,
    /// The files, in order; - is standard input. `run` also takes sftp://, https://, ftp://, ftps:// and s3:// URLs
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    settings: SettingArgs,
    #[command(flatten)]
    pub preview: PreviewArgs,
    /// The passes to run
    #[arg(long, default_value = "all")]
    pass: Passes,
    /// Gives the descriptor a parameter
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    param: Vec<(String, String)>,
    /// Says how the files are written, as in --source decimal=, (also format, encoding, delimiter, quote, escape,
    /// sheet, headings, heading_rows, skip_last, rename, null, optional, ignore, date_format and timezone)
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    source: Vec<(String, String)>,
    /// Writes only these child tables, and only for records that are stored
    #[arg(long, value_name = "TABLE", value_delimiter = ',')]
    only: Vec<String>,
    /// Accepts a file that has no records
    #[arg(long)]
    allow_empty: bool,
    /// Writes all files and both passes, or nothing
    #[arg(long)]
    atomic: bool,
    /// Also writes the stored values that a field's `update` would spare
    #[arg(long)]
    overwrite: bool,
    /// Holds the run for review beyond a limit, as in --guard max_changes=25% (also min_records, max_rejects and
    /// missing_fields=hold). The descriptor's guards stay in force
    #[arg(long, value_name = "NAME=LIMIT", value_parser = assignment)]
    guard: Vec<(String, String)>,
    /// Then deletes the stored records that the files do not name
    #[arg(long)]
    prune: bool,
    /// Prunes nothing if more would go: a number of records, or a share of those stored
    #[arg(long, default_value = "10%", requires = "prune", value_name = "N|N%")]
    max_prune: PruneLimit,
    #[command(flatten)]
    pub foreground: ForegroundArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Passes {
    Data,
    Relations,
    All,
}

impl Run {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let engine = global.engine()?;
        let (request, preview, foreground) = self.options.into_parts(global)?;
        foreground.run(&engine, &preview, |control| Import::new(&engine, request).run_under(control))
    }
}

impl Options {
    pub fn into_parts(self, global: &GlobalArgs) -> Result<(ImportRequest, PreviewArgs, ForegroundArgs), Error> {
        let params: BTreeMap<String, String> = self.param.into_iter().collect();
        let unit = global.unit(&params)?;
        let request = ImportRequest {
            pipeline: self.pipeline,
            files: self.files,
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
            dry_run: self.preview.dry_run,
            allow_empty: self.allow_empty,
            is_atomic: self.atomic,
            overwrites: self.overwrite,
            guards: self.guard,
            prune: self.prune.then_some(self.max_prune),
            ..ImportRequest::default()
        };
        Ok((request, self.preview, self.foreground))
    }
}
