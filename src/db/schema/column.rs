//! Fits a field to its column.

use crate::db::Column;
use crate::descriptor::{Field, ValueSpec};
use crate::model::expression::{Expression, Purpose};
use crate::model::{ColumnLimits, Kind, Value, ValueFormat};

/// Takes over the column's limits, default and NOT NULL. Fails with what does not match.
pub fn bind_field(field: &mut Field, column: &mut Column, has_triggers: bool) -> Result<(), String> {
    let was_text = field.spec.kind == Kind::Text;
    let makes_uuids = field.spec.expression.as_ref().is_some_and(|it| it.is_random && it.text.trim() == "uuid()");
    if was_text && makes_uuids && column.holds_bare_uuids() {
        field.spec.expression = Some(Expression::compile("uuid() | alphanumeric", Purpose::Value, |_| None)?);
    }
    bind_spec(&mut field.spec, column)?;
    if field.defaults_to_blank && field.spec.kind == Kind::Text && column.not_null {
        field.spec.default = Some("".into());
    }
    column.kind = field.spec.kind;
    // A UUID is spelled to fit only as it is written.
    let loses_hyphens = column.holds_bare_uuids() && column.kind == Kind::Uuid;
    let max_length =
        field.limits.max_length.into_iter().chain(column.limits.max_length.filter(|_| !loses_hyphens)).min();
    // A text field that ends up as a whole number must still read the same, which 00601 would not.
    let retypes_text = was_text && (column.limits.retypes_text || column.kind == Kind::Integer);
    field.limits = ColumnLimits { max_length, retypes_text, ..column.limits.clone() };
    field.column_default = column.default_value();
    // A trigger may fill in what the file leaves out.
    field.required |= column.not_null && !has_triggers && !field.is_ref();
    Ok(())
}

/// Narrows a value's type to what the column holds, where the column is the stricter of the two.
pub fn bind_spec(spec: &mut ValueSpec, column: &Column) -> Result<(), String> {
    use Kind::{Boolean, Date, Decimal, Float, Integer, Text, Timestamp};
    let Some(storage) = column.storage else { return Ok(()) };
    match (spec.kind, storage) {
        (own, storage) if own == storage => {}
        (_, Text) | (Integer | Decimal | Boolean, Decimal | Float) | (Boolean, Integer) | (Date, Timestamp) => {}
        (Text, _) | (Decimal | Float, Integer) | (Float, Decimal) | (Timestamp, Date) => {
            // A type such as tinyint(1) holds numbers, and is meant for truth values.
            let kind = if (spec.kind, column.kind) == (Text, Boolean) { Boolean } else { storage };
            spec.kind = kind;
            let convert = |default: &Value| kind.parse(&default.to_text(), &ValueFormat::default());
            spec.default =
                spec.default.as_ref().map(convert).transpose().map_err(|fault| format!("its default is {fault}"))?;
        }
        (own, _) => return Err(format!("its type is {own}, but the column's is {}", column.type_name)),
    }
    Ok(())
}
