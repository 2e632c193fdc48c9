//! Elements as CSV and xlsx: the reverse of `fold`, `split` and `columns`. Any other list is JSON in a cell.
//!
//! The headings are known only at the end, so the rows wait in a temporary file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use foldhash::HashMap;
use rust_xlsxwriter::Workbook;

use super::Sink;
use super::element::{Element, ValueFormatter};
use super::json::Printer;
use super::mapping::{ExportMapping, Style};
use super::output::unwritable;
use crate::common::{Error, FileContext};
use crate::descriptor::{SourceOptions, TableId};
use crate::model::Value;
use crate::parser::{GUARD_HEADING, ROW, guard_formula};

/// Excel's own limits.
const MAX_ROWS: u64 = 1_048_576;
const MAX_CELL_LENGTH: usize = 32_767;
const MAX_DIGITS: usize = 15;

/// Cells by column.
type Line = Vec<Value>;

pub struct Table<'b> {
    /// None if the pipeline's way of reading rows does not apply.
    source: Option<&'b SourceOptions>,
    formatter: ValueFormatter<'b>,
    is_sheet: bool,
    sheet_name: &'b str,
    is_raw: bool,
    headings: Vec<String>,
    columns: HashMap<String, usize>,
    /// For each open element, the cells that all rows within it repeat.
    open: Vec<Line>,
    dialect: (u8, Option<u8>),
    spool: csv::Writer<File>,
    rows: u64,
    /// The width of the first row, which no other is below.
    narrowest: Option<usize>,
    has_guarded: bool,
    out: &'b mut (dyn Write + Send),
}

/// Those that do not depend on the records.
fn headings(mapping: &ExportMapping<'_>) -> Vec<String> {
    fn add(mapping: &ExportMapping<'_>, table: TableId, all: &mut Vec<String>) {
        let (own, source) = (&mapping.pipeline.tables[table], &mapping.pipeline.source);
        let Some(form) = mapping.parts[table].forms.first() else { return };
        let list = form.route.first().filter(|_| own.parent.is_some()).map(|stop| &stop.name);
        match list.filter(|name| *name != ROW || source.fold.is_empty()) {
            Some(name)
                if source.columns.iter().any(|pattern| pattern.group == *name) && mapping.style == Style::Rows => {}
            Some(name) => all.push(name.clone()),
            None => {
                all.extend(form.slots.iter().filter_map(|slot| Some(slot.location.route.first()?.name.clone())));
                own.children.iter().for_each(|&child| add(mapping, child, all));
            }
        }
    }
    let (mut all, mut seen) = (Vec::new(), foldhash::HashSet::default());
    mapping.pipeline.roots.iter().for_each(|&root| add(mapping, root, &mut all));
    all.retain(|heading| seen.insert(heading.clone()));
    all
}

impl<'b> Table<'b> {
    pub fn new(
        mapping: &'b ExportMapping<'b>,
        is_sheet: bool,
        is_raw: bool,
        out: &'b mut (dyn Write + Send),
        temp: &Path,
    ) -> Result<Self, Error> {
        let (source, headings) = (&mapping.pipeline.source, headings(mapping));
        let dialect = if is_sheet { (b',', Some(b'"')) } else { (source.delimiter.unwrap_or(b','), source.quote.0) };
        Ok(Self {
            source: (mapping.style == Style::Rows).then_some(source),
            formatter: ValueFormatter::of(mapping.pipeline),
            is_sheet,
            sheet_name: source.sheet.as_deref().unwrap_or("Sheet1"),
            is_raw,
            columns: headings.iter().cloned().zip(0..).collect(),
            headings,
            open: Vec::new(),
            dialect,
            spool: writer(dialect, tempfile::tempfile_in(temp).on_file("write into", temp)?),
            rows: 0,
            narrowest: None,
            has_guarded: false,
            out,
        })
    }

