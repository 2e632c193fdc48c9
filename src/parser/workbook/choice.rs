//! Chooses the sheets to read, and accounts for the others.

use crate::common::{Error, suggest};
use crate::descriptor::{ALL, BY_NAME_MARK, Format, Pipeline};
use crate::model::notice::{Notice, list_names};
use crate::parser::error::file_error;
use crate::parser::table::{Header, key_headings};

pub struct SheetTop {
    pub name: String,
    pub is_visible: bool,
    /// The first that hold anything.
    pub rows: Vec<Vec<String>>,
}

struct Candidate {
    top: SheetTop,
    header: Option<Header>,
}

/// Sheets that were copied out of an export lack its mark. They count where the pipeline reads no other workbook.
pub fn is_by_name(tops: &[SheetTop], pipeline: &Pipeline) -> bool {
    let has_sheet = |name: &str| tops.iter().any(|top| top.name == name);
    let reads_rows = pipeline.source.format.is_none_or(Format::has_rows);
    let is_marked = has_sheet(BY_NAME_MARK) && !pipeline.is_blank();
    is_marked || (!reads_rows && pipeline.sheets().iter().any(|sheet| has_sheet(&sheet.name)))
}

pub fn choose_sheets(
    file: &str,
    tops: Vec<SheetTop>,
    pipeline: &Pipeline,
) -> Result<(Vec<String>, Vec<Notice>), Error> {
    let candidate = |top: SheetTop| Candidate { header: Header::find(&top.rows, pipeline), top };
    let sheets: Vec<Candidate> = tops.into_iter().map(candidate).collect();
    let wanted = &pipeline.source.sheets;
    let takes_all = wanted.iter().any(|name| name == ALL);
    let fail = |message: String| file_error(file, message);
    if !wanted.is_empty() && !takes_all {
        return Ok((named(wanted, &sheets).map_err(fail)?, Vec::new()));
    }
    let unignored = || sheets.iter().filter(|sheet| !pipeline.source.ignores(&sheet.top.name));
    // Reversed, so that the first of equals wins.
    let rank = |sheet: &&Candidate| {
        let score = sheet.header.as_ref().map(|header| header.score);
        (sheet.top.is_visible && sheet.has_key(pipeline), sheet.has_key(pipeline), score, sheet.top.is_visible)
    };
    let best = unignored().rev().max_by_key(rank).ok_or_else(|| fail("the workbook has no sheet".into()))?;
    if best.header.is_none()
        && !pipeline.is_blank()
        && let Some(first_row) = unignored().find_map(|sheet| sheet.top.rows.first())
    {
        return Err(fail(Header::not_found(first_row, pipeline)));
    }
    let fits = |sheet: &Candidate| takes_all && sheet.top.is_visible && sheet.has_key(pipeline) && sheet.has_records();
    let (mut chosen, mut others): (Vec<_>, Vec<_>) = unignored().partition(|sheet| fits(sheet));
    if chosen.is_empty() {
        chosen.push(best);
        others.retain(|sheet| sheet.top.name != best.top.name);
    }
    let names = chosen.iter().map(|sheet| sheet.top.name.clone()).collect();
    Ok((names, notices(file, best, &others, pipeline)))
}

/// Fails with the message.
fn named(wanted: &[String], sheets: &[Candidate]) -> Result<Vec<String>, String> {
    let names = || sheets.iter().map(|sheet| sheet.top.name.as_str());
    let find = |wanted: &str| names().find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
    if let [only] = sheets
        && only.header.as_ref().is_some_and(Header::is_of_impex)
    {
        return Ok(vec![only.top.name.clone()]);
    }
    let mut chosen: Vec<String> = Vec::new();
    for text in wanted {
        for name in find(text).map_or_else(|| text.split(',').collect(), |whole| vec![whole]) {
            let found = find(name).ok_or_else(|| format!("there is no sheet `{name}`; {}", suggest(name, names())))?;
            if !chosen.iter().any(|name| name == found) {
                chosen.push(found.into());
            }
        }
    }
    Ok(chosen)
}

fn notices(file: &str, best: &Candidate, others: &[&Candidate], pipeline: &Pipeline) -> Vec<Notice> {
    let mut notices = Vec::new();
    if !best.top.is_visible {
        let text = format!(
            "the hidden sheet `{}` is read, since no visible one fits; name it in `source.sheet`",
            best.top.name
        );
        notices.push(Notice::new(file, text));
    }
    let width = best.header.as_ref().map_or(0, |header| filled(&header.headings));
    // A table may go on without its headings.
    let is_as_wide =
        |sheet: &Candidate| sheet.top.is_visible && sheet.top.rows.iter().any(|row| filled(row) >= width.max(2));
    let may_hold_records =
        |sheet: &Candidate| if sheet.has_key(pipeline) { sheet.has_records() } else { is_as_wide(sheet) };
    let (tables, rest): (Vec<&Candidate>, Vec<_>) = others.iter().partition(|sheet| may_hold_records(sheet));
    let notes = rest.into_iter().filter(|sheet| sheet.top.is_visible && !sheet.top.rows.is_empty()).collect();
    for (sheets, blocks_prune) in [(tables, true), (notes, false)] {
        let names: Vec<&str> = sheets.iter().map(|sheet: &&Candidate| sheet.top.name.as_str()).collect();
        let subject = match sheets[..] {
            [] => continue,
            [only] if !only.top.is_visible => format!("the hidden sheet {} is", list_names(&names)),
            [_] => format!("the sheet {} is", list_names(&names)),
            _ => format!("the sheets {} are", list_names(&names)),
        };
        let remedy =
            "name those to read in `source.sheet`, as with --source sheet='*', or the others in `source.ignore`";
        notices.push(Notice::new(file, format!("{subject} not read; {remedy}")).blocking_prune(blocks_prune));
    }
    notices
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

impl Candidate {
    fn has_key(&self, pipeline: &Pipeline) -> bool {
        let keys = key_headings(pipeline);
        let has_key = |header: &Header| keys.is_empty() || keys.iter().any(|&key| header.known.contains(key));
        self.header.as_ref().is_some_and(has_key)
    }

    fn has_records(&self) -> bool {
        self.header.as_ref().is_some_and(|header| self.top.rows.len() > header.title_rows + header.rows)
    }
}
