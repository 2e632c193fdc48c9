//! The operators, as the filters that `rewrite` puts in their place.

use std::cmp::Ordering;

use minijinja::value::ValueKind;
use minijinja::{Environment, Error};

use super::number::{self, Number};
use super::operand::{Evaluated, Operand, OwnValue, as_written, fault, is_null, is_number, is_text, null, typed};

type Comparison = fn(Ordering) -> bool;

/// Each with its filter, and the names of its test.
const ORDERINGS: [(&str, &[&str], Comparison); 4] = [
    ("lt", &["lt", "lessthan", "<"], Ordering::is_lt),
    ("le", &["le", "<="], Ordering::is_le),
    ("gt", &["gt", "greaterthan", ">"], Ordering::is_gt),
    ("ge", &["ge", ">="], Ordering::is_ge),
];

pub fn add_to(environment: &mut Environment<'static>) {
    environment.add_filter("_add", add);
    environment.add_filter("_sub", |a: &Operand, b: &Operand| compute(a, b, Number::subtract, |a, b| a - b));
    environment.add_filter("_mul", |a: &Operand, b: &Operand| compute(a, b, Number::multiply, |a, b| a * b));
    environment.add_filter("_div", |a: &Operand, b: &Operand| compute(a, b, Number::divide, |a, b| a / b));
    environment.add_filter("_floor_div", |a: &Operand, b: &Operand| {
        compute(a, b, Number::floor_divide, |a, b| (a / b).floor())
    });
    environment.add_filter("_rem", |a: &Operand, b: &Operand| {
        compute(a, b, Number::remainder, |a, b| a - b * (a / b).floor())
    });
    environment.add_filter("_pow", |a: &Operand, b: &Operand| compute(a, b, Number::power, f64::powf));
    environment.add_filter(
        "_concat",
        |a: &Operand, b: &Operand| {
            if a.is_none() || b.is_none() { null() } else { format!("{a}{b}").into() }
        },
    );
    environment.add_filter("_not", |a: &Operand| if a.is_none() { null() } else { (!a.is_true()).into() });
    environment.add_filter("_eq", |a: &Operand, b: &Operand| unless_none(a, b, || equals(a, b)));
    environment.add_filter("_in", |a: &Operand, b: &Operand| unless_none(a, b, || contains(b, a)));
    environment.add_filter("_item", item);
    environment.add_filter("_text", |a: &Operand| as_written(a).clone());
    environment.add_filter("_plain", |a: &Operand| typed(a).map(number::plain));
    environment.add_filter("_or_null", |a: &Operand| if a.is_undefined() { null() } else { a.clone() });
    for (name, tests, holds) in ORDERINGS {
        environment.add_filter(format!("_{name}"), move |a: &Operand, b: &Operand| -> Evaluated {
            Ok(compare(a, b)?.map_or_else(null, |ordering| holds(ordering).into()))
        });
        environment.add_filter(format!("_{name}_in_rule"), move |a: &Operand, b: &Operand| {
            unless_none(a, b, || Ok(holds(compare(a, b)?.unwrap_or(b.is_undefined().cmp(&a.is_undefined())))))
        });
        for &test in tests {
            environment.add_test(test, move |a: &Operand, b: &Operand| compare(a, b).map(|it| it.is_some_and(holds)));
        }
    }
    for test in ["eq", "equalto", "=="] {
        environment.add_test(test, equals);
    }
    for test in ["ne", "!="] {
        environment.add_test(test, |a: &Operand, b: &Operand| equals(a, b).map(|is_equal| !is_equal));
    }
    environment.add_test("in", |a: &Operand, b: &Operand| contains(b, a));
}

fn unless_none(a: &Operand, b: &Operand, test: impl FnOnce() -> Result<bool, Error>) -> Evaluated {
    if a.is_none() || b.is_none() { Ok(null()) } else { test().map(Operand::from) }
}

pub fn add(a: &Operand, b: &Operand) -> Evaluated {
    let is_list = |operand: &Operand| matches!(operand.kind(), ValueKind::Seq | ValueKind::Iterable);
    match (as_written(a).as_str(), as_written(b).as_str()) {
        (Some(start), Some(end)) if is_text(a) || is_text(b) => Ok([start, end].concat().into()),
        _ if is_list(a) && is_list(b) => Ok(a.try_iter()?.chain(b.try_iter()?).collect::<Vec<_>>().into()),
        _ => compute(a, b, Number::add, |a, b| a + b),
    }
}

