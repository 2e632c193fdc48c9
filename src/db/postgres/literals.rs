//! Reads the dates, times and floats within arrays and ranges, where the server would guess, cut or round in silence.

use std::sync::LazyLock;

use jiff::civil::Date;
use regex::Regex;

use super::catalog;
use crate::db::Column;
use crate::model::{Json, Kind, Notation, Value, ValueError, ValueFormat};

const WITH_ZONE: &str = "timestamp with time zone";

/// The server would drop a zone, and take `now` for the time on its clock.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^T?((\d{1,2}:\d{1,2}|\d{4})((:\d{1,2}|\d\d)(\.\d{1,6}0*)?)?( ?[AP]M)?|\d{1,2} ?[AP]M)$")
        .expect("the pattern is valid")
});

/// The same in a spelling that the server can read in only one way. Fails with the cause.
pub fn unambiguous(column: &Column, value: &Value) -> Result<Value, String> {
    let text = value.to_text();
    match column.base_type.as_str() {
        "daterange" => range(&text, "date"),
        "tsrange" => range(&text, "timestamp without time zone"),
        "tstzrange" => range(&text, WITH_ZONE),
        "time without time zone" => time(&text).map(|()| value.clone()),
        name => match name.strip_suffix("[]").map(|item_type| catalog::column("", item_type)) {
            Some(item) if column.is_json_array() => items(value.into(), &item).map(|json| json.to_value()),
            Some(item) if may_be_bent(&item) => array(&text, &item),
            _ => Ok(value.clone()),
        },
    }
}

fn time(text: &str) -> Result<(), String> {
    if TIME.is_match(text) { Ok(()) } else { Err(format!("'{text}' is not a time such as 14:30:00")) }
}

fn items(json: Json, item: &Column) -> Result<Json, String> {
    match json {
        Json::Array(all) => all.into_iter().map(|inner| items(inner, item)).collect::<Result<_, _>>().map(Json::Array),
        Json::Text(ref text) if item.base_type == "time without time zone" => time(text).map(|()| json),
        Json::Text(text) | Json::Number(text) if may_be_bent(item) => read(&text, item).map(Json::Text),
        other => Ok(other),
    }
}

fn may_be_bent(item: &Column) -> bool {
    matches!(item.kind, Kind::Date | Kind::Timestamp | Kind::Float)
}

/// One that is written as PostgreSQL's, such as `{a,b}`.
fn array(text: &str, item: &Column) -> Result<Value, String> {
    let part = |part: &str| {
        let bare = part.trim_matches(['{', '}', '"', ' ']);
        Ok(if bare.is_empty() || bare.eq_ignore_ascii_case("null") {
            part.into()
        } else {
            part.replacen(bare, &read(bare, item)?, 1)
        })
    };
    Ok(text.split(',').map(part).collect::<Result<Vec<String>, String>>()?.join(",").as_str().into())
}

fn range(text: &str, bound_type: &str) -> Result<Value, String> {
    let inner = text.strip_prefix(['[', '(']).and_then(|rest| rest.strip_suffix([']', ')']));
    let Some((lower, upper)) = inner.and_then(|inner| inner.split_once(',')) else { return Ok(text.into()) };
    let bound = catalog::column("", bound_type);
    let [lower, upper] = [lower, upper].map(|text| read(text.trim().trim_matches('"'), &bound));
    Ok(format!("{}{},{}{}", &text[..1], lower?, upper?, &text[text.len() - 1..]).as_str().into())
}

fn read(text: &str, column: &Column) -> Result<String, String> {
    if text.is_empty() || text.trim_start_matches('-').eq_ignore_ascii_case("infinity") {
        return Ok(text.into());
    }
    let value = ValueFormat::default().read(column.kind, text, Notation::Written);
    // Only the server knows the names of zones, and after an ISO date it has nothing to guess.
    let starts_iso = text.get(..10).is_some_and(|date| date.parse::<Date>().is_ok());
    if value == Err(ValueError::Not(Kind::Timestamp)) && column.base_type == WITH_ZONE && starts_iso {
        return Ok(text.into());
    }
    let checked = value.and_then(|value| column.limits.check(&value).map(|()| value.to_string()));
    checked.map_err(|error| format!("'{text}': {}", error.cause()))
}
