//! OpenDocument's format. calamine reads its values, and `content.xml` tells how they are shown and how many they are.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};

use calamine::{Dimensions, Ods, OdsError, Reader};
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::Position;
use super::grid::{GridWorkbook, MAX_CELLS, MAX_TEXT_BYTES, SheetLayout, too_large};
use crate::common::Error;
use crate::parser::error::{damaged, file_error};

#[derive(Default)]
struct LayoutScanner {
    layouts: BTreeMap<String, SheetLayout>,
    sheet: String,
    layout: SheetLayout,
    /// Of the next cell.
    position: Position,
    /// How often the current row is repeated.
    row_count: u32,
    cell: OpenCell,
    /// The rows and columns that the current sheet needs, and the cells of the sheets before it.
    extent: (u64, u64),
    earlier_cells: u64,
    text_bytes: u64,
}

#[derive(Default)]
struct OpenCell {
    /// How often it is repeated.
    count: u32,
    has_formula: bool,
    has_type: bool,
    has_paragraph: bool,
    is_number: bool,
    text_bytes: u64,
    /// What its value has beside the text that stands in it, such as a run of spaces.
    other_bytes: u64,
    /// The first piece of its text.
    shown: String,
}

pub fn open(name: &str, file: File) -> Result<GridWorkbook<Ods<BufReader<File>>>, Error> {
    let has_password = || file_error(name, "the workbook is encrypted; save it without a password");
    let mut archive = ZipArchive::new(&file).map_err(damaged(name))?;
    let content = BufReader::new(archive.by_name("content.xml").map_err(damaged(name))?);
    let mut scanner = LayoutScanner::default();
    let scanned = scanner.scan(content);
    if scanner.is_too_large() {
        return Err(too_large(name));
    }
    let reader = Ods::new(BufReader::new(file)).map_err(|error| match error {
        OdsError::Password => has_password(),
        error => damaged(name)(error),
    })?;
    scanned.map_err(damaged(name))?;
    Ok(GridWorkbook { name: name.into(), reader, layouts: scanner.layouts })
}

impl LayoutScanner {
    fn scan(&mut self, content: impl BufRead) -> Result<(), quick_xml::Error> {
        let mut reader = quick_xml::Reader::from_reader(content);
        reader.config_mut().expand_empty_elements = true;
        let mut buffer = Vec::new();
        while !self.is_too_large() {
            buffer.clear();
            match reader.read_event_into(&mut buffer)? {
                Event::Eof => break,
                Event::Start(tag) if tag.name().into_inner() == "office:annotation" => {
                    reader.read_to_end_into(tag.name(), &mut Vec::new())?;
                }
                Event::Start(tag) => self.start(&tag),
                Event::End(tag) => self.end(tag.name().into_inner()),
                Event::Text(text) if !text.trim().is_empty() => {
                    if self.cell.text_bytes == 0 {
                        self.cell.shown = text.trim().into();
                    }
                    self.cell.text_bytes += text.len() as u64;
                }
                Event::Text(text) if self.cell.has_paragraph => self.cell.other_bytes += text.len() as u64,
                Event::CData(text) => self.cell.other_bytes += text.len() as u64,
                Event::GeneralRef(_) => self.cell.other_bytes += 4,
                _ => {}
            }
        }
        Ok(())
    }

    fn is_too_large(&self) -> bool {
        let cells = self.extent.0.saturating_mul(self.extent.1).saturating_add(self.earlier_cells);
        cells > MAX_CELLS as u64 || self.text_bytes > MAX_TEXT_BYTES
    }

    fn start(&mut self, tag: &BytesStart<'_>) {
        let attribute = |name: &str| {
            let found = tag.try_get_attribute(name).ok()??;
            Some(found.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
        };
        let count = |name: &str| attribute(name).and_then(|text| text.parse::<u32>().ok()).unwrap_or(1).max(1);
        match tag.name().into_inner() {
            "table:table" => {
                self.sheet = attribute("table:name").unwrap_or_default();
                self.position = (0, 0);
            }
            "text:p" => {
                self.cell.other_bytes += u64::from(self.cell.has_paragraph);
                self.cell.has_paragraph = true;
            }
            "text:s" | "text:tab" | "text:line-break" => self.cell.other_bytes += u64::from(count("text:c")),
            "table:table-row" => self.row_count = count("table:number-rows-repeated"),
            "table:table-cell" | "table:covered-table-cell" => {
                let value_type = attribute("office:value-type");
                self.cell = OpenCell {
                    count: count("table:number-columns-repeated"),
                    has_formula: attribute("table:formula").is_some(),
                    has_type: value_type.is_some(),
                    other_bytes: attribute("office:string-value").map_or(0, |text| text.len() as u64),
                    is_number: value_type.is_some_and(|value_type| value_type == "float"),
                    ..OpenCell::default()
                };
                let (rows, columns) = (count("table:number-rows-spanned"), count("table:number-columns-spanned"));
                if rows > 1 || columns > 1 {
                    let start @ (row, column) = self.position;
                    let end = (row.saturating_add(rows - 1), column.saturating_add(columns - 1));
                    self.layout.merged.push(Dimensions { start, end });
                }
            }
            _ => {}
        }
    }

    fn end(&mut self, name: &str) {
        match name {
            "table:table" => {
                self.earlier_cells += self.extent.0 * self.extent.1;
                self.extent = (0, 0);
                self.layouts.insert(std::mem::take(&mut self.sheet), std::mem::take(&mut self.layout));
            }
            "table:table-row" => self.position = (self.position.0.saturating_add(self.row_count), 0),
            "table:table-cell" | "table:covered-table-cell" => self.end_cell(),
            _ => {}
        }
    }

    fn end_cell(&mut self) {
        let cell = std::mem::take(&mut self.cell);
        let (row, column) = self.position;
        let (rows, columns) = (row..row.saturating_add(self.row_count), column..column.saturating_add(cell.count));
        self.position.1 = columns.end;
        if !cell.has_type && !cell.has_formula && cell.text_bytes == 0 {
            return;
        }
        self.extent = (self.extent.0.max(rows.end.into()), self.extent.1.max(columns.end.into()));
        let repetitions = rows.len() as u64 * columns.len() as u64;
        self.text_bytes =
            self.text_bytes.saturating_add((cell.text_bytes + cell.other_bytes).saturating_mul(repetitions));
        if self.is_too_large() {
            return;
        }
        let positions = rows.flat_map(|row| columns.clone().map(move |column| (row, column)));
        let is_padded = cell.shown.len() > 1 && cell.shown.starts_with('0') && cell.shown.parse::<u128>().is_ok();
        // LibreOffice gives the empty text no type, but a paragraph.
        if cell.has_formula && !cell.has_type && !cell.has_paragraph {
            self.layout.uncalculated.extend(positions);
        } else if cell.is_number && is_padded {
            self.layout.digits.extend(positions.map(|position| (position, cell.shown.len())));
        }
    }
}
