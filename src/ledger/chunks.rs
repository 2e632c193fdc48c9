//! The chunks of a pass that workers share. They last for one attempt at the run.

use diesel::prelude::*;

use super::contents::{self, FileId};
use super::tables::impex_chunk::dsl::{crashes, file, holder, impex_chunk, number, outcome, run_id};
use super::{ROWS_PER_STATEMENT, RunId, execute};
use crate::common::{DbResult, HolderId, Keyword};
use crate::db::{Connection, Locking, RowLock, on_backend};
use crate::descriptor::Pass;

/// The holder of a chunk that no worker has claimed.
pub const FREE: HolderId = 0;

#[derive(Clone, Debug, Insertable, Queryable)]
#[diesel(table_name = super::tables::impex_chunk, treat_none_as_default_value = false)]
pub struct Chunk {
    pub run_id: RunId,
    pub number: i64,
    pub pass: String,
    /// Where its records are stored.
    pub file: FileId,
    pub holder: HolderId,
    pub crashes: i64,
    pub outcome: Option<String>,
}

/// Offers a chunk for each file, in place of those of the pass before.
pub fn offer(connection: &mut dyn Connection, run: RunId, pass: Pass, files: &[FileId]) -> DbResult<()> {
    let chunk = |(position, &id)| Chunk {
        run_id: run,
        number: position,
        pass: pass.as_str().into(),
        file: id,
        holder: FREE,
        crashes: 0,
        outcome: None,
    };
    let rows: Vec<Chunk> = (0..).zip(files).map(chunk).collect();
    execute!(connection, diesel::delete(impex_chunk.filter(run_id.eq(run))))?;
    for batch in rows.chunks(ROWS_PER_STATEMENT) {
        execute!(connection, diesel::insert_into(impex_chunk).values(batch))?;
    }
    connection.notify()
}

pub fn for_run(connection: &mut dyn Connection, run: RunId) -> DbResult<Vec<Chunk>> {
    on_backend!(connection, |c| impex_chunk.filter(run_id.eq(run)).order(number).load(c))
}

pub fn runs_with_free_chunks(connection: &mut dyn Connection) -> DbResult<Vec<RunId>> {
    on_backend!(connection, |c| impex_chunk.filter(holder.eq(FREE)).select(run_id).distinct().load(c))
}

/// A free chunk, or the one that an attempt whose reply was lost has claimed.
pub fn claim(connection: &mut dyn Connection, run: RunId, worker: HolderId) -> DbResult<Option<Chunk>> {
    let open = impex_chunk.filter(run_id.eq(run).and(holder.eq_any([FREE, worker])).and(outcome.is_null()));
    let first = open.order((holder.desc(), number)).limit(1);
    let locking = Locking(first, connection.backend().lock_rows(RowLock::UpdateSkipLocked));
    let Some(chunk) = on_backend!(connection, |c| locking.get_result::<Chunk>(c).optional())? else { return Ok(None) };
    execute!(connection, diesel::update(impex_chunk.find((run, chunk.number))).set(holder.eq(worker)))?;
    Ok(Some(Chunk { holder: worker, ..chunk }))
}

/// Whether the worker still has the chunk. If so, it keeps it until the transaction ends.
pub fn is_held(connection: &mut dyn Connection, run: RunId, chunk: i64, worker: HolderId) -> DbResult<bool> {
    let query = impex_chunk.find((run, chunk)).filter(holder.eq(worker)).select(number);
    let locking = Locking(query, connection.backend().lock_rows(RowLock::Share));
    let found: Vec<i64> = on_backend!(connection, |c| locking.load(c))?;
    Ok(!found.is_empty())
}

/// Stores what has become of a chunk, unless it has been taken from its holder.
pub fn update(connection: &mut dyn Connection, before: &Chunk, after: &Chunk) -> DbResult<()> {
    let row = impex_chunk.find((before.run_id, before.number)).filter(holder.eq(before.holder).and(outcome.is_null()));
    let values = (holder.eq(after.holder), crashes.eq(after.crashes), outcome.eq(&after.outcome));
    execute!(connection, diesel::update(row).set(values))?;
    if after.holder == FREE { connection.notify() } else { Ok(()) }
}

/// Waits for the transactions that their holders have open, after which none of them can commit.
pub fn clear(connection: &mut dyn Connection, run: RunId) -> DbResult<()> {
    let rows = impex_chunk.filter(run_id.eq(run));
    let files: Vec<FileId> = on_backend!(connection, |c| rows.select(file).load(c))?;
    execute!(connection, diesel::delete(rows))?;
    contents::drop_unused(connection, &files)
}
