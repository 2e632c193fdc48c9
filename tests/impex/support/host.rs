//! What the machine that runs the tests has.

use std::io::Write;
use std::path::PathBuf;

/// Says that tests are skipped for want of a program, or fails under CI.
pub fn installed<T>(name: &str, found: Option<T>) -> Option<T> {
    if found.is_none() {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{name} is not installed");
        // Unlike eprintln, this is not captured.
        let _ = writeln!(std::io::stderr(), "SKIPPED: the tests that need {name}, which is not installed");
    }
    found
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .chain(["/usr/sbin".into()])
        .map(|folder| folder.join(program))
        .find(|file| file.exists())
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
