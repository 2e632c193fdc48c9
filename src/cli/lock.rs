use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use clap::Args;
use rustix::process::{Pid, Signal, kill_process};

use super::args::GlobalArgs;
use super::foreground::cancel_on_signals;
use super::output::Exit;
use crate::common::{Claim, Error, FileContext, Resource};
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
        let address = global.address()?;
        let claims = self.resources.iter().map(|name| claim(name, global)).collect::<Result<_, _>>()?;
        if global.db.is_none() {
            std::fs::create_dir_all(&global.home).on_file("create", &global.home)?;
        }
        let program = Path::new(&self.command[0]);
        // The arguments may hold a password.
        let holder = Holder::new(&format!("impex lock -- {}", program.display()), claims);
        let cancel_token = cancel_on_signals()?;
        let lock_guard = LockGuard::acquire(&address, holder, self.wait, &cancel_token)?;
        let mut child = Command::new(program).args(&self.command[1..]).spawn().on_file("start", program)?;
        let mut is_signalled = false;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if cancel_token.is_cancelled() && !is_signalled {
                let _ = kill_process(Pid::from_child(&child), Signal::TERM);
                is_signalled = true;
            }
            std::thread::sleep(Duration::from_millis(20));
        };
        lock_guard.check()?;
        Ok(Exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
    }
}

/// A misspelt name would lock nothing that any run asks for, so a bare one has to be a table.
fn claim(name: &str, global: &GlobalArgs) -> Result<Claim, Error> {
    let unknown = |remedy| Error::Usage(format!("`{name}` is no resource; {remedy}"));
    let mut resource = Resource::parse(name).map_err(unknown)?;
    if resource.is_table() && !name.contains('/') && global.existing_table(name)?.is_none() {
        return Err(Error::Usage(format!(
            "there is no table `{name}`; give Import, Database, a name that ends in Import, a table, or Database/{name}"
        )));
    }
    if let Some(unit) = &global.unit {
        resource = resource.in_unit(unit);
    }
    Ok(Claim::exclusive(resource))
}
