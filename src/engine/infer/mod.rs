//! Drafts a descriptor from a file: first where its records are, then what they hold.

mod key;
mod names;
mod records;
mod stats;
mod text;

use std::path::Path;

use crate::common::Error;
use crate::config::InputLimits;
use crate::db::TableInfo;
use crate::descriptor::{self, Pipeline};
use crate::model::unread::Unread;
use crate::parser::{Input, Source, Unpacker, outline, sheet_names};
use crate::plan::RecordBatch;
use stats::Records;

/// All that a draft is written from.
struct Survey {
    input: Input,
    /// The keys of `[source]` that were given.
    given: Vec<(String, String)>,
    /// The kind with the most values first.
    kinds: Vec<Records>,
    unread: Unread,
    /// Those that were not read.
    sheets: Vec<String>,
    /// The line and the reason of the first record that cannot be read, and how many there are.
    faults: Option<(u32, String, u64)>,
}

/// With a table, the main kind of record is mapped onto it.
pub fn draft(file: &Path, given: Vec<(String, String)>, table: Option<&TableInfo>) -> Result<String, Error> {
    let mut source = descriptor::SourceOptions::default();
    for (key, value) in &given {
        source.set(key, value).map_err(|remedy| Error::Usage(format!("--source {key}={value}: {remedy}")))?;
    }
    let (mut pipeline, limits) = (Pipeline::blank(source.clone(), &[])?, InputLimits::default());
    let unpacker = Unpacker { temp: &std::env::temp_dir(), limits };
    let first = unpacker.unpack(file, file.display().to_string())?.swap_remove(0);
    let (mut sheets, input) = (sheet_names(&first.path), Input::new(first, &pipeline, &unpacker)?);
    sheets.retain(|sheet| Some(sheet) != input.sheet.as_ref());

    let mut routes = Vec::new();
    if !input.format.has_rows() {
        routes = records::routes(&outline(Source { input: &input, pipeline: &pipeline, limits })?, input.format);
        pipeline = Pipeline::blank(source, &routes)?;
    }
    let source = Source { input: &input, pipeline: &pipeline, limits };
    let mut kinds: Vec<Records> =
        (0..pipeline.tables.len()).map(|table| Records::new(routes.get(table).cloned())).collect();
    let (mut reader, mut more, mut faults) = (source.open()?, true, None);
    while more {
        let mut batch = RecordBatch::new(&pipeline, 1000);
        more = reader.fill(&mut batch)?;
        for raw in &batch.raw_records {
            let node = batch.tree.node(raw.node);
            match (
                &raw.fault,
                pipeline.tables.iter().position(|table| table.at.as_ref().is_none_or(|at| at.leads_to(node))),
            ) {
                (Some(fault), _) => faults.get_or_insert_with(|| (node.line(), fault.reason.clone(), 0)).2 += 1,
                (None, kind) => kind.into_iter().for_each(|kind| kinds[kind].add(node)),
            }
        }
    }
    let unread = reader.summary().unread;
    drop(reader);
    kinds.retain(|kind| kind.seen.count > 0);
    kinds.sort_by_key(|kind| std::cmp::Reverse(kind.seen.weight()));
    if kinds.is_empty() {
        return Err(source
            .error(
                faults.as_ref().map(|(line, ..)| *line),
                faults
                    .map_or("it holds no record to draft from; give a file with some".into(), |(_, reason, _)| reason),
            )
            .into());
    }
    Ok(text::write(&Survey { input, given, kinds, unread, sheets, faults }, table))
}
