//! Writes a draft as commented TOML.

use std::collections::BTreeSet;

use super::names::{LEAST_SIMILARITY, SYSTEM_COLUMNS, bare, quoted, similarity, snake, unique};
use super::records::is_step;
use super::stats::{NodeStats, Records};
use super::{Survey, key};
use crate::common::printable;
use crate::db::TableInfo;
use crate::model::Kind;

/// A path from a table's node, with a name for it and what was seen there.
struct Found<'s> {
    name: String,
    path: String,
    seen: &'s NodeStats,
}

#[derive(Default)]
struct Parts<'s> {
    fields: Vec<Found<'s>>,
    lists: Vec<Found<'s>>,
    /// The headings that several columns have.
    repeated: Vec<&'s str>,
}

struct Writer {
    lines: Vec<String>,
    tables: BTreeSet<String>,
    has_rows: bool,
}

pub(super) fn write(
    Survey { input, given, kinds, unread, sheets, faults }: &Survey,
    table: Option<&TableInfo>,
) -> String {
    let stem = input.name_with("");
    let (name, mut writer) = (
        snake(stem.split('.').next().unwrap_or_default()),
        Writer { lines: Vec::new(), tables: BTreeSet::new(), has_rows: input.format.has_rows() },
    );
    writer.comment(&format!("Drafted from {}. Keys and types are guesses from this one file: check them.", input.name));
    if let Some(line) = kinds[0].first_line.filter(|_| writer.has_rows) {
        writer.comment(&format!("The first record is in line {line}. The row above it is taken for the headings."));
    }
    if let Some((line, reason, count)) = faults {
        writer.comment(&format!("{count} records cannot be read, and would be rejected. Line {line}: {reason}."));
    }
    writer.lines.extend([format!("description = {}", quoted(&name)), String::new(), "[source]".into()]);
    let own = [
        Some(("format".to_owned(), input.format.to_string())),
        input.sheet.clone().map(|sheet| ("sheet".into(), sheet)),
    ];
    let source = given
        .iter()
        .cloned()
        .chain(own.into_iter().flatten().filter(|(key, _)| given.iter().all(|(other, _)| other != key)));
    writer.lines.extend(source.map(|(key, value)| format!("{key} = {}", quoted(&value))));
    writer.lines.extend(["", "[settings]", "DefaultImportMode = \"UPDATE\""].map(String::from));
    let mut others: Vec<String> = unread.0.iter().map(|(path, count)| format!("{path} ({count})")).collect();
    others.extend(sheets.iter().map(|sheet| format!("the sheet {sheet}")));
    match table {
        Some(db_table) => {
            others.extend(
                kinds[1..]
                    .iter()
                    .map(|kind| format!("{} ({})", kind.at.as_deref().unwrap_or_default(), kind.seen.count)),
            );
            others.extend(writer.existing(&kinds[0], db_table));
        }
        None => kinds.iter().for_each(|kind| {
            writer.records(
                kind,
                &kind.at.as_deref().and_then(|at| at.rsplit('/').find(|step| *step != "*")).map_or(name.clone(), snake),
            )
        }),
    }
    if !others.is_empty() {
        writer.lines.push(String::new());
        writer.comment("Also in the file, and not mapped:");
        others.iter().for_each(|other| writer.comment(&format!("  {other}")));
    }
    writer.lines.join("\n") + "\n"
}

impl Writer {
    fn comment(&mut self, text: &str) {
        self.lines.push(format!("# {}", printable(text)));
    }

    fn records(&mut self, kind: &Records, name: &str) {
        let (name, mut parts) =
            (unique(name.trim_start_matches("impex_"), &mut self.tables), self.parts(&kind.seen, None));
        let key = key::find(
            &parts.fields.iter().map(|field| (field.name.as_str(), field.seen)).collect::<Vec<_>>(),
            kind.seen.count,
            kind.sampled,
        );
        self.lines.extend([String::new(), format!("[table.{}]  # {} in the file", bare(&name), kind.seen.count)]);
        self.lines.extend(kind.at.iter().map(|at| format!("at = {}", quoted(at))));
        let (unseen, is_named) = (NodeStats::default(), kind.at.as_ref().is_some_and(|at| at.ends_with('*')));
        let remark = match u64::from(kind.sampled) {
            _ if is_named => "a guess: each record stands under a name of its own".into(),
            _ if key.is_none() => "a stopgap: no fields tell all records apart".into(),
            1 => "a weak guess: there is only one record".into(),
            sampled if sampled < kind.seen.count => format!("a guess: none of the first {sampled} records share it"),
            _ => "a guess: no two records share it".to_owned(),
        };
        let key = key.filter(|_| !is_named).unwrap_or_else(|| {
            let own = if is_named { "name" } else { "line" };
            let mut names = parts.fields.iter().map(|field| field.name.clone()).collect();
            parts.fields.insert(0, Found { name: unique(own, &mut names), path: format!("{own}()"), seen: &unseen });
            vec![0]
        });
        self.key(key.iter().map(|&field| &parts.fields[field].name), &remark);
        self.rest(&name, parts, &key);
    }

