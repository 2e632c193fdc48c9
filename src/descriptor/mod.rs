//! Descriptors: TOML in, a checked [`Pipeline`] out, or all diagnostics at once.
//!
//! Only what needs no database is checked here; [`crate::db`] checks the rest.

mod catalog;
mod check;
mod context;
mod document;
mod export;
mod field;
mod json_schema;
mod locks;
mod only;
mod params;
mod read;
mod resolve;
mod scope;
mod scorecard;
mod service;
mod source;
mod table;
mod unit;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use crate::model::expression::Expression;
use crate::model::path::Path;
use crate::model::tree::Names;
use crate::model::{Code, ColumnLimits, Kind, Level, Value};

pub use catalog::{Catalog, Descriptor, can_resume, sample};
pub use export::{Constants, ExportOptions, FieldExport};
pub use json_schema::json_schema;
pub use locks::Locks;
pub use params::Param;
pub use scorecard::{Counter, ScorecardSpec};
pub use service::{DEFAULT_PRIORITY, EntryOptions, ExtensionRef, HIGHEST_NORMAL_PRIORITY, QueueOptions};
pub use source::{ALL, Format, Pattern, SourceOptions};
pub use unit::{Confinement, UnitRule};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Pass {
    Data,
    Relations,
}

/// An index into [`Pipeline::tables`].
pub type TableId = usize;

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub name: String,
    /// The descriptor's file, for messages.
    pub origin: String,
    pub description: String,
    /// Of the descriptor's text.
    pub fingerprint: u64,
    pub locks: Locks,
    pub queue_options: QueueOptions,
    pub entries: EntryOptions,
    pub extensions: Vec<ExtensionRef>,
    pub source: SourceOptions,
    pub export: ExportOptions,
    /// The ids of the data pass and the relation pass.
    pub pass_ids: [String; 2],
    pub settings: Vec<SettingEntry>,
    pub params: BTreeMap<String, Param>,
    /// Parents come before their children.
    pub tables: Vec<Table>,
    /// The top-level tables.
    pub roots: Vec<TableId>,
    /// Every name that a path uses.
    pub names: Names,
    /// Set for a run that the token of one unit has asked for.
    pub confinement: Option<Confinement>,
}

#[derive(Clone, Debug)]
pub struct SettingEntry {
    pub key: String,
    pub value: String,
    pub line: usize,
}

/// A table's name in the database.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub line: usize,
    pub into: TableName,
    pub parent: Option<TableId>,
    pub children: Vec<TableId>,
    /// None: the row itself, or the parent's own node.
    pub at: Option<Path>,
    /// The element whose presence gives the list, even if empty.
    pub container: Option<Path>,
    /// Stored fields first.
    pub fields: Vec<Field>,
    /// The fields, each after those that it reads.
    pub order: Vec<usize>,
    pub key: Vec<usize>,
    /// The generated column. Without one, the key is the identity.
    pub id: Option<String>,
    /// Whether a later row has a greater id, so that a list without a key has an order.
    pub has_ordered_ids: bool,
    /// The columns that hold the parent's identity.
    pub parent_columns: Vec<String>,
    pub mode: Option<ValueSpec>,
    pub list_mode: Option<ValueSpec>,
    pub when: Option<Expression>,
    pub rules: Vec<Rule>,
    /// `absent = "keep"`
    pub keep_absent: bool,
    pub group_by: Vec<usize>,
    pub independent: bool,
    /// `--prune` deletes only records that agree in these fields with one in the files. None spares the table.
    pub prune_scope: Option<Vec<usize>>,
    /// Of consecutive rows that agree under these headings, only the first is a record of this table.
    pub once_per: Vec<String>,
    /// Where the document says how many records it has.
    pub count: Option<Path>,
    pub scorecard: ScorecardSpec,
    /// What an export adds to each row. None leaves the table out.
    pub export: Option<Constants>,
    pub scope: TableScope,
    /// The pass that inserts and deletes this table's rows.
    pub pass: Pass,
    /// Whether this table or one below it has a `ref`.
    pub has_relations: bool,
}

