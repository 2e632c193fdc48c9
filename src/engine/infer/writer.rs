//! Writes a draft as commented TOML.

use std::collections::BTreeSet;

use super::existing::{ExistingTable, Mapping};
use super::fields::{Field, TableDraft};
use super::key;
use super::names::{quoted, snake, toml_key, unique};
use super::profile::{FileProfile, Unreadable};
use super::stats::{NodeStats, RecordStats};
use crate::common::printable;
use crate::descriptor::Pipeline;
use crate::descriptor::SourceOptions;
use crate::model::Kind;

const DEFAULT_MODE: &str = "\n[settings]\nDefaultImportMode = \"UPDATE\"";

struct Writer {
    text: String,
    table_names: BTreeSet<String>,
    has_rows: bool,
}

/// For a file that a pipeline reads already.
pub fn write_extension(file: &str, base: &Pipeline, given: &[(String, String)]) -> String {
    let pipeline = &base.name;
    let mut writer = Writer { text: String::new(), table_names: BTreeSet::new(), has_rows: false };
    writer.comment(&format!("Drafted from {file}. Add here what is to differ from the pipeline {pipeline}."));
    writer.line(&format!("extends = {}", quoted(pipeline)));
    if !given.is_empty() {
        writer.line("\n[source]");
        writer.given_source(given);
    }
    if !base.settings.iter().any(|entry| entry.key.ends_with("DefaultImportMode")) {
        writer.line(DEFAULT_MODE);
    }
    writer.text
}

/// Gives the text, and what it has to say of an existing table.
pub fn write(profile: &FileProfile, table: Option<&ExistingTable>) -> (String, Vec<String>) {
    let FileProfile { input, kinds, unread, notices, unreadable, source } = profile;
    let name = snake(input.name_with("").split('.').next().unwrap_or_default());
    let mut writer = Writer { text: String::new(), table_names: BTreeSet::new(), has_rows: input.format.has_rows() };
    writer.comment(&format!("Drafted from {}. Keys and types are guesses from this one file: check them.", input.name));
    if let Some(sheet) = &input.sheet {
        writer.comment(&format!("The records are those of the sheet {sheet}."));
    }
    for notice in notices {
        writer.comment(&format!("Note: {notice}."));
    }
    let has_headings = writer.has_rows && source.iter().all(|(key, _)| key != "headings");
    if let Some(line) = kinds[0].first_line.filter(|_| has_headings) {
        writer.comment(&format!("The first record is in line {line}. The row above it is taken for the headings."));
    }
    if let Some(Unreadable { count, line, reason }) = unreadable {
        writer.comment(&format!("{count} records cannot be read, and would be rejected. Line {line}: {reason}."));
    }
    writer.line(&format!("description = {}\n\n[source]", quoted(&name)));
    writer.source(profile);
    writer.line(DEFAULT_MODE);
    let mut unmapped: Vec<String> = unread.0.iter().map(|(path, count)| format!("{path} ({count})")).collect();
    let mut about_table = Vec::new();
    if let Some(table) = table {
        for RecordStats { at, root, .. } in &kinds[1..] {
            unmapped.push(format!("{} ({})", at.as_deref().unwrap_or_default(), root.count));
        }
        let mut mapping = table.map(&kinds[0], writer.has_rows);
        writer.existing_table(&kinds[0], table, &mapping);
        unmapped.append(&mut mapping.unmapped);
        about_table = mapping.notices;
    } else {
        for kind in kinds {
            let last_step = kind.at.as_deref().and_then(|at| at.rsplit('/').find(|step| *step != "*"));
            writer.new_table(kind, &last_step.map_or(name.clone(), snake));
        }
    }
    if !unmapped.is_empty() {
        writer.line("\n# Also in the file, and not mapped:");
    }
    for path in unmapped {
        writer.comment(&format!("  {path}"));
    }
    (writer.text, about_table)
}

