//! Reads the `[table.NAME]` sections.

use super::context::ReadContext;
use super::document::{Entry, Section};
use super::field::field_list;
use super::params::UNIT;
use super::scope::Scope;
use super::spec::SpecReader;
use super::{
    Constants, Field, Format, IfNew, Pass, Rule, ScorecardSpec, SoftDelete, Table, TableId, TableName, TableScope,
    UpdatePolicy, export,
};
use crate::common::suggest;
use crate::model::expression::Expression;
use crate::model::path::Path;
use crate::model::{Code, Level};

pub(super) const ADD_A_TABLE: &str = "add a [table.NAME] with a `key` and `fields`";
/// PostgreSQL truncates longer names in silence.
const MAX_NAME_BYTES: usize = 63;

/// Reads the tables, parents first.
pub(super) fn read_all(entry: &Entry<'_>, format: Option<Format>, context: &mut ReadContext) -> Vec<Table> {
    let Some(sections) = entry.section() else { return Vec::new() };
    let entries = sections.entries();
    if entries.is_empty() {
        sections.require("NAME", ADD_A_TABLE);
    }
    let names: Vec<&str> = entries.iter().map(|entry| entry.key).collect();
    let mut waiting: Vec<_> = entries.iter().filter_map(|entry| Some((entry, entry.section()?))).collect();
    let reads_document = |section: &Section<'_>| section.get("parent").is_none() && section.get("at").is_some();
    context.may_be_rows &= format.is_some() || !waiting.iter().any(|(_, section)| reads_document(section));
    let mut tables: Vec<Table> = Vec::new();
    while !waiting.is_empty() {
        let parents = || waiting.iter().map(|(_, section)| section.text("parent"));
        let ready = parents().position(|parent| parent.is_none_or(|name| find(&tables, name).is_some()));
        let orphan = || parents().position(|parent| parent.is_some_and(|name| !names.contains(&name)));
        let (entry, section) = waiting.remove(ready.or_else(orphan).unwrap_or(0));
        let parent = section.get("parent").and_then(|entry| parent(&entry, &tables, &names));
        let table = read(entry, &section, parent, format, &mut tables, context);
        if let Some(parent) = parent {
            let id = tables.len();
            tables[parent].children.push(id);
        }
        tables.push(table);
    }
    tables
}

fn find(tables: &[Table], name: &str) -> Option<TableId> {
    tables.iter().position(|table| table.name == name)
}

