//! Compiles SQLite with impex's options, when impex itself is built or installed.
//!
//! libsqlite3-sys takes options only from the environment, which a package cannot set for `cargo install`. So its
//! source is compiled once more here, and the linker takes that copy. A program that uses impex as a library keeps the
//! SQLite that it has chosen.

use std::env;
use std::path::Path;

const OPTIONS: &[&str] = &[
    // No two threads use one connection at a time, so SQLite need not lock for each value that is bound or read.
    "SQLITE_THREADSAFE=2",
    "SQLITE_DEFAULT_MEMSTATUS=0",
    // Users' triggers, checks and generated columns call what the sqlite3 program has.
    "SQLITE_ENABLE_MATH_FUNCTIONS",
    "SQLITE_ENABLE_DBSTAT_VTAB",
    "SQLITE_ENABLE_FTS3",
    "SQLITE_ENABLE_FTS3_PARENTHESIS",
    "SQLITE_ENABLE_FTS5",
    "SQLITE_ENABLE_RTREE",
    "SQLITE_SOUNDEX",
    // As libsqlite3-sys has them.
    "SQLITE_CORE",
    "SQLITE_DEFAULT_FOREIGN_KEYS=1",
    "SQLITE_ENABLE_COLUMN_METADATA",
    "SQLITE_ENABLE_STAT4",
    "SQLITE_USE_URI",
    "HAVE_ISNAN",
    "HAVE_LOCALTIME_R",
    "HAVE_USLEEP=1",
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_dependency = option_env!("CARGO_PRIMARY_PACKAGE").is_none();
    let Some(source_folder) = env::var_os("DEP_SQLITE3_INCLUDE").filter(|_| !is_dependency) else { return };
    let mut build = cc::Build::new();
    for option in OPTIONS {
        build.flag(format!("-D{option}"));
    }
    // Linked whole, this copy has defined every symbol before the linker comes to the other.
    build.link_lib_modifier("+whole-archive");
    build.file(Path::new(&source_folder).join("sqlite3.c")).warnings(false).compile("impex_sqlite3");
}
