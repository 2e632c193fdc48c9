//! The options that several commands have, and the parsers of their values.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::common::{DEFAULT_UNIT, Error, Home, Keyword};
use crate::config::Overrides;
use crate::db::{Address, Database};
use crate::descriptor::{Catalog, Pipeline, TableName};
use crate::engine::infer::ExistingTable;
use crate::engine::{Engine, open_run};
use crate::extension::Extensions;
use crate::ledger::RunId;
use crate::ledger::parameters::Parameters;
use crate::ledger::runs::StoredRun;
use crate::model::Mode;

#[derive(Args)]
#[command(next_help_heading = "Where")]
pub struct GlobalArgs {
    /// The folder for settings, logs and reject files
    #[arg(long, global = true, env = "IMPEX_HOME", default_value = "impex", value_name = "DIR")]
    pub home: PathBuf,
    /// The path of a SQLite file, or a postgres:// or mysql:// URL [default: impex.db in the home]
    #[arg(long, global = true, env = "IMPEX_DB", hide_env_values = true)]
    pub db: Option<String>,
    /// On PostgreSQL, the schema in which the impex_* tables are created
    #[arg(long, global = true, env = "IMPEX_LEDGER_SCHEMA", value_name = "NAME", value_parser = name)]
    pub ledger_schema: Option<String>,
    /// The domain, which descriptors see as the parameter `unit` [default: default]
    #[arg(long, global = true, value_name = "NAME", value_parser = name)]
    pub unit: Option<String>,
    #[arg(skip)]
    pub extensions: Extensions,
}

#[derive(Args)]
pub struct SettingArgs {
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

impl GlobalArgs {
    pub fn home(&self) -> Home {
        Home(self.home.clone())
    }

    /// `--param unit` beats `--unit`.
    pub fn unit(&self, params: &Parameters) -> Result<String, Error> {
        let given = params.get("unit").or(self.unit.as_ref()).map_or(DEFAULT_UNIT, String::as_str);
        name(given).map_err(|remedy| Error::Usage(format!("--param unit: {remedy}")))
    }

    /// Fails if `--unit` names another unit than the run's.
    pub fn check_unit(&self, StoredRun { id, report, .. }: &StoredRun) -> Result<(), Error> {
        if self.unit.as_ref().is_some_and(|given| *given != report.unit) {
            return Err(Error::Precondition(format!("run {id} is of the unit {}; leave out --unit", report.unit)));
        }
        Ok(())
    }

    /// The same for a run that has yet to be read.
    pub fn check_unit_of(&self, run: RunId) -> Result<(), Error> {
        self.unit.as_ref().map_or(Ok(()), |_| self.check_unit(&open_run(&self.address()?, run)?.1))
    }

    pub fn engine(&self) -> Result<Engine, Error> {
        let engine = Engine::new(&self.home).map_err(crate::Error::into_cause)?.extensions(self.extensions.clone());
        Ok(Engine { address: self.address()?, ..engine })
    }

    pub fn address(&self) -> Result<Address, Error> {
        let mut address = match &self.db {
            Some(text) => Address::parse(text).map_err(Error::Usage)?,
            None => Address::file(self.home().default_database()),
        };
        address.ledger_schema.clone_from(&self.ledger_schema);
        Ok(address)
    }

    pub fn pipeline(&self, name: &str) -> Result<Pipeline, Error> {
        Ok(Catalog { home: &self.home(), folder: Path::new("") }.find(name)?.compile()?)
    }

    pub fn existing_table(&self, name: &str) -> Result<Option<ExistingTable>, Error> {
        let Some(database) = Database::open_to_read(&self.address()?)? else { return Ok(None) };
        Ok(database.read(|connection| ExistingTable::read(connection, &TableName::parse(name)))?)
    }
}

impl From<SettingArgs> for Overrides {
    fn from(SettingArgs { mode, set, properties }: SettingArgs) -> Self {
        Self { properties, properties_text: None, set, mode }
    }
}

pub fn word<W: Keyword>(text: &str) -> Result<W, String> {
    W::from_keyword(text).ok_or_else(|| format!("use one of {}", W::choices()))
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().into(), value.into())).ok_or("write it as KEY=VALUE")
}

pub fn name(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("give a name") } else { Ok(text.trim().into()) }
}
