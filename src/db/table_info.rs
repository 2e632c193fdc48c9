//! A table as the database has it, or is about to have it.

use uuid::Uuid;
use uuid::fmt::Simple;

use super::collation::Collation;
use crate::descriptor::{ColumnDefault, TableName};
use crate::model::{ColumnLimits, Kind, Value, ValueFormat};

/// The unique index on the key of a table that impex made. Only such a table gains columns.
pub const KEY_INDEX_PREFIX: &str = "impex_key_";

const MAX_NAME_BYTES: usize = 63;

/// An index into [`TableInfo::columns`].
pub type ColumnId = usize;

/// Stands for [`TableInfo::row_version`] in a statement on rows.
pub const ROW_VERSION: ColumnId = ColumnId::MAX;
/// The same for [`TableInfo::row_position`].
pub const ROW_POSITION: ColumnId = ColumnId::MAX - 1;

#[derive(Clone, Debug, Default)]
pub struct TableInfo {
    pub name: TableName,
    pub columns: Vec<Column>,
    pub primary_key: Vec<ColumnId>,
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    pub incoming_foreign_keys: Vec<IncomingForeignKey>,
    pub has_triggers: bool,
    pub is_view: bool,
    /// Its storage engine, if that cannot roll back.
    pub engine_without_transactions: Option<String>,
    /// Whether a statement on it becomes another, so that an insert cannot tell its ids.
    pub is_rewritten: bool,
    /// PostgreSQL's COPY passes over rules, and is refused by views and under row-level security.
    pub refuses_copy: bool,
    /// Whether a denied insert, or update, is the fault of its rows: the user has the right, and rows have policies.
    pub polices_inserts: bool,
    pub polices_updates: bool,
    /// Whether a constraint says to replace or ignore a row, where others refuse it.
    pub resolves_conflicts: bool,
    /// A hidden column that changes whenever its row does. None where no other can write meanwhile.
    pub row_version: Option<Column>,
    /// A hidden column of whole numbers that rise with a row's place in the table's storage.
    pub row_position: Option<Column>,
    /// The names that another table's indexes have, such as those of one that once had this table's name.
    pub taken_index_names: Vec<String>,
    /// For a table that this run is to create.
    pub comment: String,
    /// Whether this run is to create it.
    pub is_new: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    pub type_name: String,
    /// What its values are read as.
    pub kind: Kind,
    /// What its type holds. None if it takes anything.
    pub storage: Option<Kind>,
    /// Its type without a length, to which a cast would cut in silence.
    pub base_type: String,
    pub limits: ColumnLimits,
    pub not_null: bool,
    /// As SQL.
    pub default: Option<String>,
    /// Whether it gets a value that only the database knows, as an id does.
    pub is_generated: bool,
    /// Whether each generated value is greater than the one before.
    pub counts_up: bool,
    /// Whether its generator takes no notice of the values that an insert gives.
    pub has_sequence: bool,
    pub is_read_only: bool,
    /// Whether it follows from other columns, so that not even an undo can write it.
    pub is_computed: bool,
    /// Whether the database gives it a new value whenever its row changes.
    pub changes_on_update: bool,
    pub collation: Collation,
    /// Where a value has to be given the collation before it is compared.
    pub collation_name: Option<String>,
    /// What stands for a hidden column that the table `t` does not have.
    pub expression: Option<String>,
    /// Whether only the database can read its type's texts, which it may respell or round, as those of a uuid.
    pub is_opaque: bool,
    /// For a column that this run is to add.
    pub comment: String,
    /// Whether this run is to add it.
    pub is_new: bool,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub name: String,
    /// Empty if it is on an expression.
    pub columns: Vec<ColumnId>,
    pub is_unique: bool,
    pub is_partial: bool,
}

#[derive(Clone, Debug)]
pub struct ForeignKey {
    /// Empty where the database keeps none.
    pub name: String,
    pub columns: Vec<ColumnId>,
    pub target: TableName,
    /// None stands for the target's primary key.
    pub target_columns: Option<Vec<String>>,
    /// Whether it is enforced, and the user can read every row that it looks at.
    pub is_verifiable: bool,
}