    fn cell<'l>(&mut self, lines: &'l mut Vec<Line>, line: usize, heading: &str) -> &'l mut Value {
        let column = self.columns.get(heading).copied().unwrap_or_else(|| {
            self.columns.insert(heading.into(), self.headings.len());
            self.headings.push(heading.into());
            self.headings.len() - 1
        });
        lines.resize(lines.len().max(line + 1), Line::new());
        lines[line].resize(self.headings.len(), Value::Null);
        &mut lines[line][column]
    }

    fn flatten(&mut self, mut element: Element<'_>, line: usize, lines: &mut Vec<Line>) -> io::Result<()> {
        for child in std::mem::take(&mut element.children) {
            let (source, name) = (self.source.filter(|_| child.position.is_some()), child.name);
            let patterns = || source.iter().flat_map(|source| &source.columns).filter(|pattern| pattern.group == name);
            match (child.position, source.and_then(|source| source.split.iter().find(|(heading, _)| heading == name))) {
                (None, _) if child.is_leaf() => *self.cell(lines, line, name) = child.value,
                (Some(position), _) if name == ROW && source.is_some_and(|source| !source.fold.is_empty()) => {
                    self.flatten(child, position, lines)?
                }
                (_, Some((_, separator))) => {
                    let (text, cell) = (self.formatter.spell(&child.value), self.cell(lines, line, name));
                    if text.contains(separator.as_str()) {
                        return Err(unwritable(
                            name,
                            &format!("'{text}' holds the separator of its list; choose another format"),
                        ));
                    }
                    *cell = if cell.is_null() {
                        (*text).into()
                    } else {
                        format!("{cell}{separator}{text}").as_str().into()
                    };
                }
                (Some(position), _) if patterns().next().is_some() => {
                    let filling = |placeholder: &str| {
                        child.attribute(placeholder).map_or_else(|| (position + 1).to_string(), Value::to_string)
                    };
                    for pattern in patterns() {
                        let own = child.children.iter().find(|own| own.name == pattern.cell);
                        own.into_iter()
                            .for_each(|own| *self.cell(lines, line, &pattern.write(filling)) = own.value.clone());
                    }
                }
                _ => element.children.push(child),
            }
        }
        for group in element.groups() {
            let mut printer = Printer::new(self.formatter, None);
            printer.group(&group)?;
            *self.cell(lines, line, group[0].name) = (*String::from_utf8_lossy(&printer.text)).into();
        }
        Ok(())
    }

    fn spool(&mut self, mut line: Line) -> io::Result<()> {
        line.resize(self.headings.len(), Value::Null);
        for (value, heading) in line.iter().zip(&self.headings) {
            let text = self.formatter.spell(value);
            let cell: Cow<'_, str> = match value {
                _ if self.is_sheet => sheet_cell(value, &text).map_err(|cause| unwritable(heading, cause))?.into(),
                Value::Text(_) if !self.is_raw => guard_formula(&text),
                _ => (*text).into(),
            };
            if self.dialect.1.is_none() && cell.bytes().any(|byte| [self.dialect.0, b'\n', b'\r'].contains(&byte)) {
                return Err(unwritable(
                    heading,
                    "it needs quotes, and `source.quote` has none; pass --source quote='\"'",
                ));
            }
            self.has_guarded |= !self.is_sheet && cell.len() > text.len();
            self.spool.write_field(cell.as_bytes())?;
        }
        self.narrowest.get_or_insert(line.len());
        self.rows += 1;
        if self.is_sheet && self.rows >= MAX_ROWS {
            return Err(unwritable("the sheet", "it has no more rows; export CSV, or select with --where"));
        }
        Ok(self.spool.write_record(None::<&[u8]>)?)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.spool.flush()?;
        let (mut file, (delimiter, quote)) = (self.spool.get_ref(), self.dialect);
        file.rewind()?;
        let mut rows = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .quoting(quote.is_some())
            .quote(quote.unwrap_or(b'"'))
            .from_reader(file);
        if self.is_sheet {
            return write_sheet(self.sheet_name, &self.headings, &mut rows, self.out).map_err(io::Error::other);
        }
        let mut headings: Vec<String> = self
            .headings
            .iter()
            .map(|heading| if self.is_raw { heading.clone() } else { guard_formula(heading).into() })
            .collect();
        headings.extend((self.has_guarded || headings != self.headings).then(|| GUARD_HEADING.into()));
        let (mut out, mut row) = (writer(self.dialect, &mut *self.out), csv::ByteRecord::new());
        out.write_record(&headings)?;
        if self.narrowest == Some(headings.len()) {
            return io::copy(&mut file, out.into_inner().map_err(|error| error.into_error())?).map(drop);
        }
        while rows.read_byte_record(&mut row)? {
            (row.len()..headings.len()).for_each(|_| row.push_field(b""));
            out.write_byte_record(&row)?;
        }
        out.flush()
    }
}

