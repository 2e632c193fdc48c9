use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use super::args::GlobalArgs;
use super::output::print;
use crate::common::Error;

/// Prints completions for a shell
#[derive(Args)]
#[command(after_help = "Example: impex completions bash > ~/.local/share/bash-completion/completions/impex")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn execute(self, _: &GlobalArgs) -> Result<(), Error> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "impex", &mut script);
        print(&String::from_utf8_lossy(&script))
    }
}
