//! Reads the `[table.NAME]` sections.

use super::document::{Entry, Section};
use super::field::{Scope, SpecReader};
use super::read::ReadContext;
use super::{Field, Format, Pass, Rule, Table, TableId, TableName, TableScope, ValueSpec, scorecard};
use crate::common::suggest;
use crate::model::path::Path;
use crate::model::{Code, Level};

/// PostgreSQL cuts longer names in silence.
const MAX_NAME_BYTES: usize = 63;

/// Reads the tables, parents first.
pub(super) fn read_all(sections: &Section<'_>, format: Option<Format>, context: &mut ReadContext) -> Vec<Table> {
    let entries = sections.entries();
    let names: Vec<&str> = entries.iter().map(|entry| entry.key).collect();
    let mut waiting: Vec<_> = entries.iter().filter_map(|entry| Some((entry, entry.section()?))).collect();
    let streams = |section: &Section<'_>| section.get("parent").is_none() && section.get("at").is_some();
    context.may_be_rows &= format.is_some() || !waiting.iter().any(|(_, section)| streams(section));
    let mut tables: Vec<Table> = Vec::new();
    while !waiting.is_empty() {
        let position = |name: &str| tables.iter().position(|table| table.name == name);
        let ready =
            waiting.iter().position(|(_, section)| section.text("parent").is_none_or(|p| position(p).is_some()));
        let orphan =
            || waiting.iter().position(|(_, section)| section.text("parent").is_some_and(|p| !names.contains(&p)));
        let (entry, section) = waiting.remove(ready.or_else(orphan).unwrap_or(0));
        let parent = section.get("parent").and_then(|parent| {
            let name = parent.text()?;
            match position(name) {
                None if names.contains(&name) => {
                    parent.mistake("the parents form a ring", "leave one without `parent`")
                }
                None => parent.mistake(format!("there is no table `{name}`"), suggest(name, names.iter().copied())),
                found => return found,
            }
            None
        });
        let table = read(entry, &section, parent, format, &mut tables, context);
        if let Some(parent) = parent {
            let id = tables.len();
            tables[parent].children.push(id);
        }
        tables.push(table);
    }
    if entries.is_empty() {
        sections.require("NAME", "add a [table.NAME] with a `key` and `fields`");
    }
    tables
}

fn read(
    entry: &Entry<'_>,
    section: &Section<'_>,
    parent: Option<TableId>,
    format: Option<Format>,
    tables: &mut [Table],
    context: &mut ReadContext,
) -> Table {
    let is_child = section.get("parent").is_some();
    let at = at(section, is_child, format, context);
    let container = at.as_ref().and_then(Path::container);
    let declared = section.require("fields", "add them, as in fields = { sku = \"@sku\" }").and_then(|e| e.section());
    let declared = declared.map(|fields| fields.entries()).unwrap_or_default();
    declared.iter().for_each(|field| check_name(field, field.key));

    let mut reader = SpecReader::new(Scope::new(declared, parent, tables), at.as_ref(), context);
    let mut fields = reader.fields();
    let mode = section.get("mode").map(|entry| reader.spec(&entry));
    let when = section.get("when").and_then(|entry| reader.expression(&entry));
    let rules = section.get("rules").iter().flat_map(Entry::items).filter_map(|e| rule(&e, &mut reader)).collect();
    let scorecard = section
        .section("scorecard")
        .map(|section| scorecard::read(&section, &fields, |entry| reader.expression(entry)));
    reader.finish(&mut fields);
    let list_mode = only(is_child, section.get("list_mode")).map(|entry| {
        let mut spec = SpecReader::new(Scope::new(Vec::new(), parent, tables), None, context).spec(&entry);
        container.iter().for_each(|container| spec.paths.iter_mut().for_each(|p| p.also_from_container(container)));
        spec
    });

    let key = match is_child {
        true => section.get("key"),
        false => section.require("key", "name the fields that identify a record, as in key = [\"sku\"]"),
    };
    let into = section.get("into").unwrap_or(*entry);
    let mut table = Table {
        name: entry.key.into(),
        line: entry.line,
        into: TableName::parse(section.text("into").unwrap_or(entry.key)),
        parent,
        children: Vec::new(),
        order: evaluation_order(&fields, entry),
        key: field_list(key, &fields),
        id: None,
        parent_columns: parent_columns(only(is_child, section.get("parent_column")), parent.map(|id| &tables[id])),
        keep_absent: only(is_child, section.get("absent")).and_then(|_| section.either("absent", ["keep", "remove"]))
            == Some(true),
        group_by: field_list(only(!is_child, section.get("group_by")), &fields),
        independent: only(!is_child, section.get("independent")).and_then(|_| section.flag("independent"))
            == Some(true),
        once_per: only(!is_child, section.get("once_per")).iter().flat_map(Entry::texts).map(String::from).collect(),
        count: only(!is_child, section.get("count")).and_then(|entry| context.path(&entry, entry.text()?)),
        prune_scope: None,
        scorecard: scorecard.unwrap_or_default(),
        export: match section.get("export").map(|entry| (entry, entry.value.as_bool())) {
            Some((entry, None)) => Some(super::export::constants(entry.section(), context)),
            Some((_, Some(false))) => None,
            _ => Some(Vec::new()),
        },
        scope: TableScope::Written,
        pass: Pass::Data,
        has_relations: false,
        at,
        container,
        fields,
        mode,
        list_mode,
        when,
        rules,
    };
    table.once_per.iter().for_each(|heading| _ = context.names.intern(heading));
    table.id = id(section.get("id"), &table);
    table.prune_scope = prune_scope(only(!is_child, section.get("prune_scope")), &table);
    [&table.into.name].into_iter().chain(&table.into.schema).for_each(|name| check_name(&into, name));
    table.parent_columns.iter().for_each(|name| check_name(entry, name));
    if table.into.name.starts_with("impex_") {
        into.mistake("names that start with `impex_` are the engine's own", "choose another name");
    }
    table
}

