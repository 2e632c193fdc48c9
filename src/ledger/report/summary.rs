//! A report as text.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};
use std::iter::once;

use super::stages::{PassReport, StageReport};
use super::{Report, RunKind, Trip};
use crate::common::{Tally, format_table, printable};
use crate::model::Status;

/// For each part of the scorecard.
const MAX_SCORECARD_ROWS: usize = 20;

/// A shorter pass is not worth tuning.
const MIN_SECONDS_FOR_ADVICE: f64 = 1.0;

/// A label, and its counts under their names.
type CountRow<'a> = (&'a str, Vec<(&'static str, i64)>);

impl Report {
    /// The summary, and then who ran it on what, and what it had to say.
    pub fn details(&self) -> String {
        let mut facts = vec![("started:", &self.started), ("unit:", &self.unit), ("user:", &self.user)];
        facts.extend(self.feed.iter().map(|feed| ("feed:", feed)));
        facts.extend(self.inputs.iter().map(|input| ("input:", input)));
        facts.extend(self.notices.iter().map(|notice| ("notice:", notice)));
        if let Some(error) = &self.error {
            facts.push(("error:", error));
        }
        let lines: String = facts.into_iter().map(|(label, fact)| labelled_line(label, fact)).collect();
        format!("{self}{lines}")
    }

    fn write_headline(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { pipeline, status, seconds, .. } = self;
        let subject = match (self.undoes, self.kind) {
            (Some(run), _) => format!("to undo run {run} of {pipeline}"),
            (_, RunKind::Export) => format!("to export {pipeline}"),
            (_, RunKind::Entries) => format!("of entries for {pipeline}"),
            _ => self.approves.map_or(format!("of {pipeline}"), |run| format!("to approve run {run} of {pipeline}")),
        };
        let result = format!("{subject}: {status} in {seconds} s");
        match self.run {
            _ if self.dry_run => writeln!(f, "Dry run {result}; nothing was written"),
            Some(run) if self.status == Status::Held => writeln!(f, "Run {run} {result}; nothing was written"),
            Some(run) if self.rolled_back => writeln!(f, "Run {run} {result}; all was rolled back"),
            Some(run) => writeln!(f, "Run {run} {result}"),
            None => writeln!(f, "Run {subject}: {status}"),
        }
    }

    /// The guards that it has tripped, and then its counts: for a held run, those that it would have.
    pub fn write_counts(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for Trip { guard, message } in &self.guards {
            writeln!(f, "{guard}: {}", printable(message))?;
        }
        if self.preview.is_some() {
            writeln!(f, "\nWhat it would do:")?;
        }
        let counts = self.preview.as_deref().unwrap_or(&self.counts);
        let is_export = self.kind == RunKind::Export;
        let records = if is_export { vec![("exported", counts.exported)] } else { counts.records.named() };
        write_rows(f, "", [("records  ", records)])?;
        if counts.relations != Default::default() {
            write_rows(f, "", [("relations", counts.relations.named())])?;
        }
        if counts.pruned + counts.not_pruned > 0 {
            write_rows(f, "", [("unnamed  ", vec![("pruned", counts.pruned), ("not_pruned", counts.not_pruned)])])?;
        }
        if counts.review != Default::default() {
            write_rows(f, "", [("review   ", counts.review.named())])?;
        }
        let tables = counts.tables.iter().filter(|(_, rows)| **rows != Default::default());
        write_rows(f, "table", tables.map(|(name, rows)| (name.as_str(), rows.named())))?;
        if counts.assets != Default::default() {
            write_rows(f, "", [("assets", counts.assets.named())])?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_headline(f)?;
        self.write_counts(f)?;
        for (title, tally) in self.preview.as_deref().unwrap_or(&self.counts).scorecard.parts() {
            write_tally(f, &title, tally, MAX_SCORECARD_ROWS)?;
        }
        write_tally(f, "in the file, but not in the descriptor", &self.unread, usize::MAX)?;
        for pass in self.passes.iter().filter(|pass| pass.seconds >= MIN_SECONDS_FOR_ADVICE) {
            write_stages(f, pass)?;
        }
        let mut files = self.files.clone();
        let lines = files.iter_mut().map(|(role, path)| labelled_line(&format!("{role}:"), &path.to_string_lossy()));
        let lines: String = lines.chain(self.uploaded_to.as_ref().map(|url| labelled_line("export:", url))).collect();
        if lines.is_empty() { Ok(()) } else { write!(f, "\n{lines}") }
    }
}

fn labelled_line(label: &str, text: &str) -> String {
    format!("{label:<9} {}\n", printable(text))
}

/// The names of the first row's counts are the headings.
fn write_rows<'a>(f: &mut Formatter<'_>, title: &str, rows: impl IntoIterator<Item = CountRow<'a>>) -> fmt::Result {
    let mut lines = Vec::new();
    for (label, counts) in rows {
        if lines.is_empty() {
            lines.push(once(title).chain(counts.iter().map(|(name, _)| *name)).map(String::from).collect());
        }
        lines.push(once(label.into()).chain(counts.iter().map(|(_, count)| count.to_string())).collect());
    }
    if lines.is_empty() { Ok(()) } else { write!(f, "\n{}", format_table(&lines)) }
}

/// The highest counts first.
fn write_tally(f: &mut Formatter<'_>, title: &str, tally: &Tally, limit: usize) -> fmt::Result {
    let mut rows: Vec<_> = tally.0.iter().filter(|(_, count)| **count > 0).collect();
    rows.sort_by_key(|(_, count)| Reverse(**count));
    let shown = rows.iter().take(limit).map(|&(name, &count)| (name.as_str(), vec![("count", count as i64)]));
    write_rows(f, title, shown)?;
    if rows.len() > limit { writeln!(f, "and {} more, which --json lists", rows.len() - limit) } else { Ok(()) }
}

fn write_stages(f: &mut Formatter<'_>, pass: &PassReport) -> fmt::Result {
    let Some(bottleneck) = pass.bottleneck else { return Ok(()) };
    let mut rows = vec![[&*pass.id, "threads", "worked", "waited"].map(String::from).to_vec()];
    for StageReport { stage, threads, worked, waited } in &pass.stages {
        rows.push(vec![stage.to_string(), threads.to_string(), format!("{worked:.1}"), format!("{waited:.1}")]);
    }
    writeln!(f, "\n{}bottleneck: the {bottleneck}; {}", format_table(&rows), bottleneck.advice())
}
