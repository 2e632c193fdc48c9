//! Tells which pipeline reads a file, by trying each descriptor on the file's start.

use std::collections::BTreeSet;
use std::path::Path;

use super::Engine;
use crate::common::Error;
use crate::config::InputLimits;
use crate::descriptor::{Catalog, Field, Format, Pipeline, SourceOptions, Table, TableId};
use crate::ledger::Report;
use crate::model::tree::{Node, Use};
use crate::parser::{Input, PlainFile, Source, Unpacker, root_name};
use crate::plan::RecordBatch;

const SAMPLE_BYTES: u64 = 1 << 20;
/// A table has no long header, and its headings tell most.
const TABLE_SAMPLE_BYTES: u64 = 256 << 10;
const SAMPLE_RECORDS: usize = 200;
/// Fewer names, such as `sku`, `name` and `price`, are in anyone's file.
const MIN_FIELDS: usize = 4;
/// So many are enough where a file has only a small part of a large format, and little else.
const MANY_FIELDS: usize = 8;

/// What a descriptor finds in a sample.
#[derive(Default)]
struct Fit {
    /// Of the records' own fields, those that the file has, by table.
    fields: BTreeSet<(TableId, usize)>,
    /// The records' tables that have their whole key.
    tables: BTreeSet<TableId>,
    lists: BTreeSet<TableId>,
    /// The columns or members that none of those fields and lists reads.
    others: usize,
}

/// The one that fits best, if any does.
pub fn fitting_pipeline(
    original: &PlainFile,
    options: &SourceOptions,
    catalog: Catalog<'_>,
    temp: &Path,
) -> Option<Pipeline> {
    let limits = InputLimits::default();
    let unpacker = Unpacker { temp, limits, options };
    let file = unpacker.unpack(original).ok()?.into_iter().next()?;
    let whole =
        Input::open_all(file, &Pipeline::blank(options.clone(), &[]).ok()?, &unpacker).ok()?.into_iter().next()?;
    let input = whole.head(if whole.format.has_rows() { TABLE_SAMPLE_BYTES } else { SAMPLE_BYTES }).ok()?;
    let mut pipelines: Vec<Pipeline> =
        catalog.all().iter().filter_map(|descriptor| descriptor.compile().ok()).collect();
    for pipeline in &mut pipelines {
        pipeline.source.encoding = options.encoding.or(pipeline.source.encoding);
    }
    let sources = pipelines.iter().map(|pipeline| Source { input: &input, pipeline, limits });
    let sources: Vec<Source<'_>> = sources.filter(|source| reads_format(source.pipeline, input.format)).collect();
    // Reversed, so that the first of equals wins.
    let best =
        sources.iter().rev().filter_map(|&source| Some((score(source)?, source))).max_by_key(|(score, _)| *score);
    let pipeline = best.map(|(_, source)| source).or_else(|| only_with_root(&sources))?.pipeline;
    let handing_over = pipelines.iter().find(|other| other.source.rows.as_ref() == Some(&pipeline.name));
    Some(handing_over.unwrap_or(pipeline).clone())
}

/// For a run that has found no record: enters in its report which other pipeline fits, and says so.
pub fn report_fitting(originals: &[PlainFile], engine: &Engine, report: &mut Report) -> Option<String> {
    let [original] = originals else { return None };
    let name = fitting_pipeline(original, &SourceOptions::default(), engine.catalog(), &engine.home.temp())?.name;
    report.fitting_pipeline = Some(name).filter(|name| *name != report.pipeline);
    report.fitting_pipeline.as_ref().map(|name| format!("the pipeline `{name}` fits this file"))
}

/// Adds that to an error about the file.
pub fn with_fitting(mut error: Error, originals: &[PlainFile], engine: &Engine, report: &mut Report) -> Error {
    if let Error::Source(error) = &mut error {
        error.message.extend(report_fitting(originals, engine, report).map(|hint| format!("; {hint}")));
    }
    error
}

fn reads_format(pipeline: &Pipeline, format: Format) -> bool {
    pipeline.source.format.is_none_or(|own| own.has_rows() == format.has_rows())
}

fn has_own_root(source: Source<'_>) -> bool {
    source.pipeline.export.root.as_ref().is_some_and(|root| root_name(source).is_some_and(|name| name == *root))
}

/// The records of a document may begin only after the sample.
fn only_with_root<'a>(sources: &[Source<'a>]) -> Option<Source<'a>> {
    let mut found = sources.iter().copied().filter(|&source| has_own_root(source));
    found.next().filter(|_| found.next().is_none())
}

/// None if the pipeline does not fit.
fn score(source: Source<'_>) -> Option<usize> {
    let pipeline = source.pipeline;
    let mut reader = source.open().ok()?;
    let mut batch = RecordBatch::new(pipeline, SAMPLE_RECORDS);
    // The sample breaks off, and the batch has the whole records before that.
    _ = reader.fill(&mut batch);
    let mut fit = Fit::default();
    for node in batch.raw_records.iter().map(|raw| batch.tree.node(raw.node)) {
        for &root in pipeline.roots.iter().filter(|&&root| pipeline.tables[root].takes(node)) {
            fit.add(pipeline, root, node);
        }
    }
    fit.others += if source.input.format.has_rows() { reader.summary().unread.0.len() } else { 0 };
    let found = fit.fields.len() + fit.lists.len();
    let expected: usize = fit.tables.iter().map(|&id| read_fields(&pipeline.tables[id]).count()).sum();
    let has_most = fit.fields.len() * 2 > expected && found >= MIN_FIELDS;
    let has_little_else = found >= MANY_FIELDS && fit.others * 4 <= found;
    (!fit.tables.is_empty() && (has_own_root(source) || has_most || has_little_else)).then_some(found)
}

fn read_fields(table: &Table) -> impl Iterator<Item = (usize, &Field)> {
    table
        .fields
        .iter()
        .enumerate()
        .filter(|(_, field)| field.stored && field.specs().any(|spec| !spec.paths.is_empty()))
}

impl Fit {
    fn add(&mut self, pipeline: &Pipeline, id: TableId, record: Node<'_>) {
        let table = &pipeline.tables[id];
        let is_found =
            |field: &Field| field.specs().flat_map(|spec| &spec.paths).any(|path| path.find(record).is_some());
        let has_stand_in = |field: &Field| !field.required || field.specs().any(|spec| spec.param.is_some());
        let key: Vec<&Field> =
            read_fields(table).filter(|(index, _)| table.key.contains(index)).map(|(_, it)| it).collect();
        if !key.iter().all(|field| is_found(field) || has_stand_in(field))
            || !(key.is_empty() || key.iter().any(|it| is_found(it)))
        {
            return;
        }
        self.tables.insert(id);
        self.fields.extend(read_fields(table).filter(|(_, field)| is_found(field)).map(|(index, _)| (id, index)));
        let is_pattern = |node: &Node<'_>| pipeline.source.columns.iter().any(|it| it.group == node.name_text());
        let has_rows = |list: &&TableId| pipeline.tables[**list].rows_below(record).iter().any(|row| !is_pattern(row));
        self.lists.extend(table.children.iter().filter(has_rows));
        // A pattern may take any heading, so its columns prove nothing.
        let is_other = |node: &Node<'_>| is_pattern(node) || (!node.is_tabular() && node.used() == Use::None);
        self.others = self.others.max(record.children().filter(is_other).count());
    }
}
