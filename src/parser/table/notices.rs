//! Accounts for a table's headings: those that nothing reads, those that come twice, and those that it lacks.

use foldhash::HashSet;

use super::headings::Headings;
use super::layout::TableLayout;
use crate::descriptor::{Pipeline, Table, TableScope, ValueSpec};
use crate::model::Amount;
use crate::model::notice::{Notice, is_spelled_alike, list_names, may_mean_the_same};
use crate::model::path::Path;
use crate::model::unread::Unread;
use crate::parser::Source;

/// With fewer columns, a title with a date looks like a record.
const MIN_RECORD_CELLS: usize = 3;
/// So many of the lacking headings are compared with so many of the unread ones.
const MAX_COMPARED: usize = 200;

pub fn unread_columns(source: Source<'_>, unread: &Unread) -> Option<Notice> {
    let names: Vec<&String> = unread.0.keys().filter(|name| !source.pipeline.source.ignores(name)).collect();
    let subject = match names.len() {
        0 => return None,
        1 => format!("the column {} is", list_names(&names)),
        _ => format!("the columns {} are", list_names(&names)),
    };
    Some(Notice::new(
        &source.input.name,
        format!("{subject} not read; map what is needed, and list the rest in `source.ignore`"),
    ))
}

/// A list reads all columns of one heading, but a field only one.
pub fn repeated_headings(source: Source<'_>, headings: &Headings) -> Vec<Notice> {
    let paths = || source.pipeline.tables.iter().flat_map(Table::specs).flat_map(|spec| &spec.paths);
    let mut places: Vec<_> =
        headings.columns.iter().filter_map(|it| Some((it.name.as_ref()?, it.group, &it.heading))).collect();
    places.sort();
    let repeated = places.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).filter(|places| places.len() > 1);
    let notice = |places: &[(&String, Option<usize>, &String)]| {
        let (name, _, heading) = places[0];
        let is_field = paths().any(|path| path.text == *name);
        let reads_others = paths().any(|path| path.text.strip_prefix(name).is_some_and(|rest| rest.starts_with('[')));
        let cause = format!(
            "the heading `{heading}` is repeated over {} columns, and the first with a value counts",
            places.len()
        );
        let is_step = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let alternative = if is_step { format!(", or read one as `{name}[2]`") } else { String::new() };
        let notice = Notice::new(&source.input.name, format!("{cause}; rename the others{alternative}"));
        (is_field && !reads_others).then_some(notice)
    };
    repeated.filter_map(notice).collect()
}

pub fn lacking_headings(source: Source<'_>, headings: &Headings) -> Vec<Notice> {
    let Source { pipeline, input, .. } = source;
    let unread = headings
        .columns
        .iter()
        .enumerate()
        .filter(|(position, it)| it.name.is_none() && Some(*position) != headings.reserved_column);
    let unread = unread.map(|(_, column)| column.heading.as_str());
    let unread: Vec<&str> = unread.filter(|heading| !heading.is_empty() && !pipeline.source.ignores(heading)).collect();
    let lacking = lacking(pipeline, headings);
    let mut notices = Vec::new();
    let mut unexplained = Vec::new();
    for (index, &(name, is_optional)) in lacking.iter().enumerate() {
        let unread = &unread[..if index < MAX_COMPARED { unread.len().min(MAX_COMPARED) } else { 0 }];
        let alike = unread.iter().find(|heading| is_spelled_alike(name, heading));
        let related = unread.iter().find(|heading| may_mean_the_same(name, heading));
        let only = unread.first().filter(|_| unread.len() == 1 && lacking.len() == 1);
        match alike.or(related.or(only).filter(|_| !is_optional)) {
            Some(near) => {
                let remedy = format!("if `{near}` is meant, pass --source rename='{near}={name}'");
                notices.push(Notice::new(&input.name, format!("there is no heading `{name}`; {remedy}")));
            }
            None if is_optional => {}
            None => unexplained.push(name),
        }
    }
    if !unexplained.is_empty() {
        let remedy = "check the file, or list what it may lack in `source.optional`";
        notices.push(Notice::new(&input.name, format!("there is no heading {}; {remedy}", list_names(&unexplained))));
    }
    notices
}

