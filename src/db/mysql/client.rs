//! One session of the wire protocol, set up so that nothing depends on the server's configuration.

use mysql::prelude::Queryable;
use mysql::{Conn, Row};

use super::error::{CHANGED_VALUE, INCOMPLETE_ROLLBACK, classify};
use crate::common::{DbError, DbResult, one_line};
use crate::db::Column;

/// Strict, so that nothing is cut. Without NO_ZERO_DATE, so that an undo can put back what was there.
const MEANING: &str = "SET NAMES utf8mb4;
    SET sql_mode = 'STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_VALUE_ON_ZERO,NO_BACKSLASH_ESCAPES,NO_ENGINE_SUBSTITUTION',
        time_zone = '+00:00', lc_messages = 'en_US', sql_notes = 1, sql_auto_is_null = 0,
        foreign_key_checks = 1, unique_checks = 1 /*M! , check_constraint_checks = 1, max_error_count = 1024 */,
        autocommit = 1, completion_type = 'NO_CHAIN', default_storage_engine = 'InnoDB'";

/// An export orders by whole keys, and takes its rows only as fast as it can write them.
const LIMITS: &str = "SET sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0,
    max_sort_length = 4096, sort_buffer_size = 4194304, net_write_timeout = 3600, wait_timeout = 28800";

/// Under REPEATABLE READ, gap locks would deadlock the bulkers.
const ISOLATION: &str = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";

const ABOUT: &str = "SELECT version(), database(), @@max_allowed_packet, @@lower_case_table_names";

const OLDEST_MARIADB: [u32; 3] = [10, 11, 0];
/// The first with invisible columns.
const OLDEST_MYSQL: [u32; 3] = [8, 0, 23];
/// For the protocol's own bytes.
const PACKET_MARGIN: usize = 1024;

pub struct Client {
    pub conn: Conn,
    pub server: Server,
}

#[derive(Clone)]
pub struct Server {
    pub is_mariadb: bool,
    pub database: String,
    /// Of a statement.
    pub max_bytes: usize,
    pub lowers_table_names: bool,
}

impl Client {
    pub fn new(mut conn: Conn) -> DbResult<Self> {
        let about: Option<(String, String, usize, u8)> = conn.query_first(ABOUT).map_err(classify)?;
        let (version, database, packet_bytes, lowers_names) = about.unwrap_or_default();
        let is_mariadb = version.contains("MariaDB");
        let numbers: Vec<u32> = version.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
        if *numbers < *if is_mariadb { &OLDEST_MARIADB[..] } else { &OLDEST_MYSQL[..] } {
            return Err(DbError::Failed(format!(
                "its version is {version}; use MariaDB 10.11 or MySQL 8.0.23, or later"
            )));
        }
        let max_bytes = packet_bytes.saturating_sub(PACKET_MARGIN).max(PACKET_MARGIN);
        let server = Server { is_mariadb, database, max_bytes, lowers_table_names: lowers_names != 0 };
        let mut client = Self { conn, server };
        client.execute(&format!("{MEANING}; {LIMITS}; {ISOLATION}"))?;
        Ok(client)
    }

    /// Runs any number of statements.
    pub fn execute(&mut self, sql: &str) -> DbResult<()> {
        self.each_row(sql, |_| true)
    }

    /// Goes on for as long as `each` asks for more. All values are bytes, or null.
    pub fn each_row(&mut self, sql: &str, mut each: impl FnMut(Row) -> bool) -> DbResult<()> {
        self.check_size(sql.len())?;
        let mut result = self.conn.query_iter(sql).map_err(classify)?;
        while let Some(rows) = result.iter() {
            for row in rows {
                if !each(row.map_err(classify)?) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Null is None.
    pub fn texts<const N: usize>(&mut self, sql: &str) -> DbResult<Vec<[Option<String>; N]>> {
        let mut rows = Vec::new();
        self.each_row(sql, |row| {
            rows.push(std::array::from_fn(|index| {
                bytes(&row, index).map(|bytes| String::from_utf8_lossy(bytes).into())
            }));
            true
        })?;
        Ok(rows)
    }

    /// The first value of a query. Null is empty.
    pub fn text(&mut self, sql: &str) -> DbResult<String> {
        Ok(self.texts(sql)?.pop().and_then(|[text]| text).unwrap_or_default())
    }

    /// Runs one statement that gives values to these columns, and tells how many rows it matched.
    pub fn write(&mut self, sql: &str, given: &[&Column]) -> DbResult<usize> {
        self.execute(sql)?;
        self.outcome(given)
    }

    /// How many rows the last statement matched. Fails if it has stored another value than it was given.
    pub fn outcome(&mut self, given: &[&Column]) -> DbResult<usize> {
        // The count leaves out the rows that an UPDATE did not change. The flag against that would count duplicates too.
        let info = self.conn.info_str();
        let matched = info.strip_prefix("Rows matched: ").and_then(|rest| rest.split(' ').next()?.parse().ok());
        let count = matched.unwrap_or(self.conn.affected_rows() as usize);
        // Even a strict server rounds and trims with no more than a note.
        let raised = usize::from(self.conn.warnings());
        let warnings = self.warnings()?;
        // The list has a limit, and notes about generated columns can fill it. Smaller batches have room.
        if warnings.len() < raised && count > 1 && !given.is_empty() {
            return Err(DbError::Refused(format!("the server lists only {} of {raised} warnings", warnings.len())));
        }
        match warnings
            .into_iter()
            .find(|(code, message)| CHANGED_VALUE.contains(code) && !names_other_column(message, given))
        {
            Some((_, message)) => Err(DbError::Refused(one_line(&message))),
            None => Ok(count),
        }
    }

    /// After a rollback. A view or a trigger may have reached a table whose engine the catalogue did not show.
    pub fn check_rolled_back(&mut self) -> DbResult<()> {
        if self.warnings()?.iter().all(|(code, _)| *code != INCOMPLETE_ROLLBACK) {
            return Ok(());
        }
        Err(DbError::Failed(
            "a view or a trigger has written to a table without transactions, such as a MyISAM table, and that could \
             not be taken back; check its rows, and give it ENGINE = InnoDB"
                .into(),
        ))
    }

    /// Those of the last statement, with their numbers.
    fn warnings(&mut self) -> DbResult<Vec<(u16, String)>> {
        if self.conn.warnings() == 0 {
            return Ok(Vec::new());
        }
        let rows = self.texts("SHOW WARNINGS")?.into_iter();
        Ok(rows.filter_map(|[_, code, message]| Some((code?.parse().ok()?, message?))).collect())
    }

    /// The server would close the connection.
    pub fn check_size(&self, bytes: usize) -> DbResult<()> {
        if bytes <= self.server.max_bytes {
            return Ok(());
        }
        let limit = self.server.max_bytes + PACKET_MARGIN;
        Err(DbError::Refused(format!("it takes {bytes} bytes, and the server's max_allowed_packet is {limit}")))
    }
}

/// What the server computes, it may round.
fn names_other_column(message: &str, given: &[&Column]) -> bool {
    let named = message.strip_prefix("Data truncated for column '").and_then(|rest| rest.rsplit_once('\''));
    named.is_some_and(|(name, _)| !given.is_empty() && given.iter().all(|column| column.name != name))
}

/// A value of the text protocol.
pub fn bytes(row: &Row, index: usize) -> Option<&[u8]> {
    match row.as_ref(index) {
        Some(mysql::Value::Bytes(bytes)) => Some(bytes),
        _ => None,
    }
}