/// In floats only where a float takes part that no decimal holds, and for a root.
fn compute(
    a: &Operand,
    b: &Operand,
    in_decimals: fn(Number, Number) -> Option<Number>,
    in_floats: fn(f64, f64) -> f64,
) -> Evaluated {
    let (a, b) = (typed(a)?, typed(b)?);
    let is_fit = |operand: &&Operand| is_null(operand) || is_number(operand) || operand.kind() == ValueKind::Bool;
    if let Some(other) = [a, b].into_iter().find(|operand| !is_fit(operand)) {
        return Err(fault(format!("{} is no number; give its field a `type`, or add `| float`", name(other))));
    }
    if is_null(a) || is_null(b) {
        return Ok(null());
    }
    let numbers = Number::of(a).zip(Number::of(b));
    if let Some(result) = numbers.and_then(|(a, b)| in_decimals(a, b)) {
        return Ok(result.into_operand());
    }
    let float = number::to_float(a).zip(number::to_float(b)).map(|(a, b)| in_floats(a, b));
    let would_round_whole = a.is_integer() && b.is_integer() && float.is_some_and(|float| float.abs() >= 1.0);
    match float.filter(|float| float.is_finite() && !would_round_whole) {
        Some(float) => Ok(Number::approximate(float).map_or(float.into(), Number::into_operand)),
        None if !b.is_true() => Err(fault("it divides by zero")),
        None => Err(fault("its result is out of range")),
    }
}

/// None if either is null.
pub fn compare(a: &Operand, b: &Operand) -> Result<Option<Ordering>, Error> {
    if is_null(a) || is_null(b) {
        return Ok(None);
    }
    let (a, b) = (form_beside(a, b)?, form_beside(b, a)?);
    let is_numeric = |operand: &Operand| is_number(operand) || operand.kind() == ValueKind::Bool;
    if (is_text(a) && is_numeric(b)) || (is_numeric(a) && is_text(b)) {
        let remedy = "give the field a `type`, or add `| float` or `| string`";
        return Err(fault(format!("{} is compared with {}; {remedy}", name(a), name(b))));
    }
    if a.as_object().is_none() && b.as_object().is_none() || !is_numeric(a) || !is_numeric(b) {
        return Ok(Some(a.cmp(b)));
    }
    Ok(match Number::of(a).zip(Number::of(b)) {
        Some((a, b)) => Some(a.sure_value().cmp(&b.sure_value())),
        None => number::to_float(a).partial_cmp(&number::to_float(b)),
    })
}

/// A field's own value is its text beside a text, unless it is a date, and else has the field's type.
fn form_beside<'a>(operand: &'a Operand, other: &Operand) -> Result<&'a Operand, Error> {
    match operand.downcast_object_ref::<OwnValue>() {
        Some(own) if is_text(other) => Ok(own.typed.as_ref().ok().filter(|typed| is_text(typed)).unwrap_or(&own.text)),
        _ => typed(operand),
    }
}

/// Null equals null, and the empty text that a file gives for it.
fn equals(a: &Operand, b: &Operand) -> Result<bool, Error> {
    if is_null(a) || is_null(b) {
        return Ok([a, b].iter().all(|operand| is_null(operand) || operand.as_str() == Some("")));
    }
    let is_same_text = (is_text(a) || is_text(b)) && as_written(a).as_str() == as_written(b).as_str();
    Ok(is_same_text || compare(a, b)? == Some(Ordering::Equal))
}

fn contains(container: &Operand, wanted: &Operand) -> Result<bool, Error> {
    let Some(text) = as_written(container).as_str() else { return Ok(find(container, wanted)?.is_some()) };
    match as_written(wanted).as_str() {
        Some(part) => Ok(text.contains(part)),
        None if is_null(wanted) => Ok(false),
        None => Err(fault(format!("{} is sought in {}; add `| string`", name(wanted), name(container)))),
    }
}

/// The item or key that equals the wanted one. Fails if none can even be compared with it.
fn find(container: &Operand, wanted: &Operand) -> Result<Option<Operand>, Error> {
    let mut mismatch = None;
    let mut has_compared = false;
    for item in container.try_iter()? {
        match equals(wanted, &item) {
            Ok(true) => return Ok(Some(item)),
            Ok(false) => has_compared = true,
            Err(error) => mismatch = Some(error),
        }
    }
    mismatch.filter(|_| !has_compared).map_or(Ok(None), Err)
}

fn item(container: &Operand, key: &Operand) -> Evaluated {
    if container.kind() != ValueKind::Map {
        return container.get_item(&number::plain(typed(key)?));
    }
    let direct = container.get_item(as_written(key))?;
    if !direct.is_undefined() {
        return Ok(direct);
    }
    find(container, key)?.map_or(Ok(Operand::UNDEFINED), |key| container.get_item(&key))
}

fn name(operand: &Operand) -> String {
    match operand.kind() {
        ValueKind::String => format!("the text '{operand}'"),
        ValueKind::Bool => operand.is_true().to_string(),
        _ if is_number(operand) => format!("the number {operand}"),
        kind => format!("a {kind}"),
    }
}
