//! A folder and a database for each test, and the binary to run in them.

pub mod archives;
pub mod browser;
pub mod file_servers;
mod host;
pub mod mysql;
mod mysql_client;
pub mod postgres;
pub mod proxy;
pub mod web_server;
pub mod worker;

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use diesel::connection::{DefaultLoadingMode, LoadConnection, SimpleConnection};
use diesel::row::{Field, Row};
use diesel::sql_types::Text;
use diesel::{Connection, PgConnection, RunQueryDsl, SqliteConnection};
use serde_json::Value;
use tempfile::TempDir;

pub use host::{free_port, installed, on_path};

/// Some of `sqlite`, `postgres` and `mysql`.
const CHOSEN_DATABASES: &str = "IMPEX_TEST_DATABASES";

thread_local! {
    /// A database, and a connection to it. A new one costs the server more than most queries.
    static READER: RefCell<Option<(String, PgConnection)>> = const { RefCell::new(None) };
}

pub struct Sandbox {
    pub folder: TempDir,
    pub db: String,
}

pub struct Ran {
    pub exit: i32,
    pub stdout: String,
    pub stderr: String,
    /// Null unless the output is JSON.
    pub json: Value,
    folder: PathBuf,
}

/// On SQLite, PostgreSQL and MariaDB.
pub fn on_all(test: impl Fn(&Sandbox)) {
    on_sqlite_and_postgres(&test);
    Sandbox::mysql().iter().for_each(test);
}

/// For what does not depend on the database. MariaDB joins only where `IMPEX_TEST_DATABASES` names it.
pub fn on_both(test: impl Fn(&Sandbox)) {
    if std::env::var_os(CHOSEN_DATABASES).is_some() {
        return on_all(test);
    }
    on_sqlite_and_postgres(test);
}

/// For what MariaDB and MySQL lack.
pub fn on_sqlite_and_postgres(test: impl Fn(&Sandbox)) {
    if is_chosen("sqlite") {
        test(&Sandbox::sqlite());
    }
    Sandbox::postgres().iter().for_each(test);
}

pub fn on_servers(test: impl Fn(&Sandbox)) {
    Sandbox::postgres().iter().for_each(&test);
    Sandbox::mysql().iter().for_each(&test);
}

fn is_chosen(database: &str) -> bool {
    std::env::var(CHOSEN_DATABASES).map_or(true, |chosen| chosen.contains(database))
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(200)));
    }
}

/// `IMPEX_TEST_BINARY` names another build, such as a release.
pub fn binary() -> PathBuf {
    std::env::var_os("IMPEX_TEST_BINARY").map_or(env!("CARGO_BIN_EXE_impex").into(), PathBuf::from)
}

/// The quick size, or under `IMPEX_FULL` the full one.
pub fn size(quick: usize, full: usize) -> usize {
    if std::env::var_os("IMPEX_FULL").is_some() { full } else { quick }
}

/// A process that ends with the test.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub fn sample(name: &str) -> String {
    format!("{}/pipelines/samples/{name}", env!("CARGO_MANIFEST_DIR"))
}

