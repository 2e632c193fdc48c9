//! Reads a whole file for all that a draft is written from.

use std::cmp::Reverse;

use super::routes;
use super::stats::RecordStats;
use crate::common::Error;
use crate::descriptor::Pipeline;
use crate::model::unread::Unread;
use crate::parser::{Input, PlainFile, Source, Unpacker, outline, width_without_headings};
use crate::plan::RecordBatch;

pub struct FileProfile {
    pub input: Input,
    /// The kind with the most values first. There is at least one.
    pub kinds: Vec<RecordStats>,
    pub unread: Unread,
    /// The keys of `[source]` that were given, or that the file needs.
    pub source: Vec<(String, String)>,
    pub notices: Vec<String>,
    pub unreadable: Option<Unreadable>,
}

/// How many records cannot be read, with the line and the reason of the first.
pub struct Unreadable {
    pub count: u64,
    pub line: u32,
    pub reason: String,
}

impl FileProfile {
    pub fn read(
        original: &PlainFile,
        mut given: Vec<(String, String)>,
        unpacker: &Unpacker<'_>,
    ) -> Result<Self, Error> {
        let Unpacker { options, limits, .. } = *unpacker;
        let mut pipeline = Pipeline::blank(options.clone(), &[])?;
        let mut files = unpacker.unpack(original)?;
        let mut notices =
            Vec::from_iter((files.len() > 1).then(|| format!("only {} of the archive was read", files[0].name)));
        let input = Input::open_all(files.swap_remove(0), &pipeline, unpacker)?.swap_remove(0);
        notices.extend(input.notices.iter().map(|notice| notice.text.clone()));
        if input.format.has_rows()
            && options.headings.is_empty()
            && options.heading_rows.is_none()
            && let Some(width) = width_without_headings(Source { input: &input, pipeline: &pipeline, limits })?
        {
            pipeline.source.headings = (1..=width).map(|number| format!("column_{number}")).collect();
            given.push(("headings".into(), pipeline.source.headings.join(",")));
            let remedy = "name them with --source headings=a,b, or pass --source heading_rows=1 if it has some";
            notices.push(format!("{} seems to have no headings, so its columns are numbered; {remedy}", input.name));
        }

        let mut routes = Vec::new();
        if !input.format.has_rows() {
            routes = routes::guess(&outline(Source { input: &input, pipeline: &pipeline, limits })?, input.format);
            pipeline = Pipeline::blank(options.clone(), &routes)?;
        }
        let source = Source { input: &input, pipeline: &pipeline, limits };
        let mut kinds: Vec<_> =
            (0..pipeline.tables.len()).map(|id| RecordStats::new(routes.get(id).cloned())).collect();
        let mut unreadable = None;
        let mut reader = source.open()?;
        let mut has_more = true;
        while has_more {
            let mut batch = RecordBatch::new(&pipeline, 1000);
            has_more = reader.fill(&mut batch)?;
            for raw in batch.raw_records.iter().filter(|raw| raw.repeats.is_empty()) {
                let node = batch.tree.node(raw.node);
                let kind =
                    pipeline.tables.iter().position(|table| table.at.as_ref().is_none_or(|at| at.leads_to(node)));
                if let Some(fault) = &raw.fault {
                    let first = || Unreadable { count: 0, line: node.line(), reason: fault.reason.clone() };
                    unreadable.get_or_insert_with(first).count += 1;
                } else if let Some(kind) = kind {
                    kinds[kind].add(node);
                }
            }
        }
        let summary = reader.summary();
        notices.extend(summary.notices.into_iter().map(|notice| notice.text));
        drop(reader);
        kinds.retain(|kind| kind.root.count > 0);
        kinds.sort_by_key(|kind| Reverse(kind.root.weight()));
        if kinds.is_empty() {
            let line = unreadable.as_ref().map(|first| first.line);
            let empty = "it holds no record to draft from; give a file with some";
            return Err(source.error(line, unreadable.map_or(empty.into(), |first| first.reason)).into());
        }
        Ok(Self { input, kinds, unread: summary.unread, source: given, notices, unreadable })
    }
}
