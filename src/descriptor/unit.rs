//! How a descriptor ties rows to the run's unit: by a column, through a lookup, or through their parent.

use super::params::{NOW, UNIT};
use super::{Field, Pipeline, Reference, Table, TableId, TableName, ValueSpec};
use crate::model::expression::{Input, Operand, operand, own_operand, result_text};
use crate::model::{Notation, Value, ValueFormat};

/// Tells the rows of one unit from all others.
#[derive(Clone, Debug)]
pub enum UnitRule {
    Column {
        name: String,
        value: Value,
    },
    /// They point at the unit's rows of another table. Without `target_columns`, at its primary key.
    Through {
        columns: Vec<String>,
        target: TableName,
        target_columns: Option<Vec<String>>,
        rule: Box<UnitRule>,
    },
}

/// What keeps a run for a unit's token within that unit.
#[derive(Clone, Debug)]
pub struct Confinement {
    pub unit: String,
    /// Those of all known pipelines, for the tables that the run only looks up or reaches by a cascade.
    pub rules: Vec<(TableName, UnitRule)>,
}

impl Pipeline {
    /// For the tables that it writes, then for those that it looks up. Of several for one table the first counts.
    pub fn unit_rules(&self, unit: &str) -> Vec<(TableName, UnitRule)> {
        let written =
            (0..self.tables.len()).filter_map(|id| Some((self.tables[id].into.clone(), self.unit_rule(id, unit)?)));
        let looked_up = self.references().filter_map(|(table, _, reference)| {
            Some((reference.target.clone(), table.target_rule(reference, unit, ValueSpec::is_fixed)?))
        });
        written.chain(looked_up).collect()
    }

    fn unit_rule(&self, id: TableId, unit: &str) -> Option<UnitRule> {
        let table = &self.tables[id];
        let through = |columns, target: &TableName, rule| {
            let section = self.tables.iter().find(|other| other.into == *target);
            let target_columns = section.map(Table::identity_columns);
            UnitRule::Through { columns, target: target.clone(), target_columns, rule: Box::new(rule) }
        };
        if let Some(parent) = table.parent
            && let Some(rule) = self.unit_rule(parent, unit)
        {
            return Some(through(table.parent_columns.clone(), &self.tables[parent].into, rule));
        }
        let field = &table.fields[table.unit_field()?];
        match &field.reference {
            None => Some(UnitRule::Column { name: field.name.clone(), value: table.unit_value(&field.spec, unit)? }),
            Some(lookup) => {
                Some(through(vec![field.name.clone()], &lookup.target, table.target_rule(lookup, unit, |_| true)?))
            }
        }
    }

    /// Fails with the cause and the remedy if a prune could not be kept within its unit and its scope.
    pub fn check_prune_scopes(&self) -> Result<(), String> {
        for table in self.roots.iter().map(|&root| &self.tables[root]) {
            let Some(scope) = &table.prune_scope else { continue };
            let name = &table.name;
            if let Some(field) = scope.iter().map(|&field| &table.fields[field]).find(|field| field.is_ref()) {
                let field = &field.name;
                return Err(format!("the `prune_scope` of `{name}` has the `ref` `{field}`; make that a `lookup`"));
            }
            let mentions_unit =
                |&field: &usize| table.fields[field].specs().any(|spec| table.reads(spec, &|name| name == UNIT));
            if table.unit_field().is_none() && table.key.iter().any(mentions_unit) && !scope.iter().any(mentions_unit) {
                return Err(format!(
                    "the key of `{name}` mixes the unit with other values, so --prune has no scope that spares other units; \
                     add a field that holds only the unit, or set prune_scope = false"
                ));
            }
        }
        Ok(())
    }
}

impl Table {
    /// The stored field that holds the unit, or else the one that looks it up.
    pub fn unit_field(&self) -> Option<usize> {
        let fields = || self.stored_fields().iter().enumerate();
        let looks_up_unit = |(index, field): &(usize, &Field)| {
            let is_in_every_row = self.key.contains(index) || field.specs().all(|spec| self.is_constant(spec));
            !field.is_ref() && is_in_every_row && field.specs().any(|spec| self.holds_unit(spec))
        };
        let own = fields().find(|(_, field)| self.holds_unit(&field.spec));
        own.or_else(|| fields().find(looks_up_unit)).map(|(index, _)| index)
    }

