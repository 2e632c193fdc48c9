//! Finds the records that a foreign key or a unique constraint is sure to refuse, with one query for a batch.
//!
//! The database names one refused row at a time, and under a deferred constraint only at the commit. So a bulker asks
//! here once it has met a refusal. Whatever is not sure is left to the database, and to bisection.

use foldhash::HashSet;

use super::rows::is_placeholder;
use crate::common::DbResult;
use crate::context::PassContext;
use crate::db::{BoundPipeline, BoundTable, Column, ColumnId, Connection, DbTransaction, ForeignKey, Index, TableInfo};
use crate::descriptor::TableId;
use crate::model::{Code, Problem, Value};
use crate::plan::{Action, Change, inserted_value, join};

#[derive(Default)]
pub struct Constraints(Vec<Constraint>);

struct Constraint {
    /// As the database knows it, if people do too.
    name: String,
    table: TableId,
    fields: Vec<usize>,
    kind: ConstraintKind,
}

enum ConstraintKind {
    Unique,
    ForeignKey { target: Box<TableInfo>, columns: Vec<ColumnId> },
}

/// The values that one row gives a constraint's fields.
struct Claim<'a> {
    /// The position of its record among the changes.
    record: usize,
    /// The position of its constraint.
    constraint: usize,
    values: Vec<&'a Value>,
    /// Whether the constraint's table, or its target, has a row with them.
    is_stored: bool,
}

impl Constraints {
    /// Those whose verdict follows from a pass's changes and from what is stored.
    pub fn of(context: &PassContext<'_>, connection: &mut dyn Connection) -> DbResult<Self> {
        let PassContext { run, pass, order, .. } = context;
        let pipeline = run.pipeline;
        let has_side_effects = pipeline.schema.db_tables.iter().any(|table| table.has_triggers || table.is_rewritten)
            || run.extensions.bulker.is_some()
            || run.extensions.service.is_some();
        let mut all = Vec::new();
        if run.is_dry || has_side_effects {
            return Ok(Self(all));
        }
        for id in (0..pipeline.tables.len()).filter(|&id| pipeline.tables[id].is_written_in(*pass)) {
            let db_table = pipeline.table(id).db_table;
            for key in db_table.foreign_keys.iter().filter(|key| key.is_verifiable) {
                all.extend(Constraint::of_foreign_key(pipeline, id, key, connection)?);
            }
            if order.keeps_file_order(id) && !order.is_strict {
                all.extend(
                    db_table.indexes.iter().filter_map(|index| Constraint::of_index(pipeline, id, index, connection)),
                );
            }
        }
        Ok(Self(all))
    }

    /// For each change the problem that refuses it, if they are written in their order.
    pub fn violations(
        &self,
        pipeline: &BoundPipeline,
        tx: &mut DbTransaction<'_>,
        changes: &[Change<'_>],
    ) -> DbResult<Vec<Option<Box<Problem>>>> {
        let mut claims = Vec::new();
        // Whether a freed value is free in time takes more than a query to tell.
        let may_free = changes.iter().any(|change| self.may_free_unique_value(change));
        for (position, constraint) in self.0.iter().enumerate() {
            if !(may_free && matches!(constraint.kind, ConstraintKind::Unique)) {
                claims.extend(constraint.claims(position, pipeline, tx, changes)?);
            }
        }
        claims.sort_by_key(|claim| claim.record);
        let mut problems = vec![None; changes.len()];
        let mut taken: HashSet<(usize, &[&Value])> = HashSet::default();
        for own in claims.chunk_by(|a, b| a.record == b.record) {
            let position = own.iter().position(|claim| match self.0[claim.constraint].kind {
                ConstraintKind::Unique => claim.is_stored || !taken.insert((claim.constraint, &claim.values)),
                ConstraintKind::ForeignKey { .. } => !claim.is_stored,
            });
            let Some(position) = position else { continue };
            for earlier in &own[..position] {
                taken.remove(&(earlier.constraint, &earlier.values));
            }
            let Claim { record, constraint, values, .. } = &own[position];
            problems[*record] = Some(self.0[*constraint].problem(pipeline, values));
        }
        Ok(problems)
    }

    fn may_free_unique_value(&self, record: &Change<'_>) -> bool {
        let mut may_free = false;
        record.walk(&mut |Change { table, action, .. }| {
            let is_unique = |(field, _): &(usize, Value)| {
                let mut of_table = self.0.iter().filter(|constraint| constraint.table == *table);
                of_table.any(|it| matches!(it.kind, ConstraintKind::Unique) && it.fields.contains(field))
            };
            may_free |= match action {
                Action::Insert { .. } => false,
                Action::Update { fields, .. } => fields.iter().any(is_unique),
                Action::Delete { .. } => true,
            };
        });
        may_free
    }
}

impl Constraint {
    /// None for one whose target the run may write.
    fn of_foreign_key(
        pipeline: &BoundPipeline,
        table: TableId,
        key: &ForeignKey,
        connection: &mut dyn Connection,
    ) -> DbResult<Option<Self>> {
        let bound = pipeline.table(table);
        let Some(fields) = fields_of(bound, &key.columns) else { return Ok(None) };
        if pipeline.schema.find_any(connection, &key.target)?.is_some() {
            return Ok(None);
        }
        let Some(target) = connection.table_info(&key.target)? else { return Ok(None) };
        let columns: Vec<ColumnId> = match &key.target_columns {
            Some(names) => names.iter().filter_map(|name| target.column(name)).collect(),
            None => target.primary_key.clone(),
        };
        let is_alike = |(&own, &other): (&ColumnId, &ColumnId)| {
            let Column { kind, storage, .. } = &target.columns[other];
            *storage == Some(*kind) && *kind == bound.db_table.columns[own].kind && !target.columns[other].is_opaque
        };
        let is_comparable = columns.len() == fields.len() && key.columns.iter().zip(&columns).all(is_alike);
        let kind = ConstraintKind::ForeignKey { target: target.into(), columns };
        Ok(is_comparable.then(|| Self { name: key.name.clone(), table, fields, kind }))
    }

