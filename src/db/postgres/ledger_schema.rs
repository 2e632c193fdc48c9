//! A schema that holds only the ledger. It goes last in each session's search path, so no query has to name it.
//!
//! A comment says which schema's ledger it holds. A process that was not told of it thus finds it, and starts no other.

use diesel::connection::SimpleConnection;
use diesel::{PgConnection, QueryResult};

use super::Postgres;
use super::catalog::{lacks_schema, texts};
use super::statement::literal;
use crate::db::backend::Backend;

/// The name of the schema that is first in the search path follows.
const COMMENT: &str = "The ledger of impex for the schema ";

/// The search path, the first schema in it, whether it has a ledger, and else the schema that holds that one's.
const FIND: &str = "
    SELECT current_setting('search_path'), current_schema()::text, (to_regclass('impex_migration') IS NOT NULL)::text,
        (SELECT min(nspname::text) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE relname = 'impex_migration' AND obj_description(c.oid, 'pg_class') = $1[1] || current_schema())";

pub struct LedgerSchema {
    pub name: String,
    /// With this schema at its end.
    search_path: String,
    served_schema: String,
}

impl LedgerSchema {
    /// Adds it to the search path. None if that has the ledger already, or is to get it.
    pub fn find(connection: &mut PgConnection, wanted: Option<&str>) -> QueryResult<Option<Self>> {
        let [path, served_schema, has_ledger, found] = texts(connection, FIND, COMMENT)?.pop().unwrap_or_default();
        let name = Some(&*found).filter(|found| !found.is_empty()).or(wanted);
        let Some(name) = name.filter(|_| has_ledger != "true") else { return Ok(None) };
        let schema =
            Self { name: name.into(), search_path: format!("{path}, {}", Postgres.quote(name)), served_schema };
        set_search_path(connection, &schema.search_path, false)?;
        Ok(Some(schema))
    }

    /// Makes it the only schema, until the transaction ends.
    pub fn enter(&self, connection: &mut PgConnection) -> QueryResult<()> {
        let name = Postgres.quote(&self.name);
        if lacks_schema(connection, &self.name)? {
            connection.batch_execute(&format!("CREATE SCHEMA {name}"))?;
        }
        set_search_path(connection, &name, true)
    }

    pub fn leave(&self, connection: &mut PgConnection) -> QueryResult<()> {
        let comment = literal(&format!("{COMMENT}{}", self.served_schema));
        connection.batch_execute(&format!("COMMENT ON TABLE impex_migration IS {comment}"))?;
        set_search_path(connection, &self.search_path, true)
    }
}

fn set_search_path(connection: &mut PgConnection, path: &str, is_local: bool) -> QueryResult<()> {
    connection.batch_execute(&format!("SELECT set_config('search_path', {}, {is_local})", literal(path)))
}