fn at(section: &Section<'_>, is_child: bool, format: Option<Format>, context: &mut ReadContext) -> Option<Path> {
    let entry = match (is_child, format) {
        (false, Some(Format::Xml)) => {
            section.require("at", "give the records' path below the root, as in \"items/item\"")
        }
        _ => section.get("at"),
    }?;
    let path = context.path(&entry, entry.text()?)?;
    if !is_child && path.routes().is_none() {
        entry
            .mistake("a top-level `at` can only descend through elements", "remove `..`, `@`, functions and positions");
    }
    Some(path)
}

/// Passes on a key that only one kind of table may have.
fn only(allowed: bool, entry: Option<Entry<'_>>) -> Option<Entry<'_>> {
    if let Some(entry) = entry.filter(|_| !allowed) {
        let message = format!("`{}` does not apply to this table", entry.key);
        entry.mistake(message, "remove it, or check whether the table should have a `parent`");
    }
    entry.filter(|_| allowed)
}

fn check_name(entry: &Entry<'_>, name: &str) {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
        entry.mistake(format!("`{name}` cannot be a name in a database"), format!("use 1 to {MAX_NAME_BYTES} bytes"));
    }
}

pub(super) fn field_list(entry: Option<Entry<'_>>, fields: &[Field]) -> Vec<usize> {
    let Some(entry) = entry else { return Vec::new() };
    if entry.items().is_empty() {
        entry.mistake(format!("`{}` is empty", entry.key), "name at least one field");
    }
    let stored = || fields.iter().filter(|field| field.stored).map(|field| field.name.as_str());
    let mut list = Vec::new();
    for name in entry.texts() {
        match stored().position(|other| other == name) {
            Some(index) if list.contains(&index) => entry.mistake(format!("`{name}` is listed twice"), "remove one"),
            Some(index) => list.push(index),
            None => entry
                .mistake(format!("`{}` names `{name}`, which is no stored field", entry.key), suggest(name, stored())),
        }
    }
    list
}

/// By default, what the run and not the record decides: the key's parts that may be parameters, and the unit.
fn prune_scope(entry: Option<Entry<'_>>, table: &Table) -> Option<Vec<usize>> {
    let is_given = |&field: &usize| {
        let mut params = table.fields[field].specs().filter_map(|spec| spec.param.as_deref());
        if table.key.contains(&field) {
            params.next().is_some()
        } else {
            table.fields[field].spec.param.as_deref() == Some("unit")
        }
    };
    match entry.map(|entry| (entry.value.as_bool(), entry.items().is_empty())) {
        None | Some((Some(true), _)) => Some((0..table.stored_fields().len()).filter(is_given).collect()),
        Some((Some(false), _)) => None,
        Some((None, true)) => Some(Vec::new()),
        Some((None, false)) => Some(field_list(entry, &table.fields)),
    }
}

fn id(entry: Option<Entry<'_>>, table: &Table) -> Option<String> {
    let name = match entry.map(|entry| (entry, entry.value.as_bool())) {
        None | Some((_, Some(true))) => "id",
        Some((_, Some(false))) => return None,
        Some((entry, None)) => entry.text().inspect(|name| check_name(&entry, name))?,
    };
    // A record whose whole key is its id column brings its own identity.
    (table.key_columns() != [name]).then(|| name.into())
}

fn parent_columns(entry: Option<Entry<'_>>, parent: Option<&Table>) -> Vec<String> {
    let Some(parent) = parent else { return Vec::new() };
    let default = if parent.id.is_some() { vec![format!("{}_id", parent.name)] } else { parent.key_columns() };
    let Some(entry) = entry else { return default };
    let names = entry.texts();

    if names.len() != default.len() {
        let remedy = format!("give one name for each of: {}", parent.identity_columns().join(", "));
        entry.mistake("`parent_column` does not fit the parent's identity", remedy);
        return default;
    }
    names.into_iter().map(String::from).collect()
}

fn rule(entry: &Entry<'_>, reader: &mut SpecReader<'_, '_>) -> Option<Rule> {
    let section = entry.section()?;
    let level = section.get("level").and_then(|entry| entry.choice(&[Level::Reject, Level::Unmapped, Level::Warn]));
    let code = section
        .get("code")
        .and_then(|entry| entry.choice(&[Code::Rule, Code::Missing, Code::InvalidValue, Code::NotFound]));
    let message = section.text("message");
    let check = reader.expression(&section.require("check", "add an expression, as in check = \"price > 0\"")?)?;
    let message = message.map_or_else(|| format!("`{}` does not hold", check.text), String::from);
    Some(Rule { check, message, level: level.unwrap_or(Level::Reject), code: code.unwrap_or(Code::Rule) })
}

fn evaluation_order(fields: &[Field], table: &Entry<'_>) -> Vec<usize> {
    let reads = |field: usize| {
        fields[field].specs().filter_map(|spec: &ValueSpec| spec.expression.as_ref()).flat_map(|e| e.own_fields())
    };
    let mut order = Vec::new();
    let mut waiting: Vec<usize> = (0..fields.len()).collect();
    while let Some(ready) = waiting.iter().position(|&field| reads(field).all(|input| order.contains(&input))) {
        order.push(waiting.remove(ready));
    }
    if let Some(&first) = waiting.first() {
        let names: Vec<&str> = waiting.iter().map(|&field| fields[field].name.as_str()).collect();
        let at = table.on_line(fields[first].line);
        at.mistake(format!("these fields wait for each other: {}", names.join(", ")), "compute one from the file");
    }
    order
}