    /// Whether all of a run's rows are of its unit, since a file cannot name another.
    pub fn is_of_one_unit(&self) -> bool {
        let holds_only_unit = |spec: &ValueSpec| spec.is_fixed() && self.holds_unit(spec);
        self.unit_field().is_some_and(|field| self.fields[field].specs().any(holds_only_unit))
    }

    /// Whether the run's parameters alone decide a value.
    pub(super) fn is_constant(&self, spec: &ValueSpec) -> bool {
        let is_constant = |input: &Input| match *input {
            Input::Own => true,
            Input::Param(ref name) => name != NOW,
            Input::Field { up: 0, field } => self.is_input_constant(field),
            Input::Field { .. } | Input::Found { .. } | Input::Stored(_) | Input::Match(_) => false,
        };
        spec.is_fixed() && spec.inputs().all(is_constant)
    }

    /// Whether a field's value follows from parameters that may be the same on another night.
    pub fn follows_params(&self, field: &Field) -> bool {
        let reads = |is_wanted: &dyn Fn(&str) -> bool| field.specs().any(|spec| self.reads(spec, is_wanted));
        let is_random = field.expressions().any(|expression| expression.is_random);
        reads(&|name| name != UNIT) && !reads(&|name| name == NOW) && !is_random
    }

    /// `order` has each field after its inputs, and lacks those that wait for each other.
    fn is_input_constant(&self, field: usize) -> bool {
        let input = &self.fields[field];
        self.order.contains(&field) && input.reference.is_none() && self.is_constant(&input.spec)
    }

    /// Whether a value follows from some such parameter, also through other fields.
    pub(super) fn reads(&self, spec: &ValueSpec, is_wanted: &dyn Fn(&str) -> bool) -> bool {
        let reads = |input: &Input| match *input {
            Input::Param(ref name) => is_wanted(name),
            Input::Field { up: 0, field } | Input::Found { up: 0, field, .. } => {
                self.order.contains(&field) && self.fields[field].specs().any(|spec| self.reads(spec, is_wanted))
            }
            _ => false,
        };
        spec.param.as_deref().is_some_and(is_wanted) || spec.inputs().any(reads)
    }

    /// Whether a value is the unit, or follows from it alone. A plain one may come from the file too.
    fn holds_unit(&self, spec: &ValueSpec) -> bool {
        let is_plain = spec.expression.is_none() && spec.param.as_deref() == Some(UNIT);
        is_plain
            || (self.is_constant(spec)
                && self.reads(spec, &|name| name == UNIT)
                && !self.reads(spec, &|name| name != UNIT))
    }

    /// Of a specification that holds the unit, or of one of its inputs.
    fn unit_value(&self, spec: &ValueSpec, unit: &str) -> Option<Value> {
        let Some(expression) = &spec.expression else { return Some(spec.kind.read_stored(unit)) };
        let operand = |input: &Input| match *input {
            Input::Own => Some(own_operand(unit, spec.kind, Notation::Plain, &ValueFormat::default())),
            Input::Field { field, .. } => Some(operand(&self.unit_value(&self.fields[field].spec, unit)?)),
            _ => Some(Operand::from(unit)),
        };
        let result = expression.evaluate(spec.inputs().map(operand).collect::<Option<_>>()?);
        // A unit for which the expression fails has no rows.
        let text = result.and_then(|result| result_text(&result, spec.kind)).ok().flatten().unwrap_or_default();
        Some(spec.kind.read_stored(text.trim()))
    }

    fn target_rule(&self, reference: &Reference, unit: &str, counts: fn(&ValueSpec) -> bool) -> Option<UnitRule> {
        let (name, spec) = reference.matches.iter().find(|(_, spec)| counts(spec) && self.holds_unit(spec))?;
        Some(UnitRule::Column { name: name.clone(), value: self.unit_value(spec, unit)? })
    }
}

impl ValueSpec {
    /// Whether the run's unit stands in, as it is, where the file gives nothing.
    pub fn defaults_to_unit(&self) -> bool {
        !self.is_fixed() && self.expression.is_none() && self.param.as_deref() == Some(UNIT)
    }

    /// Whether it has no path into the file.
    fn is_fixed(&self) -> bool {
        self.paths.is_empty()
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.expression.iter().flat_map(|expression| &expression.inputs)
    }
}
