//! How an import would read the start of a file, for a person who chooses its source options.

use std::path::PathBuf;

use serde::Serialize;
use tempfile::TempDir;

use super::{Engine, ImportRequest};
use crate::common::{Error, FileContext};
use crate::db::Database;
use crate::descriptor::{Descriptor, Format, Pass, Pipeline, SourceOptions};
use crate::ledger::contents::{self, Content};
use crate::parser::{self, Input, PlainFile, Source, TableSample, Unpacker};

/// As much of a stored input as a sample needs. It goes when this does.
pub struct SampledFile {
    name: String,
    path: PathBuf,
    _folder: TempDir,
}

#[derive(Default, Serialize)]
pub struct FileSample {
    /// All of a workbook, and the one that is read.
    sheets: Vec<String>,
    sheet: Option<String>,
    /// None for a document.
    pub table: Option<TableSample>,
    /// Why it cannot be read under these options.
    error: Option<String>,
}

impl SampledFile {
    /// None for an archive or a workbook that is larger than `max_bytes`, since all of that has to be unpacked.
    pub fn fetch(engine: &Engine, database: &Database, input: &Content, max_bytes: i64) -> Result<Option<Self>, Error> {
        let start = database.read(|connection| contents::block(connection, input.file, 0))?.unwrap_or_default();
        let is_packed = parser::is_packed(&start);
        if is_packed && input.size > max_bytes {
            return Ok(None);
        }
        let temp = &engine.home.temp();
        let folder = TempDir::with_prefix_in("sample-", temp).on_file("write into", temp)?;
        let path = folder.path().join("input");
        match is_packed {
            true => contents::copy(database, input, &mut std::fs::File::create(&path).on_file("create", &path)?)?,
            false => std::fs::write(&path, start).on_file("write", &path)?,
        }
        Ok(Some(Self { name: input.name.clone(), path, _folder: folder }))
    }

    pub fn sample(&self, request: &ImportRequest, engine: &Engine) -> FileSample {
        let mut sample = FileSample::default();
        sample.error = self.read(request, engine, &mut sample).err().map(|error| error.to_string());
        sample
    }

    fn read(&self, request: &ImportRequest, engine: &Engine, sample: &mut FileSample) -> Result<(), Error> {
        let mut pipeline = compile(&request.descriptor(engine)?, request)?;
        let limits = engine.settings(&pipeline, &request.overrides)?.of(Pass::Data).limits;
        let unpacker = Unpacker { temp: &engine.home.temp(), limits, options: &pipeline.source.clone() };
        let original = unpacker.locate(&self.path, self.name.clone())?;
        let first_file = || Ok::<Option<PlainFile>, Error>(unpacker.unpack(&original)?.into_iter().next());
        let Some(file) = first_file()? else { return Ok(()) };
        if let Some(rows) =
            request.rows_descriptor(&pipeline, engine)?.filter(|_| file.format.is_some_and(Format::has_rows))
        {
            pipeline = compile(&rows, request)?;
        }
        sample.sheets = parser::sheet_names(&file, &unpacker)?;
        let blank = Pipeline::blank(SourceOptions { rename: Vec::new(), ..pipeline.source.clone() }, &[])?;
        let inputs = Input::open_all(file, &pipeline, &unpacker).or_else(|error| match first_file()? {
            // The pipeline may know none of a workbook's headings yet.
            Some(file) if file.workbook.is_some() => Input::open_all(file, &blank, &unpacker).or(Err(error)),
            _ => Err(error),
        })?;
        if let Some(input) = inputs.first().filter(|input| input.format.has_rows() && !input.is_by_name) {
            sample.sheet.clone_from(&input.sheet);
            sample.table = Some(parser::sample(Source { input, pipeline: &pipeline, limits }, &blank)?);
        }
        Ok(())
    }
}

impl FileSample {
    pub fn headings(&self) -> Vec<String> {
        self.table.iter().flat_map(|table| &table.columns).map(|column| column.heading.clone()).collect()
    }
}

/// Without the parameters, which may be yet to come.
fn compile(descriptor: &Descriptor, request: &ImportRequest) -> Result<Pipeline, Error> {
    let mut pipeline = descriptor.compile()?;
    request.set_source_options(&mut pipeline)?;
    Ok(pipeline)
}
