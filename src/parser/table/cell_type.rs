//! The types of a workbook's cells, as the letters that an extracted sheet has for them.

use strum::FromRepr;

// What a cell may hold in place of a value, with the remedy.
pub const FORMULA_ERROR: &str = "a formula's error; correct it";
pub const UNCALCULATED: &str = "a formula without a result; open the workbook in a spreadsheet, and save it";

#[derive(Clone, Copy, Default, PartialEq, FromRepr)]
#[repr(u8)]
pub enum CellType {
    #[default]
    Text = b't',
    Number = b'n',
    /// A whole number with the zeros that its format puts before it.
    Padded = b'p',
    /// A boolean, a date or a time.
    Other = b'o',
    Error = b'e',
    /// A formula that no spreadsheet has calculated.
    Uncalculated = b'u',
    /// It has no text, and is one with the cell to its left.
    Merged = b'm',
}