/// `names` has all tables, whether they have been read or not.
fn parent(entry: &Entry<'_>, tables: &[Table], names: &[&str]) -> Option<TableId> {
    let name = entry.text()?;
    let parent = find(tables, name);
    if !names.contains(&name) {
        entry.report(format!("there is no table `{name}`"), suggest(name, names.iter().copied()));
    } else if parent.is_none() {
        entry.report("the parents form a ring", "leave one without `parent`");
    }
    parent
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
    let child_key = |key| get_if(is_child, section, key);
    let root_key = |key| get_if(!is_child, section, key);
    let at = at(section, is_child, format, context);
    let container = at.as_ref().and_then(Path::container);
    let declared = section.require("fields", "add them, as in fields = { sku = \"@sku\" }");
    let mut declared = declared.and_then(|fields| fields.entries()).unwrap_or_default();
    let is_stored = |field: &Entry<'_>| field.peek("store").and_then(|store| store.as_bool()) != Some(false);
    declared.sort_by_key(|field| !is_stored(field));
    for field in &declared {
        check_name(field, field.key);
    }

    let (stored, unstored) = declared.split_at(declared.partition_point(is_stored));
    let generated @ [new_id, soft_delete] = ["new_id", "soft_delete"].map(|key| section.get(key));
    let unnamed: Vec<Entry<'_>> = generated.iter().flatten().map(|entry| entry.named("")).collect();
    let scope = Scope::new(&[stored, &unnamed, unstored].concat(), parent, tables);
    let mut reader = SpecReader { scope, at: at.as_ref(), context };
    let mut fields: Vec<Field> = stored.iter().map(|entry| reader.field(entry)).collect();
    let id = id_column(section.get("id"));
    let new_id = new_id.map(|entry| {
        fields.push(Field::of_new_id(&entry, id.unwrap_or_default(), &mut reader));
        fields.len() - 1
    });
    let soft_delete = soft_delete.map(|entry| {
        let (soft_delete, field) = SoftDelete::read(&entry, fields.len(), &mut reader);
        check_name(&entry, &field.name);
        fields.push(field);
        soft_delete
    });
    fields.extend(unstored.iter().map(|entry| reader.field(entry)));
    let mode = section.get("mode").map(|entry| reader.mode(&entry));
    let when = section.get("when").and_then(|entry| reader.expression(&entry));
    let rules = section.items("rules").iter().filter_map(|entry| rule(entry, &mut reader)).collect();
    let scorecard = ScorecardSpec::read(&section.section("scorecard"), &fields, &mut reader);
    let stored_columns = reader.scope.finish(&mut fields);

    // A list's mode stands outside its rows, so it sees only the ancestors' fields.
    let mut reader = SpecReader { scope: Scope::new(&[], parent, tables), at: None, context };
    let mut list_mode = child_key("list_mode").map(|entry| reader.mode(&entry));
    if let (Some(spec), Some(container)) = (&mut list_mode, &container) {
        for path in &mut spec.paths {
            path.also_from_container(container);
        }
    }

    let remedy = "name the fields that identify a record, as in key = [\"sku\"]";
    let key = if is_child { section.get("key") } else { section.require("key", remedy) };
    let mut table = Table {
        name: entry.key.into(),
        line: entry.line,
        description: section.text("description").unwrap_or_default().into(),
        into: table_name(entry, section),
        parent,
        children: Vec::new(),
        order: evaluation_order(&fields, entry),
        key: field_list(key, &fields),
        id: None,
        new_id,
        if_new: section.keyword("if_new").unwrap_or(IfNew::Insert),
        soft_delete,
        protected_fields: protected_fields(&fields),
        stored_columns,
        has_ordered_ids: true,
        parent_columns: parent_columns(child_key("parent_column"), parent.map(|id| &tables[id])),
        keep_absent: child_key("absent").and_then(|entry| entry.one_of(&["keep", "remove"])) == Some("keep"),
        group_by: field_list(root_key("group_by"), &fields),
        independent: root_key("independent").and_then(|entry| entry.flag()) == Some(true),
        once_per: root_key("once_per").iter().flat_map(Entry::strings).collect(),
        count: root_key("count").and_then(|entry| context.path(&entry, entry.text()?)),
        prune_scope: None,
        scorecard,
        export: export_constants(section.get("export"), context),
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
    // A record whose whole key is its id column brings its own identity.
    table.id = id.filter(|&id| table.key_columns() != [id]).map(String::from);
    table.prune_scope = prune_scope(root_key("prune_scope"), &table);
    for heading in &table.once_per {
        context.names.intern(heading);
    }
    for column in &table.parent_columns {
        check_name(entry, column);
    }
    table
}

fn at(section: &Section<'_>, is_child: bool, format: Option<Format>, context: &mut ReadContext) -> Option<Path> {
    let is_required = !is_child && format == Some(Format::Xml);
    let remedy = "give the records' path below the root, as in \"items/item\"";
    let entry = if is_required { section.require("at", remedy)? } else { section.get("at")? };
    let path = context.path(&entry, entry.text()?)?;
    if !is_child && path.routes().is_none() {
        let remedy = "remove `..`, `@`, functions and positions";
        entry.report("a top-level `at` can only descend through elements", remedy);
    }
    Some(path)
}

/// Gets a key that only one kind of table may have.
fn get_if<'a>(is_allowed: bool, section: &Section<'a>, key: &'static str) -> Option<Entry<'a>> {
    let entry = section.get(key)?;
    if !is_allowed {
        let remedy = "remove it, or check whether the table should have a `parent`";
        entry.report(format!("`{key}` does not apply to this table"), remedy);
    }
    is_allowed.then_some(entry)
}

fn table_name(table: &Entry<'_>, section: &Section<'_>) -> TableName {
    let entry = section.get("into").unwrap_or(*table);
    let into = TableName::parse(section.text("into").unwrap_or(table.key));
    for name in into.schema.iter().chain([&into.name]) {
        check_name(&entry, name);
    }
    if into.name.starts_with("impex_") {
        entry.report("names that start with `impex_` are the engine's own", "choose another name");
    }
    into
}

fn check_name(entry: &Entry<'_>, name: &str) {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
        entry.report(format!("`{name}` cannot be a name in a database"), format!("use 1 to {MAX_NAME_BYTES} bytes"));
    }
}

