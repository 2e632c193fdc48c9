//! Maps a kind of record onto a table that is there, by what its columns' names and constraints say.

use super::fields::{Field, TableDraft};
use super::key;
use super::names::{MIN_SIMILARITY, quoted, similarity, snake, toml_key};
use super::stats::RecordStats;
use crate::common::{DbResult, printable};
use crate::db::{Column, ColumnId, Connection, TableInfo};
use crate::descriptor::TableName;
use crate::model::Kind;

const CREATION_TIMES: [&str; 8] = [
    "created",
    "created_at",
    "created_on",
    "create_date",
    "creation_date",
    "date_created",
    "date_added",
    "inserted_at",
];
const CHANGE_TIMES: [&str; 8] = [
    "updated",
    "updated_at",
    "updated_on",
    "date_updated",
    "modified",
    "modified_at",
    "date_modified",
    "last_modified",
];
const DELETION_TIMES: [&str; 3] = ["deleted_at", "deleted_on", "discarded_at"];
const DELETION_FLAGS: [&str; 2] = ["deleted", "is_deleted"];
const TITLES: [&str; 2] = ["name", "title"];

pub struct ExistingTable {
    pub info: TableInfo,
    /// For each foreign key of one column, the table that it points at.
    targets: Vec<(ColumnId, TableInfo)>,
}

#[derive(Default)]
pub struct Mapping {
    pub key: Vec<String>,
    pub key_remark: &'static str,
    pub table_lines: Vec<String>,
    pub field_lines: Vec<String>,
    /// The paths that find no column.
    pub unmapped: Vec<String>,
    pub notices: Vec<String>,
}

/// The field that fills a column.
struct Source<'a> {
    field: Field<'a>,
    /// The column of a foreign key's target that it names.
    looked_up: Option<&'a Column>,
}

impl ExistingTable {
    /// None if there is no such table.
    pub fn read(connection: &mut dyn Connection, name: &TableName) -> DbResult<Option<Self>> {
        let Some(info) = connection.table_info(name)? else { return Ok(None) };
        let mut targets = Vec::new();
        for key in &info.foreign_keys {
            let (&[column], Some(target)) = (&*key.columns, connection.table_info(&key.target)?) else { continue };
            let pointed_at = key.target_columns.iter().flatten().filter_map(|name| target.column(name));
            // A lookup stores its target's primary key.
            if target.primary_key.len() == 1 && pointed_at.into_iter().all(|id| target.primary_key == [id]) {
                targets.push((column, target));
            }
        }
        Ok(Some(Self { info, targets }))
    }

    pub(super) fn map(&self, records: &RecordStats, has_rows: bool) -> Mapping {
        let TableDraft { mut fields, lists, .. } = TableDraft::new(&records.root, None, has_rows);
        let sources = self.take_sources(&mut fields);
        let unmapped = fields.iter().chain(&lists).map(|field| format!("{} ({})", field.path, field.stats.count));
        let mut mapping = Mapping { unmapped: unmapped.collect(), ..Mapping::default() };
        (mapping.key, mapping.key_remark) = self.key(records, &sources);
        let id = (0..sources.len()).find(|&column| self.is_id(column));
        let id_column = id.map(|id| &self.info.columns[id]);
        mapping.table_lines.push(format!("id = {}", id_column.map_or("false".into(), |id| quoted(&id.name))));
        if let Some(function) = id_column.filter(|id| !is_filled(id)).and_then(id_function) {
            mapping.table_lines.push(format!("new_id = \"{function}\"  # the database generates none"));
        }
        for (index, column) in self.info.columns.iter().enumerate() {
            let name = toml_key(&column.name);
            let line = match (&sources[index], self.without_file(column, &sources)) {
                _ if Some(index) == id || column.is_read_only => continue,
                (Some(source), _) => {
                    format!("{name} = {}{}", self.spec(index, source), source.field.stats.example_comment())
                }
                (None, Some(spec)) => format!("{name} = {spec}"),
                (None, None) => self.open_line(index, &mut mapping),
            };
            mapping.field_lines.extend(Some(line).filter(|line| !line.is_empty()));
        }
        mapping
    }

