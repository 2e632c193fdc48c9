//! Keys that a spreadsheet or an editor has damaged. What can be mended is, and the rest is refused.

use super::builder::RowBuilder;
use crate::model::tree::{Content, Node};
use crate::model::{Code, Kind, Level, Problem, Value, key_text};
use crate::plan::Deferred;

/// A spreadsheet turns all further digits of a number into zeros.
const MAX_CELL_DIGITS: usize = 15;

/// Gives a part of a record's key its clean spelling, and notes the others under which it may be stored.
/// Fails with a warning, after the work is done.
#[inline]
pub fn clean(index: usize, node: Node<'_>, builder: &mut RowBuilder<'_, '_>) -> Result<(), Box<Problem>> {
    let Some(Value::Text(text)) = &builder.row.values[index] else { return Ok(()) };
    let is_plain = text.is_ascii() && !text.starts_with('\'');
    if is_plain && !matches!(node.content(), Content::Padded | Content::Formula) {
        return Ok(());
    }
    let is_as_read = builder.table.fields[index].spec.expression.is_none();
    let cleaned = key_text::clean(text);
    if cleaned.is_empty() {
        let reason = "the key holds only invisible characters; fill it in";
        return Err(Problem::new(Code::Missing, reason).value(&text.escape_unicode().to_string()));
    }
    let warning = (key_text::visible(text) != text.as_str()).then(|| {
        let reason =
            "the key has an invisible character or a leading apostrophe, and counts as the key without it; remove it";
        Problem::new(Code::InvalidValue, reason).level(Level::Warn).value(text)
    });
    let (first, last) = match node.content() {
        Content::Padded if is_as_read => (text.to_string(), format!("{:0>1}", text.trim_start_matches('0'))),
        Content::Formula if is_as_read => (format!("=\"{text}\""), key_text::decomposed(&cleaned)),
        _ => (text.to_string(), key_text::decomposed(&cleaned)),
    };
    let spellings = [&*first, &cleaned, &last].map(Value::from);
    builder.row.values[index] = Some(spellings[1].clone());
    if spellings.iter().any(|spelling| *spelling != spellings[1]) {
        builder.row.deferred.push(Deferred::Spellings { field: index, spellings: Box::new(spellings) });
    }
    warning.map_or(Ok(()), Err)
}

/// The text of a record's key field, if a spreadsheet has taken digits from it.
#[inline]
pub fn rounded(index: usize, builder: &RowBuilder<'_, '_>) -> Option<Box<Problem>> {
    let spec = &builder.table.fields[index].spec;
    let is_suspect = match builder.row.value(index) {
        Value::Text(text) => {
            key_text::is_rounded(text) || (text.len() > MAX_CELL_DIGITS && text.as_bytes()[0].is_ascii_digit())
        }
        Value::Integer(number) => number.unsigned_abs() >= 10_u64.pow(MAX_CELL_DIGITS as u32),
        _ => spec.kind == Kind::Decimal,
    };
    if !is_suspect {
        return None;
    }
    let found = spec.paths.iter().filter_map(|path| path.find(builder.node)).find(|found| !found.text.is_empty())?;
    let has_lost_digits = match found.node.content() {
        Content::Typed if found.node.is_tabular() => {
            found.text.len() > MAX_CELL_DIGITS && found.text.ends_with('0') && found.text.parse::<i128>().is_ok()
        }
        Content::Typed | Content::TypedAttribute => false,
        _ => key_text::is_rounded(&found.text),
    };
    has_lost_digits.then(|| lost_digits(&found.text))
}

pub fn lost_digits(text: &str) -> Box<Problem> {
    let reason =
        "a spreadsheet has taken this for a number and rounded its digits away; get the file with that column as text";
    Problem::new(Code::InvalidValue, reason).value(text)
}
