//! The parser thread: it reads a run's files, in order, into batches for the validators.

use std::sync::atomic::Ordering::Relaxed;

use super::detection::expectation;
use super::document::SchemaChecker;
use super::{FileSummary, Source};
use crate::common::{Error, SourceError};
use crate::context::{InputSummary, Parsed, PassContext, RoundRobinSender};
use crate::descriptor::{Pass, Pipeline};
use crate::model::Mode;
use crate::model::notice::Notice;
use crate::model::unread::Unread;
use crate::plan::{ParsedBatch, RecordBatch};

/// The files of a run.
pub struct Sources<'a> {
    pub files: Vec<Source<'a>>,
    /// Whether a file may have no records.
    pub allow_empty: bool,
}

impl Sources<'_> {
    pub fn size(&self) -> u64 {
        self.files.iter().map(|source| source.input.size).sum()
    }
}

pub fn run<'a>(
    context: &PassContext<'_>,
    sources: &'a Sources<'_>,
    output: RoundRobinSender<Parsed<'a>>,
) -> Result<(), Error> {
    // A prune reads only keys, and those of rejected records count too.
    let schema = context.run.pipeline.source.schema.as_ref().filter(|_| !context.kind.is_prune());
    std::thread::scope(|scope| {
        let checker = schema.map(|schema| SchemaChecker::spawn(scope, schema, &sources.files));
        read_files(context, sources, checker, output)
    })
}

fn read_files<'a>(
    context: &PassContext<'_>,
    sources: &'a Sources<'_>,
    mut checker: Option<SchemaChecker>,
    mut output: RoundRobinSender<Parsed<'a>>,
) -> Result<(), Error> {
    let pipeline = context.run.pipeline;
    let mut next_ordinal = 0;
    for (file, source) in (0..).zip(&sources.files) {
        let mut reader = source.open()?;
        let mut checker = checker.as_mut().filter(|_| SchemaChecker::checks(*source));
        let mut has_records = false;
        let mut counts = vec![0; pipeline.tables.len()];
        let mut bytes_sent = 0;
        let mut batch = RecordBatch::new(pipeline, context.settings.batch_size);
        loop {
            context.run.cancel_token.check()?;
            // After a break in the file, the whole records before it still go on.
            let has_more = reader.fill(&mut batch);
            let checked = checker.as_mut().map_or(Ok(()), |checker| checker.check(&mut batch));
            has_records = has_records || has_taken_record(pipeline, &batch);
            count_records(pipeline, &batch, &mut counts);
            let ordinals = next_ordinal..next_ordinal + batch.raw_records.len() as u64;
            next_ordinal = ordinals.end;
            let bytes = source.input.position.load(Relaxed).saturating_sub(bytes_sent);
            bytes_sent += bytes;
            let next = batch.successor(pipeline);
            if !output.send_batch(ParsedBatch { batch, file, ordinals: ordinals.collect() }, source, bytes) {
                return Ok(());
            }
            checked?;
            if !has_more? {
                break;
            }
            batch = next;
        }
        let is_checked = checker.map(SchemaChecker::finish_file).transpose()?.is_some();
        let summary = reader.summary();
        if !has_records && !sources.allow_empty {
            return Err(no_records(*source, &summary.unread).into());
        }
        if context.pass == Pass::Data {
            let warnings = wrong_counts(*source, &summary, &counts);
            let FileSummary { unread, mut notices, lacking, headings, .. } = summary;
            notices.splice(..0, source.input.notices.iter().cloned());
            if pipeline.source.schema.is_some() && !is_checked && !context.kind.is_prune() {
                notices.push(Notice::new(&source.input.name, "it is not XML, so the schema does not check it"));
            }
            if context.settings.mode.mode() != Mode::Delete {
                notices.extend(lacking);
            }
            context.summary.lock().merge(InputSummary {
                unread,
                warnings,
                notices,
                headings,
                ..InputSummary::default()
            });
        }
    }
    Ok(())
}

fn has_taken_record(pipeline: &Pipeline, batch: &RecordBatch) -> bool {
    let mut nodes = batch.raw_records.iter().map(|raw| batch.tree.node(raw.node));
    // The root of a document is read before it is known whether it is a record or holds them.
    nodes.any(|node| {
        node.parent().is_some()
            || node.is_tabular()
            || pipeline.roots.iter().any(|&root| pipeline.tables[root].takes(node))
    })
}

/// Counts the records of the tables whose files say how many they have.
fn count_records(pipeline: &Pipeline, batch: &RecordBatch, counts: &mut [usize]) {
    for (table, count) in pipeline.tables.iter().zip(counts) {
        if let Some(at) = table.at.as_ref().filter(|_| table.count.is_some()) {
            *count += batch.raw_records.iter().filter(|raw| at.leads_to(batch.tree.node(raw.node))).count();
        }
    }
}

fn wrong_counts(source: Source<'_>, summary: &FileSummary, counts: &[usize]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (table, declared) in &summary.counts {
        let found = counts[*table];
        if !declared.is_empty() && declared.parse() != Ok(found) {
            let file = &source.input.name;
            let name = &source.pipeline.tables[*table].name;
            warnings.push(format!(
                "{file} says that it has {declared} records of `{name}`, but has {found}; check that it is complete"
            ));
        }
    }
    warnings
}

fn no_records(source: Source<'_>, unread: &Unread) -> SourceError {
    let pipeline = source.pipeline;
    if source.input.size == 0 {
        let cause = format!("no records; it is empty, and {}", expectation(pipeline));
        return source.error(None, format!("{cause}; check the file, or pass --allow-empty"));
    }
    let paths = pipeline.roots.iter().filter_map(|&root| pipeline.tables[root].at.as_ref());
    let paths: Vec<&str> = paths.map(|at| at.text.as_str()).collect();
    let expected = if paths.is_empty() { String::new() } else { format!(" at {}", paths.join(" or ")) };
    let elements = unread.0.iter().filter(|(path, _)| !path.starts_with('@'));
    let elements: Vec<String> = elements.take(8).map(|(path, count)| format!("{path} ({count})")).collect();
    let found = if elements.is_empty() {
        "it holds at most a header".into()
    } else {
        format!("it holds {}", elements.join(", "))
    };
    source.error(None, format!("no records{expected}; {found}; check the pipeline, or pass --allow-empty"))
}
