//! Expressions: minijinja's syntax, with exact numbers, null, and no silent comparison of text with a number.
//!
//! minijinja has no hook for its operators, so `rewrite` turns each into a filter of `operators`.

mod file_texts;
mod filters;
mod format;
mod functions;
mod number;
mod operand;
mod operators;
pub mod packed;
mod rewrite;
mod template;
#[cfg(test)]
mod tests;

use std::error::Error as _;
use std::sync::{Arc, LazyLock};

use minijinja::value::Object;
use minijinja::{Environment, Error, ErrorKind};

use file_texts::NumberReader;

pub use file_texts::FileTexts;
pub use number::to_json;
pub use operand::{Operand, is_number, json_operand, operand, own_operand, result_text, spelled_operand};
pub use rewrite::Purpose;
pub use template::rewrite_template;

/// The instructions that one evaluation may run.
const FUEL: u64 = 100_000;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(environment);

/// minijinja's filters and tests, and impex's own.
pub fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(FUEL));
    operators::add_to(&mut environment);
    filters::add_to(&mut environment);
    functions::add_to(&mut environment);
    environment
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
    /// One of the columns that the table's expressions read of the stored row. None is the row as a whole.
    Stored(Option<usize>),
    /// What a lookup knows of a row that it creates: the values of its `match`, and in a tree its depth and its path.
    Match(usize),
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
    /// Whether it makes a new id.
    pub is_random: bool,
    /// Whether it uses `int` or `float`.
    pub reads_numbers: bool,
}

impl Expression {
    /// `bind` gives a variable's input, or None for one that stays undefined.
    pub fn compile(
        text: &str,
        purpose: Purpose,
        mut bind: impl FnMut(&Variable) -> Option<Input>,
    ) -> Result<Self, String> {
        let mut names = variable_names(text.to_owned())?;
        if names.iter().any(|name| functions::RANDOM.contains(&name.as_str())) {
            names = variable_names(rewrite::expression(text, purpose, &[])?)?;
        }
        let is_call = |name: &mut String| name.strip_prefix('_').is_some_and(|name| functions::RANDOM.contains(&name));
        let is_random = names.extract_if(.., is_call).count() > 0;
        let bound = names.iter().filter_map(|name| {
            let mut parts = name.split('.').map(String::from);
            let variable = Variable { name: parts.next()?, member: parts.next() };
            bind(&variable).map(|input| (variable, input))
        });
        let (variables, inputs): (Vec<_>, Vec<_>) = bound.unzip();
        let own = variables.iter().zip(&inputs).filter(|(_, input)| **input == Input::Own);
        let own_names: Vec<&str> = own.map(|(variable, _)| variable.name.as_str()).collect();
        let rewritten = rewrite::expression(text, purpose, &own_names)?;
        let reads_numbers = ["|int(", "|float("].iter().any(|call| rewritten.contains(call));
        let compiled = Arc::new(ENVIRONMENT.compile_expression_owned(rewritten).map_err(describe)?);
        Ok(Self { text: text.into(), compiled, variables: variables.into(), inputs, is_random, reads_numbers })
    }

    pub fn reads_own(&self) -> bool {
        self.inputs.contains(&Input::Own)
    }

    pub fn reads_stored(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input, Input::Stored(_)))
    }

    /// Whether it always gives the same.
    pub fn is_constant(&self) -> bool {
        self.inputs.is_empty() && !self.is_random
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
        self.run(operands, None)
    }

    /// The same, with the texts of the file that it depends on, and that file's decimal mark.
    pub fn evaluate_in(
        &self,
        operands: Vec<Operand>,
        texts: Option<&FileTexts>,
        decimal: Option<char>,
    ) -> Result<Operand, String> {
        let reader = texts.filter(|_| self.reads_numbers).map(|texts| NumberReader { texts: texts.clone(), decimal });
        self.run(operands, reader.map(Operand::from_object))
    }

    fn run(&self, operands: Vec<Operand>, number_reader: Option<Operand>) -> Result<Operand, String> {
        let has_null = operands.iter().any(Operand::is_undefined);
        let scope = Scope { variables: self.variables.clone(), operands, number_reader };
        match self.compiled.eval(Operand::from_object(scope)) {
            Err(error) if has_null && may_stem_from_null(&error) => Ok(operand::null()),
            result => result.map_err(describe),
        }
    }

    /// The failure of an evaluation, with its remedy.
    pub fn failure(&self, error: &str) -> String {
        format!("`{}` fails: {error}; correct the values or the expression", self.text)
    }
}

/// Sorted, and each with its members, as in `a.b`.
fn variable_names(text: String) -> Result<Vec<String>, String> {
    // minijinja does not look into what is sliced.
    let parts = rewrite::sliced_operands(&text).into_iter().chain([text]);
    let mut names = parts.map(undeclared_variables).collect::<Result<Vec<_>, _>>()?.concat();
    names.sort();
    names.dedup();
    Ok(names)
}

fn undeclared_variables(text: String) -> Result<Vec<String>, String> {
    let compiled = ENVIRONMENT.compile_expression_owned(text).map_err(describe)?;
    let mut names: Vec<String> = compiled.undeclared_variables(true).into_iter().collect();
    names.sort();
    Ok(names)
}

/// minijinja's own operations, such as `name[0]`, fail on null.
fn may_stem_from_null(error: &Error) -> bool {
    let is_mistake =
        matches!(error.kind(), ErrorKind::OutOfFuel | ErrorKind::UnknownFunction | ErrorKind::TooManyArguments);
    !is_mistake && !error.source().is_some_and(|source| source.is::<operand::ValueFault>())
}

fn describe(error: Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), String::from)
}

#[derive(Debug)]
struct Scope {
    variables: Arc<[Variable]>,
    operands: Vec<Operand>,
    number_reader: Option<Operand>,
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &Operand) -> Option<Operand> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Operand> {
        if name == file_texts::VARIABLE {
            return self.number_reader.clone();
        }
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
