//! Reads fields and field specifications, and binds the names in their expressions.

use super::document::{Entry, Section};
use super::params::constant;
use super::read::ReadContext;
use super::{
    ColumnDefault, Field, FieldExport, OnMissing, Param, Reference, ResolvedBy, Table, TableId, TableName, ValueSpec,
};
use crate::common::suggest;
use crate::model::expression::{Expression, Input, Variable};
use crate::model::path::Path;
use crate::model::{ColumnLimits, Kind, Value};

/// The fields that a table's expressions can see: its own, then those of its ancestors.
pub(super) struct Scope<'a, 't> {
    declared: Vec<Entry<'a>>,
    own: Vec<Visible>,
    /// The parent first.
    ancestors: Vec<TableId>,
    tables: &'t mut [Table],
}

#[derive(Clone)]
struct Visible {
    name: String,
    /// The table that the field looks up.
    lookup: Option<String>,
    /// The columns of that table which expressions read.
    columns: Vec<String>,
}

impl<'a, 't> Scope<'a, 't> {
    pub fn new(mut declared: Vec<Entry<'a>>, parent: Option<TableId>, tables: &'t mut [Table]) -> Self {
        let member = |entry: &Entry<'a>, key: &str| entry.value.get(key).map(|value| value.get_ref());
        declared.sort_by_key(|entry| member(entry, "store").and_then(|store| store.as_bool()) == Some(false));
        let visible = |entry: &Entry<'a>| Visible {
            name: entry.key.into(),
            lookup: member(entry, "lookup").and_then(|table| table.as_str()).map(String::from),
            columns: Vec::new(),
        };
        let ancestors = std::iter::successors(parent, |&id| tables[id].parent).collect();
        Self { own: declared.iter().map(visible).collect(), declared, ancestors, tables }
    }

    fn fields(&self, up: usize) -> Vec<(&str, Option<&str>)> {
        let Some(ancestor) = up.checked_sub(1) else {
            return self.own.iter().map(|field| (field.name.as_str(), field.lookup.as_deref())).collect();
        };
        let fields = self.tables[self.ancestors[ancestor]].fields.iter();
        fields.map(|field| (field.name.as_str(), field.reference.as_ref().map(|r| r.target.name.as_str()))).collect()
    }

    /// The nearest field, from `skip` tables up, whose name and looked-up table pass the test.
    fn find(&self, skip: usize, test: impl Fn(&str, Option<&str>) -> bool) -> Option<(usize, usize)> {
        let position = |up| self.fields(up).iter().position(|&(name, lookup)| test(name, lookup));
        (skip..=self.ancestors.len()).find_map(|up| Some((up, position(up)?)))
    }

    fn found(&mut self, (up, field): (usize, usize), column: &str) -> Option<Input> {
        let columns = match up.checked_sub(1) {
            None => &mut self.own[field].columns,
            Some(ancestor) => &mut self.tables[self.ancestors[ancestor]].fields[field].reference.as_mut()?.columns,
        };
        if !columns.iter().any(|known| known == column) {
            columns.push(column.into());
        }
        Some(Input::Found { up, field, column: columns.iter().position(|known| known == column)? })
    }

    fn input(&mut self, Variable { name, member }: &Variable) -> Option<Input> {
        let field = |(up, field)| Input::Field { up, field };
        let named = self.find(0, |other, _| other == name);
        let Some(member) = member else {
            return named.or_else(|| self.find(0, |_, lookup| lookup == Some(name))).map(field);
        };
        let by_field = self.find(0, |other, lookup| other == name && lookup.is_some());
        match by_field.or_else(|| self.find(0, |_, lookup| lookup == Some(name))) {
            Some(lookup) => self.found(lookup, member),
            None if name == "parent" => self.find(1, |other, _| other == member).map(field),
            None => None,
        }
    }
}

pub(super) struct SpecReader<'a, 't> {
    scope: Scope<'a, 't>,
    at: Option<&'t Path>,
    context: &'t mut ReadContext,
}

impl<'a, 't> SpecReader<'a, 't> {
    pub fn new(scope: Scope<'a, 't>, at: Option<&'t Path>, context: &'t mut ReadContext) -> Self {
        Self { scope, at, context }
    }

    pub fn fields(&mut self) -> Vec<Field> {
        self.scope.declared.clone().iter().map(|entry| self.field(entry)).collect()
    }

