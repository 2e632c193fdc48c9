//! `source.schema`: a thread of its own reads each XML file a second time, and validates it.
//!
//! The parser holds a batch back until that thread has passed its last record.

mod expansion;
mod load;
mod walk;

use std::collections::BTreeMap;
use std::path::Path;
use std::thread::Scope;

use flume::Receiver;

use crate::common::{Error, SourceError};
use crate::descriptor::Format;
use crate::model::Problem;
use crate::parser::Source;
use crate::plan::RecordBatch;

pub use load::check_schema;

/// How many findings the thread may be ahead of the parser.
const QUEUE_SIZE: usize = 256;

enum Finding {
    /// The first violation within the record that starts at this offset.
    Violation(u64, Box<Problem>),
    /// All that lies before this offset is checked. The greatest one stands for a file's end.
    Progress(u64),
    /// A violation outside the records, at this offset. Nothing follows it.
    Failure(u64, SourceError),
    UnusableSchema(Error),
}

pub struct SchemaChecker {
    findings: Receiver<Finding>,
    violations: BTreeMap<u64, Box<Problem>>,
    progress: u64,
    failure: Option<SourceError>,
}

impl SchemaChecker {
    /// Its thread ends once it is dropped.
    pub fn spawn<'s>(scope: &'s Scope<'s, '_>, schema: &'s Path, sources: &'s [Source<'_>]) -> Self {
        let (sender, findings) = flume::bounded(QUEUE_SIZE);
        scope.spawn(move || {
            let checked = load::with_validator(schema, |set, validator| {
                let mut files = sources.iter().filter(|source| Self::checks(**source));
                files.all(|source| {
                    walk::validate(Source { input: &source.input.untracked(), ..*source }, set, validator, &sender)
                })
            });
            _ = checked.map_err(|error| sender.send(Finding::UnusableSchema(error)));
        });
        Self { findings, violations: BTreeMap::new(), progress: 0, failure: None }
    }

    pub fn checks(source: Source<'_>) -> bool {
        source.input.format == Format::Xml
    }

    /// Gives the records their violations. After an error the batch holds the records before it.
    pub fn check(&mut self, batch: &mut RecordBatch) -> Result<(), Error> {
        for index in 0..batch.raw_records.len() {
            let raw = &mut batch.raw_records[index];
            if let Err(error) = self.wait_for(raw.span.end) {
                batch.raw_records.truncate(index);
                return Err(error);
            }
            raw.fault = raw.fault.take().or(self.violations.remove(&raw.span.start));
        }
        Ok(())
    }

    /// Waits for what follows the last record, and goes on to the next file.
    pub fn finish_file(&mut self) -> Result<(), Error> {
        self.wait_for(u64::MAX)?;
        self.violations.clear();
        self.progress = 0;
        Ok(())
    }

    fn wait_for(&mut self, offset: u64) -> Result<(), Error> {
        while self.progress < offset {
            if let Some(failure) = self.failure.take() {
                return Err(failure.into());
            }
            match self.findings.recv() {
                Ok(Finding::Violation(record, problem)) => _ = self.violations.insert(record, problem),
                Ok(Finding::Progress(offset)) => self.progress = offset,
                Ok(Finding::Failure(offset, failure)) => (self.progress, self.failure) = (offset, Some(failure)),
                Ok(Finding::UnusableSchema(error)) => return Err(error),
                Err(_) => return Err(Error::Precondition("the schema's validator has failed".into())),
            }
        }
        Ok(())
    }
}
