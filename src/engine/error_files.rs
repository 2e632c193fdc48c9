//! Turns the problems in the ledger into a run's files: errors, warnings, rejects and unmapped records.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::common::{Error, FileContext, Keyword};
use crate::db::Database;
use crate::ledger::problems::{self, StoredProblem};
use crate::ledger::{Files, RunId};
use crate::model::Level;
use crate::parser::{Refused, Source, guard_formula};

const HEADINGS: [&str; 8] = ["file", "line", "table", "key", "field", "value", "code", "reason"];

/// How many errors, and how many warnings, the log shows.
const LOGGED: usize = 10;

/// Where a run's problems are, and where their files go.
pub struct ErrorFiles<'a> {
    pub database: &'a Database,
    pub run: RunId,
    /// The inputs' names, and the inputs themselves if refused records are to be copied out of them.
    pub names: &'a [String],
    pub sources: &'a [Source<'a>],
    pub folder: &'a Path,
}

impl ErrorFiles<'_> {
    pub fn write(&self, files: &mut Files) -> Result<(), Error> {
        let mut lists =
            ["errors.csv", "warnings.csv"].map(|name| List { path: self.folder.join(name), writer: None, count: 0 });
        // For each input and level, the first record that goes into its file.
        let mut refusals = std::collections::BTreeMap::new();
        for record in self.records(-1) {
            let problems = record?;
            for problem in &problems {
                let name = self.names.get(problem.file as usize).map_or("", String::as_str);
                lists[usize::from(problem.level == Level::Warn.as_str())].add(name, problem)?;
            }
            if let Some(level) = refusal(&problems).filter(|_| self.sources.get(problems[0].file as usize).is_some()) {
                refusals.entry((problems[0].file as usize, level == Level::Unmapped)).or_insert(problems[0].record);
            }
        }
        let [errors, warnings] = lists.map(List::finish);
        (files.errors, files.warnings) = (errors?, warnings?);
        let mut names = BTreeSet::new();
        for ((file, is_unmapped), first) in refusals {
            let (level, label, written) = match is_unmapped {
                true => (Level::Unmapped, "unmapped", &mut files.unmapped),
                false => (Level::Reject, "rejects", &mut files.rejects),
            };
            // Inputs from different folders may have the same name.
            let name = self.sources[file].input.name_with(label);
            let path = self.folder.join(if names.insert(name.clone()) { name } else { format!("{}-{name}", file + 1) });
            self.copy_refused(file, level, first, &path)?;
            written.push(path);
        }
        Ok(())
    }

    fn copy_refused(&self, file: usize, level: Level, first: i64, path: &Path) -> Result<(), Error> {
        let of_file = self
            .records(first - 1)
            .take_while(|record| !record.as_ref().is_ok_and(|problems| problems[0].file as usize != file));
        let refused = |problems: Vec<StoredProblem>| {
            let reasons: Vec<String> =
                problems.iter().filter(|problem| problem.level == level.as_str()).map(StoredProblem::cause).collect();
            (refusal(&problems) == Some(level))
                .then(|| Refused { offset: problems[0].byte_offset as u64, reason: reasons.join(" / ") })
        };
        // Two tables may both refuse what was written once.
        let mut last = None;
        let mut records =
            of_file.filter_map(|record| record.map(refused).transpose()).filter(|refused| match refused {
                Ok(Refused { offset, .. }) => last.replace(*offset) != Some(*offset),
                Err(_) => true,
            });
        let mut out = BufWriter::new(File::create(path).on_file("create", path)?);
        self.sources[file].copy_refused(&mut records, &mut out)?;
        out.flush().on_file("write", path)
    }

    /// The problems of each record after this one, in file order.
    fn records(&self, after: i64) -> impl Iterator<Item = Result<Vec<StoredProblem>, Error>> {
        let (mut page, mut last) = (Vec::new().into_iter().peekable(), (after, i64::MAX));
        let mut next = move || {
            let mut problems: Vec<StoredProblem> = Vec::new();
            loop {
                if page.peek().is_none() {
                    page = self
                        .database
                        .read(|connection| problems::page(connection, self.run, last, 5000))?
                        .into_iter()
                        .peekable();
                }
                let Some(problem) =
                    page.next_if(|problem: &StoredProblem| problems.is_empty() || problem.record == last.0)
                else {
                    break;
                };
                last = (problem.record, problem.position);
                problems.push(problem);
            }
            problems.sort_by_key(|problem| problem.line);
            Ok(Some(problems).filter(|problems| !problems.is_empty()))
        };
        std::iter::from_fn(move || next().transpose())
    }
}

/// A reject beats a record that is merely unmapped.
fn refusal(problems: &[StoredProblem]) -> Option<Level> {
    [Level::Reject, Level::Unmapped]
        .into_iter()
        .find(|level| problems.iter().any(|problem| problem.level == level.as_str()))
}

impl StoredProblem {
    /// All but its place in the file.
    pub fn sentence(&self) -> String {
        let part = |before: &str, text: &str, after: &str| {
            if text.is_empty() { String::new() } else { format!("{before}{text}{after}") }
        };
        let (key, field, value) =
            (part(" ", &self.record_key, ""), part(", ", &self.field, ""), part(" '", &self.value, "'"));
        format!("{}{key}{field}{value}: {}", self.table_name, self.reason)
    }

    fn cause(&self) -> String {
        if self.field.is_empty() { self.reason.clone() } else { format!("{}: {}", self.field, self.reason) }
    }
}

/// A CSV file of problems, created with its first row.
struct List {
    path: PathBuf,
    writer: Option<csv::Writer<File>>,
    count: usize,
}

impl List {
    fn add(&mut self, file: &str, problem: &StoredProblem) -> Result<(), Error> {
        let StoredProblem { line, table_name, record_key, field, value, code, reason, .. } = problem;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => self.writer.insert(csv::Writer::from_path(&self.path).on_file("create", &self.path)?),
        };
        if self.count == 0 {
            writer.write_record(HEADINGS).on_file("write", &self.path)?;
        }
        let line = if file.is_empty() { String::new() } else { line.to_string() };
        let cells = [file, &line, table_name, record_key, field, value, code, reason].map(guard_formula);
        writer.write_record(cells.iter().map(|cell| cell.as_bytes())).on_file("write", &self.path)?;
        self.count += 1;
        if self.count <= LOGGED {
            let place = if file.is_empty() { String::new() } else { format!("{file}:{line}: ") };
            tracing::warn!("{place}{}", problem.sentence());
        }
        Ok(())
    }

    fn finish(self) -> Result<Option<PathBuf>, Error> {
        let Some(mut writer) = self.writer else { return Ok(None) };
        writer.flush().on_file("write", &self.path)?;
        if self.count > LOGGED {
            tracing::warn!("and {} more in {}", self.count - LOGGED, self.path.display());
        }
        Ok(Some(self.path))
    }
}
