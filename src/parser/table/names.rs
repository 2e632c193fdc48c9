//! What a heading means: one of impex's own, or a name of the descriptor.

use crate::descriptor::Pipeline;
use crate::model::key_text;

/// The column in which a reject file gives the reason.
const REASON_HEADING: &str = "impex_error";
/// What may follow it: the input's decimal mark, where the refused rows alone would suggest another.
const DECIMAL_MARKS: [(char, &str); 2] = [(',', " (decimal comma)"), ('.', " (decimal point)")];
/// The empty column by which an export says that cells are guarded against formulas. It counts as the reason's.
pub const GUARD_HEADING: &str = "impex_guarded";

pub fn is_reserved(heading: &str) -> bool {
    [REASON_HEADING, GUARD_HEADING].contains(&heading) || carried_decimal_mark(heading).is_some()
}

pub fn reason_heading(decimal_mark: Option<char>) -> String {
    let suffix = DECIMAL_MARKS.iter().find(|(mark, _)| Some(*mark) == decimal_mark).map_or("", |(_, suffix)| suffix);
    format!("{REASON_HEADING}{suffix}")
}

pub fn carried_decimal_mark(heading: &str) -> Option<char> {
    let suffix = heading.strip_prefix(REASON_HEADING)?;
    DECIMAL_MARKS.iter().find(|(_, known)| *known == suffix).map(|(mark, _)| *mark)
}

/// Those that the keys of the top-level tables are read from.
pub fn key_headings(pipeline: &Pipeline) -> Vec<&str> {
    let tables = pipeline.roots.iter().map(|&root| &pipeline.tables[root]);
    let specs = tables.flat_map(|table| table.key.iter().flat_map(|&field| table.fields[field].specs()));
    specs.flat_map(|spec| &spec.paths).map(|path| path.text.as_str()).filter(|text| !text.ends_with("()")).collect()
}

/// What `source.rename` reads a heading as.
pub fn renamed<'p>(heading: &str, pipeline: &'p Pipeline) -> Option<&'p str> {
    let pairs = || pipeline.source.rename.iter();
    let exact = pairs().find(|(from, _)| from == heading);
    exact
        .or_else(|| pairs().find(|(from, _)| is_same_heading(from, &key_text::clean(heading))))
        .map(|(_, to)| to.as_str())
}

/// The descriptor's spelling of a heading, whatever its case and spacing.
pub fn descriptor_name<'p>(heading: &str, pipeline: &'p Pipeline) -> Option<&'p str> {
    let exact = pipeline.names.find(heading).map(|name| pipeline.names.text(name));
    let heading = key_text::clean(heading);
    exact.or_else(|| pipeline.names.iter().find(|name| is_same_heading(name, &heading)))
}

fn is_same_heading(name: &str, heading: &str) -> bool {
    fn normalize(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase)
    }
    !heading.is_empty() && normalize(name).eq(normalize(heading))
}