/// Another table's foreign key, by which the database deletes its rows or nulls those columns.
#[derive(Clone, Debug)]
pub struct IncomingForeignKey {
    pub referrer: TableName,
    pub columns: Vec<String>,
    pub target_columns: Vec<ColumnId>,
    pub cascades: bool,
}

impl TableInfo {
    pub fn new(name: TableName) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn column(&self, name: &str) -> Option<ColumnId> {
        let position = |same: fn(&str, &str) -> bool| self.columns.iter().position(|column| same(&column.name, name));
        position(|a, b| a == b).or_else(|| position(str::eq_ignore_ascii_case))
    }

    /// The columns that people know a row by, as far as the database tells.
    pub fn natural_key(&self) -> &[ColumnId] {
        let is_natural = |index: &&Index| {
            let is_own = |&column: &ColumnId| !self.columns[column].is_generated;
            index.is_unique && !index.is_partial && index.columns.iter().any(is_own)
        };
        self.key_index()
            .or_else(|| self.indexes.iter().find(is_natural))
            .map_or(&self.primary_key, |index| &index.columns)
    }

    /// The columns that an insert can give.
    pub fn writable(&self) -> Vec<ColumnId> {
        (0..self.columns.len()).filter(|&column| !self.columns[column].is_computed).collect()
    }

    pub(super) fn pick(&self, columns: &[ColumnId]) -> Vec<&Column> {
        let find = |&id: &ColumnId| match (id, &self.row_version, &self.row_position) {
            (ROW_VERSION, Some(hidden), _) | (ROW_POSITION, _, Some(hidden)) => hidden,
            _ => &self.columns[id],
        };
        columns.iter().map(find).collect()
    }

    pub(super) fn index_name(&self, prefix: &str, columns: &[ColumnId]) -> String {
        let columns: String = columns.iter().flat_map(|&column| [":", &self.columns[column].name]).collect();
        let first = format!("{prefix}{}{columns}", self.name);
        let numbered = (2..).map(|number| format!("{first}#{number}"));
        let mut names = std::iter::once(first.clone()).chain(numbered).map(shorten);
        names
            .find(|name| !self.taken_index_names.iter().any(|taken| taken.eq_ignore_ascii_case(name)))
            .unwrap_or_default()
    }

    /// Whether impex made it, and so knows that its ids are never reused and its values are spelled one way.
    pub fn is_own(&self) -> bool {
        self.key_index().is_some()
    }

    pub fn key_index(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.name.starts_with(KEY_INDEX_PREFIX))
    }
}

/// A long name ends in a hash, since a database may cut it in silence.
fn shorten(name: String) -> String {
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    let hash = xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u32;
    format!("{}{hash:08x}", &name[..name.floor_char_boundary(MAX_NAME_BYTES - 8)])
}

impl Column {
    /// `storage` tells what a type holds, by its name without arguments. Lengths and precisions hold on any database.
    pub(super) fn new(name: &str, type_name: &str, storage: fn(&str) -> (Option<Kind>, ColumnLimits)) -> Self {
        let lower = type_name.to_ascii_lowercase();
        let (start, rest) = lower.split_once('(').unwrap_or((&lower, ")"));
        let (arguments, end) = rest.split_once(')').unwrap_or_default();
        let arguments: Vec<i32> = arguments.split(',').map_while(|number| number.trim().parse().ok()).collect();
        let base_type = format!("{}{end}", start.trim_end());
        let (storage, mut limits) = storage(&base_type);
        match (storage, arguments.as_slice()) {
            (Some(Kind::Text), &[length]) if base_type.contains("char") && !base_type.ends_with("[]") => {
                limits.max_length = length.try_into().ok()
            }
            (Some(Kind::Decimal), &[digits, ref rest @ ..]) => {
                let scale = rest.first().copied().unwrap_or(0);
                limits.scale = Some(scale);
                limits.whole_digits = Some(digits.saturating_sub(scale).try_into().unwrap_or(0));
            }
            (Some(Kind::Timestamp), &[digits]) => limits.second_digits = digits.try_into().ok(),
            _ => {}
        }
        let kind = storage.unwrap_or(Kind::Text);
        Self { name: name.into(), type_name: type_name.into(), kind, storage, base_type, limits, ..Self::default() }
    }

