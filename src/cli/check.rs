use clap::Args;

use super::{Exit, GlobalArgs, print, remark};
use crate::common::Error;
use crate::db::Database;
use crate::descriptor;
use crate::engine::preview;

/// Shows every mistake in a descriptor, and where it does not fit the database, if that exists
#[derive(Args)]
#[command(after_help = "Example: impex check supplier.toml --db postgres://localhost/shop")]
pub struct Check {
    /// A pipeline's name, or the path of a descriptor
    pipeline: String,
}

impl Check {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let pipeline = descriptor::find(&self.pipeline, &global.home())?.compile()?;
        global.engine()?.extensions.bind(&pipeline)?;
        for crate::common::Diagnostic { line, message, remedy } in crate::export::ExportMapping::own(&pipeline).gaps {
            remark("note", &format!("{}:{line}: {message}; {remedy}", pipeline.origin));
        }
        let address = global.address()?;
        let mut fits = String::new();
        if let Some(database) = Database::open_to_read(&address)? {
            preview(&pipeline, &address, Some(&database))?
                .schema
                .notices
                .iter()
                .for_each(|notice| remark("warning", notice));
            fits = format!(", and fits {address}");
        }
        print(&format!("{} has no mistakes{fits}\n", pipeline.origin))?;
        Ok(Exit::Success)
    }
}
