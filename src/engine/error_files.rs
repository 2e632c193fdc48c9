//! Turns the problems in the ledger into a run's files: errors, warnings, rejects and unmapped records.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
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
const MAX_LOGGED: usize = 10;
const PAGE_SIZE: i64 = 5000;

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
        let mut errors = ProblemFile { path: self.folder.join("errors.csv"), writer: None, count: 0 };
        let mut warnings = ProblemFile { path: self.folder.join("warnings.csv"), writer: None, count: 0 };
        // The first rejected and the first unmapped record of each input.
        let mut first_refused = BTreeMap::new();
        let mut reader = self.reader(0);
        while let Some(problems) = reader.next_record()? {
            for problem in &problems {
                let list = if problem.level == Level::Warn.as_str() { &mut warnings } else { &mut errors };
                list.add(self.names.get(problem.file as usize).map_or("", String::as_str), problem)?;
            }
            let file = problems[0].file as usize;
            if let Some(level) = refusal(&problems).filter(|_| file < self.sources.len()) {
                first_refused.entry((file, level == Level::Unmapped)).or_insert(problems[0].record);
            }
        }
        files.errors = errors.finish()?;
        files.warnings = warnings.finish()?;
        let mut names = BTreeSet::new();
        for ((file, is_unmapped), first) in first_refused {
            let mut name = self.sources[file].input.name_with(if is_unmapped { "unmapped" } else { "rejects" });
            // Inputs from different folders may have the same name.
            while !names.insert(name.clone()) {
                name = format!("{}-{name}", file + 1);
            }
            let path = self.folder.join(name);
            self.copy_refused(file, if is_unmapped { Level::Unmapped } else { Level::Reject }, first, &path)?;
            let paths = if is_unmapped { &mut files.unmapped } else { &mut files.rejects };
            paths.push(path);
        }
        Ok(())
    }

    fn copy_refused(&self, file: usize, level: Level, first: i64, path: &Path) -> Result<(), Error> {
        let mut reader = self.reader(first);
        let mut last_offset = None;
        let mut next_refused = || {
            while let Some(problems) = reader.next_record()?.filter(|problems| problems[0].file as usize == file) {
                let offset = problems[0].byte_offset as u64;
                // Two tables may both refuse what was written once.
                if refusal(&problems) == Some(level) && last_offset != Some(offset) {
                    last_offset = Some(offset);
                    let of_level = problems.iter().filter(|problem| problem.level == level.as_str());
                    let causes: Vec<String> = of_level.map(StoredProblem::cause).collect();
                    return Ok(Some(Refused { offset, reason: causes.join(" / ") }));
                }
            }
            Ok(None)
        };
        let mut out = BufWriter::new(File::create(path).on_file("create", path)?);
        self.sources[file].copy_refused(&mut std::iter::from_fn(|| next_refused().transpose()).fuse(), &mut out)?;
        out.flush().on_file("write", path)
    }

    fn reader(&self, first_record: i64) -> ProblemReader<'_> {
        let last = problems::Cursor::before(first_record);
        ProblemReader { database: self.database, run: self.run, page: VecDeque::new(), last }
    }
}

/// Reads a run's problems in file order, a page at a time.
struct ProblemReader<'a> {
    database: &'a Database,
    run: RunId,
    page: VecDeque<StoredProblem>,
    /// Of the last problem taken.
    last: problems::Cursor,
}

impl ProblemReader<'_> {
    /// The next record's problems, by line. There is at least one.
    fn next_record(&mut self) -> Result<Option<Vec<StoredProblem>>, Error> {
        let mut problems: Vec<StoredProblem> = Vec::new();
        loop {
            if self.page.is_empty() {
                let page =
                    self.database.read(|connection| problems::page(connection, self.run, self.last, PAGE_SIZE))?;
                self.page = page.into();
            }
            let Some(problem) = self.page.pop_front() else { break };
            if problems.first().is_some_and(|first| first.record != problem.record) {
                self.page.push_front(problem);
                break;
            }
            self.last = problem.cursor();
            problems.push(problem);
        }
        problems.sort_by_key(|problem| problem.line);
        Ok((!problems.is_empty()).then_some(problems))
    }
}

/// A reject beats a record that is merely unmapped.
fn refusal(problems: &[StoredProblem]) -> Option<Level> {
    let has_level = |level: &Level| problems.iter().any(|problem| problem.level == level.as_str());
    [Level::Reject, Level::Unmapped].into_iter().find(has_level)
}

impl StoredProblem {
    /// All but its place in the file.
    pub fn sentence(&self) -> String {
        let part = |before: &str, text: &str, after: &str| {
            if text.is_empty() { String::new() } else { format!("{before}{text}{after}") }
        };
        let key = part(" ", &self.record_key, "");
        let field = part(", ", &self.field, "");
        let value = part(" '", &self.value, "'");
        format!("{}{key}{field}{value}: {}", self.table_name, self.reason)
    }

    fn cause(&self) -> String {
        if self.field.is_empty() { self.reason.clone() } else { format!("{}: {}", self.field, self.reason) }
    }
}

/// A CSV file of problems, created with its first row.
struct ProblemFile {
    path: PathBuf,
    writer: Option<csv::Writer<File>>,
    count: usize,
}

impl ProblemFile {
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
        if self.count <= MAX_LOGGED {
            let place = if file.is_empty() { String::new() } else { format!("{file}:{line}: ") };
            tracing::warn!("{place}{}", problem.sentence());
        }
        Ok(())
    }

    fn finish(self) -> Result<Option<PathBuf>, Error> {
        let Some(mut writer) = self.writer else { return Ok(None) };
        writer.flush().on_file("write", &self.path)?;
        if self.count > MAX_LOGGED {
            tracing::warn!("and {} more in {}", self.count - MAX_LOGGED, self.path.display());
        }
        Ok(Some(self.path))
    }
}
