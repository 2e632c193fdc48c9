//! Finds out whether a key's collation can take two different keys of the files for equal.
//!
//! If it can, records have to keep their order. Most files have keys of plain ASCII in one case, and one look at them
//! lets the run sort its records and use several bulkers.

use parking_lot::Mutex;

use super::{Import, pass};
use crate::common::{DbError, Error};
use crate::context::{PassContext, PassKind};
use crate::db::{BoundPipeline, BoundTable, WriteOrder};
use crate::descriptor::{Pass, TableId};
use crate::model::Value;
use crate::plan::Record;

/// Below this size the files' order costs less than the look.
const MIN_BYTES: u64 = 1 << 20;
/// Places further apart share their note, which can only make the answer "no".
const PLACES: usize = 256;

/// For each place in a key, the letters that have stood there. Keys that differ only in case differ at one place.
struct CaseLog([u64; PLACES]);

impl Import<'_> {
    pub(super) fn has_distinct_keys(&self) -> Result<bool, Error> {
        let pipeline = self.run.pipeline;
        let sources = self.sources(Pass::Data);
        let settings = self.settings.of(Pass::Data);
        let is_large = sources.size() >= MIN_BYTES || settings.sort_threshold == Some(0);
        // Other workers would not know the answer.
        if !is_large || settings.mode.omits_all() || pipeline.queue_options.is_chunked || !is_worth_knowing(pipeline) {
            return Ok(false);
        }
        // That pass reads only the keys.
        let context = PassContext::new(self.run, PassKind::Prune, self.settings)?;
        let log = Mutex::new(CaseLog([0; PLACES]));
        let add = |records: Vec<Record>| {
            let mut log = log.lock();
            let is_plain = records.iter().all(|record| log.add(pipeline.table(record.table), record));
            if is_plain { Ok(()) } else { Err(DbError::Cancelled.into()) }
        };
        // Whatever else ends the reading is the pass's own to report.
        let is_plain = pass::read(&context, &sources, &self.session.setup.log, add).is_ok();
        Ok(is_plain && !log.into_inner().has_both_cases())
    }
}

fn is_worth_knowing(pipeline: &BoundPipeline) -> bool {
    let is_decidable = |&root: &TableId| {
        let BoundTable { table, column_map, db_table } = pipeline.table(root);
        table.key.iter().zip(&column_map.key).all(|(&field, &column)| {
            let collation = db_table.columns[column].collation;
            !collation.is_loose() || (collation.tells_ascii_apart() && table.fields[field].reference.is_none())
        })
    };
    let [told, untold] =
        [true, false].map(|has_distinct_keys| WriteOrder::new(pipeline, Pass::Data, has_distinct_keys));
    untold.is_strict && !told.is_strict && pipeline.roots.iter().all(is_decidable)
}

impl CaseLog {
    /// False unless the key is printable ASCII that does not end in a space.
    fn add(&mut self, BoundTable { table, column_map, db_table }: BoundTable<'_>, record: &Record) -> bool {
        let parts = record.row.key(table).zip(&column_map.key).enumerate();
        for (part, (value, _)) in parts.filter(|(_, (_, column))| db_table.columns[**column].collation.is_loose()) {
            let Value::Text(text) = value else { continue };
            if text.ends_with(' ') || !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
                return false;
            }
            for (place, letter) in text.bytes().enumerate().filter(|(_, byte)| byte.is_ascii_alphabetic()) {
                self.0[(part * PLACES / 4 + place) % PLACES] |= 1 << (letter - b'@');
            }
        }
        true
    }

    /// In ASCII a small letter comes 32 after its capital.
    fn has_both_cases(&self) -> bool {
        self.0.iter().any(|letters| letters & (letters >> 32) != 0)
    }
}
