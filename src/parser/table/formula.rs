//! Keeps spreadsheets from running a cell of an export or a reject file as a formula.

use std::borrow::Cow;
use std::ops::Range;

/// Puts an apostrophe before a cell that a spreadsheet would run. The reader takes it off again in reject files.
pub fn guard_formula(cell: &str) -> Cow<'_, str> {
    if needs_guard(cell.as_bytes()) { format!("'{cell}").into() } else { cell.into() }
}

pub fn is_guarded(cell: &str) -> bool {
    cell.strip_prefix('\'').is_some_and(|rest| needs_guard(rest.as_bytes()))
}

/// Where the text lies in a cell such as `="00742"`, by which exports keep a spreadsheet from reading a number.
#[inline]
pub fn quoted_text(cell: &str) -> Option<Range<usize>> {
    let text = cell.trim_ascii_start().strip_prefix("=\"")?;
    let start = cell.len() - text.len();
    let text = text.trim_ascii_end().strip_suffix('"').filter(|text| !text.contains('"'))?;
    Some(start..start + text.len())
}

/// Also true behind apostrophes, so that a cell which only looks guarded comes back as it was.
pub fn needs_guard(cell: &[u8]) -> bool {
    let apostrophes = cell.iter().take_while(|&&byte| byte == b'\'').count();
    match cell[apostrophes..].trim_ascii() {
        [b'=' | b'@', ..] => true,
        [b'+' | b'-', rest @ ..] => !rest.iter().all(|byte| byte.is_ascii_digit() || b".,".contains(byte)),
        _ => false,
    }
}