    /// A file's `ID` may number its lines, and would then overwrite unrelated rows. So an id takes no field.
    fn is_id(&self, id: ColumnId) -> bool {
        let column = &self.info.columns[id];
        self.info.primary_key == [id]
            && (is_filled(column) || id_function(column).is_some())
            && self.target(id).is_none()
    }

    fn target(&self, column: ColumnId) -> Option<&TableInfo> {
        self.targets.iter().find(|(own, _)| *own == column).map(|(_, target)| target)
    }

    /// The names that a field may have to fill a column, each with the column that it would look up.
    fn names(&self, id: ColumnId) -> Vec<(String, Option<&Column>)> {
        let name = snake(&self.info.columns[id].name);
        let Some(target) = self.target(id) else { return vec![(name, None)] };
        let stem = name.strip_suffix("_id").unwrap_or(&name);
        let mut names = vec![(stem.to_owned(), naming_column(target)), (name.clone(), None)];
        names.extend(target.columns.iter().map(|column| (format!("{stem}_{}", snake(&column.name)), Some(column))));
        names
    }

    /// Takes a field for each column that has one. The most similar names pair off first.
    fn take_sources<'a>(&'a self, fields: &mut Vec<Field<'a>>) -> Vec<Option<Source<'a>>> {
        let mut pairs = Vec::new();
        for id in (0..self.info.columns.len()).filter(|&id| !self.info.columns[id].is_read_only && !self.is_id(id)) {
            for (name, looked_up) in self.names(id) {
                pairs.extend(
                    fields.iter().map(|field| (similarity(&name, &field.name), id, field.name.clone(), looked_up)),
                );
            }
        }
        pairs.sort_by(|(a, ..), (b, ..)| b.total_cmp(a));
        let mut sources: Vec<_> = self.info.columns.iter().map(|_| None).collect();
        for (_, column, name, looked_up) in pairs.into_iter().take_while(|(score, ..)| *score >= MIN_SIMILARITY) {
            if let Some(field) =
                fields.iter().position(|field| field.name == name).filter(|_| sources[column].is_none())
            {
                sources[column] = Some(Source { field: fields.remove(field), looked_up });
            }
        }
        sources
    }

