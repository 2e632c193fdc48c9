//! Why a batch was not written.

use crate::common::{AsDbError, DbError};
use crate::extension::{Cause, Refusal};
use crate::model::{Code, Problem};

pub enum WriteError {
    /// Some record of it is to blame. If there is only one, this is its problem.
    Refused(Box<Problem>),
    Db(DbError),
}

impl WriteError {
    /// Records that affect each other in a way that only showed in the database have to be written apart.
    pub fn conflicting() -> Self {
        Self::Refused(Problem::new(Code::Database, "it collides with another record"))
    }

    pub fn row_skipped() -> Self {
        let reason = "the database passed over a row without an error; check the table's triggers and policies";
        Self::Refused(Problem::new(Code::Database, reason))
    }

    pub fn other_unit() -> Self {
        Self::Refused(other_unit())
    }

    pub fn not_created() -> Self {
        let reason =
            "a row that its look-up created cannot be found by the same values; check the triggers of that table";
        Self::Refused(Problem::new(Code::NotFound, reason))
    }

    pub fn in_table(self, table: &str) -> Self {
        self.in_field(table, "")
    }

    pub fn in_field(self, table: &str, field: &str) -> Self {
        match self {
            Self::Refused(problem) if problem.table.is_empty() => Self::Refused(problem.at(table, field)),
            other => other,
        }
    }
}

pub fn other_unit() -> Box<Problem> {
    let reason =
        "it would change a row that is not of this token's unit; correct it, or ask an administrator to import it";
    Problem::new(Code::Conflict, reason)
}

impl From<DbError> for WriteError {
    fn from(error: DbError) -> Self {
        match error {
            DbError::Refused(_) => Self::Refused(Problem::new(Code::Database, format!("{error}; correct the record"))),
            other => Self::Db(other),
        }
    }
}

impl From<Refusal> for WriteError {
    fn from(Refusal(cause): Refusal) -> Self {
        match cause {
            Cause::Extension(reason) => Self::Refused(Problem::new(Code::Extension, reason)),
            Cause::Db(error) => error.into(),
        }
    }
}

impl AsDbError for WriteError {
    fn as_db_error(&self) -> Option<&DbError> {
        if let Self::Db(error) = self { Some(error) } else { None }
    }
}
