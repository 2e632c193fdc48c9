//! Keeps apart the holders of different ledgers, which `search_path` chooses, where they reach the same table.
//!
//! Such holders may not be allowed to read each other's `impex_holder`, but all can read `pg_locks`. So a holder
//! announces each claim on a table as a shared advisory lock, whose key describes the claim.

use diesel::dsl::sql;
use diesel::prelude::*;
use diesel::sql_types::{BigInt, Nullable, Text};
use xxhash_rust::xxh3::xxh3_64;

use super::Postgres;
use crate::common::{Claim, DbResult, Error};
use crate::db::backend::{Backend, Connection};
use crate::db::diesel_ext::on_backend;

/// The keys of the advisory locks that have one number. A holder's id is such a key too.
pub const ADVISORY_KEYS: &str = "
    SELECT (classid::bigint << 32) | objid::bigint FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND granted
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

const ALL_UNITS: u16 = 0;

#[derive(Clone, Copy)]
struct TableClaim {
    /// Its oid.
    table: u32,
    /// The last 15 bits of the oid of `impex_holder`.
    ledger: u16,
    is_shared: bool,
    /// A hash. A collision keeps two units apart that could have worked side by side.
    unit: u16,
}

impl TableClaim {
    fn key(self) -> i64 {
        let Self { table, ledger, is_shared, unit } = self;
        i64::from(table) << 32 | i64::from(ledger) << 17 | i64::from(is_shared) << 16 | i64::from(unit)
    }

    fn from_key(key: i64) -> Self {
        Self {
            table: (key >> 32) as u32,
            ledger: (key as u32 >> 17) as u16,
            is_shared: key & 1 << 16 != 0,
            unit: key as u16,
        }
    }

    fn excludes(self, other: Self) -> bool {
        let shares_unit = self.unit == other.unit || self.unit == ALL_UNITS || other.unit == ALL_UNITS;
        self.table == other.table && self.ledger != other.ledger && shares_unit && !(self.is_shared && other.is_shared)
    }
}

/// The locks last as long as the connection. The caller keeps others from doing the same meanwhile.
pub fn announce(connection: &mut dyn Connection, claims: &[Claim]) -> Result<(), Error> {
    let on_tables: Vec<_> = claims.iter().filter_map(|claim| Some((claim.resource.table_name()?, claim))).collect();
    if on_tables.is_empty() {
        return Ok(());
    }
    let ledger = (oid(connection, "impex_holder")?.unwrap_or(0) & 0x7fff) as u16;
    let query = diesel::select(sql::<BigInt>(&format!("key FROM ({ADVISORY_KEYS}) AS held (key)")));
    let held: Vec<i64> = on_backend!(connection, |c| query.load(c))?;
    let mut statements = String::new();
    for (name, Claim { resource, is_shared }) in on_tables {
        let Some(table) = oid(connection, name)? else { continue };
        let unit = resource.unit.as_ref().map_or(ALL_UNITS, |unit| (xxh3_64(unit.as_bytes()) as u16).max(1));
        let own = TableClaim { table, ledger, is_shared: *is_shared, unit };
        if held.iter().any(|&key| own.excludes(TableClaim::from_key(key))) {
            return Err(Error::Locked(format!(
                "{resource} is locked by a process with another search_path, whose impex_* tables are in another schema"
            )));
        }
        statements += &format!("SELECT pg_advisory_lock_shared({});", own.key());
    }
    if !statements.is_empty() {
        connection.execute(&statements)?;
    }
    Ok(())
}

fn oid(connection: &mut dyn Connection, table: &str) -> DbResult<Option<u32>> {
    let call = sql::<Nullable<BigInt>>("to_regclass(").bind::<Text, _>(Postgres.quote(table)).sql(")::oid::bigint");
    let found: Option<i64> = on_backend!(connection, |c| diesel::select(call).get_result(c))?;
    Ok(found.map(|oid| oid as u32))
}
