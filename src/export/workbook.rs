//! Elements as a workbook with a sheet for each table, for a person to edit.

use std::io;
use std::path::Path;

use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::Sink;
use super::element::{Element, ValueFormatter};
use super::output::{Output, unwritable};
use crate::common::Error;
use crate::descriptor::{BY_NAME_MARK, Pipeline, Sheet, SheetCell, SheetColumn, TableId};
use crate::model::{Kind, NULL, Value};

/// Excel's own limits.
const MAX_ROWS: u64 = 1_048_576;
const MAX_CELL_LENGTH: usize = 32_767;
const MAX_DIGITS: usize = 15;

/// In characters.
const MIN_COLUMN_WIDTH: usize = 12;
/// For the button of the filter.
const HEADING_MARGIN: usize = 4;

pub enum CellValue<'a> {
    Empty,
    Number(f64),
    Text(&'a str),
}

impl<'a> CellValue<'a> {
    /// `text` spells the value. A number that Excel would round stays text. Fails with the cause.
    pub fn of(value: &Value, text: &'a str) -> Result<Self, &'static str> {
        let is_number = matches!(value, Value::Integer(_) | Value::Decimal(_) | Value::Float(_));
        let is_exact = is_number && text.bytes().filter(u8::is_ascii_digit).count() <= MAX_DIGITS;
        match is_exact.then(|| value.to_text().parse::<f64>()) {
            _ if value.is_null() => Ok(Self::Empty),
            Some(Ok(number)) => Ok(Self::Number(number)),
            _ if text.chars().count() > MAX_CELL_LENGTH => Err("it is longer than a cell; choose another format"),
            _ => Ok(Self::Text(text)),
        }
    }
}

/// The headings are in row 0.
pub fn check_row(sheet: &str, row: u64) -> io::Result<()> {
    if row < MAX_ROWS {
        return Ok(());
    }
    Err(unwritable(&format!("the sheet {sheet}"), "it has no more rows; export CSV, or select with --where"))
}

pub struct WorkbookSink<'a> {
    pipeline: &'a Pipeline,
    sheets: Vec<Sheet>,
    writer: SheetWriter<'a>,
    out: &'a mut Output,
}

struct SheetWriter<'a> {
    workbook: Workbook,
    formatter: ValueFormatter<'a>,
    /// For each sheet.
    last_rows: Vec<u32>,
    /// Keeps a spreadsheet from making a number or a date of what is typed.
    text_format: Format,
}

impl<'a> WorkbookSink<'a> {
    pub fn new(pipeline: &'a Pipeline, temp: &Path, out: &'a mut Output) -> Result<Self, Error> {
        let sheets = pipeline.sheets();
        let text_format = Format::new().set_num_format("@");
        let formatter = ValueFormatter::of(pipeline);
        let mut writer =
            SheetWriter { workbook: Workbook::new(), formatter, last_rows: vec![0; sheets.len()], text_format };
        writer.workbook.set_tempdir(temp).map_err(io::Error::other)?;
        for sheet in &sheets {
            writer.add_sheet(pipeline, sheet).map_err(io::Error::other)?;
        }
        Ok(Self { pipeline, sheets, writer, out })
    }

    /// `lineage` has the elements of the rows above it.
    fn add_row<'e>(
        &mut self,
        element: &'e Element<'a>,
        lineage: &mut Vec<(TableId, &'e Element<'a>)>,
    ) -> io::Result<()> {
        let tables = &self.pipeline.tables;
        let Some(index) = self.sheets.iter().position(|sheet| tables[sheet.table].name == element.name) else {
            return Ok(());
        };
        let sheet = &self.sheets[index];
        lineage.push((sheet.table, element));
        let value = |column: &SheetColumn| {
            let owner = lineage.iter().find(|(table, _)| *table == column.owner);
            owner.map_or(Value::Null, |(_, element)| cell_value(self.pipeline, column, element))
        };
        self.writer.add_row(index, sheet, sheet.columns.iter().map(value))?;
        for row in element.children.iter().filter(|child| child.position.is_some()) {
            self.add_row(row, lineage)?;
        }
        lineage.pop();
        Ok(())
    }
}