fn export_constants(entry: Option<Entry<'_>>, context: &mut ReadContext) -> Option<Constants> {
    let Some(entry) = entry else { return Some(Vec::new()) };
    match entry.value.as_bool() {
        Some(is_exported) => is_exported.then(Vec::new),
        None => Some(export::constants(&entry.entries().unwrap_or_default(), context)),
    }
}

/// By default, what the run and not the record decides: the key's parts that may be parameters, and the unit.
fn prune_scope(entry: Option<Entry<'_>>, table: &Table) -> Option<Vec<usize>> {
    let is_set_by_run = |index: &usize| {
        let field = &table.fields[*index];
        let is_computed = table.is_constant(&field.spec) && table.reads(&field.spec, &|_| true);
        let is_key_param = table.key.contains(index) && (is_computed || field.specs().any(|spec| spec.param.is_some()));
        is_key_param || field.spec.param.as_deref() == Some(UNIT)
    };
    let mut default: Vec<usize> = (0..table.stored_fields().len()).filter(is_set_by_run).collect();
    let named_unit = table.unit_field().filter(|_| !table.is_of_one_unit());
    // Within a scope of the whole key, as that of a table of links would be, the files name every record.
    if table.key.iter().all(|field| default.contains(field)) {
        default.retain(|&field| !table.fields[field].is_from_file() || Some(field) == named_unit);
    }
    match entry.map_or(Some(true), |entry| entry.value.as_bool()) {
        Some(true) => Some(default),
        Some(false) => None,
        // An empty list is allowed here: the scope is the whole table.
        None => Some(field_list(entry.filter(|entry| !entry.items().is_empty()), &table.fields)),
    }
}

fn protected_fields(fields: &[Field]) -> Vec<usize> {
    let is_protected =
        |field: &Field| field.merges || (field.update != UpdatePolicy::Always && !field.is_insert_only());
    (0..fields.len()).filter(|&index| fields[index].stored && is_protected(&fields[index])).collect()
}

fn id_column(entry: Option<Entry<'_>>) -> Option<&str> {
    let mut name = "id";
    if let Some(entry) = entry {
        match entry.value.as_bool() {
            Some(true) => {}
            Some(false) => return None,
            None => name = entry.text()?,
        }
        check_name(&entry, name);
    }
    Some(name)
}

fn parent_columns(entry: Option<Entry<'_>>, parent: Option<&Table>) -> Vec<String> {
    let Some(parent) = parent else { return Vec::new() };
    let default = if parent.id.is_some() { vec![format!("{}_id", parent.name)] } else { parent.key_columns() };
    let Some(entry) = entry else { return default };
    let names = entry.strings();
    if names.len() != default.len() {
        let remedy = format!("give one name for each of: {}", parent.identity_columns().join(", "));
        entry.report("`parent_column` does not fit the parent's identity", remedy);
        return default;
    }
    names
}

fn rule(entry: &Entry<'_>, reader: &mut SpecReader<'_>) -> Option<Rule> {
    let section = entry.section()?;
    let level = section.keyword_among("level", Rule::LEVELS).unwrap_or(Level::Reject);
    let code = section.keyword_among("code", Rule::CODES).unwrap_or(Code::Rule);
    let message = section.text("message");
    let check = reader.rule(&section.require("check", "add an expression, as in check = \"price > 0\"")?)?;
    Some(Rule { message: Rule::message_or_default(message, &check), check, level, code })
}

fn evaluation_order(fields: &[Field], table: &Entry<'_>) -> Vec<usize> {
    let inputs = |field: usize| fields[field].expressions().flat_map(Expression::own_fields);
    let mut order = Vec::new();
    let mut waiting: Vec<usize> = (0..fields.len()).collect();
    while let Some(ready) = waiting.iter().position(|&field| inputs(field).all(|input| order.contains(&input))) {
        order.push(waiting.remove(ready));
    }
    if let Some(&first) = waiting.first() {
        let names: Vec<&str> = waiting.iter().map(|&field| fields[field].name.as_str()).collect();
        let message = format!("these fields wait for each other: {}", names.join(", "));
        table.on_line(fields[first].line).report(message, "compute one from the file");
    }
    order
}
