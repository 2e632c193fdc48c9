//! `new_id` and `soft_delete`: the columns that impex fills without the file. Each is a field that no one has declared.

use super::document::{Entry, Section};
use super::spec::SpecReader;
use super::{Field, FieldExport, Table, UpdatePolicy, ValueSpec};
use crate::model::expression::{Expression, Input, Operand, result_text};
use crate::model::{Kind, Value};

#[derive(Clone, Debug)]
pub struct SoftDelete {
    /// That of its column. Its default is the value of a live row.
    pub field: usize,
    pub deleted: ValueSpec,
    /// The one value that a deleted row has, if `deleted` is a constant.
    pub marker: Option<Value>,
}

impl Table {
    /// `values` are those of a stored row's fields.
    #[inline]
    pub fn is_soft_deleted(&self, values: &[Value]) -> bool {
        self.soft_delete.as_ref().is_some_and(|soft_delete| self.marks_deletion(&values[soft_delete.field]))
    }

    /// Whether a row with this value in the column of `soft_delete` is deleted.
    pub fn marks_deletion(&self, value: &Value) -> bool {
        match &self.soft_delete {
            None => false,
            Some(SoftDelete { marker: Some(marker), .. }) => value == marker,
            Some(SoftDelete { field, .. }) => !value.is_null() && Some(value) != self.fields[*field].default_value(),
        }
    }
}

impl Field {
    fn generated(name: &str, line: usize, spec: ValueSpec) -> Self {
        let field = Self::new(name, line, spec);
        Self { is_declared: false, update: UpdatePolicy::Never, export: FieldExport::LeftOut, ..field }
    }

    /// `column` is the table's id.
    pub(super) fn of_new_id(entry: &Entry<'_>, column: &str, reader: &mut SpecReader<'_>) -> Self {
        let spec = ValueSpec { expression: reader.expression(entry), ..ValueSpec::default() };
        Self { required: true, ..Self::generated(column, entry.line, spec) }
    }
}

impl SoftDelete {
    /// With the field that is to stand at the position `field`.
    pub(super) fn read(entry: &Entry<'_>, field: usize, reader: &mut SpecReader<'_>) -> (Self, Field) {
        let section = entry.long_form();
        let remedy = "name the column that marks a deleted row, as in column = \"deleted_at\"";
        let column = if entry.value.is_table() { section.require("column", remedy) } else { Some(*entry) };
        let deleted = match section.get("deleted") {
            Some(deleted) => reader.expression(&deleted),
            None => reader.expression_of(entry, "params.now"),
        };
        if deleted.iter().flat_map(|it| &it.inputs).any(|input| !matches!(input, Input::Param(_))) {
            entry.report(
                "`deleted` can read only parameters, since --prune has no record",
                "use `params.now`, or a constant",
            );
        }
        let kind = section.keyword("type").unwrap_or_else(|| deleted.as_ref().map_or(Kind::Text, kind_of));
        let live = ValueSpec { kind, default: live_value(&section, kind, reader), ..ValueSpec::default() };
        let deleted = ValueSpec { kind, expression: deleted, ..ValueSpec::default() };
        let name = column.and_then(|column| column.text()).unwrap_or("deleted_at");
        (Self { field, deleted, marker: None }, Field::generated(name, entry.line, live))
    }
}

fn kind_of(deleted: &Expression) -> Kind {
    match constant(deleted) {
        Some(result) if result.kind() == minijinja::value::ValueKind::Bool => Kind::Boolean,
        _ if ["now", "params.now"].contains(&deleted.text.trim()) => Kind::Timestamp,
        _ => Kind::Text,
    }
}

fn constant(expression: &Expression) -> Option<Operand> {
    expression.is_constant().then(|| expression.evaluate(Vec::new()).ok())?
}

fn live_value(section: &Section<'_>, kind: Kind, reader: &mut SpecReader<'_>) -> Option<Value> {
    let entry = section.get("live")?;
    let text = constant(&reader.expression(&entry)?).and_then(|result| result_text(&result, kind).ok()?);
    match text.map(|text| kind.parse_constant(&text)) {
        Some(Ok(value)) => return Some(value).filter(|value| !value.is_null()),
        Some(Err(error)) => entry.report(format!("`live` is not of the type {kind}"), error.to_string()),
        None => entry.report("`live` has to be a constant", "give one, as in live = \"none\" or live = \"'active'\""),
    }
    None
}
