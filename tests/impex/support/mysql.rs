//! A throwaway MariaDB on loopback, or the MySQL that `IMPEX_TEST_MYSQLD` names. It ends with the test process.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder};

use super::host::{free_port, installed, on_path};

/// What impex must not depend on: a lax mode, a far zone, tables without transactions, and small packets.
const HOSTILE: &str = "--sql-mode= --default-time-zone=+05:00 --default-storage-engine=MyISAM --max-allowed-packet=1M";
const QUICK: &str = "--innodb-flush-log-at-trx-commit=0 --innodb-doublewrite=0 --innodb-file-per-table=0 \
    --innodb-stats-persistent=0 --innodb-use-native-aio=0 --skip-log-bin --performance-schema=0 --max-connections=500";

pub static SHARED: LazyLock<Option<Server>> = LazyLock::new(|| Server::start(""));

pub struct Server {
    pub folder: PathBuf,
    pub port: u16,
    pub is_mariadb: bool,
    databases: AtomicU32,
    /// Runs the server, and kills it and removes its folder once its input closes.
    _keeper: Child,
}

impl Server {
    pub fn start(options: &str) -> Option<Self> {
        let other = std::env::var_os("IMPEX_TEST_MYSQLD").map(PathBuf::from);
        let is_mariadb = other.is_none();
        let program = installed("MariaDB", other.or_else(|| on_path("mariadbd")))?.display().to_string();
        let (folder, port) = (tempfile::tempdir().unwrap().keep(), free_port());
        let user = if rustix::process::geteuid().is_root() { "--user=root" } else { "" };
        let common =
            format!(r#"--no-defaults {user} --datadir="$PWD/data" --tmpdir="$PWD" --loose-innodb-log-file-size=24M"#);
        let install = match is_mariadb {
            true => format!("mariadb-install-db {common} --auth-root-authentication-method=normal --skip-test-db"),
            false => format!("{program} {common} --initialize-insecure"),
        };
        let listen = format!(r#"--port={port} --bind-address=127.0.0.1 --socket="$PWD/socket" --loose-mysqlx=0"#);
        let serve = format!("{program} {common} {listen} {HOSTILE} {QUICK} {options}");
        let script = format!(r#"exec > log 2>&1; {install}; {serve} & read _; kill -9 $!; rm -rf "$PWD""#);
        let mut keeper = Command::new("sh");
        keeper.args(["-c", &script]).current_dir(&folder).stdin(Stdio::piped()).process_group(0);
        let server = Self { _keeper: keeper.spawn().unwrap(), folder, port, is_mariadb, databases: AtomicU32::new(0) };
        let started = Instant::now();
        while let Err(error) = server.try_connect() {
            let log = fs::read_to_string(server.folder.join("log")).unwrap_or_default();
            assert!(started.elapsed() < Duration::from_secs(120), "{error}: {log}");
            std::thread::sleep(Duration::from_millis(100));
        }
        Some(server)
    }

    /// Its texts compare exactly, as they do by default on the other databases.
    pub fn new_database(&self) -> String {
        let name = format!("test{}", self.databases.fetch_add(1, Relaxed));
        let collation = if self.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
        self.try_connect().unwrap().query_drop(format!("CREATE DATABASE {name} COLLATE {collation}")).unwrap();
        format!("mysql://root@127.0.0.1:{}/{name}", self.port)
    }

    fn try_connect(&self) -> mysql::Result<Conn> {
        Conn::new(OptsBuilder::new().user(Some("root")).socket(self.folder.join("socket").to_str()))
    }
}
