//! Lets diesel's typed queries, such as the ledger's, run on every backend.

use diesel::query_builder::{AstPass, Query, QueryFragment, QueryId};
use diesel::{QueryResult, RunQueryDsl};

/// Compiles diesel queries once for each backend, and classifies their error.
macro_rules! on_backend {
    ($connection:expr, |$raw:ident| $body:expr) => {{
        let backend = $connection.backend();
        #[allow(clippy::redundant_closure_call, reason = "`?` in the body has to end the body alone")]
        let result: diesel::QueryResult<_> = match $connection.raw() {
            $crate::db::RawConnection::Sqlite($raw) => (|| $body)(),
            $crate::db::RawConnection::Postgres($raw) => (|| $body)(),
            $crate::db::RawConnection::Mysql($raw) => (|| $body)(),
        };
        result.map_err(|error| backend.classify_error(error))
    }};
}
pub(crate) use on_backend;

/// Inserts the rows whose keys are free, and tells how many those were. It waits for another's open insert of a key.
macro_rules! insert_if_absent {
    ($connection:expr, $table:expr, $rows:expr) => {
        $crate::db::on_backend!($connection, |c| diesel::insert_into($table)
            .values($rows)
            .on_conflict_do_nothing()
            .execute(c))
    };
    // For rows with generated ids that may repeat each other. diesel would set the id to itself, which MySQL refuses.
    ($connection:expr, $table:expr, $rows:expr, $other_column:expr) => {{
        let backend = $connection.backend();
        match $connection.raw() {
            $crate::db::RawConnection::Mysql(c) => {
                let insert = diesel::insert_into($table).values($rows).on_conflict(diesel::dsl::DuplicatedKeys);
                let count = insert.do_update().set($other_column.eq($other_column)).execute(c);
                count.map_err(|error| backend.classify_error(error))
            }
            _ => insert_if_absent!($connection, $table, $rows),
        }
    }};
}
pub(crate) use insert_if_absent;

/// Runs the insert of one row, and tells the id that the database gave it.
macro_rules! insert_returning_id {
    ($connection:expr, $insert:expr, $id:expr) => {{
        let backend = $connection.backend();
        let result: diesel::QueryResult<i64> = match $connection.raw() {
            $crate::db::RawConnection::Sqlite(c) => $insert.returning($id).get_result(c),
            $crate::db::RawConnection::Postgres(c) => $insert.returning($id).get_result(c),
            $crate::db::RawConnection::Mysql(c) => $insert.execute(c).map(|_| c.last_insert_id()),
        };
        result.map_err(|error| backend.classify_error(error))
    }};
}
pub(crate) use insert_returning_id;

/// A SELECT, and the clause by which a backend locks its rows.
pub struct Locking<Q>(pub Q, pub &'static str);

impl<Q: Query> Query for Locking<Q> {
    type SqlType = Q::SqlType;
}

impl<Q> QueryId for Locking<Q> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl<Q, C> RunQueryDsl<C> for Locking<Q> {}

impl<DB: diesel::backend::Backend, Q: QueryFragment<DB>> QueryFragment<DB> for Locking<Q> {
    fn walk_ast<'b>(&'b self, mut pass: AstPass<'_, 'b, DB>) -> QueryResult<()> {
        self.0.walk_ast(pass.reborrow())?;
        pass.push_sql(self.1);
        Ok(())
    }
}
