//! Reads value specifications, and compiles their expressions.

use super::context::ReadContext;
use super::document::{Entry, Section};
use super::scope::Scope;
use super::{Param, ValueSpec};
use crate::common::{Keyword, suggest};
use crate::model::expression::{Expression, Input, Purpose, Variable};
use crate::model::path::Path;
use crate::model::{Kind, Mode, Value};

/// The row as it is in the database.
const STORED: &str = "stored";

/// What an expression belongs to, which decides what it sees.
#[derive(Clone, Copy, PartialEq)]
enum Owner<'a> {
    /// A field's value, or a rule. These can wait for the stored row.
    Row,
    /// A column of a row that a lookup creates. It sees these names, and no field.
    CreatedRow(&'a [&'a str]),
    Other,
}

pub(super) struct SpecReader<'t> {
    pub scope: Scope<'t>,
    /// The table's `at`.
    pub at: Option<&'t Path>,
    pub context: &'t mut ReadContext,
}

impl SpecReader<'_> {
    /// The specification of a match, or of a member.
    pub fn spec(&mut self, entry: &Entry<'_>) -> ValueSpec {
        self.read_spec(entry, &entry.long_form(), Owner::Other)
    }

    /// That of a column of `create`. It comes either from the file, or from the lookup's `variables`.
    pub fn created_spec(&mut self, entry: &Entry<'_>, variables: &[&str]) -> ValueSpec {
        let spec = self.read_spec(entry, &entry.long_form(), Owner::CreatedRow(variables));
        let mut inputs = spec.expression.iter().flat_map(|expression| &expression.inputs);
        if !spec.paths.is_empty() && inputs.any(|input| matches!(input, Input::Match(_))) {
            entry
                .report(format!("`{}` reads both the file and the lookup's values", entry.key), "use only one of them");
        }
        spec
    }

    /// A mode's own name, as in `mode = "REPLACE"`, means that mode unless the file has such a column.
    pub fn mode(&mut self, entry: &Entry<'_>) -> ValueSpec {
        let spec = self.spec(entry);
        let name = entry.value.as_str().filter(|text| Mode::ALL.iter().any(|mode| mode.as_str() == *text));
        ValueSpec { default: spec.default.or(name.map(Value::from)), ..spec }
    }

    pub fn expression(&mut self, entry: &Entry<'_>) -> Option<Expression> {
        self.compile(entry, Purpose::Value, Owner::Other, &[])
    }

    /// One that stands in for a key that is not given.
    pub fn expression_of(&mut self, entry: &Entry<'_>, text: &str) -> Option<Expression> {
        entry.compile(text, Purpose::Value, |variable| self.bind(variable, entry, Owner::Other, &[]))
    }

    pub fn rule(&mut self, entry: &Entry<'_>) -> Option<Expression> {
        self.compile(entry, Purpose::Rule, Owner::Row, &[])
    }

    fn read_spec(&mut self, entry: &Entry<'_>, section: &Section<'_>, owner: Owner<'_>) -> ValueSpec {
        let spec = self.read_source(entry, section, owner);
        self.with_default(spec, section)
    }

    /// A field's, without its default, whose type may yet change.
    pub fn field_source(&mut self, entry: &Entry<'_>, section: &Section<'_>) -> ValueSpec {
        self.read_source(entry, section, Owner::Row)
    }

    fn read_source(&mut self, entry: &Entry<'_>, section: &Section<'_>, owner: Owner<'_>) -> ValueSpec {
        let is_field = owner == Owner::Row;
        let from = if entry.value.is_table() { section.get("from") } else { Some(*entry) };
        let param = section.text("param");
        // In its own expression a field's name stands for the text that the file gave.
        let mut own_names = vec![entry.key, "value"];
        own_names.retain(|&name| (owner != Owner::Other && name == entry.key) || !self.scope.declares(name));
        let value = section.get("value");
        let expression = value.and_then(|value| self.compile(&value, Purpose::Value, owner, &own_names));
        let reads_own = value.is_none() || expression.as_ref().is_some_and(Expression::reads_own);
        let is_reference = is_field && (section.get("lookup").is_some() || section.get("ref").is_some());
        let texts = match from {
            Some(from) => from.texts(),
            None if param.is_none() && reads_own && !is_reference => vec![entry.key],
            None => Vec::new(),
        };
        let from = from.unwrap_or(*entry);
        let mut paths: Vec<Path> = texts.iter().filter_map(|text| self.context.path(&from, text)).collect();
        if let Some(at) = self.at {
            for path in &mut paths {
                path.also_from_alternatives(at);
            }
        }

        let kind = section.keyword("type").unwrap_or(Kind::Text);
        let keep_empty = section.one_of("empty", &["keep", "clear"]).map_or(self.context.keep_empty, |it| it == "keep");
        ValueSpec { paths, param: param.map(String::from), expression, kind, keep_empty, ..ValueSpec::default() }
    }

    pub fn with_default(&mut self, mut spec: ValueSpec, section: &Section<'_>) -> ValueSpec {
        spec.default =
            section.get("default").and_then(|entry| entry.constant(spec.kind)).filter(|value| !value.is_null());
        if let Some(name) = &spec.param {
            let is_optional = || section.get("required").and_then(|entry| entry.value.as_bool()) == Some(false);
            let required = spec.paths.is_empty() && spec.default.is_none() && !is_optional();
            let param = self.context.params.entry(name.clone()).or_insert_with(Param::implicit);
            param.required |= required && param.is_implicit;
        }
        spec
    }

    /// `own_names` stand for [`Input::Own`].
    fn compile(
        &mut self,
        entry: &Entry<'_>,
        purpose: Purpose,
        owner: Owner<'_>,
        own_names: &[&str],
    ) -> Option<Expression> {
        let expression =
            entry.compile(&entry.scalar()?, purpose, |variable| self.bind(variable, entry, owner, own_names))?;
        if expression.reads_stored() && expression.text.contains("stored[") {
            entry.report("`stored` takes no brackets", "name the column after a dot, as in stored.price");
        }
        Some(expression)
    }

    fn bind(&mut self, variable: &Variable, entry: &Entry<'_>, owner: Owner<'_>, own_names: &[&str]) -> Option<Input> {
        let Variable { name, member } = variable;
        let own = (member.is_none() && own_names.contains(&name.as_str())).then_some(Input::Own);
        let input = match owner {
            Owner::CreatedRow(variables) => variables.iter().position(|known| known == name).map(Input::Match).or(own),
            Owner::Row | Owner::Other => own.or_else(|| self.scope.bind(variable)),
        };
        if input.is_some() {
            return input;
        }
        let params = &mut self.context.params;
        match member {
            Some(member) if name == "params" => {
                params.entry(member.clone()).or_insert_with(Param::implicit);
                Some(Input::Param(member.clone()))
            }
            None if params.contains_key(name) => Some(Input::Param(name.clone())),
            _ if variable.is_builtin() => None,
            _ if name == STORED && owner == Owner::Row => Some(self.scope.bind_stored(member.as_deref(), entry.line)),
            _ if name == STORED => {
                let message =
                    format!("`{}` cannot read `stored`, since it is needed before the row is found", entry.key);
                entry.report(message, "read it in a field's `value`, or in a rule");
                None
            }
            _ => {
                let names =
                    if let Owner::CreatedRow(variables) = owner { variables.to_vec() } else { self.scope.names() };
                let known = suggest(name, names.into_iter().chain(params.keys().map(String::as_str)));
                let message = format!("`{}` is no field, parameter or looked-up column", variable.join("."));
                entry.report(message, format!("{known} (a fixed text needs quotes of its own: \"'text'\")"));
                None
            }
        }
    }
}
