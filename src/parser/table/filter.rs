//! Tells records from the other rows below the headings: headings that come again, captions, totals and trailers.

use std::collections::{BTreeMap, VecDeque};

use super::cell_type::CellType;
use super::headings::Headings;
use super::layout::TableLayout;
use super::names::key_headings;
use super::rows::{Row, Rows};
use super::totals::{self, Totals};
use crate::common::SourceError;
use crate::model::notice::Notice;
use crate::model::{Code, Problem};
use crate::parser::Source;

pub enum Verdict {
    Record,
    /// It may be a record, so it is refused and not left out.
    Doubtful(Box<Problem>),
    LeftOut,
    /// One of `source.skip_last`.
    Trailer,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Headings,
    Caption,
    Totals,
}

pub struct RowFilter<'a> {
    source: Source<'a>,
    /// That of the first part of the key, or else the first.
    key_column: usize,
    key_heading: String,
    read_columns: Vec<usize>,
    heading_lines: Vec<Vec<String>>,
    /// Where the rows of `source.skip_last` start.
    end: u64,
    /// For each cause, how many rows it has left out, and the line of the first.
    left_out: BTreeMap<Cause, (u64, u32)>,
    has_records: bool,
}

impl<'a> RowFilter<'a> {
    pub fn new(source: Source<'a>, layout: &TableLayout, headings: &Headings) -> Self {
        let keys: Vec<String> = key_headings(source.pipeline).into_iter().map(String::from).collect();
        let columns = headings.columns.iter().enumerate();
        let skips = source.pipeline.source.skip_last > 0 && !layout.header.is_of_impex();
        let key_column = headings.positions(&keys).first().copied().unwrap_or(0);
        Self {
            source,
            key_column,
            key_heading: headings.columns.get(key_column).map(|column| column.heading.clone()).unwrap_or_default(),
            read_columns: columns.filter(|(_, column)| column.name.is_some()).map(|(position, _)| position).collect(),
            heading_lines: layout.heading_lines(),
            // The pass itself reports a break in the file.
            end: if skips {
                *source.input.trailer_start.get_or_init(|| find_trailer(source, layout).unwrap_or(u64::MAX))
            } else {
                u64::MAX
            },
            left_out: BTreeMap::new(),
            has_records: false,
        }
    }

    #[inline]
    pub fn judge(&mut self, rows: &Rows<'_>, row: &Row, layout: &TableLayout) -> Result<Verdict, SourceError> {
        if row.span.start >= self.end {
            return Ok(Verdict::Trailer);
        }
        let key = bare(rows.cells.get(self.key_column).unwrap_or_default());
        let is_heading = |line: &Vec<String>| line.iter().any(|cell| cell.as_bytes().eq_ignore_ascii_case(key));
        let is_key_heading = |cell: &[u8]| !cell.is_empty() && cell == self.key_heading.as_bytes();
        let has_heading = !key.is_empty() && self.heading_lines.iter().any(is_heading);
        let verdict = if has_heading || (rows.cells.iter().any(is_key_heading) && self.is_mostly_headings(rows)) {
            self.judge_headings(rows, row)?
        } else if rows.is_sheet && self.is_caption(rows) {
            self.leave_out(Cause::Caption, row)
        } else if totals::label(rows, self.key_column).is_some() && !layout.header.is_of_export() {
            self.judge_totals(row, layout)
        } else {
            Verdict::Record
        };
        self.has_records |= matches!(verdict, Verdict::Record);
        Ok(verdict)
    }

    pub fn notices(&self) -> impl Iterator<Item = Notice> {
        self.left_out.iter().map(|(cause, &(count, line))| {
            let rows =
                if count == 1 { format!("line {line} is") } else { format!("{count} rows from line {line} on are") };
            let cause = match cause {
                Cause::Headings => "headings that come again",
                Cause::Caption => "a caption, merged over the key and other columns",
                Cause::Totals => "totals of the rows above; `source.skip_last` drops the last rows without a notice",
            };
            Notice::new(&self.source.input.name, format!("{rows} left out as {cause}"))
        })
    }

