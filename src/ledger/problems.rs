//! A run's problems. They commit with its data, and become its error and reject files when it ends.

use std::borrow::Cow;

use diesel::prelude::*;

use super::tables::impex_problem;
use super::{RunId, encoding, execute, statement_batches};
use crate::common::DbResult;
use crate::db::{Connection, on_backend};

/// The `file` of a record that no input has: one that was to be pruned.
pub const NO_FILE: i64 = -1;

#[derive(Clone, Debug, Insertable, Queryable)]
#[diesel(table_name = impex_problem, treat_none_as_default_value = false)]
pub struct StoredProblem {
    pub run_id: RunId,
    pub record: i64,
    pub position: i64,
    pub file: i64,
    pub byte_offset: i64,
    pub line: i64,
    pub level: String,
    pub table_name: String,
    pub record_key: String,
    pub field: String,
    pub value: String,
    pub code: String,
    pub reason: String,
}

/// A place in the file order of a run's problems.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub record: i64,
    pub position: i64,
}

impl Cursor {
    pub fn before(record: i64) -> Self {
        Self { record: record - 1, position: i64::MAX }
    }
}

impl StoredProblem {
    pub fn cursor(&self) -> Cursor {
        Cursor { record: self.record, position: self.position }
    }

    /// Those that may quote a file.
    fn texts(&mut self) -> [&mut String; 3] {
        [&mut self.record_key, &mut self.value, &mut self.reason]
    }
}

pub fn add(connection: &mut dyn Connection, problems: &[StoredProblem]) -> DbResult<()> {
    let mut problems = Cow::Borrowed(problems);
    if !connection.stores_unicode() {
        problems.to_mut().iter_mut().flat_map(StoredProblem::texts).for_each(encoding::escape);
    }
    let size = |problem: &StoredProblem| problem.record_key.len() + problem.value.len() + problem.reason.len();
    for batch in statement_batches(connection, &problems, size) {
        execute!(connection, diesel::insert_into(impex_problem::table).values(batch))?;
    }
    Ok(())
}

/// The next problems in file order.
pub fn page(connection: &mut dyn Connection, run: RunId, after: Cursor, limit: i64) -> DbResult<Vec<StoredProblem>> {
    let Cursor { record, position } = after;
    let query = impex_problem::table
        .filter(impex_problem::run_id.eq(run).and(impex_problem::record.ge(record)))
        .filter(impex_problem::record.gt(record).or(impex_problem::position.gt(position)))
        .order((impex_problem::record, impex_problem::position))
        .limit(limit);
    let mut problems: Vec<StoredProblem> = on_backend!(connection, |c| query.load(c))?;
    if !connection.stores_unicode() {
        problems.iter_mut().flat_map(StoredProblem::texts).for_each(encoding::unescape);
    }
    Ok(problems)
}

pub fn clear(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    execute!(connection, diesel::delete(impex_problem::table.filter(impex_problem::run_id.eq(run))))
}
