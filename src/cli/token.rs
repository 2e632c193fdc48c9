use clap::{Args, Subcommand};

use super::{Exit, GlobalArgs, print, print_json, unit, word};
use crate::common::Error;
use crate::ledger::table;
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
        #[arg(value_parser = unit)]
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
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let state = AppState::open(global.engine()?)?;
        let row =
            |Credential { name, role, unit, created, .. }| vec![name, role, unit.unwrap_or("all".into()), created];
        match self.action {
            Action::Add { name, role } => print(&(state.add_token(&name, role, global.unit.clone())? + "\n")),
            Action::List { json: true } => print_json(&state.reader.read(tokens::all)?),
            Action::List { .. } => {
                let headings = ["name", "role", "unit", "created"].map(String::from).to_vec();
                print(&table(
                    &[headings]
                        .into_iter()
                        .chain(state.reader.read(tokens::all)?.into_iter().map(row))
                        .collect::<Vec<_>>(),
                ))
            }
            Action::Revoke { name } if state.database.write(|tx| tokens::revoke(tx.connection, &name))? => {
                print(&format!("The token {name} is revoked.\n"))
            }
            Action::Revoke { name } => {
                Err(Error::Usage(format!("there is no token `{name}`; `impex token list` lists them")))
            }
        }?;
        Ok(Exit::Success)
    }
}
