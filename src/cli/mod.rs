//! The command line: one file for each command.

mod cancel;
mod check;
mod completions;
mod config;
mod export;
mod foreground;
mod history;
mod init;
mod lock;
mod locks;
mod man;
mod pipelines;
mod purge;
mod resume;
mod run;
mod runs;
mod schema;
#[cfg(feature = "service")]
mod serve;
#[cfg(feature = "service")]
mod submit;
#[cfg(feature = "service")]
mod token;
mod undo;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use serde::Serialize;

use crate::common::{Error, Home, Keyword};
use crate::config::Overrides;
use crate::db::Address;
use crate::engine::Engine;
use crate::extension::Extensions;
use crate::model::Mode;

/// Loads catalogue files into SQLite or PostgreSQL, and accounts for every record.
#[derive(Parser)]
#[command(name = "impex", version, after_help = EXIT_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: GlobalArgs,
}

const EXIT_HELP: &str = "Exit status: 0 success, 1 failed, 2 wrong usage or descriptor, 3 partial (something was not loaded), 130 cancelled.";

macro_rules! commands {
    ($($(#[$meta:meta])* $module:ident::$name:ident,)+) => {
        #[derive(Subcommand)]
        enum Command { $($(#[$meta])* $name($module::$name),)+ }

        impl Command {
            fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
                match self { $($(#[$meta])* Self::$name(command) => command.execute(global),)+ }
            }
        }
    };
}

commands! {
    run::Run,
    export::Export,
    init::Init,
    pipelines::Pipelines,
    check::Check,
    config::Config,
    schema::Schema,
    runs::Runs,
    resume::Resume,
    cancel::Cancel,
    undo::Undo,
    history::History,
    locks::Locks,
    lock::Lock,
    purge::Purge,
    #[cfg(feature = "service")]
    serve::Serve,
    #[cfg(feature = "service")]
    submit::Submit,
    #[cfg(feature = "service")]
    token::Token,
    completions::Completions,
    man::Man,
}

#[derive(Args)]
#[command(next_help_heading = "Where")]
struct GlobalArgs {
    /// The folder for settings, logs and reject files
    #[arg(long, global = true, env = "IMPEX_HOME", default_value = "impex", value_name = "DIR")]
    home: PathBuf,
    /// The path of a SQLite file, or a postgres:// URL [default: impex.db in the home]
    #[arg(long, global = true, env = "IMPEX_DB", hide_env_values = true)]
    db: Option<String>,
    /// The domain, which descriptors see as the parameter `unit` [default: default]
    #[arg(long, global = true, value_name = "NAME", value_parser = unit)]
    unit: Option<String>,
    #[arg(skip)]
    extensions: Extensions,
}

#[derive(Args)]
struct SettingArgs {
    /// For records that name none: IGNORE, INITIAL, UPDATE, REPLACE, DELETE, or OMIT for a dry run
    #[arg(long, value_parser = word::<Mode>)]
    mode: Option<Mode>,
    /// Overrides a setting, as in --set Bulker.NumberThreads=2
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// A file of settings [default: config/PIPELINE.properties in the home]
    #[arg(long, value_name = "FILE")]
    properties: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Exit {
    Success,
    Failed,
    Usage,
    Partial,
    Cancelled,
    /// That of another program.
    Passed(u8),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    main_with(Extensions::default())
}

/// The same, with extensions that descriptors can name.
pub fn main_with(extensions: Extensions) -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let result = command.execute(&GlobalArgs { extensions, ..global });
    let exit = result.unwrap_or_else(|error| Exit::after(&error));
    ExitCode::from(match exit {
        Exit::Success => 0,
        Exit::Failed => 1,
        Exit::Usage => 2,
        Exit::Partial => 3,
        Exit::Cancelled => CANCELLED,
        Exit::Passed(status) => status,
    })
}

const CANCELLED: u8 = 130;

impl Exit {
    /// Shows the error.
    fn after(error: &Error) -> Self {
        if error.is_cancelled() {
            return Self::Cancelled;
        }
        let lines: Vec<String> = error.to_string().lines().map(crate::common::printable).collect();
        remark("error", &lines.join("\n"));
        if error.is_usage() { Self::Usage } else { Self::Failed }
    }
}

impl GlobalArgs {
    fn home(&self) -> Home {
        Home(self.home.clone())
    }

    /// `--param unit` beats `--unit`.
    fn unit(&self, params: &crate::ledger::parameters::Parameters) -> Result<String, Error> {
        unit(params.get("unit").or(self.unit.as_ref()).map_or(crate::common::DEFAULT_UNIT, String::as_str))
            .map_err(|remedy| Error::Usage(format!("--param unit: {remedy}")))
    }

    fn engine(&self) -> Result<Engine, Error> {
        let engine = Engine::new(&self.home).map_err(crate::Error::into_cause)?.extensions(self.extensions.clone());
        Ok(Engine { address: self.address()?, ..engine })
    }

    fn address(&self) -> Result<Address, Error> {
        self.db
            .as_deref()
            .map_or_else(|| Ok(Address::file(self.home().default_database())), Address::parse)
            .map_err(Error::Usage)
    }
}

impl From<SettingArgs> for Overrides {
    fn from(SettingArgs { mode, set, properties }: SettingArgs) -> Self {
        Self { properties, properties_text: None, set, mode }
    }
}

fn word<W: Keyword>(text: &str) -> Result<W, String> {
    W::from_keyword(text).ok_or_else(|| format!("use one of {}", W::choices()))
}

fn unit(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|unit| !unit.is_empty()).ok_or("give a name")
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().into(), value.into())).ok_or("write it as KEY=VALUE")
}

/// A reader that has gone, as `head` does, is no error.
fn print(text: &str) -> Result<(), Error> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn print_json(value: &impl Serialize) -> Result<(), Error> {
    print(&(serde_json::to_string_pretty(value).map_err(io::Error::from)? + "\n"))
}

fn remark(label: &str, text: &str) {
    let _ = writeln!(io::stderr(), "{label}: {text}");
}
