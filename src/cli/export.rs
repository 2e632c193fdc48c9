use std::io::Write;
use std::path::PathBuf;

use clap::Args;

use super::args::{GlobalArgs, SettingArgs, assignment, word};
use super::foreground::{ForegroundArgs, PreviewArgs};
use super::output::Exit;
use crate::common::Error;
use crate::descriptor::Format;
use crate::engine::{Destination, ExportRequest, ImportRequest, api};
use crate::export::{OutputOptions, Template};
use crate::ledger::RunId;

/// Writes a pipeline's stored records as a file
#[derive(Args)]
#[command(after_help = "Example: impex export products --where online=true -o products.xml.gz")]
#[command(mut_arg("mode", |mode| mode.hide(true)))]
pub struct Export {
    /// A pipeline's name, or the path of a descriptor
    pipeline: String,
    /// The file, or a URL [default: standard output; with --json or --submit, one in the home's export/]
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
        let engine = global.engine()?;
        let layout = OutputOptions {
            format: self.format,
            template: self.template.as_deref().map(Template::find).transpose()?,
            indent: self.indent,
            encoding: self.encoding,
            is_gzipped: self.gzip,
            is_raw: self.raw,
        };
        let params = self.param.into_iter().collect();
        let base = ImportRequest {
            pipeline: self.pipeline,
            unit: global.unit(&params)?,
            params,
            source: self.source,
            overrides: self.settings.into(),
            ..ImportRequest::default()
        };
        let destination = Destination::StandardOutput;
        let mut request = ExportRequest { base, destination, layout, conditions: self.conditions, since: self.since };
        match (self.output, self.foreground.json) {
            (Some(file), _) if file != *"-" => request.set_file(file)?,
            (Some(_), true) => return Err(Error::Usage("--json takes standard output; give -o a file".into())),
            (None, true) => request.destination = Destination::Home,
            (_, false) => {}
        }
        #[cfg(feature = "service")]
        if self.submit {
            let state = crate::service::AppState::open(engine)?;
            let run = state.submit_export(request, &crate::common::host::user())?;
            return super::submit::follow(&state, run, &self.foreground);
        }
        let takes_stdout = request.destination == Destination::StandardOutput;
        self.foreground.run(&engine, &PreviewArgs::default(), |control| {
            let (mut report, result) = api::Export::new(&engine, request).run_under(control);
            if takes_stdout {
                if result.is_ok() {
                    let _ = write!(std::io::stderr(), "{report}");
                }
                // A report without passes is not shown.
                report.passes.clear();
            }
            (report, result)
        })
    }
}
