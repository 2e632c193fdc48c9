//! What a scanner has to say about the elements around the records.

use std::collections::BTreeSet;

use crate::model::notice::Notice;

/// An element that is named as records are, and lies where the descriptor does not look.
pub struct StrayRecord {
    pub name: String,
    pub line: u32,
    pub has_content: bool,
}

/// Each is the first of its kind.
#[derive(Default)]
pub struct Remarks {
    /// With the path of the unread element that holds it.
    stray: Option<(StrayRecord, String)>,
    /// Unless the records are so too, one without content is rather a reference to a record.
    has_empty_records: bool,
    /// The name and line of an element that a field reads, and that no record has come after.
    late: Option<(String, u32)>,
    /// Of one that stands between records, behind a namesake.
    repeated: Option<(String, u32)>,
    /// The same, while no record has come after it.
    maybe_repeated: Option<(String, u32)>,
    /// The names that have come before records.
    timely: BTreeSet<String>,
}

impl Remarks {
    pub fn note_record(&mut self, is_empty: bool) {
        self.has_empty_records |= is_empty;
        self.late = None;
        self.repeated = self.repeated.take().or(self.maybe_repeated.take());
    }

    pub fn note_stray(&mut self, stray: StrayRecord, within: String) {
        if self.stray.as_ref().is_none_or(|(first, _)| stray.has_content && !first.has_content) {
            self.stray = Some((stray, within));
        }
    }

    /// These three are for the elements that a field reads.
    pub fn note_timely(&mut self, name: &str) {
        self.timely.insert(name.into());
    }

    pub fn note_late(&mut self, name: &str, line: u32) {
        if self.late.is_none() && !self.timely.contains(name) {
            self.late = Some((name.into(), line));
        }
    }

    pub fn note_repeated(&mut self, name: &str, line: u32) {
        self.maybe_repeated.get_or_insert_with(|| (name.into(), line));
    }

    pub fn notices(&self, file: &str) -> Vec<Notice> {
        let stray = self.stray.iter().filter(|(stray, _)| stray.has_content || self.has_empty_records);
        let stray = stray.map(|(StrayRecord { name, line, .. }, within)| {
            let cause = format!("`{name}` in line {line} is not read, since it lies in `{within}`");
            let text = format!("{cause}; add its path to `at`, or list `{within}` in `source.ignore`");
            Notice::new(file, text).blocking_prune(true)
        });
        let late = self.late.iter().map(|(name, line)| {
            format!(
                "`{name}` in line {line} comes after the records, so their fields do not find it; put it before them"
            )
        });
        let repeated = self.repeated.iter().map(|(name, line)| {
            format!("`{name}` comes again in line {line}, and the records after it still get the first; group them")
        });
        stray.chain(late.chain(repeated).map(|text| Notice::new(file, text))).collect()
    }
}
