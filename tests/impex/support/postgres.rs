//! A throwaway PostgreSQL on loopback. It ends with the test process, however that ends.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use diesel::connection::SimpleConnection;
use diesel::{Connection, PgConnection};

use super::host::{free_port, installed, on_path};

/// PostgreSQL refuses to run as root.
pub const NOBODY: u32 = 65_534;

pub static SHARED: LazyLock<Option<Server>> = LazyLock::new(Server::start);

pub struct Server {
    pub folder: PathBuf,
    pub port: u16,
    binaries: PathBuf,
    databases: AtomicU32,
    /// Stops the server and removes its folder once its input closes.
    _keeper: Child,
}

impl Server {
    pub fn start() -> Option<Self> {
        let binaries = installed("PostgreSQL", binaries())?;
        let folder = tempfile::tempdir().unwrap().keep();
        if fs::metadata(&folder).unwrap().uid() == 0 {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let cleanup =
            format!("read _; {}/pg_ctl -D data -m immediate stop; rm -rf {}", binaries.display(), folder.display());
        let mut keeper = command(&folder, Path::new("sh"));
        keeper
            .args(["-c", &cleanup])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        let port = free_port();
        let server = Self { _keeper: keeper.spawn().unwrap(), folder, port, binaries, databases: AtomicU32::new(0) };
        server
            .tool("initdb", &["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]);
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\nmax_connections = 300\ndeadlock_timeout = 100ms
             autovacuum = off\nfull_page_writes = off\nwal_level = minimal\nmax_wal_senders = 0\nshared_buffers = 32MB"
        );
        fs::write(server.folder.join("data/postgresql.auto.conf"), settings).unwrap();
        server.control("start");
        Some(server)
    }

    /// `start`, `stop` or `restart`, the last two as in a crash.
    pub fn control(&self, action: &str) {
        self.tool("pg_ctl", &["-D", "data", "-l", "log", "-m", "immediate", "-w", action]);
    }

    pub fn new_database(&self) -> String {
        let name = format!("test{}", self.databases.fetch_add(1, Relaxed));
        let url = |name: &str| format!("postgres://postgres@127.0.0.1:{}/{name}", self.port);
        PgConnection::establish(&url("postgres"))
            .unwrap()
            .batch_execute(&format!("CREATE DATABASE {name} TEMPLATE template0"))
            .unwrap();
        url(&name)
    }

    /// Runs a program as the server's user, in its folder.
    pub fn run(&self, program: &Path, arguments: &[&str]) {
        let output = command(&self.folder, program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}: {}", program.display(), String::from_utf8_lossy(&output.stderr));
    }

    fn tool(&self, name: &str, arguments: &[&str]) {
        self.run(&self.binaries.join(name), arguments);
    }
}

fn command(folder: &Path, program: &Path) -> Command {
    let (owner, mut command) = (fs::metadata(folder).unwrap(), Command::new(program));
    if owner.uid() == NOBODY {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder).stdin(Stdio::null());
    command
}

fn binaries() -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let debian =
        versions.map(|version| version.path().join("bin")).filter(|folder| folder.join("initdb").exists()).max();
    debian.or_else(|| on_path("initdb")?.parent().map(Path::to_owned))
}
