use clap::{Args, Subcommand};

use super::args::{GlobalArgs, name, word};
use super::output::{print, print_json, print_table};
use crate::common::Error;
use crate::ledger::tokens::{self, Credential};
use crate::service::{AppState, Role};

/// Manages the tokens for the API and the console
#[derive(Args)]
#[command(after_help = "Example: impex token add tills --role operator --unit tea-shop")]
pub struct Token {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Makes a token, and prints it this once. With --unit it is for that unit alone
    #[command(after_help = "Example: impex token add ann --role viewer")]
    Add {
        /// Whose it is, as runs will show
        #[arg(value_parser = name)]
        name: String,
        /// A viewer reads; an operator also imports, cancels and undoes
        #[arg(long, value_name = "viewer|operator", value_parser = word::<Role>)]
        role: Role,
    },
    /// Lists the tokens, without their secrets
    #[command(after_help = "Example: impex token list --json")]
    List {
        /// Prints a JSON list
        #[arg(long)]
        json: bool,
    },
    /// Ends a token, and its sessions in the console
    #[command(after_help = "Example: impex token revoke ann")]
    Revoke { name: String },
}

impl Token {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let state = AppState::open(global.engine()?)?;
        match self.action {
            Action::Add { name, role } => print(&(state.add_token(&name, role, global.unit.clone())? + "\n")),
            Action::List { json: true } => print_json(&state.reader.read(tokens::all)?),
            Action::List { json: false } => {
                print_table("name role unit created", state.reader.read(tokens::all)?.into_iter().map(row))
            }
            Action::Revoke { name } => {
                let was_known = state.database.write(|tx| tokens::revoke(tx.connection, &name))?;
                if !was_known {
                    return Err(Error::Usage(format!("there is no token `{name}`; `impex token list` lists them")));
                }
                print(&format!("The token {name} is revoked.\n"))
            }
        }
    }
}

fn row(Credential { name, role, unit, created, .. }: Credential) -> Vec<String> {
    vec![name, role, unit.unwrap_or("all".into()), created]
}
