//! The format of Excel 97 to 2003. calamine reads its values, and the records of [MS-XLS] tell which are padded.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use calamine::{Reader, Xls, XlsError, XlsOptions};
use foldhash::HashMap;

use super::biff::{FORMAT, FORMULA, MUL_RK, NUMBER, RK, XF, expands_beyond, records, sheets, word};
use super::cell::padded_digits;
use super::grid::{GridWorkbook, MAX_CELLS, MAX_TEXT_BYTES, SheetLayout, too_large};
use crate::common::Error;
use crate::parser::error::{damaged, file_error};

const MAX_BYTES: u64 = 128 << 20;

pub fn open(name: &str, path: &Path) -> Result<GridWorkbook<Xls<BufReader<File>>>, Error> {
    if path.metadata()?.len() > MAX_BYTES {
        return Err(too_large(name));
    }
    let mut container = cfb::open(path).ok();
    let has_stream = |stream: &str| container.as_ref().map(|container| container.is_stream(stream));
    let has_password = || file_error(name, "the workbook is encrypted; save it without a password");
    if has_stream("EncryptedPackage") == Some(true) {
        return Err(has_password());
    }
    if has_stream("Workbook") == Some(false) && has_stream("Book") == Some(false) {
        return Err(file_error(name, "this is an Office document, but no workbook; give the file with the records"));
    }
    let mut stream = Vec::new();
    if let Some(Ok(workbook)) = container.as_mut().map(|container| container.open_stream("Workbook")) {
        io::copy(&mut workbook.take(MAX_BYTES), &mut stream).map_err(damaged(name))?;
    }
    if expands_beyond(&stream, MAX_TEXT_BYTES) {
        return Err(too_large(name));
    }
    let mut padded = padded_cells(&stream).into_iter();
    drop(stream);
    let mut options = XlsOptions::default();
    options.max_cells = MAX_CELLS;
    let reader = Xls::new_with_options(BufReader::new(File::open(path)?), options).map_err(|error| match error {
        XlsError::Password => has_password(),
        XlsError::CellLimitExceeded { .. } => too_large(name),
        error => damaged(name)(error),
    })?;
    let layout = |sheet: String| {
        let merged = reader.merge_cells_by_sheet_name(&sheet).unwrap_or_default();
        (sheet, SheetLayout { merged, ..padded.next().unwrap_or_default() })
    };
    let layouts = reader.sheet_names().into_iter().map(layout).collect();
    Ok(GridWorkbook { name: name.into(), reader, layouts })
}

/// One for each sheet, in their order.
fn padded_cells(stream: &[u8]) -> Vec<SheetLayout> {
    let mut digits_of_format = HashMap::default();
    let mut format_of_style = Vec::new();
    for (kind, body) in records(stream) {
        match (kind, body) {
            (FORMAT, [_, _, _, _, flags, text @ ..]) => {
                let units = text.iter().step_by(if flags & 1 == 0 { 1 } else { 2 });
                digits_of_format
                    .insert(word(body, 0), padded_digits(&String::from_iter(units.copied().map(char::from))));
            }
            (XF, _) => format_of_style.push(word(body, 2)),
            _ => {}
        }
    }
    let digits_of = |style: u16| digits_of_format.get(format_of_style.get(usize::from(style))?).filter(|&&it| it > 1);
    let layout = |sheet: &[u8]| {
        let mut layout = SheetLayout::default();
        for (kind, body) in records(sheet) {
            // After its row and its first column, a record has each cell's style before its number.
            let cells = match kind {
                NUMBER | RK | FORMULA => 1,
                MUL_RK => body.len().saturating_sub(6) / 6,
                _ => 0,
            };
            for index in 0..cells {
                let position = (u32::from(word(body, 0)), u32::from(word(body, 2)) + index as u32);
                layout.digits.extend(digits_of(word(body, 4 + 6 * index)).map(|&digits| (position, digits)));
            }
        }
        layout
    };
    let is_padded = digits_of_format.values().any(|&digits| digits > 1);
    sheets(stream).filter(|_| is_padded).map(layout).collect()
}
