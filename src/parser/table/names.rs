//! What a heading means: one of impex's own, or a name of the descriptor.

use foldhash::HashMap;

use crate::descriptor::Pipeline;
use crate::model::key_text;

/// The column in which a reject file gives the reason.
pub const REASON_HEADING: &str = "impex_error";
/// What may follow it: the input's decimal mark, where the refused rows alone would suggest another.
const DECIMAL_MARKS: [(char, &str); 2] = [(',', " (decimal comma)"), ('.', " (decimal point)")];
/// The same column, after a run that was told the mark.
pub const CHOSEN_COMMA_HEADING: &str = "impex_error (decimal comma chosen)";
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
    if heading == CHOSEN_COMMA_HEADING {
        return Some(',');
    }
    let suffix = heading.strip_prefix(REASON_HEADING)?;
    DECIMAL_MARKS.iter().find(|(_, known)| *known == suffix).map(|(mark, _)| *mark)
}

/// Those that the keys of the top-level tables are read from.
pub fn key_headings(pipeline: &Pipeline) -> Vec<&str> {
    let tables = pipeline.roots.iter().map(|&root| &pipeline.tables[root]);
    let specs = tables.flat_map(|table| table.key.iter().flat_map(|&field| table.fields[field].specs()));
    specs.flat_map(|spec| &spec.paths).map(|path| path.text.as_str()).filter(|text| !text.ends_with("()")).collect()
}

/// The descriptor's names, found whatever a heading's case and spacing.
pub struct NameIndex<'p> {
    pub pipeline: &'p Pipeline,
    names: HashMap<String, &'p str>,
    renamed: HashMap<String, &'p str>,
}

impl<'p> NameIndex<'p> {
    pub fn new(pipeline: &'p Pipeline) -> Self {
        let mut names = HashMap::default();
        for name in pipeline.names.iter() {
            names.entry(normalize(name)).or_insert(name);
        }
        let renamed = pipeline.source.rename.iter().map(|(from, to)| (normalize(from), to.as_str())).collect();
        Self { pipeline, names, renamed }
    }

    /// What `source.rename` reads a heading as.
    pub fn renamed(&self, heading: &str) -> Option<&'p str> {
        let exact = self.pipeline.source.rename.iter().find(|(from, _)| from == heading);
        exact.map(|(_, to)| to.as_str()).or_else(|| find(&self.renamed, heading))
    }

    /// The descriptor's spelling of a heading.
    pub fn spelling(&self, heading: &str) -> Option<&'p str> {
        let names = &self.pipeline.names;
        names.find(heading).map(|name| names.text(name)).or_else(|| find(&self.names, heading))
    }

    /// The same, once it is renamed.
    pub fn name_of(&self, heading: &str) -> Option<&'p str> {
        self.spelling(self.renamed(heading.trim()).unwrap_or(heading.trim()))
    }
}

fn find<'p>(index: &HashMap<String, &'p str>, heading: &str) -> Option<&'p str> {
    if index.is_empty() || heading.is_empty() { None } else { index.get(&normalize(heading)).copied() }
}

fn normalize(heading: &str) -> String {
    let is_spacing = |c: &char| c.is_whitespace() || matches!(c, '_' | '-');
    key_text::clean(heading).chars().filter(|c| !is_spacing(c)).flat_map(char::to_lowercase).collect()
}