fn cell_value(pipeline: &Pipeline, column: &SheetColumn, row: &Element<'_>) -> Value {
    fn child<'e, 'a>(parent: &'e Element<'a>, name: &str) -> Option<&'e Element<'a>> {
        parent.children.iter().find(|child| child.name == name && child.position.is_none())
    }
    let fields = &pipeline.tables[column.owner].fields;
    let element = match column.cell {
        SheetCell::Position => return Value::Integer(row.position.unwrap_or(0) as i64 + 1),
        SheetCell::Field(field) => child(row, &fields[field].name),
        SheetCell::Match { field, part } => {
            let target = child(row, &fields[field].name).zip(fields[field].reference.as_ref());
            target.and_then(|(target, reference)| child(target, &reference.matches[part].0))
        }
    };
    element.map_or(&NULL, |element| &element.value).clone()
}

impl SheetWriter<'_> {
    fn add_sheet(&mut self, pipeline: &Pipeline, sheet: &Sheet) -> Result<(), XlsxError> {
        let worksheet = self.workbook.add_worksheet_with_constant_memory()?.set_name(&sheet.name)?;
        worksheet.set_freeze_panes(1, 0)?;
        for (number, column) in (0..).zip(&sheet.columns) {
            let fields = &pipeline.tables[column.owner].fields;
            let kind = match column.cell {
                SheetCell::Field(field) => fields[field].spec.kind,
                SheetCell::Match { field, part } => {
                    fields[field].specs().nth(1 + part).map_or(Kind::Text, |it| it.kind)
                }
                SheetCell::Position => Kind::Integer,
            };
            if !matches!(kind, Kind::Integer | Kind::Decimal | Kind::Float) {
                worksheet.set_column_format(number, &self.text_format)?;
            }
            worksheet.set_column_width(number, (column.heading.len() + HEADING_MARGIN).max(MIN_COLUMN_WIDTH) as f64)?;
            worksheet.write_string_with_format(0, number, &column.heading, &Format::new().set_bold())?;
        }
        Ok(())
    }

    fn add_row(&mut self, index: usize, sheet: &Sheet, values: impl Iterator<Item = Value>) -> io::Result<()> {
        self.last_rows[index] += 1;
        let row = self.last_rows[index];
        check_row(&sheet.name, row.into())?;
        let worksheet = self.workbook.worksheet_from_index(index).map_err(io::Error::other)?;
        for ((number, column), value) in (0..).zip(&sheet.columns).zip(values) {
            let text = self.formatter.format(&value);
            let written = match CellValue::of(&value, &text).map_err(|cause| unwritable(&column.heading, cause))? {
                CellValue::Empty => continue,
                CellValue::Number(value) => worksheet.write_number(row, number, value),
                CellValue::Text(text) => worksheet.write_string_with_format(row, number, text, &self.text_format),
            };
            written.map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn finish(&mut self, sheets: &[Sheet], out: &mut Output) -> Result<(), XlsxError> {
        for (index, sheet) in sheets.iter().enumerate() {
            let last_column = sheet.columns.len().saturating_sub(1) as u16;
            self.workbook.worksheet_from_index(index)?.autofilter(0, 0, self.last_rows[index], last_column)?;
        }
        let mut mark = Worksheet::new();
        mark.set_name(BY_NAME_MARK)?.set_hidden(true);
        self.workbook.push_worksheet(mark);
        self.workbook.save_to_writer(out)
    }
}

/// Records of this style have no element around them but the root.
impl<'a> Sink<'a> for WorkbookSink<'a> {
    fn open(&mut self, _: Element<'a>) -> Result<(), Error> {
        Ok(())
    }

    fn add(&mut self, element: Element<'a>) -> Result<(), Error> {
        Ok(self.add_row(&element, &mut Vec::new())?)
    }

    fn close(&mut self) -> Result<(), Error> {
        Ok(self.writer.finish(&self.sheets, self.out).map_err(io::Error::other)?)
    }
}
