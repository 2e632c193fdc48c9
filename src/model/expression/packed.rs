//! The inputs of an expression that waits for the stored row, on their way to a bulker.

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use super::number::Number;
use super::operand::{Operand, OwnValue, null};
use crate::model::ValueError;

#[derive(Serialize, Deserialize)]
enum Packed {
    Undefined,
    Text(String),
    Boolean(bool),
    Integer(i128),
    Float(f64),
    Decimal([u8; 16]),
    Own { text: Box<Packed>, typed: Result<Box<Packed>, ValueError> },
    Null,
    List(Vec<Packed>),
    Map(Vec<(String, Packed)>),
}

pub fn serialize<S: Serializer>(operands: &[Operand], serializer: S) -> Result<S::Ok, S::Error> {
    let packed: Option<Vec<Packed>> = operands.iter().map(pack).collect();
    packed.ok_or_else(|| ser::Error::custom("an operand is of no field's type"))?.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Operand>, D::Error> {
    Ok(Vec::deserialize(deserializer)?.into_iter().map(unpack).collect())
}

fn pack(operand: &Operand) -> Option<Packed> {
    use minijinja::value::ValueKind;
    if let Some(OwnValue { text, typed }) = operand.downcast_object_ref() {
        let typed = match typed {
            Ok(typed) => Ok(pack(typed)?.into()),
            Err(error) => Err(error.clone()),
        };
        return Some(Packed::Own { text: pack(text)?.into(), typed });
    }
    if let Some(number) = operand.downcast_object_ref::<Number>() {
        return Some(Packed::Decimal(number.sure_value().serialize()));
    }
    match operand.kind() {
        ValueKind::Undefined => Some(Packed::Undefined),
        ValueKind::String => Some(Packed::Text(operand.to_string())),
        ValueKind::Bool => Some(Packed::Boolean(operand.is_true())),
        ValueKind::Number if operand.is_integer() => operand.clone().try_into().ok().map(Packed::Integer),
        ValueKind::Number => operand.clone().try_into().ok().map(Packed::Float),
        ValueKind::None => Some(Packed::Null),
        ValueKind::Seq => operand.try_iter().ok()?.map(|item| pack(&item)).collect::<Option<_>>().map(Packed::List),
        ValueKind::Map => {
            let member = |name: Operand| Some((name.to_string(), pack(&operand.get_item(&name).ok()?)?));
            operand.try_iter().ok()?.map(member).collect::<Option<_>>().map(Packed::Map)
        }
        _ => None,
    }
}

fn unpack(packed: Packed) -> Operand {
    match packed {
        Packed::Undefined => Operand::UNDEFINED,
        Packed::Null => null(),
        Packed::List(items) => items.into_iter().map(unpack).collect::<Vec<_>>().into(),
        Packed::Map(members) => Operand::from_pairs(members.into_iter().map(|(name, member)| (name, unpack(member)))),
        Packed::Text(text) => text.into(),
        Packed::Boolean(flag) => flag.into(),
        Packed::Integer(number) => i64::try_from(number).map_or_else(|_| number.into(), Operand::from),
        Packed::Float(number) => number.into(),
        Packed::Decimal(bytes) => Operand::from_object(Number::exact(rust_decimal::Decimal::deserialize(bytes))),
        Packed::Own { text, typed } => {
            Operand::from_object(OwnValue { text: unpack(*text), typed: typed.map(|typed| unpack(*typed)) })
        }
    }
}
