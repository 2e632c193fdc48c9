//! A report for people.

use std::fmt;
use std::path::PathBuf;

use crate::common::{Tally, printable};
use crate::ledger::{PassReport, Report, Role, RunKind, Stage, StageReport};

/// The rows that each part of the scorecard shows.
const SHOWN: usize = 20;

/// A shorter pass is not worth tuning.
const TUNED_FROM_SECONDS: f64 = 1.0;

/// Lines up rows in columns, numbers to the right.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let column = |index: usize| rows.iter().filter_map(move |row| row.get(index));
    let layout = |index| {
        let width = column(index).map(|cell| cell.chars().count()).max().unwrap_or(0);
        (width, column(index).skip(1).all(|cell| cell.parse::<f64>().is_ok()))
    };
    let layouts: Vec<(usize, bool)> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(layout).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&layouts).map(|(cell, &(width, is_number))| match is_number {
            true => format!("{cell:>width$}"),
            false => format!("{cell:<width$}"),
        });
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// A row of headings, and a row of counts for each label.
fn counts<'a>(title: &str, rows: impl IntoIterator<Item = (&'a str, Vec<(&'static str, i64)>)>) -> String {
    let mut lines = Vec::new();
    for (label, counts) in rows {
        if lines.is_empty() {
            lines.push([title].into_iter().chain(counts.iter().map(|(name, _)| *name)).map(String::from).collect());
        }
        lines.push([label.into()].into_iter().chain(counts.iter().map(|(_, count)| count.to_string())).collect());
    }
    if lines.is_empty() { String::new() } else { format!("\n{}", table(&lines)) }
}

/// The highest counts first.
fn tally(title: &str, Tally(all): &Tally, limit: usize) -> String {
    let mut rows: Vec<(&str, u64)> =
        all.iter().map(|(name, count)| (name.as_str(), *count)).filter(|(_, count)| *count > 0).collect();
    rows.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let rest = if rows.len() > limit {
        format!("and {} more, which --json lists\n", rows.len() - limit)
    } else {
        String::new()
    };
    counts(title, rows.into_iter().take(limit).map(|(name, count)| (name, vec![("count", count as i64)]))) + &rest
}

fn stages(pass: &PassReport) -> String {
    let row = |StageReport { stage, threads, worked, waited }: &StageReport| {
        vec![stage.to_string(), threads.to_string(), format!("{worked:.1}"), format!("{waited:.1}")]
    };
    let headings = [&*pass.id, "threads", "worked", "waited"].map(String::from).to_vec();
    let rows: Vec<_> = [headings].into_iter().chain(pass.stages.iter().map(row)).collect();
    let advice = |stage: Stage| format!("\n{}bottleneck: the {stage}; {}\n", table(&rows), stage.advice());
    pass.bottleneck.filter(|_| pass.seconds >= TUNED_FROM_SECONDS).map(advice).unwrap_or_default()
}

impl Report {
    /// The summary, and then who ran it on what, and what it had to say.
    pub fn details(&self) -> String {
        let facts = [("started:", &self.started), ("unit:", &self.unit), ("user:", &self.user)].into_iter();
        let facts = facts.chain(self.inputs.iter().map(|input| ("input:", input)));
        let facts = facts.chain(self.notices.iter().map(|notice| ("notice:", notice)));
        let lines = facts.chain(self.error.iter().map(|error| ("error:", error)));
        lines.fold(self.to_string(), |text, (label, fact)| format!("{text}{label:<9} {}\n", printable(fact)))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pipeline, status, seconds, files, .. } = self;
        let subject = match (self.undoes, self.kind) {
            (Some(run), _) => format!("to undo run {run} of {pipeline}"),
            (_, RunKind::Export) => format!("to export {pipeline}"),
            (_, RunKind::Entries) => format!("of entries for {pipeline}"),
            _ => format!("of {pipeline}"),
        };
        match (self.run, self.dry_run) {
            (_, true) => writeln!(f, "Dry run {subject}: {status} in {seconds} s; nothing was written")?,
            (Some(run), _) if self.rolled_back => {
                writeln!(f, "Run {run} {subject}: {status} in {seconds} s; all was rolled back")?
            }
            (Some(run), _) => writeln!(f, "Run {run} {subject}: {status} in {seconds} s")?,
            (None, _) => writeln!(f, "Run {subject}: {status}")?,
        }
        let pruned = vec![("pruned", self.counts.pruned), ("not_pruned", self.counts.not_pruned)];
        let relations =
            Some(("relations", self.counts.relations.named())).filter(|_| self.counts.relations != Default::default());
        let tables = self.counts.tables.iter().filter(|(_, rows)| **rows != Default::default());

        let records = if self.kind == RunKind::Export {
            vec![("exported", self.counts.exported)]
        } else {
            self.counts.records.named()
        };
        f.write_str(&counts("", [("records  ", records)]))?;
        f.write_str(&counts("", relations))?;
        f.write_str(&counts(
            "",
            Some(("unnamed  ", pruned)).filter(|_| self.counts.pruned + self.counts.not_pruned > 0),
        ))?;
        f.write_str(&counts("table", tables.map(|(name, rows)| (name.as_str(), rows.named()))))?;
        f.write_str(&counts(
            "",
            Some(("assets", self.counts.assets.named())).filter(|_| self.counts.assets != Default::default()),
        ))?;
        self.counts.scorecard.parts().try_for_each(|(title, part)| f.write_str(&tally(&title, part, SHOWN)))?;
        f.write_str(&tally("in the file, but not in the descriptor", &self.unread, usize::MAX))?;
        self.passes.iter().try_for_each(|pass| f.write_str(&stages(pass)))?;
        let line = |(role, path): (Role, &mut PathBuf)| {
            format!("{:<9} {}\n", format!("{role}:"), printable(&path.display().to_string()))
        };
        let paths: String = files.clone().each().map(line).collect();
        if paths.is_empty() { Ok(()) } else { write!(f, "\n{paths}") }
    }
}
