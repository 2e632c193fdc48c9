//! Expressions: minijinja's, compiled once, with every name bound to its input when the descriptor is read.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use minijinja::value::{Object, ValueKind};
use minijinja::{Environment, Error, ErrorKind};
use regex::Regex;

use super::{Kind, Value, exact_float};

/// A value inside an expression.
pub type Operand = minijinja::Value;

/// The instructions that one evaluation may run.
const FUEL: u64 = 100_000;
/// Patterns may come from the file, so there may be no end to them.
const MAX_CACHED_REGEXES: usize = 256;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(environment);

/// minijinja's filters and tests, and impex's own.
pub fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(FUEL));
    // Null reaches an expression as undefined, so that `name | upper` gives "" and not "NONE".
    environment.add_test("none", |value: &Operand| value.is_none() || value.is_undefined());
    environment.add_filter("alphanumeric", |text: String| text.replace(|c: char| !c.is_alphanumeric(), ""));
    environment.add_filter("digits", |text: String| text.replace(|c: char| !c.is_ascii_digit(), ""));
    environment.add_filter("pad", |text: String, width: u8| format!("{text:0>0$}", usize::from(width)));
    environment.add_filter("regex_replace", |text: String, pattern: &str, with: &str| {
        with_regex(pattern, |regex| regex.replace_all(&text, with).into_owned())
    });
    environment.add_test("matching", |text: String, pattern: &str| with_regex(pattern, |regex| regex.is_match(&text)));
    environment
}

fn with_regex<T>(pattern: &str, apply: impl FnOnce(&Regex) -> T) -> Result<T, Error> {
    thread_local!(static CACHE: RefCell<HashMap<String, Regex>> = RefCell::default());
    CACHE.with_borrow_mut(|cache| {
        if !cache.contains_key(pattern) {
            if cache.len() == MAX_CACHED_REGEXES {
                cache.clear();
            }
            let invalid = |error: regex::Error| Error::new(ErrorKind::InvalidOperation, error.to_string());
            cache.insert(pattern.into(), Regex::new(pattern).map_err(invalid)?);
        }
        Ok(apply(&cache[pattern]))
    })
}

/// Where a name in an expression gets its value. `up` counts tables towards the record.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// The text that the expression's own `from` or `param` gave.
    Own,
    Field {
        up: usize,
        field: usize,
    },
    /// A column of the row that a lookup found.
    Found {
        up: usize,
        field: usize,
        column: usize,
    },
    Param(String),
}

/// `name` or `name.member`.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub member: Option<String>,
}

impl Variable {
    pub fn join(&self, separator: &str) -> String {
        self.member.as_ref().map_or_else(|| self.name.clone(), |member| format!("{}{separator}{member}", self.name))
    }

    /// Whether this names one of minijinja's functions, such as `range`.
    pub fn is_builtin(&self) -> bool {
        ENVIRONMENT.globals().any(|(global, _)| global == self.name)
    }
}

#[derive(Clone, Debug)]
pub struct Expression {
    pub text: String,
    compiled: Arc<minijinja::Expression<'static, 'static>>,
    variables: Arc<[Variable]>,
    /// One for each variable.
    pub inputs: Vec<Input>,
}

impl Expression {
    /// `bind` gives a variable's input, or None for one that stays undefined.
    pub fn compile(text: &str, mut bind: impl FnMut(&Variable) -> Option<Input>) -> Result<Self, String> {
        let compiled = ENVIRONMENT.compile_expression_owned(text.to_owned()).map_err(describe)?;
        check_filters(text)?;
        let mut names: Vec<String> = compiled.undeclared_variables(true).into_iter().collect();
        names.sort();
        let bound = names.iter().filter_map(|name| {
            let mut parts = name.split('.').map(String::from);
            let variable = Variable { name: parts.next()?, member: parts.next() };
            bind(&variable).map(|input| (variable, input))
        });
        let (variables, inputs): (Vec<_>, _) = bound.unzip();
        Ok(Self { text: text.into(), compiled: Arc::new(compiled), variables: variables.into(), inputs })
    }

    pub fn reads_own(&self) -> bool {
        self.inputs.contains(&Input::Own)
    }

    /// The fields of its own row that the expression reads.
    pub fn own_fields(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().filter_map(|input| match input {
            Input::Field { up: 0, field } | Input::Found { up: 0, field, .. } => Some(*field),
            _ => None,
        })
    }

    /// Takes one operand for each of [`Self::inputs`].
    pub fn evaluate(&self, operands: Vec<Operand>) -> Result<Operand, String> {
        let scope = Scope { variables: self.variables.clone(), operands };
        self.compiled.eval(Operand::from_object(scope)).map_err(describe)
    }
}

