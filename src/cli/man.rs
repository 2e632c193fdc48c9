use std::path::PathBuf;

use clap::{Args, CommandFactory};

use super::Cli;
use super::args::GlobalArgs;
use super::output::print;
use crate::common::{Error, FileContext};

/// Prints the man page, or writes one for each command
#[derive(Args)]
#[command(after_help = "Example: impex man ~/.local/share/man/man1")]
pub struct Man {
    /// The folder for the pages
    folder: Option<PathBuf>,
}

impl Man {
    pub fn execute(self, _: &GlobalArgs) -> Result<(), Error> {
        if let Some(folder) = &self.folder {
            std::fs::create_dir_all(folder).on_file("write into", folder)?;
            return clap_mangen::generate_to(Cli::command(), folder).on_file("write into", folder);
        }
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command()).render(&mut page)?;
        print(&String::from_utf8_lossy(&page))
    }
}