/// The headings of the fields that no column feeds, each with whether it is optional.
pub fn lacking<'p>(pipeline: &'p Pipeline, headings: &Headings) -> Vec<(&'p str, bool)> {
    let names: HashSet<&str> = headings.columns.iter().filter_map(|column| column.name.as_deref()).collect();
    let is_found = |path: &Path| {
        let is_path = path.text.contains(['/', '[', '|']);
        path.text.ends_with("()")
            || path.text.starts_with(['.', '@', '*'])
            || names.contains(path.text.as_str())
            || (is_path && names.iter().any(|name| path.text.contains(name)))
    };
    let reads_row = |id: usize| {
        pipeline.lineage(id).all(|id| {
            let Table { at, parent, .. } = &pipeline.tables[id];
            parent.is_none() || at.as_ref().is_none_or(|at| at.text == super::ROW)
        })
    };
    let tables =
        pipeline.tables.iter().enumerate().filter(|(id, table)| table.scope == TableScope::Written && reads_row(*id));
    let specs = tables.flat_map(|(_, table)| &table.fields).flat_map(|field| field.specs());
    let lacks = |spec: &'p ValueSpec| {
        let name = spec.paths.first().filter(|_| !spec.paths.iter().any(is_found))?.text.as_str();
        Some((name, spec.default.is_some() || spec.param.is_some() || pipeline.source.is_optional(name)))
    };
    let mut lacking = Vec::new();
    for (name, is_optional) in specs.filter_map(lacks) {
        if lacking.iter().all(|(known, _)| *known != name) {
            lacking.push((name, is_optional));
        }
    }
    lacking
}

/// In files that were joined, the best headings may stand below records.
pub fn records_above_headings(source: Source<'_>, layout: &TableLayout) -> Option<Notice> {
    let filled = |row: &[String]| row.iter().filter(|cell| !cell.trim().is_empty()).count();
    let width = filled(&layout.header.headings).saturating_sub(1).max(MIN_RECORD_CELLS);
    let has_number = |row: &[String]| row.iter().any(|cell| Amount::parse(cell.trim()).is_some());
    let titles = layout.titles();
    let wide = titles.iter().filter(|row| filled(row) >= width && has_number(row)).count();
    // One such row may be a title, unless it is shaped as the first record is.
    let first_record = layout.top.get(titles.len() + layout.header.rows);
    let is_like_record = |row: &&Vec<String>| {
        filled(row) >= MIN_RECORD_CELLS
            && has_number(row)
            && first_record.is_some_and(|record| cell_shapes(row) == cell_shapes(record))
    };
    let is_heading = |cell: &&String| {
        layout.header.headings.iter().any(|it| !it.trim().is_empty() && it.trim().eq_ignore_ascii_case(cell.trim()))
    };
    let below_other_headings =
        titles.iter().skip_while(|row| row.iter().filter(is_heading).nth(1).is_none()).skip(1).count();
    let count =
        titles.iter().filter(is_like_record).count().max(below_other_headings).max(if wide > 1 { wide } else { 0 });
    let cause = match count {
        0 => return None,
        1 => "1 row above the headings looks like a record, and is not read; split the file, or remove it".into(),
        _ => format!(
            "{count} rows above the headings look like records, and are not read; split the file, or remove them"
        ),
    };
    Some(Notice::new(&source.input.name, cause).blocking_prune(true))
}

/// For each cell, whether it is filled, and whether it is a number.
fn cell_shapes(row: &[String]) -> Vec<(bool, bool)> {
    row.iter().map(|cell| (!cell.trim().is_empty(), Amount::parse(cell.trim()).is_some())).collect()
}