impl<'b> Sink<'b> for Table<'b> {
    fn open(&mut self, element: Element<'b>) -> Result<(), Error> {
        let mut lines = Vec::new();
        self.flatten(element, 0, &mut lines)?;
        self.open.push(lines.into_iter().next().unwrap_or_default());
        Ok(())
    }

    fn add(&mut self, element: Element<'b>) -> Result<(), Error> {
        let mut lines = vec![Line::new()];
        self.flatten(element, 0, &mut lines)?;
        let mut repeated = self.open.last().cloned().unwrap_or_default();
        for heading in self.source.iter().flat_map(|source| &source.fold).filter(|_| lines.len() > 1) {
            let Some(&column) = self.columns.get(heading) else { continue };
            repeated.resize(self.headings.len(), Value::Null);
            lines[0]
                .get(column)
                .filter(|value| !value.is_null())
                .into_iter()
                .for_each(|value| repeated[column] = value.clone());
        }
        for mut line in lines {
            line.resize(line.len().max(repeated.len()), Value::Null);
            line.iter_mut()
                .zip(&repeated)
                .filter(|(own, _)| own.is_null())
                .for_each(|(own, value)| own.clone_from(value));
            self.spool(line)?;
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), Error> {
        self.open.pop();
        if self.open.is_empty() {
            self.finish()?;
        }
        Ok(())
    }
}

fn writer<W: Write>((delimiter, quote): (u8, Option<u8>), out: W) -> csv::Writer<W> {
    let style = if quote.is_some() { csv::QuoteStyle::Necessary } else { csv::QuoteStyle::Never };
    csv::WriterBuilder::new()
        .flexible(true)
        .buffer_capacity(1 << 16)
        .delimiter(delimiter)
        .quote(quote.unwrap_or(b'"'))
        .quote_style(style)
        .from_writer(out)
}

/// A letter for the cell's type, and its text. A number that Excel would round stays text.
fn sheet_cell(value: &Value, text: &str) -> Result<String, &'static str> {
    match value {
        Value::Null => Ok("-".into()),
        Value::Integer(_) | Value::Decimal(_) | Value::Float(_)
            if text.bytes().filter(u8::is_ascii_digit).count() <= MAX_DIGITS =>
        {
            Ok(format!("n{value}"))
        }
        _ if text.chars().count() > MAX_CELL_LENGTH => Err("it is longer than a cell; choose another format"),
        _ => Ok(format!("t{text}")),
    }
}

fn write_sheet(
    name: &str,
    headings: &[String],
    rows: &mut csv::Reader<&File>,
    out: &mut (dyn Write + Send),
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet_with_constant_memory()?.set_name(name)?;
    sheet.write_row(0, 0, headings)?;
    for (number, row) in (1..).zip(rows.records()) {
        for (column, cell) in (0..).zip(&row?) {
            match cell.split_at_checked(1) {
                Some(("n", digits)) => _ = sheet.write_number(number, column, digits.parse::<f64>()?)?,
                Some(("t", text)) => _ = sheet.write_string(number, column, text)?,
                _ => {}
            }
        }
    }
    Ok(book.save_to_writer(out)?)
}
