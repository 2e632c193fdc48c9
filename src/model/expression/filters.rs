//! impex's own filters and tests, and minijinja's where they need to know of null or of decimals.

use std::cell::RefCell;
use std::cmp::Ordering;

use foldhash::HashMap;
use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, State, filters, tests};
use regex::Regex;
use rust_decimal::RoundingStrategy;
use xxhash_rust::xxh3::xxh3_128;

use super::number::{self, Number};
use super::operand::{
    Evaluated, Operand, OwnValue, as_written, fault, invalid, is_null, is_number, null, operand, typed,
};
use super::{file_texts, format, operators};
use crate::model::{Kind, ValueError};

type Arguments = Rest<ValueOrKwargs>;

/// Patterns may come from the file, so there may be no end to them.
const MAX_CACHED_REGEXES: usize = 256;

/// The filters that take a field's own value in its type.
pub const NUMERIC: &[&str] = &["abs", "bool", "float", "int", "max", "min", "round", "sort", "sum"];

/// The filters from one text to another, which give null for null.
pub fn text_filters() -> [(&'static str, Operand); 15] {
    let regex_replace = |text: String, pattern: &str, with: &str| {
        with_regex(pattern, |regex| regex.replace_all(&text, with).into_owned())
    };
    [
        ("alphanumeric", Operand::from_function(|text: String| text.replace(|c: char| !c.is_alphanumeric(), ""))),
        ("digits", Operand::from_function(|text: String| text.replace(|c: char| !c.is_ascii_digit(), ""))),
        ("hash", Operand::from_function(|text: String| format!("{:032x}", xxh3_128(text.as_bytes())))),
        ("pad", Operand::from_function(|text: String, width: u8| format!("{text:0>0$}", usize::from(width)))),
        ("regex_replace", Operand::from_function(regex_replace)),
        ("slug", Operand::from_function(slug)),
        ("capitalize", Operand::from_function(filters::capitalize)),
        ("indent", Operand::from_function(filters::indent)),
        ("lower", Operand::from_function(filters::lower)),
        ("replace", Operand::from_function(filters::replace)),
        ("string", Operand::from_function(filters::string)),
        ("title", Operand::from_function(filters::title)),
        ("trim", Operand::from_function(filters::trim)),
        ("upper", Operand::from_function(filters::upper)),
        ("urlencode", Operand::from_function(filters::urlencode)),
    ]
}

pub fn add_to(environment: &mut Environment<'static>) {
    for (name, filter) in text_filters() {
        environment.add_filter(name, move |state: &mut State, arguments: Arguments| {
            let arguments = arguments.into_values();
            match arguments.first() {
                Some(value) if is_null(value) => Ok(value.clone()),
                _ => filter.call(state, &arguments),
            }
        });
    }
    for name in ["default", "d"] {
        environment.add_filter(name, |state: &State, value: &Operand, arguments: Rest<Operand>| {
            filters::default(state, if value.is_none() { &Operand::UNDEFINED } else { value }, arguments)
        });
    }
    environment.add_filter("_length", |value: &Operand| -> Evaluated {
        Ok(if is_null(value) { value.clone() } else { filters::length(value)?.into() })
    });
    environment.add_filter("abs", abs);
    environment.add_filter("bool", |state: &State, value: &Operand| filters::bool(state, number_or_text(value)));
    environment.add_filter("float", float);
    environment.add_filter("format", format::format);
    environment.add_filter("int", int);
    environment.add_filter("max", |state: &State, list: Operand, options: Kwargs| {
        extreme(&list, &options, Ordering::Greater).unwrap_or_else(|| filters::max(state, list, options))
    });
    environment.add_filter("min", |state: &State, list: Operand, options: Kwargs| {
        extreme(&list, &options, Ordering::Less).unwrap_or_else(|| filters::min(state, list, options))
    });
    environment.add_filter("round", round);
    environment.add_filter("sort", sort);
    environment.add_filter("sum", sum);
    environment.add_filter("tojson", |value: &Operand, indent: Option<Operand>, options: Kwargs| {
        filters::tojson(&number::plain(value), indent, options)
    });
    environment.add_test("none", is_null);
    environment.add_test("number", |value: &Operand| is_number(number_or_text(value)));
    environment.add_test("even", |value: &Operand| tests::is_even(number::plain(number_or_text(value))));
    environment.add_test("odd", |value: &Operand| tests::is_odd(number::plain(number_or_text(value))));
    environment.add_test("matching", |text: String, pattern: &str| with_regex(pattern, |regex| regex.is_match(&text)));
}

/// The words in ASCII and lower case, with hyphens between them.
fn slug(text: String) -> String {
    let plain = deunicode::deunicode_with_tofu(&text, " ").replace('\'', "").to_ascii_lowercase();
    let words: Vec<&str> = plain.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-")
}

fn with_regex<T>(pattern: &str, apply: impl FnOnce(&Regex) -> T) -> Result<T, Error> {
    thread_local!(static CACHE: RefCell<HashMap<String, Regex>> = RefCell::default());
    CACHE.with_borrow_mut(|cache| {
        if !cache.contains_key(pattern) {
            if cache.len() == MAX_CACHED_REGEXES {
                cache.clear();
            }
            cache.insert(pattern.into(), Regex::new(pattern).map_err(|error| fault(error.to_string()))?);
        }
        Ok(apply(&cache[pattern]))
    })
}

/// A field's own text need not be of the field's type, since a filter may be there to make it so.
fn number_or_text(value: &Operand) -> &Operand {
    typed(value).unwrap_or(as_written(value))
}

/// Reads a text as a decimal, where it is one. Fails where it may be either of two.
fn to_number(state: &State, value: &Operand) -> Result<Option<Number>, Error> {
    if value.downcast_object_ref::<OwnValue>().is_some_and(|own| own.typed == Err(ValueError::UnclearNumber)) {
        typed(value)?;
    }
    let value = number_or_text(value);
    let Some(text) = value.as_str().map(str::trim) else { return Ok(Number::of(value)) };
    let number = match file_texts::read_number(state, text) {
        Some(Ok(number)) => Some(number),
        Some(Err(error @ ValueError::UnclearNumber)) => return Err(invalid(value, &error)),
        _ => Kind::Decimal.parse_constant(text).ok(),
    };
    Ok(number.and_then(|number| Number::of(&operand(&number))))
}

/// A text without letters or digits may be made of nulls.
fn not_a_number(value: &Operand, error: Error) -> Error {
    if is_null(value) || value.as_str().is_some_and(|text| !text.contains(char::is_alphanumeric)) {
        error
    } else {
        fault(format!("'{value}' is no number"))
    }
}

fn int(state: &State, value: &Operand, default: Option<Operand>, base: Option<u32>, options: Kwargs) -> Evaluated {
    if is_null(value) && default.is_none() && !options.has("default") {
        return Ok(value.clone());
    }
    if base.is_some() || options.has("base") {
        return filters::int(state, as_written(value), default, base, options);
    }
    match to_number(state, value)?.and_then(|number| number.round(0, RoundingStrategy::ToZero)) {
        Some(whole) => Ok(whole.into_operand()),
        None => {
            filters::int(state, number_or_text(value), default, base, options).map_err(|it| not_a_number(value, it))
        }
    }
}

fn float(state: &State, value: &Operand, default: Option<Operand>, options: Kwargs) -> Evaluated {
    if is_null(value) && default.is_none() && !options.has("default") {
        return Ok(value.clone());
    }
    match to_number(state, value)? {
        Some(number) => Ok(number.into_operand()),
        None => filters::float(state, number_or_text(value), default, options).map_err(|it| not_a_number(value, it)),
    }
}

fn abs(value: &Operand) -> Evaluated {
    match Number::of(typed(value)?) {
        Some(number) => Ok(number.abs().into_operand()),
        None if is_null(value) => Ok(value.clone()),
        None => filters::abs(value.clone()).map_err(|error| not_a_number(value, error)),
    }
}

/// A half goes away from zero, as in commerce and in PostgreSQL.
fn round(value: &Operand, places: Option<i32>, method: Option<&str>, options: Kwargs) -> Evaluated {
    let places = places.or(options.get("precision")?);
    let method = method.or(options.get("method")?);
    let strategy = match method {
        None | Some("common") => Some(RoundingStrategy::MidpointAwayFromZero),
        Some("ceil") => Some(RoundingStrategy::ToPositiveInfinity),
        Some("floor") => Some(RoundingStrategy::ToNegativeInfinity),
        Some(_) => None,
    };
    options.assert_all_used()?;
    let value = typed(value)?;
    match Number::of(value).and_then(|number| number.round(places.unwrap_or(0), strategy?)) {
        Some(rounded) => Ok(rounded.into_operand()),
        None if is_null(value) => Ok(value.clone()),
        None => filters::round(value.clone(), places, method, options.clone())
            .map_err(|error| if is_number(value) { error } else { not_a_number(value, error) }),
    }
}

/// Null is left out, and a sum of nothing but nulls is null, as in SQL.
fn sum(list: &Operand, attribute: Option<&str>, start: Option<Operand>, options: Kwargs) -> Evaluated {
    let attribute = attribute.or(options.get("attribute")?);
    let mut total: Option<Operand> = start.or(options.get("start")?);
    options.assert_all_used()?;
    for mut item in list.try_iter()? {
        for name in attribute.iter().flat_map(|path| path.split('.')) {
            item = item.get_item(&name.parse::<usize>().map_or(name.into(), Operand::from))?;
        }
        if !is_null(&item) {
            total = Some(operators::add(&total.unwrap_or(0.into()), &item)?);
        }
    }
    Ok(total.unwrap_or_else(|| if list.is_true() { null() } else { 0.into() }))
}

/// The least or the greatest number, without null as in SQL. None for a list that has no number.
fn extreme(list: &Operand, options: &Kwargs, wanted: Ordering) -> Option<Evaluated> {
    let items: Vec<Operand> = list.try_iter().ok()?.filter(|item| !is_null(item)).collect();
    if options.has("attribute") || items.iter().all(|item| item.as_object().is_none() && !item.is_number()) {
        return None;
    }
    let best = items.iter().try_fold(&items[0], |best, item| {
        Ok(if operators::compare(item, best)? == Some(wanted) { item } else { best })
    });
    Some(best.and_then(typed).cloned())
}

/// minijinja orders numbers only among those of one form.
fn sort(state: &State, list: &Operand, options: Kwargs) -> Evaluated {
    let as_object = |item: Operand| match Number::of(number_or_text(&item)) {
        Some(number) if item.is_number() || typed(&item).is_ok_and(|typed| *typed != item) => {
            Operand::from_object(number)
        }
        _ => item,
    };
    let items: Vec<Operand> = list.try_iter()?.collect();
    let has_object = items.iter().any(|item| item.as_object().is_some());
    filters::sort(
        state,
        if has_object { items.into_iter().map(as_object).collect::<Vec<_>>() } else { items }.into(),
        options,
    )
}
