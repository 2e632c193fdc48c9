use clap::Args;

use super::args::GlobalArgs;
use super::output::{print, remark};
use crate::common::{Diagnostic, Error};
use crate::db::Database;
use crate::engine::{Engine, bind_read_only};
use crate::export::ExportMapping;
use crate::parser::check_schema;

/// Shows every mistake in a descriptor, and where it does not fit the database, if that exists
#[derive(Args)]
#[command(after_help = "Example: impex check supplier.toml --db postgres://localhost/shop")]
pub struct Check {
    /// A pipeline's name, or the path of a descriptor
    pipeline: String,
}

impl Check {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let pipeline = global.pipeline(&self.pipeline)?;
        let Engine { extensions, address, .. } = global.engine()?;
        extensions.resolve(&pipeline)?;
        pipeline.source.schema.iter().try_for_each(|schema| check_schema(schema))?;
        for Diagnostic { line, message, remedy } in ExportMapping::own(&pipeline).gaps {
            remark("note", &format!("{}: {message}; {remedy}", pipeline.origin.locate(line)));
        }
        if let Err(cause) = pipeline.check_prune_scopes() {
            remark("warning", &cause);
        }
        let Some(database) = Database::open_to_read(&address)? else {
            return print(&format!("{} has no mistakes\n", pipeline.origin));
        };
        for notice in bind_read_only(&pipeline, &address, Some(&database))?.schema.notices {
            remark("warning", &notice);
        }
        print(&format!("{} has no mistakes, and fits {address}\n", pipeline.origin))
    }
}