/// What `--only` leaves of a table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableScope {
    Written,
    /// Its rows are only found, for the sake of those below them.
    PassedThrough,
    LeftOut,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub line: usize,
    pub spec: ValueSpec,
    pub required: bool,
    /// False for a field that only feeds expressions.
    pub stored: bool,
    /// Whether it is written only along with another change, as the time of an import is.
    pub is_stamp: bool,
    /// Whether it names an asset.
    pub is_fetched: bool,
    /// Whether some expression reads it.
    pub is_input: bool,
    /// Its name in the scorecard.
    pub label: Option<String>,
    pub export: FieldExport,
    pub reference: Option<Reference>,
    pub limits: ColumnLimits,
    pub column_default: ColumnDefault,
    /// Set where only the database can tell how its column would hold a text.
    pub opaque_column: Option<usize>,
}

/// What the database puts into a column that an insert leaves out.
#[derive(Clone, Debug, PartialEq)]
pub enum ColumnDefault {
    Constant(Value),
    /// Such as the current time: only the database can tell.
    Computed,
}

/// Where one value comes from, and its type.
#[derive(Clone, Debug)]
pub struct ValueSpec {
    pub paths: Vec<Path>,
    /// Stands in where no path has a value.
    pub param: Option<String>,
    pub expression: Option<Expression>,
    pub kind: Kind,
    pub default: Option<Value>,
    /// `empty = "keep"`
    pub keep_empty: bool,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub check: Expression,
    pub message: String,
    pub level: Level,
    pub code: Code,
}

#[derive(Clone, Debug)]
pub struct Reference {
    /// Numbers the pipeline's references.
    pub index: usize,
    pub target: TableName,
    pub resolved_by: ResolvedBy,
    /// The target's columns, each with the value that it must have.
    pub matches: Vec<(String, ValueSpec)>,
    /// For each of them, whether it only repeats what the row's key says, as a category's catalogue does.
    pub context_parts: Vec<bool>,
    pub missing: OnMissing,
    /// The target's columns that expressions read.
    pub columns: Vec<String>,
    /// Whether the row goes when its target is deleted.
    pub cascade: bool,
    /// Whether at most one row may point at a target.
    pub exclusive: bool,
}

/// Who resolves a reference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResolvedBy {
    /// A `lookup` into a table that the run never writes.
    Validator,
    /// A `lookup` that must see what earlier records wrote.
    Bulker,
    /// A `ref`.
    RelationPass,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum OnMissing {
    Reject,
    Unmapped,
    Create,
    Null,
    Report,
    Ignore,
}

impl Pipeline {
    pub fn pass_id(&self, pass: Pass) -> &str {
        &self.pass_ids[pass as usize]
    }

    pub fn has_relations(&self) -> bool {
        self.tables.iter().any(|table| table.has_relations)
    }

    /// A table, then those above it.
    pub fn lineage(&self, table: TableId) -> impl Iterator<Item = TableId> {
        std::iter::successors(Some(table), |&id| self.tables[id].parent)
    }

    /// The top-level table that a table lies below, or is.
    pub fn root_of(&self, table: TableId) -> TableId {
        self.lineage(table).last().unwrap_or(table)
    }

    /// The top-level table of the record with this number.
    pub fn table_of_record(&self, number: u64) -> &Table {
        &self.tables[self.roots[number as usize % self.roots.len()]]
    }

    /// Every reference, in the order of [`Reference::index`].
    pub fn references(&self) -> impl Iterator<Item = (&Table, &Field, &Reference)> {
        let fields = self.tables.iter().flat_map(|table| table.fields.iter().map(move |field| (table, field)));
        fields.filter_map(|(table, field)| Some((table, field, field.reference.as_ref()?)))
    }

    /// The lookups that insert a target that is missing.
    fn creating_lookups(&self) -> impl Iterator<Item = &Reference> {
        self.references().map(|(.., reference)| reference).filter(|reference| reference.missing == OnMissing::Create)
    }

