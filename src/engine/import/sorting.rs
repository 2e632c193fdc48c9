//! Decides whether a pass sorts its records by key before it writes any.
//!
//! In file order each commit rewrites much of the key's index, and more as the table grows. In key order the index is
//! written once, from left to right. The choice changes the time alone, so a sample may make it.

use super::sample::Sample;
use crate::common::DbResult;
use crate::config::PassSettings;
use crate::context::{PackedRecord, PackedRecords, PassContext};
use crate::db::{BoundTable, ROW_POSITION, WriteOrder};
use crate::model::{Mode, Value};
use crate::parser::Sources;
use crate::plan::Record;
use crate::validator::Validator;

/// A sequence is taken to be in order if this share of its items follow their predecessors. By chance half do.
const ORDERED_SHARE: f64 = 0.8;

/// Whether key order gives the result of file order. MaxErrors names a place in the file.
pub fn is_allowed(order: &WriteOrder, settings: &PassSettings) -> bool {
    order.is_free && settings.sort_threshold.is_some() && settings.max_errors.is_none()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sorting {
    /// The table has its rows in the file's order already.
    None,
    EachCommit,
    WholePass,
}

impl Sorting {
    pub fn choose(context: &PassContext<'_>, sources: &Sources<'_>) -> DbResult<Self> {
        let PassContext { run, order, settings, .. } = context;
        let threshold = settings.sort_threshold.unwrap_or(u64::MAX);
        if !is_allowed(order, settings) || settings.mode.omits_all() || sources.size() < threshold {
            return Ok(Self::EachCommit);
        }
        if threshold == 0 {
            return Ok(Self::WholePass);
        }
        let Sample { parsed, estimated_records } = Sample::read(run.pipeline, sources);
        if estimated_records < threshold as f64 {
            return Ok(Self::EachCommit);
        }
        let mut records = Validator::new(run.pipeline, context.pass, settings.mode, run).validate(&parsed, |_| true)?;
        records.retain(|record| record.early_outcome.is_none());
        let table = records.last().map(|record| record.table);
        records.retain(|record| Some(record.table) == table);
        let packed = PackedRecords::pack(&records, run.pipeline)?;
        if is_ordered(&packed.iter().map(PackedRecord::sort_key).collect::<Vec<_>>()) {
            return Ok(Self::EachCommit);
        }
        let positions = stored_positions(context, &records);
        Ok(match 2 * positions.len() > records.len() {
            // Key order would jump about in the table, which is larger than its index.
            true if is_ordered(&positions) => Self::None,
            // Or, since INITIAL refuses stored records, in the problems.
            true if records[0].mode == Mode::Initial => Self::EachCommit,
            _ => Self::WholePass,
        })
    }
}

/// Where the table has those of the records that it has, in their order.
fn stored_positions(PassContext { run, .. }: &PassContext<'_>, records: &[Record]) -> Vec<Vec<Value>> {
    let Some(first) = records.first() else { return Vec::new() };
    let BoundTable { table, column_map, db_table } = run.pipeline.table(first.table);
    if db_table.is_new || db_table.row_position.is_none() {
        return Vec::new();
    }
    let complete = records.iter().filter(|record| !record.row.is_dangling(table));
    let keys: Vec<&Value> = complete.flat_map(|record| record.row.key(table)).collect();
    let database = run.database.original().unwrap_or(run.database);
    // What the database cannot tell is the pass's own to report.
    let mut found = database.probe(db_table, &column_map.key, &keys, &[ROW_POSITION]).unwrap_or_default();
    found.sort_unstable();
    found.into_iter().map(|(_, position)| position).collect()
}

fn is_ordered<T: Ord>(items: &[T]) -> bool {
    let pairs = items.windows(2);
    pairs.clone().filter(|pair| pair[0] <= pair[1]).count() as f64 >= ORDERED_SHARE * pairs.len() as f64
}
