//! `source.split`: the lists and pairs within a cell.

use std::borrow::Cow;
use std::ops::Range;

use super::document::Entry;

#[derive(Clone, Debug)]
pub struct Split {
    pub heading: String,
    /// The outermost first. There is at least one.
    pub separators: Vec<String>,
    /// What stands between a name and its value, if the innermost parts are pairs.
    pub pairs: Option<String>,
    /// Before a separator, it makes that plain text.
    escape: Option<String>,
    /// Whether a separator belongs to a pair's value, unless a name follows it.
    is_loose: bool,
}

impl Split {
    /// The name of a part of a part.
    pub const ITEM: &str = "item";

    pub(super) fn read(entry: &Entry<'_>) -> Option<Self> {
        let section = entry.long_form();
        let remedy = "say what to cut at, as in at = [\"|\", \",\"]";
        let pairs = section.get("pairs").and_then(|entry| separator(&entry));
        let escape = section.get("escape").and_then(|entry| separator(&entry));
        let is_loose = section.flag("loose") == Some(true);
        let at = if entry.value.is_table() { section.require("at", remedy)? } else { *entry };
        let separators: Vec<String> = at.items().iter().map(separator).collect::<Option<_>>()?;
        if separators.is_empty() {
            at.report(format!("`{}` is empty", at.key), remedy);
            return None;
        }
        Some(Self { heading: entry.key.into(), separators, pairs, escape, is_loose })
    }

    /// The parts of a range of a text.
    pub fn cut<'a>(
        &'a self,
        text: &'a str,
        range: Range<usize>,
        separator: &'a str,
    ) -> impl Iterator<Item = Range<usize>> {
        let Range { mut start, end } = range;
        let found = text[range.clone()].match_indices(separator).map(move |(at, _)| range.start + at);
        let cuts =
            found.filter(move |&at| self.cuts(&text[range.start..at], separator, &text[at + separator.len()..end]));
        cuts.chain([end]).map(move |at| std::mem::replace(&mut start, at + separator.len())..at)
    }

    fn cuts(&self, before: &str, separator: &str, after: &str) -> bool {
        let is_escaped = self.escape.as_ref().is_some_and(|escape| before.ends_with(escape));
        let parts_pairs = self.separators.last().is_some_and(|last| last == separator);
        let loose_mark = self.pairs.as_ref().filter(|_| self.is_loose && parts_pairs);
        let starts_pair = |mark: &String| {
            let rest = after.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
            after.is_empty() || (rest.len() < after.len() && rest.starts_with(mark))
        };
        !is_escaped && loose_mark.is_none_or(starts_pair)
    }

    /// A part as a cell has it.
    pub fn escape<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.escapes().fold(text.into(), |text, (plain, escaped)| text.replace(plain, &escaped).into())
    }

    /// None if the part is as the cell has it.
    pub fn unescape(&self, text: &str) -> Option<String> {
        let unescape = |text: String, (plain, escaped): (&str, String)| text.replace(&escaped, plain);
        text.contains(self.escape.as_ref()?).then(|| self.escapes().fold(text.into(), unescape))
    }

    fn escapes(&self) -> impl Iterator<Item = (&str, String)> {
        self.separators.iter().filter_map(|plain| Some((plain.as_str(), format!("{}{plain}", self.escape.as_ref()?))))
    }

    /// Whether a part, once it is escaped, would come back whole from among others.
    pub fn keeps_whole(&self, part: &str, separators: &[String]) -> bool {
        let ends_in_escape = self.escape.as_ref().is_some_and(|escape| part.ends_with(escape));
        !ends_in_escape && separators.iter().all(|separator| self.cut(part, 0..part.len(), separator).count() == 1)
    }
}

fn separator(entry: &Entry<'_>) -> Option<String> {
    match entry.text()? {
        "" => entry.expected("what to cut at, as in \",\""),
        text => Some(text.into()),
    }
}