    /// The children of a table that a pass has to look at, each with its position among all children.
    pub fn children(&self, table: &Table, pass: Pass) -> impl Iterator<Item = (usize, TableId, &Table)> {
        let all = table.children.iter().enumerate().map(|(position, &id)| (position, id, &self.tables[id]));
        all.filter(move |(.., child)| child.takes_part_in(pass))
    }
}

impl Table {
    pub fn stored_fields(&self) -> &[Field] {
        &self.fields[..self.fields.partition_point(|field| field.stored)]
    }

    pub fn takes_part_in(&self, pass: Pass) -> bool {
        self.scope != TableScope::LeftOut && (self.pass == pass || (pass == Pass::Relations && self.has_relations))
    }

    /// Whether a pass inserts and deletes its rows. It may go through those of others.
    pub fn is_written_in(&self, pass: Pass) -> bool {
        self.pass == pass && self.scope == TableScope::Written
    }

    pub fn writes(&self, field: &Field, pass: Pass) -> bool {
        self.scope == TableScope::Written && pass == if field.is_ref() { Pass::Relations } else { self.pass }
    }

    /// Whether the rows are links: a `ref` in their key is what they exist for.
    pub fn is_link(&self) -> bool {
        self.key.iter().any(|&field| self.fields[field].is_ref())
    }

    /// Every value specification: of fields, matches and modes.
    pub fn specs(&self) -> impl Iterator<Item = &ValueSpec> {
        self.fields.iter().flat_map(Field::specs).chain(&self.mode).chain(&self.list_mode)
    }

    /// Whether a pass has any use for a field of a record.
    pub fn needs(&self, index: usize, pass: Pass) -> bool {
        let field = &self.fields[index];
        let is_key_or_group = || self.key.contains(&index) || self.group_by.contains(&index);
        pass == Pass::Data || self.parent.is_some() || field.reference.is_some() || field.is_input || is_key_or_group()
    }

    /// The columns that tell one row from all others.
    pub fn identity_columns(&self) -> Vec<String> {
        self.id.clone().map_or_else(|| self.key_columns(), |id| vec![id])
    }

    pub fn key_columns(&self) -> Vec<String> {
        let key = self.key.iter().map(|&field| &self.fields[field].name);
        self.parent_columns.iter().chain(key).cloned().collect()
    }
}

impl Field {
    pub fn is_ref(&self) -> bool {
        self.reference.as_ref().is_some_and(Reference::is_ref)
    }

    /// Whether the value can differ from record to record.
    pub fn is_from_file(&self) -> bool {
        let reads_fields = self.expressions().flat_map(Expression::own_fields).next().is_some();
        reads_fields || self.specs().any(|spec| !spec.paths.is_empty())
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.specs().flat_map(|spec| &spec.expression)
    }

    pub fn specs(&self) -> impl Iterator<Item = &ValueSpec> {
        let matches = self.reference.iter().flat_map(|reference| &reference.matches);
        std::iter::once(&self.spec).chain(matches.map(|(_, spec)| spec))
    }
}

impl Rule {
    /// Those that a descriptor may choose.
    const LEVELS: &[Level] = &[Level::Reject, Level::Unmapped, Level::Warn];
    const CODES: &[Code] = &[Code::Rule, Code::Missing, Code::InvalidValue, Code::NotFound];

    fn message_or_default(message: Option<&str>, check: &Expression) -> String {
        message.map_or_else(|| format!("`{}` does not hold", check.text), String::from)
    }
}

impl Reference {
    pub fn is_ref(&self) -> bool {
        self.resolved_by == ResolvedBy::RelationPass
    }
}

impl ValueSpec {
    /// The parameter that is its only source.
    pub fn only_param(&self) -> Option<&str> {
        self.param.as_deref().filter(|_| self.paths.is_empty() && self.expression.is_none())
    }
}

impl TableName {
    pub fn parse(text: &str) -> Self {
        match text.split_once('.') {
            Some((schema, name)) => Self { schema: Some(schema.into()), name: name.into() },
            None => Self { schema: None, name: text.into() },
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}
