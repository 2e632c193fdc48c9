//! The filter `format`, which writes a decimal's own digits and not those of the nearest float.

use std::sync::LazyLock;

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Error, State, filters};
use regex::{Captures, Regex};
use rust_decimal::RoundingStrategy;

use super::number::{self, Number};
use super::operand::{Operand, as_written, fault, is_number, typed};

/// Flags, width, places and conversion.
static SPECIFIER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"%([-+ #0]*)(\d*)(?:\.(\d*))?[hlL]?([a-zA-Z%])").expect("the pattern is valid"));
static BUILTIN: LazyLock<Operand> = LazyLock::new(|| Operand::from_function(filters::format));

pub fn format(state: &mut State, pattern: &Operand, arguments: Rest<ValueOrKwargs>) -> Result<Operand, Error> {
    if pattern.as_str().is_some_and(has_non_ascii_name) {
        return Err(fault("the name in a `%(name)` has to be ASCII"));
    }
    let mut arguments = arguments.into_values();
    let mut open = arguments.iter_mut();
    let rewritten = SPECIFIER.replace_all(pattern.as_str().unwrap_or_default(), |specifier: &Captures<'_>| {
        let argument = if &specifier[4] == "%" { None } else { open.next() };
        argument.and_then(|argument| prepare(specifier, argument)).unwrap_or_else(|| specifier[0].into())
    });
    let pattern = match pattern.as_str() {
        None => pattern.clone(),
        Some(_) if pattern.is_safe() => Operand::from_safe_string(rewritten.into()),
        Some(_) => rewritten.into(),
    };
    for argument in open {
        *argument = number::plain(argument);
    }
    arguments.insert(0, pattern);
    BUILTIN.call(state, &arguments)
}

/// minijinja panics at one.
fn has_non_ascii_name(pattern: &str) -> bool {
    let is_ascii = |rest: &str| rest.split(')').next().is_some_and(str::is_ascii);
    !pattern.is_ascii() && !pattern.replace("%%", "").split("%(").skip(1).all(is_ascii)
}

/// Brings an argument into the form that its specifier takes. Gives another specifier if it has written the number.
fn prepare(specifier: &Captures<'_>, argument: &mut Operand) -> Option<String> {
    let (flags, width, conversion) = (&specifier[1], &specifier[2], &specifier[4]);
    if conversion == "s" {
        *argument = as_written(argument).clone();
        return None;
    }
    let value = typed(argument).unwrap_or(as_written(argument)).clone();
    *argument = number::plain(&value);
    let places: u8 = specifier.get(3).map_or(Some(6), |places| format!("0{}", places.as_str()).parse().ok())?;
    let number = Number::of(&value).filter(|_| is_number(&value) && matches!(conversion, "f" | "F"))?;
    let rounded = number.round(places.into(), RoundingStrategy::MidpointAwayFromZero)?.sure_value().normalize();
    let sign =
        if rounded.is_sign_negative() { Some('-') } else { ['+', ' '].into_iter().find(|&it| flags.contains(it)) };
    let sign = sign.map(String::from).unwrap_or_default();
    let mut digits = rounded.abs().to_string();
    if places > 0 && rounded.scale() == 0 {
        digits.push('.');
    }
    digits += &"0".repeat(usize::from(places).saturating_sub(rounded.scale() as usize));
    let is_left = flags.contains('-');
    let filled = width.parse::<u8>().ok().filter(|_| flags.contains('0') && !is_left).unwrap_or(0);
    *argument = format!("{sign}{digits:0>0$}", usize::from(filled).saturating_sub(sign.len())).into();
    Some(format!("%{}{width}s", if is_left { "-" } else { "" }))
}
