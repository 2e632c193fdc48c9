//! What an export is asked to do.

use std::path::PathBuf;

use serde::{Deserialize, Serialize, Serializer};

use super::import::{ImportRequest, PreparedPipeline};
use crate::common::{Claim, Error};
use crate::descriptor::Format;
use crate::engine::Engine;
use crate::export::OutputOptions;
use crate::ledger::{Report, RunId, RunKind};
use crate::transfer::{Credentials, FileAddress};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExportRequest {
    /// Its pipeline, unit, parameters and settings.
    pub base: ImportRequest,
    pub destination: Destination,
    pub layout: OutputOptions,
    /// Fields, each with its value.
    pub conditions: Vec<(String, String)>,
    pub since: Option<RunId>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Destination {
    /// The home's `export`.
    #[default]
    Home,
    File(PathBuf),
    StandardOutput,
    Url {
        #[serde(serialize_with = "redact")]
        url: String,
        credentials: Box<Credentials>,
    },
}

impl ExportRequest {
    pub fn report(&self) -> Report {
        Report { kind: RunKind::Export, ..Report::new(&self.base.pipeline, &self.base.unit, Vec::new()) }
    }

    /// The file may be a URL.
    pub fn set_file(&mut self, file: PathBuf) -> Result<(), Error> {
        let name = file.to_string_lossy();
        if FileAddress::is_url(&name) {
            return self.set_url(&name, Credentials::default());
        }
        self.follow_name(&name)?;
        self.destination = Destination::File(file);
        Ok(())
    }

    pub fn set_url(&mut self, url: &str, credentials: Credentials) -> Result<(), Error> {
        let address = FileAddress::parse_url(url)?;
        if address.is_pattern() {
            return Err(Error::Usage(format!("{address} is a pattern; name one file")));
        }
        self.destination = Destination::Url { url: url.into(), credentials: credentials.into() };
        self.follow_name(&address.name)
    }

    /// Takes from the file's name what has not been said.
    fn follow_name(&mut self, name: &str) -> Result<(), Error> {
        let name = name.to_lowercase();
        if [".zip", ".xls", ".ods"].iter().any(|extension| name.ends_with(extension)) {
            return Err(Error::Usage("impex writes no zip, xls or ods; name the file .gz or .xlsx".into()));
        }
        self.layout.follow(&name);
        if name.trim_end_matches(".gz").ends_with(".tsv") {
            self.base.source.insert(0, ("delimiter".into(), "tab".into()));
        }
        Ok(())
    }

    /// Checks all that can be without a database.
    pub fn prepare(&self, engine: &Engine, now: &str) -> Result<PreparedPipeline, Error> {
        let base = ImportRequest { is_export: true, ..self.base.clone() };
        let mut prepared = base.prepare_with(&base.descriptor(engine)?, engine, now)?;
        let is_csv = self.layout.template.is_none() && self.layout.format == Some(Format::Csv);
        if is_csv && let Some(descriptor) = base.rows_descriptor(&prepared.pipeline, engine)? {
            prepared = base.prepare_with(&descriptor, engine, now)?;
            prepared.warnings.push(format!("CSV holds only what {} maps", prepared.pipeline.origin));
        }
        self.layout.encoding(&prepared.pipeline)?;
        Ok(prepared)
    }

    /// They keep out imports, so that the file never shows half of one.
    pub fn claims(&self, prepared: &PreparedPipeline) -> Vec<Claim> {
        prepared.pipeline.claims(&self.base.unit).into_iter().map(Claim::shared).collect()
    }
}

fn redact<S: Serializer>(url: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&FileAddress::redact(url))
}
