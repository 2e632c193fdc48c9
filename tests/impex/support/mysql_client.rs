//! Another program's connection to MariaDB or MySQL, which reads the tests' SQL as the other databases do.

use std::sync::LazyLock;

use diesel::connection::SimpleConnection;
use mysql::consts::ColumnType::*;
use mysql::prelude::Queryable;
use mysql::{Conn, QueryResult, Row, Value};
use regex::Regex;

const STANDARD: &str = "SET sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES', time_zone = '+00:00',
    default_storage_engine = InnoDB; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";

pub struct Client(Conn);

impl Client {
    pub fn connect(url: &str) -> Self {
        let mut client = Self(Conn::new(url).unwrap());
        client.batch_execute(STANDARD).unwrap();
        client
    }

    pub fn rows(&mut self, sql: &str) -> Vec<String> {
        let rows: Vec<Row> = self.0.query(sql.replace(" AS text)", " AS char)")).unwrap();
        rows.iter().map(|row| (0..row.len()).map(|index| cell(row, index)).collect::<Vec<_>>().join("|")).collect()
    }
}

impl SimpleConnection for Client {
    fn batch_execute(&mut self, sql: &str) -> diesel::QueryResult<()> {
        let run = |conn: &mut Conn| -> mysql::Result<()> {
            let mut result = conn.query_iter(sql)?;
            while let Some(rows) = QueryResult::iter(&mut result) {
                rows.collect::<mysql::Result<Vec<Row>>>()?;
            }
            Ok(())
        };
        run(&mut self.0).map_err(|error| diesel::result::Error::QueryBuilderError(error.into()))
    }
}

/// Gives the types in a table's definition the meaning that they have on the other databases. One in capitals stays.
pub fn with_standard_types(sql: &str) -> String {
    static TYPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?-u)([(,]\s*\w+|ADD(?: COLUMN)? \w+) (text|uuid|numeric|timestamp|timestamptz|jsonb|real)([ ,)\n]|$)",
        )
        .unwrap()
    });
    let replace = |found: &regex::Captures<'_>| {
        let type_name = match &found[2] {
            "text" => "varchar(190)",
            "uuid" => "varchar(36)",
            "numeric" => "decimal(57,28)",
            "jsonb" => "longtext",
            "real" => "float",
            _ => "datetime(6)",
        };
        format!("{} {type_name}{}", &found[1], &found[3])
    };
    // A match takes the comma that the next one starts with.
    let sql = TYPES.replace_all(sql, replace);
    TYPES.replace_all(&sql, replace).replace(" DEFERRABLE INITIALLY DEFERRED", "")
}

fn cell(row: &Row, index: usize) -> String {
    let Value::Bytes(bytes) = &row[index] else { return "-".into() };
    let text = String::from_utf8_lossy(bytes);
    let trimmed = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
    match row.columns_ref()[index].column_type() {
        MYSQL_TYPE_NEWDECIMAL => trimmed.into(),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => trimmed.replace(' ', "T") + "Z",
        _ => text.into(),
    }
}