    fn key(&self, records: &RecordStats, sources: &[Option<Source<'_>>]) -> (Vec<String>, &'static str) {
        let names = |ids: &[ColumnId]| ids.iter().map(|&id| self.info.columns[id].name.clone()).collect();
        let is_given = |ids: &&[ColumnId]| !ids.is_empty() && ids.iter().all(|&id| sources[id].is_some());
        let mut unique: Vec<_> = self.info.indexes.iter().filter(|index| index.is_unique).collect();
        unique.sort_by_key(|index| index.is_partial);
        let mut own = [self.info.natural_key()].into_iter().chain(unique.iter().map(|index| &*index.columns));
        if let Some(ids) = own.find(is_given) {
            return (names(ids), "the table's own");
        }
        let fields: Vec<&Field<'_>> = sources.iter().flatten().map(|source| &source.field).collect();
        let guess = key::guess(&fields, records).map(|key| key.names).unwrap_or_default();
        let is_in_key = |id: &ColumnId| sources[*id].as_ref().is_some_and(|it| guess.contains(&it.field.name.as_str()));
        (names(&Vec::from_iter((0..sources.len()).filter(is_in_key))), "a guess: the file lacks the table's own")
    }

    fn spec(&self, id: ColumnId, Source { field, looked_up }: &Source<'_>) -> String {
        let column = &self.info.columns[id];
        let path = quoted(&field.path);
        match (self.target(id), looked_up) {
            (Some(target), Some(looked_up)) => self.lookup(id, target, looked_up, &path),
            _ if column.base_type.starts_with("json") && !column.base_type.ends_with(']') => {
                format!("{{ from = {path}, type = \"json\" }}")
            }
            _ if CREATION_TIMES.contains(&&*snake(&column.name)) => format!("{{ from = {path}, update = \"never\" }}"),
            _ => path,
        }
    }

    /// A row of the same table may come later in the file.
    fn lookup(&self, id: ColumnId, target: &TableInfo, column: &Column, path: &str) -> String {
        let key = if target.name == self.info.name && !self.info.columns[id].not_null { "ref" } else { "lookup" };
        format!("{{ {key} = {}, match = {{ {} = {path} }} }}", quoted(&target.name.to_string()), toml_key(&column.name))
    }

    /// What the application itself would put into a column.
    fn without_file(&self, column: &Column, sources: &[Option<Source<'_>>]) -> Option<String> {
        let name = &*snake(&column.name);
        let is_time = column.storage.is_none_or(|kind| matches!(kind, Kind::Timestamp | Kind::Text));
        let title = TITLES.iter().find(|title| self.info.column(title).is_some_and(|id| sources[id].is_some()));
        let title = title.and_then(|title| self.info.column(title)).map(|id| &self.info.columns[id].name);
        let never = |value: &str| format!("{{ value = {}, update = \"never\" }}", quoted(value));
        match title {
            _ if is_time && CREATION_TIMES.contains(&name) => Some("{ param = \"now\", update = \"never\" }".into()),
            _ if is_time && CHANGE_TIMES.contains(&name) => Some("{ param = \"now\", stamp = true }".into()),
            Some(title) if name == "slug" || (name == "handle" && column.not_null) => {
                Some(never(&format!("{title} | slug")))
            }
            _ if name == "uuid" && column.not_null && !is_filled(column) => Some(never("uuid()")),
            _ => None,
        }
    }

    /// The line to complete for a column that nothing fills. It is empty for one that is offered to `soft_delete`.
    fn open_line(&self, id: ColumnId, mapping: &mut Mapping) -> String {
        let column = &self.info.columns[id];
        let (name, plain_name) = (toml_key(&column.name), &*snake(&column.name));
        let values = match column.kind {
            _ if DELETION_TIMES.contains(&plain_name) => Some("deleted = \"params.now\""),
            Kind::Boolean | Kind::Integer if DELETION_FLAGS.contains(&plain_name) => {
                Some("deleted = true, live = false")
            }
            _ => None,
        };
        let is_required = column.not_null && !is_filled(column);
        if let Some(values) = values {
            let offer = format!("soft_delete = {{ column = {}, {values} }}", quoted(&column.name));
            mapping.table_lines.push(format!("# {offer}  # DELETE and --prune would then only mark a row"));
            if !is_required {
                return String::new();
            }
        }
        let spec = match self.target(id).and_then(|target| Some((target, naming_column(target)?))) {
            Some((target, column)) => self.lookup(id, target, column, "\"?\""),
            None => "\"?\"".into(),
        };
        if !is_required {
            return format!("# {}", printable(&format!("{name} = {spec}")));
        }
        let remedy = "complete its line with a path, or with { value = \"…\", update = \"never\" }";
        mapping.notices.push(format!("`{}` is required, and nothing in the file has its name; {remedy}", column.name));
        format!("# {}  # is NOT NULL, and nothing in the file has its name", printable(&format!("{name} = {spec}")))
    }
}

fn is_filled(column: &Column) -> bool {
    column.is_generated || column.default.is_some()
}

/// The expression that makes an id of this column's type.
fn id_function(column: &Column) -> Option<&'static str> {
    match (column.limits.max_length, column.name.eq_ignore_ascii_case("id")) {
        _ if column.base_type == "uuid" || column.type_name == "binary(16)" => Some("uuid()"),
        (Some(26), true) => Some("ulid()"),
        (Some(32 | 36), true) => Some("uuid()"),
        _ => None,
    }
}

/// The column by which a file would name a table's rows.
fn naming_column(table: &TableInfo) -> Option<&Column> {
    let is_unique = |id: &ColumnId| table.indexes.iter().any(|index| index.is_unique && index.columns == [*id]);
    let title = || TITLES.iter().find_map(|title| table.column(title));
    let texts =
        (0..table.columns.len()).filter(|id| table.columns[*id].kind == Kind::Text && table.primary_key != [*id]);
    let unique = texts.filter(is_unique).min_by_key(|&id| table.columns[id].name == "slug");
    let is_slug = unique.is_some_and(|id| table.columns[id].name == "slug");
    let id = if is_slug { title().or(unique) } else { unique.or_else(title) };
    id.or(table.primary_key.first().copied()).map(|id| &table.columns[id])
}
