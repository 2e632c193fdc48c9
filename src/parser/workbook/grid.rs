//! The formats that calamine reads whole, with what it leaves out of their sheets.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::BufReader;

use calamine::{Dimensions, Reader, Sheet};
use foldhash::{HashMap, HashSet};

use super::{Cell, CellVisitor, Position, Workbook};
use crate::common::Error;
use crate::parser::error::{damaged, file_error};

/// Of all sheets together, with the empty ones between those that hold something.
pub const MAX_CELLS: usize = 5_000_000;
/// Of all cells, with their repetitions.
pub const MAX_TEXT_BYTES: u64 = 256 << 20;

pub struct GridWorkbook<R> {
    pub name: String,
    pub reader: R,
    /// By sheet.
    pub layouts: BTreeMap<String, SheetLayout>,
}

#[derive(Default)]
pub struct SheetLayout {
    pub merged: Vec<Dimensions>,
    pub uncalculated: HashSet<Position>,
    /// How many digits the padded cells show.
    pub digits: HashMap<Position, usize>,
}

pub fn too_large(name: &str) -> Error {
    let cause = format!(
        "a workbook of this format is held in memory, up to {MAX_CELLS} cells and {} MB of text",
        MAX_TEXT_BYTES >> 20
    );
    file_error(name, format!("{cause}, and this one is larger; save it as .xlsx or CSV"))
}

impl<R: Reader<BufReader<File>, Error: Display>> Workbook for GridWorkbook<R> {
    fn sheets(&self) -> &[Sheet] {
        self.reader.sheets_metadata()
    }

    fn scan(&mut self, sheet: &str) -> Result<Vec<Dimensions>, Error> {
        Ok(self.layouts.get(sheet).map(|layout| layout.merged.clone()).unwrap_or_default())
    }

    fn read_cells(&mut self, sheet: &str, each: CellVisitor<'_>) -> Result<(), Error> {
        let range = self.reader.worksheet_range(sheet).map_err(damaged(&self.name))?;
        let layout = &*self.layouts.entry(sheet.into()).or_default();
        let (Some(mut start), Some(mut end)) = (range.start(), range.end()) else { return Ok(()) };
        // A formula without a result may lie outside the values.
        for &(row, column) in &layout.uncalculated {
            start = (start.0.min(row), start.1.min(column));
            end = (end.0.max(row), end.1.max(column));
        }
        for position in (start.0..=end.0).flat_map(|row| (start.1..=end.1).map(move |column| (row, column))) {
            let cell = match range.get_value(position) {
                _ if layout.uncalculated.contains(&position) => Cell::uncalculated(),
                Some(value) => Cell::from(value).padded(layout.digits.get(&position).copied().unwrap_or(0)),
                None => continue,
            };
            if each(position, cell)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}
