use std::io::Write;
use std::path::PathBuf;

use clap::Args;

use super::foreground::{ForegroundArgs, PreviewArgs};
use super::{Exit, GlobalArgs, SettingArgs, assignment, word};
use crate::common::Error;
use crate::descriptor::Format;
use crate::engine::{self, Destination, ExportRequest, ImportRequest};
use crate::export::{OutputOptions, Template};
use crate::ledger::RunId;

/// Writes a pipeline's stored records as a file
#[derive(Args)]
#[command(after_help = "Example: impex export products --where online=true -o products.xml.gz")]
#[command(mut_arg("mode", |mode| mode.hide(true)))]
pub struct Export {
    /// A pipeline's name, or the path of a descriptor
    pipeline: String,
    /// The file [default: standard output; with --json or --submit, one in the home's export/]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// xml, csv, json, jsonl or xlsx [default: by the file's name, or what the pipeline reads]
    #[arg(long, value_parser = word::<Format>)]
    format: Option<Format>,
    /// Takes only the records that have this value
    #[arg(long = "where", value_name = "FIELD=VALUE", value_parser = assignment)]
    conditions: Vec<(String, String)>,
    /// Takes only the records that were inserted or updated after this run
    #[arg(long, value_name = "RUN")]
    since: Option<RunId>,
    /// Renders records through a minijinja template: a file, or google-merchant
    #[arg(long, value_name = "FILE")]
    template: Option<String>,
    /// Indents XML and JSON by so many spaces [default: a line for each record]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "2")]
    indent: Option<u8>,
    /// As in utf-16le or windows-1252 [default: what the pipeline reads]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Compresses the output, as a name that ends in .gz does
    #[arg(long)]
    gzip: bool,
    /// Writes CSV cells as they are, also those that a spreadsheet would run
    #[arg(long)]
    raw: bool,
    /// Gives the descriptor or the template a parameter
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    param: Vec<(String, String)>,
    /// Says how the file is written, as in --source delimiter=';' (also quote and decimal)
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    source: Vec<(String, String)>,
    /// Puts the export into the queue, for `impex serve`. With --wait, follows it and fetches the file
    #[cfg(feature = "service")]
    #[arg(long, conflicts_with = "output")]
    submit: bool,
    #[command(flatten)]
    settings: SettingArgs,
    #[command(flatten)]
    foreground: ForegroundArgs,
}

impl Export {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let (engine, params) = (global.engine()?, self.param.into_iter().collect());
        let template = self.template.as_deref().map(Template::find).transpose()?;
        let mut layout = OutputOptions {
            format: self.format,
            template,
            indent: self.indent,
            encoding: self.encoding,
            is_gzipped: self.gzip,
            is_raw: self.raw,
        };
        let (name, mut source) =
            (self.output.as_ref().map(|file| file.to_string_lossy().to_lowercase()).unwrap_or_default(), self.source);
        if [".zip", ".xls", ".ods"].iter().any(|extension| name.ends_with(extension)) {
            return Err(Error::Usage("impex writes no zip, xls or ods; name the file .gz or .xlsx".into()));
        }
        layout.follow(&name);
        source.splice(..0, name.trim_end_matches(".gz").ends_with(".tsv").then(|| ("delimiter".into(), "tab".into())));
        let destination = match self.output {
            Some(file) if file != *"-" => Destination::File(file),
            None if self.foreground.json => Destination::Home,
            Some(_) if self.foreground.json => {
                return Err(Error::Usage("--json takes standard output; give -o a file".into()));
            }
            _ => Destination::StandardOutput,
        };
        let base = ImportRequest {
            pipeline: self.pipeline,
            unit: global.unit(&params)?,
            params,
            source,
            overrides: self.settings.into(),
            ..ImportRequest::default()
        };
        let request = ExportRequest { base, destination, layout, conditions: self.conditions, since: self.since };
        #[cfg(feature = "service")]
        if self.submit {
            let state = crate::service::AppState::open(engine)?;
            return super::submit::follow(
                &state,
                state.submit_export(request, &crate::common::host::user())?,
                &self.foreground,
            );
        }
        self.foreground.run_in_foreground(&engine, &PreviewArgs::default(), |control| {
            let (mut report, result) = engine::export(&request, control);
            if request.destination == Destination::StandardOutput && !report.passes.is_empty() {
                let _ = result.is_ok().then(|| write!(std::io::stderr(), "{report}"));
                report.passes.clear();
            }
            (report, result)
        })
    }
}