impl Writer {
    fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }

    fn comment(&mut self, text: &str) {
        self.line(&format!("# {}", printable(text)));
    }

    fn source(&mut self, FileProfile { input, kinds, source, .. }: &FileProfile) {
        let is_given = |key: &str| source.iter().any(|(given, _)| given == key);
        self.line(&format!("format = {}", quoted(input.format.into())));
        self.given_source(source);
        let columns = kinds[0].root.children.iter().filter(|_| self.has_rows);
        let numbers: Vec<&NodeStats> = columns.filter(|it| it.kind(&snake(&it.name), true) == Kind::Decimal).collect();
        let has_points = numbers.iter().any(|column| column.written.has_decimal_point);
        let has_commas = numbers.iter().any(|column| column.written.has_decimal_comma);
        if has_commas && !has_points && !is_given("decimal") {
            self.line("decimal = \",\"  # a guess: the numbers have decimal commas, so 1.250 is 1250");
        }
    }

    fn given_source(&mut self, given: &[(String, String)]) {
        let mut values = toml::Table::new();
        for (key, text) in given.iter().filter(|(key, _)| key != "format") {
            match (values.get_mut(key), SourceOptions::to_toml(key, text)) {
                (Some(toml::Value::Table(pairs)), toml::Value::Table(more)) => pairs.extend(more),
                (_, value) => _ = values.insert(key.clone(), value),
            }
        }
        for (key, value) in values {
            self.line(&format!("{key} = {value}"));
        }
    }

    fn at_and_key(&mut self, records: &RecordStats, key: &[&str], remark: &str) {
        if let Some(at) = &records.at {
            self.line(&format!("at = {}", quoted(at)));
        }
        let names: Vec<String> = key.iter().map(|name| quoted(name)).collect();
        self.line(&format!("key = [{}]  # {remark}", names.join(", ")));
    }

    fn existing_table(&mut self, records: &RecordStats, table: &ExistingTable, mapping: &Mapping) {
        let name = toml_key(&snake(&table.info.name.name));
        self.line(&format!("\n[table.{name}]  # {} in the file", records.root.count));
        self.line(&format!("into = {}", quoted(&table.info.name.to_string())));
        self.at_and_key(records, &Vec::from_iter(mapping.key.iter().map(String::as_str)), mapping.key_remark);
        mapping.table_lines.iter().for_each(|line| self.line(line));
        self.line(&format!("\n[table.{name}.fields]  # matched by name; each takes the type of its column"));
        mapping.field_lines.iter().for_each(|line| self.line(line));
    }

    fn new_table(&mut self, records: &RecordStats, name: &str) {
        let name = unique(name.trim_start_matches("impex_"), &mut self.table_names);
        let no_stats = NodeStats::default();
        let mut table = TableDraft::new(&records.root, None, self.has_rows);
        let key = key::guess(&Vec::from_iter(&table.fields), records);
        let repeats = key.as_ref().map_or(0, |key| key.repeats);
        let is_named = records.at.as_ref().is_some_and(|at| at.ends_with('*'));
        let remark = match u64::from(records.sampled) {
            _ if is_named => "a guess: each record stands under a name of its own",
            _ if key.is_none() && records.shares_lines => "a stopgap: all fields, so equal records count as one",
            _ if key.is_none() => "a stopgap: no fields tell all records apart",
            _ if repeats > 0 => &format!("a guess by its name: {repeats} records repeat it, and the last one counts"),
            1 => "a weak guess: there is only one record",
            sampled if sampled < records.root.count => {
                &format!("a guess: none of the first {sampled} records share it")
            }
            _ => "a guess: no two records share it",
        };
        let key = if let Some(key) = key.filter(|_| !is_named) {
            key.names
        } else if records.shares_lines && !is_named && !table.fields.is_empty() {
            table.fields.iter().map(|field| field.name.as_str()).collect()
        } else {
            let function = if is_named { "name" } else { "line" };
            let name = unique(function, &mut table.fields.iter().map(|field| field.name.clone()).collect());
            table.fields.insert(0, Field { name, path: format!("{function}()"), stats: &no_stats });
            vec![table.fields[0].name.as_str()]
        };
        self.line(&format!("\n[table.{}]  # {} in the file", toml_key(&name), records.root.count));
        self.at_and_key(records, &key, remark);
        self.fields_and_lists(&name, &table, &key);
    }

    fn fields_and_lists(&mut self, table: &str, draft: &TableDraft<'_>, key: &[&str]) {
        let mut names: BTreeSet<String> = draft.fields.iter().map(|field| field.name.clone()).collect();
        if names.contains("id") {
            let id = unique("row_id", &mut names);
            self.line(&format!("id = \"{id}\"  # the generated column, since the file has an id of its own"));
        }
        self.line(&format!("\n[table.{}.fields]", toml_key(table)));
        if draft.fields.is_empty() {
            self.line("position = { from = \"position()\", type = \"integer\" }");
        }
        for Field { name, path, stats } in &draft.fields {
            let (spec, remark) = match stats.kind(name, self.has_rows) {
                Kind::Text => (quoted(path), ""),
                Kind::Integer | Kind::Decimal if key.contains(&name.as_str()) => (quoted(path), ""),
                kind => {
                    let is_whole = kind == Kind::Decimal && stats.exact_kind() == Kind::Integer;
                    let remark = if is_whole { "; a guess: all are whole, but need not stay so" } else { "" };
                    (format!("{{ from = {}, type = \"{kind}\" }}", quoted(path)), remark)
                }
            };
            self.line(&format!("{} = {spec}{}{remark}", toml_key(name), stats.example_comment()));
        }
        for heading in &draft.repeated_headings {
            let advice = "and the first with a value counts. Rename the others.";
            self.comment(&format!("Several columns are headed {heading}, {advice}"));
        }
        for Field { name, path, stats } in &draft.lists {
            let name = unique(&format!("{table}_{name}"), &mut self.table_names);
            let remark = "without a key the list is replaced as a whole";
            self.line(&format!("\n[table.{}]  # {} in the file; {remark}", toml_key(&name), stats.count));
            self.line(&format!("parent = \"{table}\"\nat = {}", quoted(path)));
            self.fields_and_lists(&name, &TableDraft::new(stats, Some(table), self.has_rows), &[]);
        }
    }
}
