//! The way back for an export in a format that the descriptor does not describe.
//!
//! Such a file has the stored values under the names of their tables and fields. So a copy of the pipeline reads each
//! value from there, as it stands. What follows from other fields or from the unit is computed again.

use std::borrow::Cow;
use std::collections::HashMap;

use super::params::UNIT;
use super::resolve::{mark_context_parts, mark_relations};
use super::{Field, FieldExport, Format, Pipeline, SourceOptions, Table, TableId, TableScope, ValueSpec};
use crate::model::expression::{Expression, Input};
use crate::model::path::Path;
use crate::model::tree::Names;

/// Tells such an export from a supplier's file. It is a column, a member, the root's attribute or a hidden sheet.
pub const BY_NAME_MARK: &str = "impex_by_name";
/// The name of what no export has.
const NOWHERE: &str = "impex_nowhere";

/// A name as an element can have it.
pub fn xml_name(name: &str) -> Cow<'_, str> {
    let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '.' | '_');
    let start = if name.starts_with(|c: char| c.is_alphabetic() || c == '_') { "" } else { "_" };
    if start.is_empty() && name.chars().all(is_allowed) {
        return name.into();
    }
    format!("{start}{}", name.replace(|c| !is_allowed(c), "_")).into()
}

impl Pipeline {
    pub fn by_name(&self, format: Format) -> Self {
        let source = SourceOptions {
            format: Some(format),
            delimiter: self.source.delimiter,
            quote: self.source.quote,
            encoding: self.source.encoding,
            value_format: self.source.value_format.clone(),
            optional: vec![super::ALL.into()],
            ignore: vec![BY_NAME_MARK.into(), format!("@{BY_NAME_MARK}"), self.table_member().into()],
            ..SourceOptions::default()
        };
        let mut rewriter = Rewriter { original: self, format, names: Names::default(), source };
        let tables = (0..self.tables.len()).map(|id| rewriter.table(id)).collect();
        let Rewriter { names, source, .. } = rewriter;
        let mut pipeline = Self { tables, names, source, is_by_name: true, ..self.clone() };
        // Other workers would compile the descriptor as it is written.
        pipeline.queue_options.is_chunked = false;
        pipeline.guards.holds_missing_fields = false;
        mark_relations(&mut pipeline);
        pipeline
    }

    /// What names a record's table, where the pipeline has several at the top.
    pub fn table_member(&self) -> &'static str {
        let is_taken = |table: &Table| match table.parent {
            None => table.fields.iter().any(|field| field.name == "table"),
            Some(_) => table.name == "table",
        };
        if self.tables.iter().any(is_taken) { "impex_table" } else { "table" }
    }

    /// The checks that [`Self::by_name`] leaves out, since they are about a supplier's file.
    pub fn checks_skipped_by_name(&self) -> Vec<&'static str> {
        let schema = self.source.schema.is_some().then_some("the schema");
        let guard = self.guards.holds_missing_fields.then_some("the guard `missing_fields`");
        schema.into_iter().chain(guard).collect()
    }

    /// Two of a table's fields and lists that become one element in XML.
    pub fn xml_name_clash(&self) -> Option<[&str; 2]> {
        self.tables.iter().find_map(|table| {
            let lists = table.children.iter().map(|&child| self.tables[child].name.as_str());
            let mut names = table.stored_fields().iter().map(|field| field.name.as_str()).chain(lists);
            let mut by_element = HashMap::new();
            names.find_map(|name| Some([by_element.insert(xml_name(name), name).filter(|it| *it != name)?, name]))
        })
    }

    /// Whether an export has a table's rows.
    pub(super) fn exports(&self, id: TableId) -> bool {
        self.lineage(id).all(|id| self.tables[id].export.is_some())
    }

    /// Whether one of a field's specifications is evaluated again, and not read from the export.
    pub(super) fn recomputes(&self, id: TableId, field: &Field, spec: &ValueSpec) -> bool {
        // Any other field has to come back as it is, whatever the parameters and the time are by then.
        let may_differ =
            !field.stored || field.is_stamp || field.is_insert_only() || matches!(field.export, FieldExport::LeftOut);
        let is_other_param = |input: &Input| matches!(input, Input::Param(name) if name != UNIT);
        let is_steady = spec.param.as_deref().is_none_or(|name| name == UNIT)
            && !spec.inputs().any(is_other_param)
            && spec.expression.as_ref().is_none_or(|expression| !expression.is_random);
        spec.paths.is_empty() && (may_differ || is_steady) && spec.expression.iter().all(|it| self.has_inputs(id, it))
    }

    /// Whether an export has all that an expression reads, or that follows from it.
    fn has_inputs(&self, id: TableId, expression: &Expression) -> bool {
        expression.inputs.iter().all(|input| {
            let (Input::Field { up, field } | Input::Found { up, field, .. }) = *input else { return true };
            let owner = self.lineage(id).nth(up).unwrap_or(id);
            let field = &self.tables[owner].fields[field];
            let is_exported = field.stored && !matches!(field.export, FieldExport::LeftOut);
            is_exported || field.specs().all(|spec| self.recomputes(owner, field, spec))
        })
    }
}

