//! Excel's present format, whose sheets calamine streams.

use std::fs::File;
use std::io::BufReader;

use calamine::{DataRef, Dimensions, Reader, Sheet, Xlsx};
use roaring::RoaringTreemap;

use super::cell::{Cell, padded_digits};
use super::repack::{Features, Repacked};
use super::{CellVisitor, Position, Workbook};
use crate::common::Error;
use crate::parser::error::damaged;

pub struct XlsxWorkbook {
    name: String,
    xlsx: Xlsx<BufReader<File>>,
    features: Features,
    /// Of the sheet that was scanned last.
    uncalculated: RoaringTreemap,
}

impl XlsxWorkbook {
    pub fn open(name: &str, Repacked { file, features }: Repacked) -> Result<Self, Error> {
        let xlsx = Xlsx::new(BufReader::new(file)).map_err(damaged(name))?;
        Ok(Self { name: name.into(), xlsx, features, uncalculated: RoaringTreemap::new() })
    }

    fn find_uncalculated(&mut self, sheet: &str) -> Result<(), Error> {
        let mut reader = self.xlsx.worksheet_cells_reader(sheet).map_err(damaged(&self.name))?;
        let mut zeros = RoaringTreemap::new();
        let mut has_results = false;
        while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(damaged(&self.name))? {
            match cell.value {
                _ if cell.formula.is_none() => {}
                DataRef::Empty => _ = self.uncalculated.insert(pack(cell.pos)),
                DataRef::Float(0.0) => _ = zeros.insert(pack(cell.pos)),
                DataRef::DateTime(time) if time.as_f64() == 0.0 => _ = zeros.insert(pack(cell.pos)),
                DataRef::Error(_) => {}
                _ => has_results = true,
            }
        }
        // XlsxWriter and its like give every formula the result 0.
        if self.features.awaits_calculation && !has_results {
            self.uncalculated |= zeros;
        }
        Ok(())
    }
}

impl Workbook for XlsxWorkbook {
    fn sheets(&self) -> &[Sheet] {
        self.xlsx.sheets_metadata()
    }

    fn scan(&mut self, sheet: &str) -> Result<Vec<Dimensions>, Error> {
        self.uncalculated.clear();
        if self.features.formulas {
            self.find_uncalculated(sheet)?;
        }
        if !self.features.merged_cells {
            return Ok(Vec::new());
        }
        self.xlsx.merge_cells_by_sheet_name(sheet).map_err(damaged(&self.name))
    }

    fn read_cells(&mut self, sheet: &str, each: CellVisitor<'_>) -> Result<(), Error> {
        let mut reader = self.xlsx.worksheet_cells_reader(sheet).map_err(damaged(&self.name))?;
        let formats = reader.styles().iter().map(|style| style.number_format.as_ref());
        let digits: Vec<usize> = formats.map(|format| format.map_or(0, |it| padded_digits(&it.format_code))).collect();
        while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(damaged(&self.name))? {
            let position = cell.get_position();
            let shown = match self.uncalculated.contains(pack(position)) {
                true => Cell::uncalculated(),
                false => Cell::from(cell.get_value()).padded(digits.get(style).copied().unwrap_or(0)),
            };
            if each(position, shown)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

/// By column, since formulas are filled down.
fn pack((row, column): Position) -> u64 {
    u64::from(column) << 32 | u64::from(row)
}