    /// Tells each lookup which of its target's columns the expressions read.
    pub fn finish(self, fields: &mut [Field]) {
        for (field, visible) in fields.iter_mut().zip(self.scope.own) {
            field.reference.iter_mut().for_each(|reference| reference.columns.clone_from(&visible.columns));
        }
    }

    /// The specification of a mode or a match.
    pub fn spec(&mut self, entry: &Entry<'_>) -> ValueSpec {
        self.read_spec(entry, long_form(entry).as_ref(), false)
    }

    pub fn expression(&mut self, entry: &Entry<'_>) -> Option<Expression> {
        self.compile(entry, &[])
    }

    fn field(&mut self, entry: &Entry<'_>) -> Field {
        let section = long_form(entry);
        let flag = |key| section.as_ref().and_then(|section| section.flag(key));
        let reference = section.as_ref().and_then(|section| self.reference(section));
        let mut spec = self.read_spec(entry, section.as_ref(), true);
        if let Some(section) = section.as_ref().filter(|_| reference.is_some()) {
            for entry in ["from", "param", "value", "default"].into_iter().filter_map(|key| section.get(key)) {
                entry.mistake(format!("a reference takes no `{}`", entry.key), "put it into `match`");
            }
            (spec.paths, spec.kind) = (Vec::new(), Kind::Integer);
        }
        let max_length = section.as_ref().and_then(|section| section.get("max_length")).and_then(|entry| {
            if spec.kind != Kind::Text {
                entry.mistake("only text has a `max_length`", "remove it, or check the value in a rule");
            }
            entry.count()
        });
        Field {
            name: entry.key.into(),
            line: entry.line,
            spec,
            required: flag("required").unwrap_or(false),
            stored: flag("store").unwrap_or(true),
            is_stamp: flag("stamp").unwrap_or(false),
            is_fetched: flag("fetch").unwrap_or(false),
            is_input: false,
            label: section.as_ref().and_then(|section| section.text("label")).map(String::from),
            export: section
                .as_ref()
                .and_then(|section| section.get("export"))
                .map(|entry| self.export(&entry))
                .unwrap_or_default(),
            reference,
            limits: ColumnLimits { max_length, ..ColumnLimits::default() },
            column_default: ColumnDefault::Constant(Value::Null),
        }
    }

    fn export(&mut self, entry: &Entry<'_>) -> FieldExport {
        match (entry.value.as_bool(), long_form(entry)) {
            (Some(false), _) => FieldExport::LeftOut,
            (Some(true), _) => FieldExport::Written { to: None, value: None },
            (_, None) => FieldExport::Written { to: None, value: self.expression(entry) },
            (_, Some(section)) => FieldExport::Written {
                to: section.get("to").and_then(|to| self.context.path(&to, to.text()?)),
                value: section.get("value").and_then(|value| self.expression(&value)),
            },
        }
    }

    fn read_spec(&mut self, entry: &Entry<'_>, section: Option<&Section<'_>>, is_field: bool) -> ValueSpec {
        let get = |key| section.and_then(|section| section.get(key));
        let from = if section.is_some() { get("from") } else { Some(*entry) };
        let param = get("param").and_then(|param| param.text());
        // In its own expression a field's name stands for the text that the file gave.
        let shadowed = |name| self.scope.own.iter().any(|field| field.name == name);
        let own: Vec<&str> = [(entry.key, is_field), ("value", false)]
            .into_iter()
            .filter_map(|(name, always)| (always || !shadowed(name)).then_some(name))
            .collect();
        let expression = get("value").and_then(|value| self.compile(&value, &own));
        let reads_own = expression.as_ref().map_or(get("value").is_none(), |e| e.inputs.contains(&Input::Own));
        let is_reference = is_field && (get("lookup").is_some() || get("ref").is_some());
        let texts = match from {
            Some(from) => from.texts(),
            None if param.is_none() && reads_own && !is_reference => vec![entry.key],
            None => Vec::new(),
        };
        let mut paths: Vec<Path> =
            texts.iter().filter_map(|text| self.context.path(&from.unwrap_or(*entry), text)).collect();
        self.at.iter().for_each(|at| paths.iter_mut().for_each(|path| path.also_from_alternatives(at)));

        let kind = section.and_then(|section| section.word("type")).unwrap_or(Kind::Text);
        let default = get("default").and_then(|default| constant(&default, kind)).filter(|value| !value.is_null());
        if let Some(name) = param {
            let required = paths.is_empty()
                && default.is_none()
                && get("required").is_none_or(|r| r.value.as_bool() != Some(false));
            self.context.params.entry(name.into()).or_insert(Param { required, ..Param::default() });
        }
        let keep_empty = section.and_then(|section| section.either("empty", ["keep", "clear"]));
        ValueSpec {
            paths,
            param: param.map(String::from),
            expression,
            kind,
            default,
            keep_empty: keep_empty.unwrap_or(self.context.keep_empty),
        }
    }

