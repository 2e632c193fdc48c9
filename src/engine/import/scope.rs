//! A run's scope: the stored records that agree with one of its own on `prune_scope`, within its unit.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::Import;
use crate::common::Error;
use crate::context::RunContext;
use crate::db::{BoundTable, BoundUnitRule, ColumnId, is_placeholder_id};
use crate::descriptor::TableId;
use crate::ledger::Counts;
use crate::model::{Key, Value};

impl Import<'_> {
    /// Gives what `pick` makes of the selected values of a table's live rows in these scopes, and how many rows those
    /// are. A dry run sees them as they were before it.
    pub(super) fn scan_scope<T>(
        &self,
        id: TableId,
        scopes: &BTreeSet<Key>,
        select: &[ColumnId],
        pick: impl Fn(Vec<Value>) -> Option<T>,
    ) -> Result<(Vec<T>, u64), Error> {
        let RunContext { pipeline, database, is_dry, .. } = self.run;
        let BoundTable { table, column_map, db_table } = pipeline.table(id);
        let by: Vec<ColumnId> = table.prune_scope.iter().flatten().map(|&field| column_map.fields[field]).collect();
        let schema = &pipeline.schema;
        // A scope that has the unit's column can only name the run's unit, unless a file may name another.
        let lacks_unit =
            |rule: &BoundUnitRule| table.is_of_one_unit() && !rule.columns().iter().all(|column| by.contains(column));
        let unit_rule = schema.unit_rule(column_map.db_table).filter(|rule| schema.is_confined || lacks_unit(rule));
        let unit_columns = unit_rule.map_or(&[][..], BoundUnitRule::columns);
        let mut select = [select, unit_columns].concat();
        let is_missing = is_dry && by.iter().chain(&select).any(|&column| db_table.columns[column].is_new);
        if scopes.is_empty() || is_missing {
            return Ok((Vec::new(), 0));
        }
        let mark = table.soft_delete.as_ref().map(|soft_delete| column_map.fields[soft_delete.field]);
        let mark = mark.filter(|&column| !(is_dry && db_table.columns[column].is_new));
        select.extend(mark);
        let scopes: Vec<&Value> =
            scopes.iter().filter(|scope| !scope.iter().any(is_placeholder_id)).flatten().collect();
        Ok(database.original().unwrap_or(database).read(|connection| {
            let mut picked = Vec::new();
            let mut stored = 0;
            let own_values = unit_rule.map(|rule| schema.own_values(connection, rule)).transpose()?;
            let own: Option<HashSet<&[Value]>> =
                own_values.as_ref().map(|values| values.chunks(unit_columns.len().max(1)).collect());
            connection.scan(db_table, &by, &scopes, &select, &mut |_, mut values| {
                if values.pop_if(|_| mark.is_some()).is_some_and(|mark| table.marks_deletion(&mark)) {
                    return;
                }
                let unit = values.split_off(values.len() - unit_columns.len());
                if own.as_ref().is_none_or(|own| own.contains(&*unit)) {
                    picked.extend(pick(values));
                    stored += 1;
                }
            })?;
            Ok((picked, stored))
        })?)
    }

    /// How many records a table's scope had before the run, if a scan has found so many.
    pub(super) fn count_before_run(&self, id: TableId, found: u64, counts: &Counts) -> u64 {
        let name = self.run.pipeline.tables[id].into.to_string();
        let Some(rows) = counts.tables.get(&name).filter(|_| !self.run.is_dry) else { return found };
        let restored = counts.restored.0.get(&name).copied().unwrap_or(0);
        found.saturating_add_signed(rows.deleted - rows.inserted).saturating_sub(restored)
    }
}