impl Sandbox {
    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self { db: folder.path().join("test.db").display().to_string(), folder }
    }

    /// On SQLite, with this as `p.toml`.
    pub fn with(descriptor: &str) -> Self {
        let sandbox = Self::sqlite();
        sandbox.write("p.toml", descriptor);
        sandbox
    }

    pub fn postgres() -> Option<Self> {
        is_chosen("postgres").then(|| postgres::SHARED.as_ref().map(Self::on))?
    }

    pub fn mysql() -> Option<Self> {
        is_chosen("mysql").then(|| mysql::SHARED.as_ref().map(|server| Self::at(server.new_database())))?
    }

    pub fn at(db: String) -> Self {
        Self { db, ..Self::sqlite() }
    }

    pub fn on(server: &postgres::Server) -> Self {
        Self::at(server.new_database())
    }

    /// An empty one of the same kind.
    pub fn sibling(&self) -> Self {
        self.choose::<fn() -> Option<Self>>(|| Some(Self::sqlite()), Self::postgres, Self::mysql)().unwrap()
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn is_postgres(&self) -> bool {
        self.db.starts_with("postgres")
    }

    pub fn is_mysql(&self) -> bool {
        self.db.starts_with("mysql")
    }

    pub fn is_server(&self) -> bool {
        self.choose(false, true, true)
    }

    /// Of a table's name.
    pub fn other_spelling(&self, table: &str) -> String {
        let database = self.db.rsplit('/').next().unwrap();
        self.choose(table.to_uppercase(), format!("public.{table}"), format!("{database}.{table}"))
    }

    pub fn choose<T>(&self, sqlite: T, postgres: T, mysql: T) -> T {
        match () {
            () if self.is_postgres() => postgres,
            () if self.is_mysql() => mysql,
            () => sqlite,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// `line` is split at white space; words such as `NAME=value` at its start set the environment.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace().peekable();
        let mut command = Command::new(binary());
        command.env_clear().env("IMPEX_DB", &self.db).current_dir(self.folder.path());
        while let Some(assignment) = words.next_if(|word| word.contains('=')) {
            command.envs(assignment.split_once('='));
        }
        command.args(words).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn impex(&self, line: &str) -> Ran {
        self.wait(self.command(line).spawn().unwrap())
    }

    pub fn wait(&self, child: Child) -> Ran {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let json = serde_json::from_str(&stdout).unwrap_or_default();
        Ran { exit: output.status.code().unwrap_or(-1), stdout, stderr, json, folder: self.folder.path().into() }
    }

    /// Runs the descriptor `p.toml` on a text, which is XML if it starts with `<`, JSON with `{`, and else CSV.
    pub fn load(&self, options: &str, text: &str) -> Ran {
        let file = match text.trim_start().chars().next() {
            Some('<') => "in.xml",
            Some('{') => "in.json",
            _ => "in.csv",
        };
        self.write(file, text);
        self.impex(&format!("run p.toml {file} --json --mode {options}"))
    }

    /// `ID` stands for a generated id's definition.
    pub fn execute(&self, sql: &str) {
        if sql.is_empty() {
            return;
        }
        let id = self.choose(" integer", " bigint GENERATED ALWAYS AS IDENTITY", " bigint AUTO_INCREMENT");
        let sql = sql.replace(" ID", &format!("{id} PRIMARY KEY"));
        let sql = if self.is_mysql() { mysql_client::with_standard_types(&sql) } else { sql };
        self.application().batch_execute(&sql).unwrap();
    }

    /// Another program's connection.
    pub fn application(&self) -> Box<dyn SimpleConnection> {
        if self.is_postgres() {
            return Box::new(self.connect());
        }
        if self.is_mysql() {
            return Box::new(mysql_client::Client::connect(&self.db));
        }
        let mut connection = SqliteConnection::establish(&self.db).unwrap();
        connection.batch_execute("PRAGMA busy_timeout = 10000").unwrap();
        Box::new(connection)
    }

    pub fn connect(&self) -> PgConnection {
        PgConnection::establish(&self.db).unwrap()
    }

    /// The sorted rows, with cells joined by `|`, null as `-`, and booleans and numbers as SQLite has them.
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let read = self.choose::<fn(&Self, &str) -> _>(Self::sqlite_rows, Self::postgres_rows, Self::mysql_rows);
        let mut rows = read(self, sql);
        rows.sort();
        rows
    }

    fn postgres_rows(&self, sql: &str) -> Vec<String> {
        let sql = format!("(SELECT json_agg(value) FROM json_each(row_to_json(t)))::text FROM ({sql}) t");
        let load = |connection: &mut PgConnection| diesel::select(diesel::dsl::sql::<Text>(&sql)).load(connection);
        let rows: Vec<String> = READER.with_borrow_mut(|reader| {
            let kept =
                reader.as_mut().filter(|(db, _)| *db == self.db).and_then(|(_, connection)| load(connection).ok());
            kept.unwrap_or_else(|| load(&mut reader.insert((self.db.clone(), self.connect())).1).unwrap())
        });
        let cell = |value: Value| match value {
            Value::Null => "-".into(),
            Value::Bool(flag) => u8::from(flag).to_string(),
            Value::String(text) => text.strip_suffix("+00:00").map_or(text.clone(), |time| format!("{time}Z")),
            nested @ (Value::Array(_) | Value::Object(_)) => nested.to_string(),
            number => number.as_i64().map_or_else(|| number.as_f64().unwrap().to_string(), |whole| whole.to_string()),
        };
        rows.iter()
            .map(|row| {
                serde_json::from_str::<Vec<Value>>(row).unwrap().into_iter().map(cell).collect::<Vec<_>>().join("|")
            })
            .collect()
    }

    fn mysql_rows(&self, sql: &str) -> Vec<String> {
        mysql_client::Client::connect(&self.db).rows(sql)
    }

    fn sqlite_rows(&self, sql: &str) -> Vec<String> {
        let mut connection = SqliteConnection::establish(&self.db).unwrap();
        connection.batch_execute("PRAGMA busy_timeout = 10000").unwrap();
        let rows = LoadConnection::<DefaultLoadingMode>::load(&mut connection, diesel::sql_query(sql)).unwrap();
        let row = |row: diesel::QueryResult<_>| {
            let row: <SqliteConnection as LoadConnection>::Row<'_, '_> = row.unwrap();
            let cell = |index: usize| {
                let field = row.get(index).unwrap();
                field.value().map_or("-".into(), |mut value| match value.value_type() {
                    Some(diesel::sqlite::SqliteType::Double) => value.read_double().to_string(),
                    _ => value.read_text().to_owned(),
                })
            };
            (0..row.field_count()).map(cell).collect::<Vec<String>>().join("|")
        };
        rows.map(row).collect()
    }

    pub fn tables(&self) -> Vec<String> {
        self.rows(self.choose(
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
            "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
            "SELECT table_name FROM information_schema.tables WHERE table_schema = database() AND table_type <> 'VIEW'",
        ))
    }

    /// Whether a statement waits for another's row.
    pub fn has_waiting_statement(&self) -> bool {
        let on_postgres =
            "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()";
        let on_mysql =
            "SELECT id FROM information_schema.processlist WHERE db = database() AND time > 0 AND info IS NOT NULL
                        AND id <> connection_id()";
        !self.rows(self.choose("", on_postgres, on_mysql)).is_empty()
    }

    /// Every row of the user's tables.
    pub fn data(&self) -> Vec<(String, Vec<String>)> {
        self.dump(|table| !table.starts_with("impex_")).into_iter().filter(|(_, rows)| !rows.is_empty()).collect()
    }

    /// Every row of the tables whose names pass the test.
    pub fn dump(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<(String, Vec<String>)> {
        let tables = self.tables().into_iter().filter(|table| is_wanted(table));
        tables.map(|table| (table.clone(), self.rows(&format!("SELECT * FROM \"{table}\"")))).collect()
    }
}

impl Ran {
    /// Checks the exit status, and the record counts that are not zero, as in `2 inserted, 1 rejected`.
    #[track_caller]
    pub fn is(self, exit: i32, records: &str) -> Self {
        assert_eq!((self.exit, self.counts("records").as_str()), (exit, records), "{}", self.stderr);
        let all = self.json["records"].as_object().unwrap().values().map(|count| count.as_i64().unwrap());
        assert_eq!(
            all.sum::<i64>(),
            2 * self.json["records"]["read"].as_i64().unwrap(),
            "`read` is the sum of the others"
        );
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.fails(0, "")
    }

    #[track_caller]
    pub fn relations(self, expected: &str) -> Self {
        assert_eq!(self.counts("relations"), expected, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, exit: i32, message: &str) -> Self {
        assert_eq!(self.exit, exit, "{}", self.stderr);
        self.says(message)
    }

    #[track_caller]
    pub fn says(self, message: &str) -> Self {
        assert!(self.stderr.contains(message), "`{message}` is not in: {}", self.stderr);
        self
    }

    pub fn was_sorted(&self) -> bool {
        self.stderr.contains("sorting by key")
    }

    /// The report's, with a line for each.
    pub fn notices(&self) -> String {
        self.json["notices"]
            .as_array()
            .unwrap()
            .iter()
            .map(|notice| format!("{}\n", notice.as_str().unwrap()))
            .collect()
    }

    #[track_caller]
    pub fn has_no_notice(self) -> Self {
        assert_eq!(self.notices(), "");
        self
    }

    pub fn counts(&self, group: &str) -> String {
        let counts =
            self.json[group].as_object().into_iter().flatten().filter(|(name, count)| *name != "read" && **count != 0);
        counts.map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
    }

    /// The path of one of the report's files, or of the first in a list.
    #[track_caller]
    pub fn path(&self, name: &str) -> PathBuf {
        let entry = &self.json["files"][name];
        self.folder.join(Path::new(entry.as_str().or(entry[0].as_str()).unwrap()))
    }

    #[track_caller]
    pub fn file(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Each error as `line|table|key|field|value|code`.
    #[track_caller]
    pub fn errors(&self) -> Vec<String> {
        let rows = csv::Reader::from_path(self.path("errors")).unwrap().into_records();
        rows.map(|row| row.unwrap().iter().skip(1).take(6).collect::<Vec<_>>().join("|")).collect()
    }
}
