//! All that differs between databases: a [`Backend`], and the [`Connection`]s and [`LockRegistry`] that it opens.
//!
//! Provided methods give standard SQL. The suite in `conformance.rs` checks what the comments here promise.

use std::ffi::OsString;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use diesel::RunQueryDsl;
use diesel::connection::SimpleConnection;
use diesel::sql_types::Text;
use diesel_migrations::EmbeddedMigrations;

use super::RawConnection;
use super::batch::{Cells, InsertMethod, Join, ReadMode, RowCallback, Spelling, SqlTemplate, ValueBatch};
use super::diesel_ext::on_backend;
use super::table_definition::TableDefinition;
use super::table_info::{Column, ColumnId, TableInfo};
use crate::common::{Claim, DbError, DbResult, Error, HolderId, one_line};
use crate::descriptor::TableName;
use crate::model::{Kind, Value};

pub trait Backend: Sync {
    fn capabilities(&self) -> Capabilities;

    /// The ledger's. All backends have the same versions.
    fn migrations(&self) -> EmbeddedMigrations;

    /// Decides whose fault an error is. Only what a record's values can cause may be [`DbError::Refused`].
    fn classify_error(&self, error: diesel::result::Error) -> DbError;

    // Connecting

    /// The address without its password.
    fn display(&self, address: &Address) -> String;

    /// False if connecting to write would create the database.
    fn exists(&self, _address: &Address) -> bool {
        true
    }

    /// Fails with the cause, which holds no password.
    fn connect(&self, address: &Address, access: Access) -> Result<Box<dyn Connection>, String>;

    /// Connections that all see the database of one moment, until they are dropped.
    fn snapshot(&self, address: &Address, count: usize) -> DbResult<Vec<Box<dyn Connection>>>;

    fn lock_registry(&self, address: &Address) -> Box<dyn LockRegistry>;

    // Names, types and DDL

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn quote_table(&self, table: &TableName) -> String;

    fn quote_columns(&self, table: &TableInfo, columns: &[ColumnId]) -> String {
        columns.iter().map(|&column| self.quote(&table.columns[column].name)).collect::<Vec<_>>().join(", ")
    }

    /// Equal for two spellings of one table, as far as that shows without a connection.
    fn canonical_name(&self, table: &TableName) -> TableName {
        table.clone()
    }

    /// The type of a column that impex creates.
    fn type_name(&self, kind: Kind) -> &'static str;

    /// The definition of a generated id, which is never given out twice.
    fn id_definition(&self) -> &'static str;

    /// A column of a declared type, with what that type can hold.
    fn column(&self, name: &str, type_name: &str) -> Column;

    /// Whether a value that is written into the column comes back as it is.
    fn round_trips(&self, column: &Column) -> bool;

    /// Whether a value that is read as [`Column::kind`] is sure to be what the column holds.
    fn reads_verbatim(&self, column: &Column) -> bool;

    /// Whether an insert can tell what the database has generated in this column.
    fn returns_id(&self, _column: &Column) -> bool {
        true
    }

