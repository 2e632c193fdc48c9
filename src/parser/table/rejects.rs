//! A reject file of CSV or xlsx has the header and the refused rows as they were written, each followed by its reason.

use std::borrow::Cow;
use std::io::{self, Write};

use super::TableReader;
use super::headings::REASON_HEADING;
use super::rows::{Row, Rows};
use super::sheet::SheetWriter;
use crate::common::Error;
use crate::parser::{RefusedRecords, Source};

/// Puts an apostrophe before a cell that a spreadsheet would run. The reader takes it off again in reject files.
pub fn guard_formula(cell: &str) -> Cow<'_, str> {
    if needs_guard(cell.as_bytes()) { format!("'{cell}").into() } else { cell.into() }
}

pub(super) fn is_guarded(cell: &str) -> bool {
    cell.strip_prefix('\'').is_some_and(|rest| needs_guard(rest.as_bytes()))
}

/// Also true behind apostrophes, so that a cell which only looks guarded comes back as it was.
fn needs_guard(cell: &[u8]) -> bool {
    let apostrophes = cell.iter().take_while(|&&byte| byte == b'\'').count();
    match cell[apostrophes..].trim_ascii() {
        [b'=' | b'@', ..] => true,
        [b'+' | b'-', rest @ ..] => !rest.iter().all(|byte| byte.is_ascii_digit() || b".,".contains(byte)),
        _ => false,
    }
}

pub fn copy_refused(
    source: Source<'_>,
    refused: RefusedRecords<'_>,
    out: &mut (dyn Write + Send),
) -> Result<(), Error> {
    let reader = TableReader::open(source)?;
    let TableReader { rows, headings, header, .. } = &reader;
    if let Some(sheet) = &source.input.sheet {
        let mut writer = SheetWriter::new(sheet, headings.reason.unwrap_or(headings.columns.len()))?;
        writer.add(rows, REASON_HEADING)?;
        each_refused(reader, refused, |rows, _, reason| writer.add(rows, reason))?;
        return writer.finish(out);
    }
    let mut writer = Writer { out, delimiter: rows.delimiter, quote: rows.quote, old_reason: headings.reason };
    if source.pipeline.source.encoding.is_some() {
        // The copy is UTF-8, and only a byte order mark overrides the descriptor's encoding.
        writer.out.write_all("\u{feff}".as_bytes())?;
    }
    writer.row(header, false, REASON_HEADING)?;
    each_refused(reader, refused, |rows, row, reason| Ok(writer.row(rows.raw(row), row.stray_quote, reason)?))
}

/// Calls `each` for every row of the refused records, with the reason beside the first.
fn each_refused(
    reader: TableReader<'_>,
    refused: RefusedRecords<'_>,
    mut each: impl FnMut(&Rows<'_>, &Row, &str) -> Result<(), Error>,
) -> Result<(), Error> {
    let TableReader { mut rows, mut fold, .. } = reader;
    let (mut next, mut is_refused) = (refused.next().transpose()?, false);
    while next.is_some() || is_refused {
        let Some(row) = rows.next()? else { break };
        let record = next.take_if(|next| next.offset == row.span.start);
        is_refused = (fold.goes_on(&rows) && is_refused) || record.is_some();
        if is_refused {
            each(&rows, &row, record.as_ref().map_or("", |record| &record.reason))?;
        }
        if record.is_some() {
            next = refused.next().transpose()?;
        }
    }
    Ok(())
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    delimiter: u8,
    quote: Option<u8>,
    /// Set if the input is a reject file itself: its cells are guarded already, and its reason gives way.
    old_reason: Option<usize>,
}

impl Writer<'_> {
    fn row(&mut self, raw: &[u8], stray_quote: bool, reason: &str) -> io::Result<()> {
        let cells = self.split(raw, stray_quote);
        let fits = self.old_reason.is_some_and(|reason| reason < cells.len());
        let old_reason = self.old_reason.filter(|_| fits).map(|_| cells.len() - 1);
        for (_, cell) in cells.iter().enumerate().filter(|(index, _)| Some(*index) != old_reason) {
            let (opening, rest) = cell.split_at(usize::from(cell.first().copied() == self.quote && !cell.is_empty()));
            let content = rest.strip_suffix(opening).unwrap_or(rest);
            let guard = needs_guard(content) && !(self.old_reason.is_some() && content.starts_with(b"'"));
            self.out.write_all(&[opening, if guard { b"'" } else { b"" }, rest, &[self.delimiter]].concat())?;
        }
        // Without quotes or delimiters the reason cannot close a stray quote, or change the number of cells.
        let special =
            |c: char| c.is_control() || c == '"' || [Some(self.delimiter), self.quote].contains(&u8::try_from(c).ok());
        writeln!(self.out, "{}", guard_formula(&reason.replace(special, " ")))
    }

    /// The cells as written, quotes and all.
    fn split<'r>(&self, raw: &'r [u8], stray_quote: bool) -> Vec<&'r [u8]> {
        let (mut quoted_cell, mut in_quotes, mut at_start) = (false, false, true);
        let ends_cell = |&byte: &u8| {
            let is_quote = Some(byte) == self.quote && !stray_quote;
            quoted_cell = if at_start { is_quote } else { quoted_cell };
            in_quotes ^= quoted_cell && is_quote;
            at_start = byte == self.delimiter && !in_quotes;
            at_start
        };
        raw.split(ends_cell).collect()
    }
}