    /// None for the key's own index: a plan has seen the row that has the key.
    fn of_index(pipeline: &BoundPipeline, table: TableId, index: &Index, connection: &dyn Connection) -> Option<Self> {
        let bound @ BoundTable { column_map, db_table, .. } = pipeline.table(table);
        let covers_key = column_map.key.iter().all(|column| index.columns.contains(column));
        let is_spelled =
            |&column: &ColumnId| connection.backend().has_many_spellings(db_table, &db_table.columns[column]);
        if !index.is_unique || index.is_partial || covers_key || index.columns.iter().any(is_spelled) {
            return None;
        }
        let name = if index.name.starts_with("sqlite_") { String::new() } else { index.name.clone() };
        Some(Self { name, table, fields: fields_of(bound, &index.columns)?, kind: ConstraintKind::Unique })
    }

    /// Those of all rows that write its fields. A row with a null among them meets any constraint.
    fn claims<'a>(
        &self,
        position: usize,
        pipeline: &'a BoundPipeline,
        tx: &mut DbTransaction<'_>,
        changes: &'a [Change<'a>],
    ) -> DbResult<Vec<Claim<'a>>> {
        let BoundTable { table, column_map, db_table } = pipeline.table(self.table);
        let mut claims = Vec::new();
        for (record, change) in changes.iter().enumerate() {
            change.walk(&mut |change| {
                let new_value = |&field: &usize| match &change.action {
                    _ if change.table != self.table => None,
                    Action::Insert { values, .. } => inserted_value(&table.fields[field], &values[field]),
                    Action::Update { fields, .. } => fields.iter().find(|(own, _)| *own == field).map(|(_, new)| new),
                    Action::Delete { .. } => None,
                };
                let usable = |field| new_value(field).filter(|value| !value.is_null() && !is_placeholder(value));
                let values: Option<Vec<&Value>> = self.fields.iter().map(usable).collect();
                claims.extend(values.map(|values| Claim { record, constraint: position, values, is_stored: false }));
            });
        }
        claims.sort_by(|a, b| a.values.cmp(&b.values));
        let mut groups: Vec<&mut [Claim<'_>]> = claims.chunk_by_mut(|a, b| a.values == b.values).collect();
        let keys: Vec<&Value> = groups.iter().flat_map(|group| group[0].values.iter().copied()).collect();
        let own_columns: Vec<ColumnId> = self.fields.iter().map(|&field| column_map.fields[field]).collect();
        let (searched, by) = match &self.kind {
            ConstraintKind::Unique => (db_table, &own_columns),
            ConstraintKind::ForeignKey { target, columns } => (&**target, columns),
        };
        tx.fetch(searched, by, &keys, &[], &mut |group, _| {
            for claim in groups[group].iter_mut() {
                claim.is_stored = true;
            }
        })?;
        Ok(claims)
    }

    fn problem(&self, pipeline: &BoundPipeline, values: &[&Value]) -> Box<Problem> {
        let table = &pipeline.tables[self.table];
        let fields: Vec<&str> = self.fields.iter().map(|&field| &*table.fields[field].name).collect();
        let name = if self.name.is_empty() { String::new() } else { format!(" `{}`", self.name) };
        let reason = match &self.kind {
            ConstraintKind::Unique => {
                format!("it violates the unique constraint{name}, since another row has the same; correct the record")
            }
            ConstraintKind::ForeignKey { target, .. } => format!(
                "it violates the foreign key constraint{name}, since no row of `{}` has it; correct the value, or load that row first",
                target.name
            ),
        };
        Problem::new(Code::Database, reason).at(&table.name, &fields.join("/")).value(&join(values.iter().copied()))
    }
}

/// The fields that give these columns their values, if the database compares all of them as impex does.
fn fields_of(BoundTable { column_map, db_table, .. }: BoundTable<'_>, columns: &[ColumnId]) -> Option<Vec<usize>> {
    let field = |&column: &ColumnId| {
        column_map.fields.iter().position(|&own| own == column).filter(|_| db_table.columns[column].compares_exactly())
    };
    columns.iter().map(field).collect::<Option<Vec<_>>>().filter(|fields| !fields.is_empty())
}
