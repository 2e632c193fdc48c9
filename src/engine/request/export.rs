//! What an export is asked to do.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::import::{ImportRequest, PreparedPipeline};
use crate::common::{Claim, Error};
use crate::descriptor::{self, Descriptor, Format};
use crate::engine::Engine;
use crate::export::OutputOptions;
use crate::ledger::{Report, RunId, RunKind};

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
}

impl ExportRequest {
    pub fn report(&self) -> Report {
        Report { kind: RunKind::Export, ..Report::new(&self.base.pipeline, &self.base.unit, Vec::new()) }
    }

    /// Checks all that can be without a database.
    pub fn prepare(&self, engine: &Engine, now: &str) -> Result<PreparedPipeline, Error> {
        let (base, descriptor) =
            (ImportRequest { is_export: true, ..self.base.clone() }, self.base.descriptor(engine)?);
        let mut prepared = base.prepare_with(&descriptor, engine, now)?;
        let has_rows = self.layout.template.is_none() && self.layout.format.is_some_and(Format::has_rows);
        if let Some(other) = prepared.pipeline.source.rows.as_ref().filter(|_| has_rows) {
            let other = base.descriptors.get(1).cloned().map_or_else(|| descriptor::find(other, &engine.home), Ok)?;
            prepared = base.prepare_with(&Descriptor { name: descriptor.name, ..other }, engine, now)?;
            prepared.warnings.push(format!("CSV and xlsx hold only what {} maps", prepared.pipeline.origin));
        }
        self.layout.encoding(&prepared.pipeline).map(|_| prepared)
    }

    /// They keep out imports, so that the file never shows half of one.
    pub fn claims(&self, prepared: &PreparedPipeline) -> Vec<Claim> {
        prepared.pipeline.claims(&self.base.unit).into_iter().map(Claim::shared).collect()
    }
}