    fn key<'n>(&mut self, names: impl Iterator<Item = &'n String>, remark: &str) {
        self.lines
            .push(format!("key = [{}]  # {remark}", names.map(|name| quoted(name)).collect::<Vec<_>>().join(", ")));
    }

    fn rest(&mut self, table: &str, Parts { fields, lists, repeated }: Parts<'_>, key: &[usize]) {
        let mut names: BTreeSet<String> = fields.iter().map(|field| field.name.clone()).collect();
        if names.contains("id") {
            self.lines.push(format!(
                "id = \"{}\"  # the generated column, since the file has an id of its own",
                unique("row_id", &mut names)
            ));
        }
        self.lines.extend([String::new(), format!("[table.{}.fields]", bare(table))]);
        if fields.is_empty() {
            self.lines.push("position = { from = \"position()\", type = \"integer\" }".into());
        }
        for (position, Found { name, path, seen }) in fields.iter().enumerate() {
            let kind = Some(seen.kind()).filter(|kind| {
                *kind != Kind::Text
                    && !(matches!(kind, Kind::Integer | Kind::Decimal)
                        && (key.contains(&position) || key::is_code(name)))
            });
            let spec =
                kind.map_or_else(|| quoted(path), |kind| format!("{{ from = {}, type = \"{kind}\" }}", quoted(path)));
            self.lines.push(format!("{} = {spec}{}", bare(name), example(seen)));
        }
        repeated.iter().for_each(|heading| {
            self.comment(&format!(
                "Several columns are headed {heading}, and the first with a value counts. Rename the others."
            ))
        });
        for Found { name, path, seen } in lists {
            let name = unique(&format!("{table}_{name}"), &mut self.tables);
            self.lines.extend([
                String::new(),
                format!(
                    "[table.{}]  # {} in the file; without a key the list is replaced as a whole",
                    bare(&name),
                    seen.count
                ),
            ]);
            self.lines.extend([format!("parent = \"{table}\""), format!("at = {}", quoted(&path))]);
            self.rest(&name, self.parts(seen, Some(table)), &[]);
        }
    }

    /// Gives what finds no column.
    fn existing(&mut self, kind: &Records, db_table: &TableInfo) -> Vec<String> {
        let Parts { mut fields, lists, .. } = self.parts(&kind.seen, None);
        let is_id = |column: usize| {
            db_table.primary_key == [column]
                && (db_table.columns[column].is_generated || db_table.columns[column].default.is_some())
        };
        let mut mapped: Vec<Option<Found<'_>>> = db_table.columns.iter().map(|_| None).collect();
        let pairs = db_table
            .columns
            .iter()
            .enumerate()
            .filter(|(id, column)| !column.is_read_only && (!is_id(*id) || db_table.natural_key() == [*id]));
        let mut pairs: Vec<(f64, usize, String)> = pairs
            .flat_map(|(id, column)| {
                fields.iter().map(move |field| (similarity(&snake(&column.name), &field.name), id, field.name.clone()))
            })
            .collect();
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, column, name) in pairs.into_iter().take_while(|(score, ..)| *score >= LEAST_SIMILARITY) {
            if let Some(field) = fields.iter().position(|field| field.name == name).filter(|_| mapped[column].is_none())
            {
                mapped[column] = Some(fields.remove(field));
            }
        }
        let columns: Vec<usize> = (0..mapped.len()).filter(|&column| mapped[column].is_some()).collect();
        let guessed = || {
            let seen: Vec<_> = mapped.iter().flatten().map(|field| (field.name.as_str(), field.seen)).collect();
            key::find(&seen, kind.seen.count, kind.sampled)
                .unwrap_or_default()
                .into_iter()
                .map(|field| columns[field])
                .collect()
        };
        let is_usable =
            !db_table.natural_key().is_empty() && db_table.natural_key().iter().all(|column| columns.contains(column));
        let (key, remark): (Vec<usize>, _) = if is_usable {
            (db_table.natural_key().into(), "the table's own")
        } else {
            (guessed(), "a guess: the file lacks the table's own")
        };
        let name = snake(&db_table.name.name);
        self.lines.extend([
            String::new(),
            format!("[table.{}]  # {} in the file", bare(&name), kind.seen.count),
            format!("into = {}", quoted(&db_table.name.to_string())),
        ]);
        self.lines.extend(kind.at.iter().map(|at| format!("at = {}", quoted(at))));
        self.key(key.iter().map(|&column| &db_table.columns[column].name), remark);
        let id = (0..mapped.len()).find(|&column| is_id(column) && mapped[column].is_none());
        self.lines.extend([
            format!("id = {}", id.map_or("false".into(), |id| quoted(&db_table.columns[id].name))),
            String::new(),
        ]);
        self.lines
            .push(format!("[table.{}.fields]  # matched by name; each takes the type of its column", bare(&name)));
        for (_, (column, found)) in db_table
            .columns
            .iter()
            .zip(&mapped)
            .enumerate()
            .filter(|(own, (column, _))| Some(*own) != id && !column.is_read_only)
        {
            let name = bare(&column.name);
            match found {
                Some(Found { path, seen, .. }) => {
                    self.lines.push(format!("{name} = {}{}", quoted(path), example(seen)))
                }
                None if column.not_null && column.default.is_none() => {
                    self.comment(&format!("{name} = \"?\"  is NOT NULL, and nothing in the file has its name"))
                }
                None => self.comment(&format!("{name} = \"?\"")),
            }
        }
        fields.iter().chain(&lists).map(|found| format!("{} ({})", found.path, found.seen.count)).collect()
    }

    fn parts<'s>(&self, node: &'s NodeStats, parent: Option<&str>) -> Parts<'s> {
        let mut parts = Parts::default();
        self.gather(node, &[], &mut parts);
        let mut names =
            parent.iter().map(|parent| format!("{parent}_id")).chain(SYSTEM_COLUMNS.map(String::from)).collect();
        parts.fields.iter_mut().for_each(|field| field.name = unique(&field.name, &mut names));
        parts
    }

    /// What occurs once is a field, however deep it lies. What repeats is a list.
    fn gather<'s>(&self, node: &'s NodeStats, above: &[String], parts: &mut Parts<'s>) {
        let found = |steps: &[String], seen| Found { name: snake(&steps.join(" ")), path: steps.join("/"), seen };
        let has_elements = !node.is_mixed && node.children.iter().any(|child| !child.is_attribute);
        if node.filled > 0 || (node.children.is_empty() && !above.is_empty()) {
            let path = match (above.is_empty(), has_elements) {
                (_, true) => [above, &["text()".into()]].concat().join("/"),
                (true, false) => ".".into(),
                (false, false) => above.join("/"),
            };
            parts.fields.push(Found {
                path,
                name: snake(&if above.is_empty() { "value".into() } else { above.join(" ") }),
                seen: node,
            });
        }
        for child in
            node.children.iter().filter(|child| (child.is_attribute || !node.is_mixed) && !child.name.trim().is_empty())
        {
            let steps = [above, &[format!("{}{}", if child.is_attribute { "@" } else { "" }, child.name)]].concat();
            // A name that is no step of a path can only be reached from its own parent.
            let is_list = child.repeats
                || child.children.iter().any(|own| !is_step(&own.name))
                || (!is_step(&child.name) && !child.children.is_empty());
            parts.repeated.extend((is_list && self.has_rows).then_some(child.name.as_str()));
            if is_list && !self.has_rows {
                parts.lists.push(Found { name: snake(&child.name), ..found(&steps, child) })
            } else {
                self.gather(child, &steps, parts)
            }
        }
    }
}

fn example(seen: &NodeStats) -> String {
    match seen.filled {
        _ if seen.count == 0 => String::new(),
        0 => "  # always empty".into(),
        _ => format!("  # {}", printable(&seen.example)),
    }
}