    /// The statements that create or extend a table. Where DDL commits it has to be one, or a crash could leave half.
    fn define_table(&self, definition: &TableDefinition<'_>) -> Vec<String>;

    // Parts of statements on rows

    /// A column of the batch `v`, in the type of the table's column. Positions count from 1.
    fn batch_value(&self, position: usize, column: &Column) -> String;

    /// A parameter of [`Connection::stream`], in the type of a column. Positions count from 1.
    fn parameter(&self, position: usize, column: &Column) -> String;

    /// An expression of a column's type, in the form in which the connection reads it.
    fn selected(&self, expression: &str, _column: &Column) -> String {
        expression.into()
    }

    /// Whether a column holds a [`Self::batch_value`] or a [`Self::parameter`], as its collation sees it.
    fn equals(&self, stored: &str, value: &str, _column: &Column) -> String {
        format!("{stored} = {value}")
    }

    /// Whether a column may hold one value in several forms, which the database takes for different.
    fn has_many_spellings(&self, table: &TableInfo, column: &Column) -> bool {
        has_uuid_texts(table, column)
    }

    /// For such a column: the list of all forms of a value.
    fn spellings(&self, value: &str, _column: &Column) -> String {
        uuid_spellings(value)
    }

    /// Whether a row of the table `t` has its [`TableInfo::row_position`] in this range.
    fn position_range(&self, position: &Column, range: RangeInclusive<i64>) -> String;

    /// Whether an expression holds a value of its column's kind, where a column may hold any.
    fn is_of_kind(&self, _expression: &str, _kind: Kind) -> String {
        "true".into()
    }

    /// What follows FROM, so that the batch leads. CROSS JOIN keeps SQLite from turning the loops round.
    fn join(&self, join: Join<'_>) -> String {
        format!("{} CROSS JOIN {} AS t WHERE {}", join.batch, self.quote_table(&join.table.name), join.condition)
    }

    /// Each assignment is a quoted column and its new value.
    fn update(&self, Join { table, batch, condition, .. }: Join<'_>, assignments: &[(String, String)]) -> String {
        let assignments = list_assignments("", assignments);
        format!("UPDATE {} AS t SET {assignments} FROM {batch} WHERE {condition}", self.quote_table(&table.name))
    }

    /// None where a DELETE takes no join, and so gets a subquery.
    fn delete(&self, _join: Join<'_>) -> Option<String> {
        None
    }

    /// What ends a SELECT that locks its rows. It is empty where a transaction locks the whole database.
    fn lock_rows(&self, lock: RowLock) -> &'static str;

    /// Refreshes the planner's statistics on these columns. None where the database does so by itself.
    fn analyze(&self, table: &TableInfo, columns: &[ColumnId]) -> Option<String>;
}

pub(super) fn list_assignments(qualifier: &str, assignments: &[(String, String)]) -> String {
    assignments.iter().map(|(column, value)| format!("{qualifier}{column} = {value}")).collect::<Vec<_>>().join(", ")
}

/// Whether another program may have written UUIDs into a column of texts.
pub(super) fn has_uuid_texts(table: &TableInfo, column: &Column) -> bool {
    column.kind == Kind::Uuid && !column.is_opaque && !table.is_own()
}

/// In either case, with hyphens and without.
pub(super) fn uuid_spellings(value: &str) -> String {
    let bare = format!("replace({value}, '-', '')");
    format!("{value}, upper({value}), {bare}, upper({bare})")
}

pub trait Connection: Send + 'static {
    fn backend(&self) -> &'static dyn Backend;

    fn raw(&mut self) -> RawConnection<'_>;

    /// Runs statements that have no parameters.
    fn execute(&mut self, sql: &str) -> DbResult<()> {
        on_backend!(self, |c| c.batch_execute(sql))
    }

    /// Runs an extension's statement, whose parameters are `$1`, `$2` and so on, and tells how many rows it changed.
    fn execute_with(&mut self, sql: &str, parameters: &[&str]) -> DbResult<usize> {
        on_backend!(self, |c| {
            let query = diesel::sql_query(sql).into_boxed();
            parameters.iter().fold(query, |query, &parameter| query.bind::<Text, _>(parameter)).execute(c)
        })
    }

    /// What the values of one of the ledger's statements may take. None if no statement comes near the limit.
    fn max_statement_bytes(&self) -> Option<usize> {
        None
    }

    // Catalogue

    fn has_table(&mut self, table: &TableName) -> DbResult<bool> {
        Ok(self.table_info(table)?.is_some())
    }

    /// None if there is no such table.
    fn table_info(&mut self, table: &TableName) -> DbResult<Option<TableInfo>>;

    /// Equal for two spellings of one table, also of one that has yet to be created.
    fn canonical_name(&mut self, table: &TableName) -> DbResult<TableName> {
        Ok(self.backend().canonical_name(table))
    }

    /// The names of impex's indexes that a new index of this table cannot have.
    fn index_names(&mut self, table: &TableName) -> DbResult<Vec<String>>;

    /// Whether the database's encoding has every character.
    fn stores_unicode(&self) -> bool {
        true
    }

    /// For a column that [`Column::is_opaque`]. It refuses all the texts if one is not of the column's type.
    fn respell(&mut self, _column: &Column, texts: &Cells<'_>) -> DbResult<Vec<Spelling>> {
        Ok(texts.iter().map(|&text| Some(text.clone())).collect())
    }

