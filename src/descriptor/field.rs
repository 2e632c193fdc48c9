//! Reads fields and value specifications, and compiles their expressions.

use super::context::ReadContext;
use super::document::{Entry, Section};
use super::scope::Scope;
use super::{ColumnDefault, Field, FieldExport, OnMissing, Param, Reference, ResolvedBy, TableName, ValueSpec};
use crate::common::{Keyword, suggest};
use crate::model::expression::{Expression, Input, Purpose, Variable};
use crate::model::path::Path;
use crate::model::{ColumnLimits, Kind, Mode, Value};

const MISSING_FOR_LOOKUP: &[OnMissing] = &[OnMissing::Reject, OnMissing::Unmapped, OnMissing::Create, OnMissing::Null];
const MISSING_FOR_REF: &[OnMissing] = &[OnMissing::Report, OnMissing::Ignore];

pub(super) struct FieldReader<'t> {
    pub scope: Scope<'t>,
    /// The table's `at`.
    pub at: Option<&'t Path>,
    pub context: &'t mut ReadContext,
}

impl FieldReader<'_> {
    pub fn field(&mut self, entry: &Entry<'_>) -> Field {
        let section = entry.long_form();
        let reference = self.reference(&section);
        let mut spec = self.read_spec(entry, &section, true);
        if reference.is_some() {
            for entry in ["from", "param", "value", "default"].into_iter().filter_map(|key| section.get(key)) {
                entry.report(format!("a reference takes no `{}`", entry.key), "put it into `match`");
            }
            spec.paths.clear();
            spec.kind = Kind::Integer;
        }
        let max_length = section.get("max_length");
        if let Some(entry) = max_length.filter(|_| spec.kind != Kind::Text) {
            entry.report("only text has a `max_length`", "remove it, or check the value in a rule");
        }
        Field {
            name: entry.key.into(),
            line: entry.line,
            spec,
            required: section.flag("required").unwrap_or(false),
            stored: section.flag("store").unwrap_or(true),
            is_stamp: section.flag("stamp").unwrap_or(false),
            is_fetched: section.flag("fetch").unwrap_or(false),
            is_input: false,
            label: section.text("label").map(String::from),
            export: section.get("export").map(|entry| self.export(&entry)).unwrap_or_default(),
            reference,
            limits: ColumnLimits { max_length: max_length.and_then(|entry| entry.count()), ..ColumnLimits::default() },
            column_default: ColumnDefault::Constant(Value::Null),
            opaque_column: None,
        }
    }

    /// The specification of a match.
    pub fn spec(&mut self, entry: &Entry<'_>) -> ValueSpec {
        self.read_spec(entry, &entry.long_form(), false)
    }

    /// A mode's own name, as in `mode = "REPLACE"`, means that mode unless the file has such a column.
    pub fn mode(&mut self, entry: &Entry<'_>) -> ValueSpec {
        let spec = self.spec(entry);
        let name = entry.value.as_str().filter(|text| Mode::ALL.iter().any(|mode| mode.as_str() == *text));
        ValueSpec { default: spec.default.or(name.map(Value::from)), ..spec }
    }

    pub fn expression(&mut self, entry: &Entry<'_>) -> Option<Expression> {
        self.compile(entry, Purpose::Value, &[])
    }

    pub fn rule(&mut self, entry: &Entry<'_>) -> Option<Expression> {
        self.compile(entry, Purpose::Rule, &[])
    }

    fn export(&mut self, entry: &Entry<'_>) -> FieldExport {
        let section = entry.long_form();
        match entry.value.as_bool() {
            Some(false) => FieldExport::LeftOut,
            None if !entry.value.is_table() => FieldExport::Written { to: None, value: self.expression(entry) },
            _ => FieldExport::Written {
                to: section.get("to").and_then(|to| self.context.path(&to, to.text()?)),
                value: section.get("value").and_then(|value| self.expression(&value)),
            },
        }
    }

    fn read_spec(&mut self, entry: &Entry<'_>, section: &Section<'_>, is_field: bool) -> ValueSpec {
        let from = if entry.value.is_table() { section.get("from") } else { Some(*entry) };
        let param = section.text("param");
        // In its own expression a field's name stands for the text that the file gave.
        let mut own_names = vec![entry.key, "value"];
        own_names.retain(|&name| (is_field && name == entry.key) || !self.scope.declares(name));
        let value = section.get("value");
        let expression = value.and_then(|value| self.compile(&value, Purpose::Value, &own_names));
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
        let default = section.get("default").and_then(|entry| entry.constant(kind)).filter(|value| !value.is_null());
        if let Some(name) = param {
            let is_optional = || section.get("required").and_then(|entry| entry.value.as_bool()) == Some(false);
            let required = paths.is_empty() && default.is_none() && !is_optional();
            self.context.params.entry(name.into()).or_insert(Param { required, ..Param::default() });
        }
        let keep_empty = section.one_of("empty", &["keep", "clear"]).map_or(self.context.keep_empty, |it| it == "keep");
        ValueSpec { paths, param: param.map(String::from), expression, kind, default, keep_empty }
    }

    fn reference(&mut self, section: &Section<'_>) -> Option<Reference> {
        let lookup = section.get("lookup");
        let relation = section.get("ref");
        let target = lookup.or(relation)?;
        if lookup.is_some() && relation.is_some() {
            let remedy = "use `ref` if the target may come later in the run";
            target.report("a field is a `lookup` or a `ref`, not both", remedy);
        }
        let remedy = "name the target's columns and their values, as in match = { sku = \"@sku\" }";
        let columns = section.require("match", remedy).and_then(|entry| entry.entries());
        if columns.as_ref().is_some_and(Vec::is_empty) {
            target.report("`match` is empty", remedy);
        }
        let allowed = if lookup.is_some() { MISSING_FOR_LOOKUP } else { MISSING_FOR_REF };
        Some(Reference {
            index: 0,
            target: TableName::parse(target.text().unwrap_or_default()),
            resolved_by: if lookup.is_some() { ResolvedBy::Validator } else { ResolvedBy::RelationPass },
            matches: columns.iter().flatten().map(|column| (column.key.to_owned(), self.spec(column))).collect(),
            context_parts: Vec::new(),
            missing: section.keyword_among("missing", allowed).unwrap_or(allowed[0]),
            columns: Vec::new(),
            cascade: lookup.is_some() && section.one_of("on_delete", &["cascade", "reject"]) == Some("cascade"),
            exclusive: relation.is_some() && section.flag("exclusive") == Some(true),
        })
    }

    /// `own_names` stand for [`Input::Own`].
    fn compile(&mut self, entry: &Entry<'_>, purpose: Purpose, own_names: &[&str]) -> Option<Expression> {
        entry.compile(&entry.scalar()?, purpose, |variable| self.bind(variable, entry, own_names))
    }

    fn bind(&mut self, variable: &Variable, entry: &Entry<'_>, own_names: &[&str]) -> Option<Input> {
        let Variable { name, member } = variable;
        if member.is_none() && own_names.contains(&name.as_str()) {
            return Some(Input::Own);
        }
        if let Some(input) = self.scope.bind(variable) {
            return Some(input);
        }
        let params = &mut self.context.params;
        match member {
            Some(member) if name == "params" => {
                params.entry(member.clone()).or_default();
                Some(Input::Param(member.clone()))
            }
            None if params.contains_key(name) => Some(Input::Param(name.clone())),
            _ if variable.is_builtin() => None,
            _ => {
                let known = suggest(name, self.scope.names().chain(params.keys().map(String::as_str)));
                let message = format!("`{}` is no field, parameter or looked-up column", variable.join("."));
                entry.report(message, format!("{known} (a fixed text needs quotes of its own: \"'text'\")"));
                None
            }
        }
    }
}

/// The stored fields that an entry such as `key` names.
pub(super) fn field_list(entry: Option<Entry<'_>>, fields: &[Field]) -> Vec<usize> {
    let Some(entry) = entry else { return Vec::new() };
    let key = entry.key;
    if entry.items().is_empty() {
        entry.report(format!("`{key}` is empty"), "name at least one field");
    }
    let stored = || fields.iter().filter(|field| field.stored).map(|field| field.name.as_str());
    let mut list = Vec::new();
    for name in entry.texts() {
        match stored().position(|other| other == name) {
            Some(index) if list.contains(&index) => entry.report(format!("`{name}` is listed twice"), "remove one"),
            Some(index) => list.push(index),
            None => entry.report(format!("`{key}` names `{name}`, which is no stored field"), suggest(name, stored())),
        }
    }
    list
}
