//! What commands print, and how they exit.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use serde::Serialize;

use crate::common::{Error, format_table, printable};
use crate::ledger::Report;
use crate::model::Status;

#[derive(Clone, Copy)]
pub struct Exit(pub u8);

impl Exit {
    pub const SUCCESS: Self = Self(0);
    pub const FAILED: Self = Self(1);
    pub const USAGE: Self = Self(2);
    pub const PARTIAL: Self = Self(3);
    pub const HELD: Self = Self(4);
    pub const CANCELLED: Self = Self(130);

    /// That of a run which has ended without an error. Points at its review, if it needs one.
    pub fn of(report: &Report) -> Self {
        for trip in &report.guards {
            remark("held", &printable(&trip.message));
        }
        if let Some(run) = report.run.filter(|_| report.needs_review()) {
            remark("note", &format!("`impex review {run}` shows what waits"));
        }
        match report.status {
            Status::Held => Self::HELD,
            Status::Partial => Self::PARTIAL,
            _ => Self::SUCCESS,
        }
    }

    /// Shows the error.
    pub fn after(error: &Error) -> Self {
        if error.is_cancelled() {
            return Self::CANCELLED;
        }
        let lines: Vec<String> = error.to_string().lines().map(printable).collect();
        remark("error", &lines.join("\n"));
        if error.is_usage() { Self::USAGE } else { Self::FAILED }
    }
}

impl From<()> for Exit {
    fn from((): ()) -> Self {
        Self::SUCCESS
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.0.into()
    }
}

/// A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) -> Result<(), Error> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<(), Error> {
    print(&(serde_json::to_string_pretty(value).map_err(io::Error::from)? + "\n"))
}

pub fn print_json_line(value: &impl Serialize) -> Result<(), Error> {
    print(&(serde_json::to_string(value).map_err(io::Error::from)? + "\n"))
}

/// The headings are separated by spaces.
pub fn print_table(headings: &str, rows: impl IntoIterator<Item = Vec<String>>) -> Result<(), Error> {
    let mut all = vec![headings.split(' ').map(String::from).collect()];
    all.extend(rows);
    print(&format_table(&all))
}

pub fn remark(label: &str, text: &str) {
    let _ = writeln!(io::stderr(), "{label}: {text}");
}