    /// Whether a table's schema would have to be created first.
    fn lacks_schema(&mut self, schema: &str) -> DbResult<bool>;

    /// The one that the ledger has to itself, if any.
    fn ledger_schema(&self) -> Option<&str> {
        None
    }

    /// Within a transaction, makes new tables go into [`Self::ledger_schema`], or no longer.
    fn use_ledger_schema(&mut self, _is_used: bool) -> DbResult<()> {
        Ok(())
    }

    /// Another connection, where DDL would commit this one's transaction.
    fn ddl_connection(&self) -> DbResult<Option<Box<dyn Connection>>> {
        Ok(None)
    }

    /// Changes the schema without ending the open transaction.
    fn execute_ddl(&mut self, sql: &str) -> DbResult<()> {
        match self.ddl_connection()? {
            Some(mut other) => other.execute(sql),
            None => self.execute(sql),
        }
    }

    // Rows

    /// Inserts the rows in their order, and tells how many the database took.
    fn insert_batch(&mut self, table: &TableInfo, batch: ValueBatch<'_>, method: InsertMethod) -> DbResult<usize>;

    /// The same, with what each new row has in a column, in any order.
    fn insert_returning(&mut self, table: &TableInfo, batch: ValueBatch<'_>, id: &Column) -> DbResult<Vec<Value>>;

    /// Runs an UPDATE or a DELETE, and tells how many rows it matched.
    fn execute_batch(&mut self, sql: SqlTemplate<'_>, batch: ValueBatch<'_>) -> DbResult<usize>;

    /// Runs a SELECT of the batch's last column and then of `select`. That extra column numbers the batch's rows.
    fn query_batch(
        &mut self,
        sql: SqlTemplate<'_>,
        batch: ValueBatch<'_>,
        select: &[&Column],
        mode: ReadMode,
        each: RowCallback<'_>,
    ) -> DbResult<()>;

    /// Gives the rows of a query one by one, for as long as `each` asks for more.
    fn stream(
        &mut self,
        sql: &str,
        parameters: ValueBatch<'_>,
        select: &[&Column],
        each: &mut dyn FnMut(Vec<Value>) -> bool,
    ) -> DbResult<()>;

    // Transactions

    /// Each statement of the transaction sees all that was committed before it.
    fn begin(&mut self) -> DbResult<()>;

    /// The same for a transaction whose savepoints may change any number of rows.
    fn begin_outer(&mut self) -> DbResult<()> {
        self.begin()
    }

    fn commit(&mut self) -> DbResult<()> {
        self.execute("COMMIT")
    }

    /// Accepts a transaction that the database has ended already. After an error the connection is unusable.
    fn rollback(&mut self) -> DbResult<()> {
        self.execute("ROLLBACK")
    }

    fn savepoint(&mut self) -> DbResult<()> {
        self.execute("SAVEPOINT impex")
    }

    /// Checks the deferred constraints now, where the database can do so before the COMMIT.
    fn check_deferred(&mut self) -> DbResult<()> {
        Ok(())
    }

    fn release_savepoint(&mut self) -> DbResult<()> {
        self.execute("RELEASE SAVEPOINT impex")
    }

    /// Takes back the innermost savepoint, and releases it. False if the database has ended the whole transaction.
    fn rollback_savepoint(&mut self) -> DbResult<bool> {
        self.execute("ROLLBACK TO SAVEPOINT impex; RELEASE SAVEPOINT impex")?;
        Ok(true)
    }

    // Coordination

    /// Others who ask for this key wait until the transaction ends.
    fn lock_key(&mut self, key: i64) -> DbResult<()>;

    /// The same without waiting, for a key in two parts. False if another transaction has it.
    fn try_lock_key(&mut self, group: i32, member: i32) -> DbResult<bool>;

    /// [`LockRegistry::holders`] without a further connection.
    fn lock_holders(&mut self) -> DbResult<Vec<String>>;

    /// Whether a holder has lost its locks although its process may still be at work.
    fn has_lost_locks(&mut self, holder: HolderId) -> DbResult<bool>;

    /// Ends the sessions whose [`Lease`] is over, so that a paused worker's transactions hold nobody up.
    fn end_expired_sessions(&mut self) -> DbResult<()>;

    /// Tells the listeners, when the transaction commits.
    fn notify(&mut self) -> DbResult<()>;

    fn listen(&mut self) -> DbResult<()>;

    /// Whether there may have been a notification since the last call. This never waits.
    fn is_notified(&mut self) -> DbResult<bool>;
}

/// Fails if the entries of the living holders leave no room for a new one.
pub type Admission<'a> = &'a mut dyn FnMut(&[String]) -> Result<(), Error>;

/// Where the holders of locks meet across processes. An entry goes when its registry is dropped or its process dies.
pub trait LockRegistry: Send {
    /// The entries of the living holders. This writes nothing.
    fn holders(&mut self) -> Result<Vec<String>, Error>;

    /// Enters a holder, or updates its entry, with no other doing so meanwhile.
    ///
    /// Where a table can be reached from several ledgers, the holders in the others have to leave room for `claims`.
    fn enter(&mut self, holder: HolderId, entry: &str, claims: &[Claim], admit: Admission<'_>) -> Result<(), Error>;

    fn request_cancel(&mut self, holder: HolderId) -> Result<(), Error>;

    /// For the holder that was entered here. An error means that its locks are gone.
    fn is_cancel_requested(&mut self, holder: HolderId) -> Result<bool, Error>;

    /// Wakes the holder's transactions that wait for another's rows.
    fn interrupt(&mut self) -> Result<(), Error>;
}

/// What the rest of impex may ask about a database.
#[derive(Clone, Copy)]
pub struct Capabilities {
    /// Whether several transactions can write at once.
    pub concurrent_writers: bool,
    /// Whether it can match a batch with a range of a table's rows, without an index.
    pub hash_joins: bool,
    /// Whether a column that is assigned its own value stays as it is, so that one UPDATE serves any set of columns.
    pub self_assignment: bool,
    /// A scan passes so many row positions in the time of one search in an index.
    pub positions_per_search: i64,
    /// The defaults of the settings BatchSize, CommitSize and BufferSize.
    pub batch_size: usize,
    pub commit_size: usize,
    pub buffer_megabytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// For a database that is thrown away after the run, and so need not survive a crash.
    Scratch,
}

/// Each lasts until the transaction ends.
#[derive(Clone, Copy)]
pub enum RowLock {
    Share,
    /// Of the table `t` alone.
    Update,
    /// The same, but others may still add rows that point at these.
    UpdateValues,
    /// Leaves out the rows that another transaction has locked.
    UpdateSkipLocked,
}

/// Where a database is. Its password is never shown.
#[derive(Clone)]
pub struct Address {
    pub backend: &'static dyn Backend,
    /// A path or a URL.
    pub(super) location: OsString,
    /// Marks the connections that were opened from this value or its clones: those of one run.
    pub(super) session_tag: u32,
    pub(super) lease: Option<Lease>,
    /// Where a new ledger goes, in a database that has schemas.
    pub ledger_schema: Option<String>,
}

/// Ties a worker's sessions to a holder, which dies if it is silent for the term. Only a server needs that.
#[derive(Clone, Copy)]
pub struct Lease {
    pub holder: HolderId,
    pub term: Duration,
}

impl Address {
    pub(super) fn new(backend: &'static dyn Backend, location: impl Into<OsString>) -> Self {
        Self { backend, location: location.into(), session_tag: fastrand::u32(..), lease: None, ledger_schema: None }
    }

    pub fn with_lease(&self, lease: Option<Lease>) -> Self {
        Self { lease, ..self.clone() }
    }

    pub fn capabilities(&self) -> Capabilities {
        self.backend.capabilities()
    }

    pub fn connect(&self, access: Access) -> DbResult<Box<dyn Connection>> {
        self.backend.connect(self, access).map_err(|cause| self.unreachable(&cause))
    }

    pub fn snapshot(&self, count: usize) -> DbResult<Vec<Box<dyn Connection>>> {
        self.backend.snapshot(self, count)
    }

    pub fn lock_registry(&self) -> Box<dyn LockRegistry> {
        self.backend.lock_registry(self)
    }

    pub(super) fn unreachable(&self, cause: &str) -> DbError {
        DbError::Unreachable { address: self.to_string(), message: one_line(cause) }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.backend.display(self))
    }
}