    /// Whether the database takes no two values for equal that impex tells apart.
    pub fn compares_exactly(&self) -> bool {
        let is_plain_text = ["text", "longtext", "varchar", "character varying"].contains(&&*self.base_type);
        !self.collation.is_loose() && self.storage == Some(self.kind) && (self.kind != Kind::Text || is_plain_text)
    }

    /// Whether a later row has a greater one. A whole number from a view or a trigger is taken to count up.
    pub fn is_ordered_id(&self) -> bool {
        let is_counter = self.default.as_ref().is_none_or(|default| default.starts_with("nextval("));
        self.counts_up || (self.kind == Kind::Integer && is_counter && !self.has_sequence)
    }

    /// Whether it is an array, whose values impex has as JSON.
    pub fn is_json_array(&self) -> bool {
        self.kind == Kind::Json && self.base_type.ends_with("[]")
    }

    /// Whether a UUID fits only without its hyphens.
    pub fn holds_bare_uuids(&self) -> bool {
        self.limits.max_length == Some(Simple::LENGTH)
    }

    /// Spells a UUID so that it fits. Any other value stays.
    pub fn fit_uuid(&self, value: Value) -> Value {
        match Uuid::try_parse(&value.to_text()) {
            Ok(uuid) if self.holds_bare_uuids() => uuid.simple().to_string().as_str().into(),
            _ => value,
        }
    }

    /// Reads a value as [`Self::kind`], however it was stored or spelled.
    pub fn typed(&self, value: &Value) -> Value {
        if value.is_null() { Value::Null } else { self.kind.read_stored(&value.to_text()) }
    }

    /// What an insert that leaves the column out would put there.
    pub fn default_value(&self) -> ColumnDefault {
        let Some(sql) = self.default.as_deref() else {
            return if self.is_generated { ColumnDefault::Computed } else { ColumnDefault::Constant(Value::Null) };
        };
        if self.is_json_array() {
            let is_empty = sql.starts_with("'{}'") || sql.starts_with("ARRAY[]");
            return if is_empty { ColumnDefault::Constant(Value::Json("[]".into())) } else { ColumnDefault::Computed };
        }
        let is_type = |cast: &str| cast.chars().all(|c| c.is_alphanumeric() || " _.\"[]".contains(c));
        let literal = sql.rsplit_once("::").filter(|(_, cast)| is_type(cast)).map_or(sql, |(literal, _)| literal);
        let quoted = literal.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        let text = match quoted.filter(|inner| !inner.replace("''", "").contains('\'')) {
            Some(inner) => inner.replace("''", "'"),
            None if literal.eq_ignore_ascii_case("null") => return ColumnDefault::Constant(Value::Null),
            None if self.kind == Kind::Text => return ColumnDefault::Computed,
            None => literal.into(),
        };
        self.kind.parse(&text, &ValueFormat::default()).map_or(ColumnDefault::Computed, ColumnDefault::Constant)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_is_a_constant_only_where_that_is_sure() {
        let cases = [
            ("text", "'it''s'::text", Some("it's")),
            ("text[]", "'{}'::text[]", Some("{}")),
            ("text", "'a' || 'b'", None),
            ("text", "CURRENT_DATE", None),
            ("integer", "'-1'::integer", Some("-1")),
            ("integer", "nextval('s'::regclass)", None),
            ("boolean", "TRUE", Some("true")),
            ("date", "NULL", Some("")),
        ];
        for (type_name, sql, expected) in cases {
            let column = Column {
                default: Some(sql.into()),
                ..crate::db::Address::parse("postgres://").unwrap().backend.column("c", type_name)
            };
            let found = if let ColumnDefault::Constant(value) = column.default_value() {
                Some(value.to_string())
            } else {
                None
            };
            assert_eq!(found.as_deref(), expected, "{sql}");
        }
    }
}