struct Rewriter<'a> {
    original: &'a Pipeline,
    format: Format,
    names: Names,
    source: SourceOptions,
}

impl Rewriter<'_> {
    fn table(&mut self, id: TableId) -> Table {
        let original = self.original;
        let old = &original.tables[id];
        let mut table = Table {
            at: self.at(old),
            fields: old.fields.iter().map(|field| self.field(id, field)).collect(),
            container: None,
            mode: None,
            list_mode: None,
            when: None,
            once_per: Vec::new(),
            count: None,
            // A sheet that is there gives its list even without rows, so one that was taken out can be told apart.
            keep_absent: old.keep_absent || self.format == Format::Xlsx,
            ..old.clone()
        };
        table.rules.retain(|rule| original.has_inputs(id, &rule.check));
        if !original.exports(id) {
            table.scope = TableScope::LeftOut;
            table.prune_scope = None;
        }
        mark_context_parts(&mut table);
        table
    }

    fn at(&mut self, table: &Table) -> Option<Path> {
        if table.parent.is_some() || self.format == Format::Xml {
            return Some(self.path(&[&table.name]));
        }
        (self.original.roots.len() > 1)
            .then(|| Path::self_with(self.original.table_member(), &table.name, &mut self.names))
    }

    fn field(&mut self, id: TableId, old: &Field) -> Field {
        let mut field = old.clone();
        let Some(reference) = &mut field.reference else {
            self.rewrite(id, old, &mut field.spec, &[&old.name]);
            field.required &= old.stored;
            return field;
        };
        for (column, spec) in &mut reference.matches {
            self.rewrite(id, old, spec, &[&old.name, column]);
        }
        if reference.matches.iter().all(|(_, spec)| spec.paths.is_empty()) {
            self.source.ignore.push(old.name.clone());
        }
        reference.creates.retain(|(_, spec)| spec.paths.is_empty());
        field.required &= old.stored;
        field
    }

    fn rewrite(&mut self, id: TableId, field: &Field, spec: &mut ValueSpec, elements: &[&str]) {
        if self.original.recomputes(id, field, spec) {
            self.source.ignore.push(elements.join("/"));
            return;
        }
        *spec = ValueSpec {
            paths: vec![self.path(if field.stored { elements } else { &[NOWHERE] })],
            param: spec.param.clone().filter(|_| spec.defaults_to_unit()),
            kind: spec.kind,
            default: spec.default.take(),
            ..ValueSpec::default()
        };
    }

    fn path(&mut self, elements: &[&str]) -> Path {
        let spell = |name| if self.format == Format::Xml { xml_name(name) } else { Cow::from(name) };
        let spelled: Vec<Cow<'_, str>> = elements.iter().copied().map(spell).collect();
        Path::through(&spelled.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &mut self.names)
    }
}
