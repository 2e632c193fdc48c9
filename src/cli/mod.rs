//! The command line: one file for each command.

mod approve;
mod args;
mod cancel;
mod changes;
mod check;
mod completions;
mod config;
mod discard;
mod export;
mod feed;
mod foreground;
mod history;
mod init;
mod lock;
mod locks;
mod man;
mod output;
mod pipelines;
mod purge;
mod resume;
mod review;
mod run;
mod runs;
mod schema;
#[cfg(feature = "service")]
mod serve;
#[cfg(feature = "service")]
mod share;
#[cfg(feature = "service")]
mod submit;
#[cfg(feature = "service")]
mod token;
mod undo;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::common::Error;
use crate::extension::Extensions;
use args::GlobalArgs;
use output::Exit;

/// Loads catalogue files into SQLite, PostgreSQL, MariaDB or MySQL, and accounts for every record.
#[derive(Parser)]
#[command(name = "impex", version, after_help = EXIT_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: GlobalArgs,
}

const EXIT_HELP: &str = "Exit status: 0 success, 1 failed, 2 wrong usage or descriptor, 3 partial (something was not loaded), 4 held by a guard, 130 cancelled.";

macro_rules! commands {
    ($($(#[$meta:meta])* $module:ident::$name:ident,)+) => {
        #[derive(Subcommand)]
        enum Command { $($(#[$meta])* $name($module::$name),)+ }

        impl Command {
            fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
                match self { $($(#[$meta])* Self::$name(command) => command.execute(global).map(Exit::from),)+ }
            }
        }
    };
}

commands! {
    run::Run,
    export::Export,
    feed::Feed,
    init::Init,
    pipelines::Pipelines,
    check::Check,
    config::Config,
    schema::Schema,
    runs::Runs,
    resume::Resume,
    cancel::Cancel,
    undo::Undo,
    review::Review,
    approve::Approve,
    discard::Discard,
    history::History,
    changes::Changes,
    locks::Locks,
    lock::Lock,
    purge::Purge,
    #[cfg(feature = "service")]
    serve::Serve,
    #[cfg(feature = "service")]
    submit::Submit,
    #[cfg(feature = "service")]
    token::Token,
    #[cfg(feature = "service")]
    share::Share,
    completions::Completions,
    man::Man,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    main_with(Extensions::default())
}

/// The same, with extensions that descriptors can name.
pub fn main_with(extensions: Extensions) -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let result = command.execute(&GlobalArgs { extensions, ..global });
    result.unwrap_or_else(|error| Exit::after(&error)).into()
}
