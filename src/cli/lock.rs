use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use clap::Args;
use rustix::process::{Pid, Signal, kill_process};

use super::foreground::stop_on_signals;
use super::{Exit, GlobalArgs};
use crate::common::{Claim, Error, FileContext, Resource};
use crate::db::{Address, Database};
use crate::descriptor::TableName;
use crate::ledger::lock::{Holder, LockGuard};

/// Holds locks while a command runs, and exits as the command does
#[derive(Args)]
#[command(after_help = "Example: impex lock Database --wait -- pg_dump -f shop.sql shop")]
pub struct Lock {
    /// Import or a name below it, such as ProductImport; Database or a table. With --unit, only in that unit
    #[arg(required = true, value_name = "RESOURCE")]
    resources: Vec<String>,
    /// Waits for locks that others hold, instead of failing
    #[arg(long)]
    wait: bool,
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

impl Lock {
    pub fn execute(self, global: &GlobalArgs) -> Result<Exit, Error> {
        let (address, program) = (global.address()?, Path::new(&self.command[0]));
        let claim = |name: &String| {
            let resource = resource(name, &address)?;
            Ok(Claim::exclusive(global.unit.iter().fold(resource, |resource, unit| resource.in_unit(unit))))
        };
        let claims = self.resources.iter().map(claim).collect::<Result<_, Error>>()?;
        if global.db.is_none() {
            std::fs::create_dir_all(&global.home).on_file("create", &global.home)?;
        }
        // The arguments may hold a password.
        let (holder, cancel_token) =
            (Holder::new(&format!("impex lock -- {}", program.display()), claims), stop_on_signals()?);
        let lock_guard = LockGuard::acquire(&address, holder, self.wait, &cancel_token)?;
        let mut child = Command::new(program).args(&self.command[1..]).spawn().on_file("start", program)?;
        let mut is_told = false;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if cancel_token.is_cancelled() && !std::mem::replace(&mut is_told, true) {
                let _ = kill_process(Pid::from_child(&child), Signal::TERM);
            }
            std::thread::sleep(Duration::from_millis(20));
        };
        lock_guard.check()?;
        Ok(Exit::Passed(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
    }
}

/// A misspelt name would lock nothing that any run asks for, so a bare one has to be a table.
fn resource(name: &str, address: &Address) -> Result<Resource, Error> {
    let resource =
        Resource::parse(name).map_err(|remedy| Error::Usage(format!("`{name}` is no resource; {remedy}")))?;
    if resource.is_table() && !name.contains('/') {
        let db_table = Database::open_to_read(address)?
            .map(|database| database.read(|connection| connection.table_info(&TableName::parse(name))));
        if db_table.transpose()?.flatten().is_none() {
            return Err(Error::Usage(format!(
                "there is no table `{name}`; give Import, Database, a name that ends in Import, a table, or Database/{name}"
            )));
        }
    }
    Ok(resource)
}