/// minijinja looks for a filter or test only when it is reached, which could be at the millionth record.
fn check_filters(text: &str) -> Result<(), String> {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"'(\\.|[^'\\])*'|"(\\.|[^"\\])*""#).unwrap());
    static USE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\||\bis\s+(?:not\s+)?)\s*([A-Za-z_]\w*)").unwrap());
    for found in USE.captures_iter(&QUOTED.replace_all(text, "''")) {
        let (_, [operator, name]) = found.extract();
        let what = if operator == "|" { "filter" } else { "test" };
        let known = ENVIRONMENT.compile_expression_owned(format!("'{name}' is {what}")).and_then(|test| test.eval(()));
        if !known.map_err(describe)?.is_true() {
            return Err(format!("there is no {what} `{name}`"));
        }
    }
    Ok(())
}

fn describe(error: Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), String::from)
}

#[derive(Debug)]
struct Scope {
    variables: Arc<[Variable]>,
    operands: Vec<Operand>,
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &Operand) -> Option<Operand> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Operand> {
        let named = || self.variables.iter().zip(&self.operands).filter(|(variable, _)| variable.name == name);
        let (first, operand) = named().next()?;
        let has_members = named().any(|(variable, _)| variable.member.is_some());
        if !has_members || (first.member.is_none() && operand.is_undefined()) {
            return Some(operand.clone());
        }
        let members = named().filter_map(|(variable, operand)| Some((variable.member.as_deref()?, operand.clone())));
        Some(Operand::from_pairs(members))
    }
}

/// Dates and timestamps become ISO text, which sorts as they do.
pub fn operand(value: &Value) -> Operand {
    match value {
        Value::Null => Operand::UNDEFINED,
        Value::Text(text) => text.as_str().into(),
        Value::Integer(number) => (*number).into(),
        Value::Float(number) => number.get().into(),
        Value::Boolean(flag) => (*flag).into(),
        // Too many digits for a float: as text it can be passed on, and arithmetic fails instead of rounding.
        Value::Decimal(number) => exact_float(*number).map_or_else(|| number.to_string().into(), Operand::from),
        Value::Date(_) | Value::Timestamp(_) | Value::Blob(_) => value.to_string().into(),
    }
}

/// A result as the text that a file would give for a field of this kind. None means absent.
pub fn result_text(result: &Operand, kind: Kind) -> Result<Option<String>, String> {
    Ok(Some(match result.kind() {
        ValueKind::Undefined => return Ok(None),
        ValueKind::None => String::new(),
        ValueKind::Bool => result.is_true().to_string(),
        ValueKind::Number if !result.is_integer() && kind != Kind::Float => {
            // A float has 15 sure digits; the rest is the noise that makes 0.1 * 3 differ from 0.3.
            let number = f64::try_from(result.clone()).map_err(describe)?;
            format!("{number:.14e}").parse().unwrap_or(number).to_string()
        }
        ValueKind::Number | ValueKind::String => result.to_string(),
        other => return Err(format!("it gives a {other}, not a single value")),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate(text: &str, x: Value) -> Result<Option<String>, String> {
        let expression = Expression::compile(text, |_| Some(Input::Own))?;
        result_text(&expression.evaluate(vec![operand(&x)])?, Kind::Decimal)
    }

    #[test]
    fn expressions_clean_and_compute() {
        let tenth = Value::Decimal("0.1".parse().unwrap());
        let cases = [
            ("x | alphanumeric | upper", "ab-1 /c".into(), Some("AB1C")),
            ("x | digits | pad(5)", "1-2".into(), Some("00012")),
            ("x | regex_replace('^0+|[|]is x', '')", "007".into(), Some("7")),
            ("x is matching('^[A-Z]{3}$')", "EUR".into(), Some("true")),
            ("{'A': 'UPDATE'}[x]", "B".into(), None),
            ("x * 3", tenth, Some("0.3")),
            ("x | upper", Value::Null, Some("")),
            ("x is none", Value::Null, Some("true")),
        ];
        for (text, x, expected) in cases {
            assert_eq!(evaluate(text, x), Ok(expected.map(String::from)), "{text}");
        }
    }

    #[test]
    fn an_unknown_filter_or_test_fails_to_compile_even_where_it_is_never_reached() {
        assert_eq!(evaluate("1 or x | uper", Value::Null), Err("there is no filter `uper`".into()));
        assert_eq!(evaluate("1 or x is not od", Value::Null), Err("there is no test `od`".into()));
    }
}