    fn reference(&mut self, section: &Section<'_>) -> Option<Reference> {
        let (lookup, reference) = (section.get("lookup"), section.get("ref"));
        let target = lookup.or(reference)?;
        if lookup.is_some() && reference.is_some() {
            target.mistake(
                "a field is a `lookup` or a `ref`, not both",
                "use `ref` if the target may come later in the run",
            );
        }
        let (resolved_by, allowed): (_, &[_]) = match lookup {
            Some(_) => {
                (ResolvedBy::Validator, &[OnMissing::Reject, OnMissing::Unmapped, OnMissing::Create, OnMissing::Null])
            }
            None => (ResolvedBy::RelationPass, &[OnMissing::Report, OnMissing::Ignore]),
        };
        let remedy = "name the target's columns and their values, as in match = { sku = \"@sku\" }";
        let columns = section.require("match", remedy).and_then(|entry| entry.section());
        let columns = columns.map(|columns| columns.entries());
        if columns.as_ref().is_some_and(Vec::is_empty) {
            target.mistake("`match` is empty", remedy);
        }
        Some(Reference {
            index: 0,
            target: TableName::parse(target.text().unwrap_or_default()),
            resolved_by,
            matches: columns.iter().flatten().map(|column| (column.key.to_owned(), self.spec(column))).collect(),
            missing: section.get("missing").and_then(|entry| entry.choice(allowed)).unwrap_or(allowed[0]),
            columns: Vec::new(),
            cascade: lookup.and_then(|_| section.either("on_delete", ["cascade", "reject"])) == Some(true),
            exclusive: reference.and_then(|_| section.flag("exclusive")) == Some(true),
        })
    }

    fn compile(&mut self, entry: &Entry<'_>, own: &[&str]) -> Option<Expression> {
        let (scope, params) = (&mut self.scope, &mut self.context.params);
        let bind = |variable: &Variable| {
            let Variable { name, member } = variable;
            if member.is_none() && own.contains(&name.as_str()) {
                return Some(Input::Own);
            }
            let input = scope.input(variable).or_else(|| match member {
                Some(member) if name == "params" => {
                    params.entry(member.clone()).or_default();
                    Some(Input::Param(member.clone()))
                }
                None if params.contains_key(name) => Some(Input::Param(name.clone())),
                _ => None,
            });
            if input.is_none() && !variable.is_builtin() {
                let fields = (0..=scope.ancestors.len()).flat_map(|up| scope.fields(up)).map(|(name, _)| name);
                let known = suggest(name, fields.chain(params.keys().map(String::as_str)));
                let whole = member.as_ref().map_or_else(|| name.clone(), |member| format!("{name}.{member}"));
                let message = format!("`{whole}` is no field, parameter or looked-up column");
                entry.mistake(message, format!("{known} (a fixed text needs quotes of its own: \"'text'\")"));
            }
            input
        };
        let compiled = Expression::compile(&entry.scalar()?, bind);
        compiled.map_err(|error| entry.mistake(format!("`{}`: {error}", entry.key), "correct the expression")).ok()
    }
}

fn long_form<'a>(entry: &Entry<'a>) -> Option<Section<'a>> {
    entry.value.is_table().then(|| entry.section()).flatten()
}

impl ReadContext {
    pub fn path(&mut self, entry: &Entry<'_>, text: &str) -> Option<Path> {
        match Path::parse(text, &mut self.names) {
            Ok(path) => Some(path),
            Err(_) if self.may_be_rows && !text.trim().is_empty() => Some(Path::heading(text, &mut self.names)),
            Err(error) => {
                entry.mistake(
                    format!("`{text}` is not a path: {error}"),
                    "paths look like a/b, @x, ../@id, a|b or a[@x='1']",
                );
                None
            }
        }
    }
}