    #[cold]
    fn judge_headings(&mut self, rows: &Rows<'_>, row: &Row) -> Result<Verdict, SourceError> {
        let cell = |position: usize| bare(rows.cells.get(position).unwrap_or_default());
        let repeats = |line: &Vec<String>| {
            let heading = |position: usize| line.get(position).map_or("", String::as_str);
            self.read_columns.iter().all(|&position| is_same_word(heading(position).as_bytes(), cell(position)))
        };
        if self.heading_lines.iter().any(repeats) {
            return Ok(self.leave_out(Cause::Headings, row));
        }
        let is_heading =
            |text: &&[u8]| self.heading_lines.iter().flatten().any(|heading| is_same_word(heading.as_bytes(), text));
        let filled: Vec<&[u8]> = (0..rows.cells.len()).map(cell).filter(|text| !text.is_empty()).collect();
        let mut headings: Vec<Vec<u8>> =
            filled.iter().copied().filter(is_heading).map(<[u8]>::to_ascii_lowercase).collect();
        headings.sort_unstable();
        headings.dedup();
        if headings.len() < 2 || 2 * headings.len() < filled.len() {
            return Ok(Verdict::Record);
        }
        if !self.has_records && is_heading(&cell(self.key_column)) && rows.is_sheet {
            let reason = "this looks like a second row of headings; pass --source heading_rows=2";
            return Ok(Verdict::Doubtful(Problem::new(Code::Malformed, reason).line(row.line)));
        }
        let message = "other headings start here, so the columns below may mean something else; split the file";
        Err(self.source.error(row.line, message))
    }

    #[cold]
    fn is_mostly_headings(&self, rows: &Rows<'_>) -> bool {
        let is_heading = |cell: &&[u8]| self.heading_lines.iter().flatten().any(|heading| heading.as_bytes() == *cell);
        let filled = || rows.cells.iter().map(bare).filter(|cell| !cell.is_empty());
        2 * filled().filter(is_heading).count() > filled().count()
    }

    fn is_caption(&self, rows: &Rows<'_>) -> bool {
        let origin = rows.merge_origin(self.key_column);
        let spans = |&position: &usize| position != self.key_column && rows.merge_origin(position) == origin;
        let is_merged = origin != self.key_column || rows.cell_type(origin + 1) == CellType::Merged;
        is_merged
            && self.read_columns.iter().any(spans)
            && rows.cells.iter().filter(|cell| !cell.is_empty()).count() == 1
    }

    #[cold]
    fn judge_totals(&mut self, row: &Row, layout: &TableLayout) -> Verdict {
        let index = self.source.input.totals.get_or_init(|| {
            let source = Source { input: &self.source.input.untracked(), ..self.source };
            layout.records(source).and_then(|rows| totals::index(rows, self.key_column)).unwrap_or_default()
        });
        match index.get(&row.span.start) {
            Some(Totals::Proven) => self.leave_out(Cause::Totals, row),
            Some(Totals::Likely) => {
                let reason =
                    "this looks like a row of totals; remove it, or drop the last row with --source skip_last=1";
                Verdict::Doubtful(Problem::new(Code::Malformed, reason).line(row.line))
            }
            None => Verdict::Record,
        }
    }

    fn leave_out(&mut self, cause: Cause, row: &Row) -> Verdict {
        self.left_out.entry(cause).or_insert((0, row.line)).0 += 1;
        Verdict::LeftOut
    }
}

/// A letter or two in another case may well be a value.
fn is_same_word(heading: &[u8], cell: &[u8]) -> bool {
    if heading.len() > 2 { heading.eq_ignore_ascii_case(cell) } else { heading == cell }
}

/// Without the byte order mark of a file that was appended, and the quotes behind it.
#[inline]
fn bare(cell: &[u8]) -> &[u8] {
    match cell.strip_prefix("\u{feff}".as_bytes()) {
        Some([b'"', text @ .., b'"'] | text) => text.trim_ascii(),
        None => cell.trim_ascii(),
    }
}

fn find_trailer(source: Source<'_>, layout: &TableLayout) -> Result<u64, SourceError> {
    let input = &source.input.untracked();
    let mut rows = layout.records(Source { input, ..source })?;
    let mut starts = VecDeque::new();
    while let Some(row) = rows.next()? {
        if starts.len() == source.pipeline.source.skip_last {
            starts.pop_front();
        }
        starts.push_back(row.span.start);
    }
    Ok(starts.front().copied().unwrap_or(u64::MAX))
}
