//! Descriptors: TOML in, a checked [`Pipeline`] out, or all diagnostics at once.
//!
//! Only what needs no database is checked here; [`crate::db`] checks the rest.

mod by_name;
mod catalog;
mod check;
mod collection;
mod context;
mod document;
mod export;
mod extends;
mod field;
mod generated;
mod guards;
mod json_schema;
mod locks;
mod only;
mod params;
mod pattern;
mod read;
mod reference;
mod resolve;
mod scope;
mod scorecard;
mod service;
mod sheet;
mod source;
mod spec;
mod split;
mod table;
mod unit;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use crate::common::Origin;
use crate::model::expression::Expression;
use crate::model::path::Path;
use crate::model::tree::Names;
use crate::model::{Code, ColumnLimits, Kind, Level, Value};

pub use by_name::{BY_NAME_MARK, xml_name};
pub use catalog::{Catalog, Descriptor, can_resume, is_path, sample};
pub use collection::{Collection, Members, Shape};
pub use export::{Constant, Constants, ExportOptions, FieldExport};
pub use generated::SoftDelete;
pub use guards::{Guard, Guards};
pub use json_schema::json_schema;
pub use locks::Locks;
pub use params::Param;
pub use pattern::Pattern;
pub use reference::{Hierarchy, OnMissing, Reference, ResolvedBy};
pub use scorecard::{Counter, ScorecardSpec};
pub use service::{DEFAULT_PRIORITY, EntryOptions, ExtensionRef, HIGHEST_NORMAL_PRIORITY, QueueOptions};
pub use sheet::{Sheet, SheetCell, SheetColumn};
pub use source::{ALL, Format, SourceOptions};
pub use split::Split;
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
    pub origin: Origin,
    pub description: String,
    /// Of the descriptor's text.
    pub fingerprint: u64,
    pub locks: Locks,
    pub guards: Guards,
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
    /// `--overwrite`
    pub overwrites: bool,
    /// Whether it has been made to read an export that goes by the names of tables and fields.
    pub is_by_name: bool,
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
    pub description: String,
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
    /// The field that fills it, where the database does not.
    pub new_id: Option<usize>,
    pub if_new: IfNew,
    pub soft_delete: Option<SoftDelete>,
    /// The fields that do not simply take the file's value, because of their `update` or `merge`.
    pub protected_fields: Vec<usize>,
    /// Those that expressions read of the stored row, each with its line. None if they do not ask for that row at all.
    pub stored_columns: Option<Vec<(String, usize)>>,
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

/// What becomes of a row that is not stored.
#[derive(Clone, Copy, Debug, PartialEq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum IfNew {
    Insert,
    Ignore,
    Reject,
}

/// When a field of a stored row is written.
#[derive(Clone, Copy, Debug, PartialEq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum UpdatePolicy {
    Always,
    Never,
    IfEmpty,
    /// While it holds what impex last wrote there.
    UnlessEdited,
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
    pub description: String,
    pub spec: ValueSpec,
    pub update: UpdatePolicy,
    /// Whether the members of a stored object stay.
    pub merges: bool,
    /// False for that of `new_id` or `soft_delete`.
    pub is_declared: bool,
    /// `default = ""`, which counts where the column cannot be null.
    pub defaults_to_blank: bool,
    pub required: bool,
    /// False for a field that only feeds expressions.
    pub stored: bool,
    /// Whether it is written only along with another change, as the time of an import is.
    pub is_stamp: bool,
    /// Whether it names an asset.
    pub is_fetched: bool,
    /// Whether some expression reads it.
    pub is_input: bool,
    /// Whether a row below reads it, also through others.
    pub is_read_below: bool,
    /// Whether it is read, also through others, before the stored row is known: by a key, `when`, a mode or a reference.
    pub is_early_input: bool,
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
#[derive(Clone, Debug, Default)]
pub struct ValueSpec {
    pub paths: Vec<Path>,
    /// Set if every match counts, and not only the first.
    pub collection: Option<Box<Collection>>,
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

    /// Whether impex has to know what it has written into the rows.
    pub fn tracks_edits(&self) -> bool {
        self.protected_fields.iter().any(|&field| self.fields[field].update == UpdatePolicy::UnlessEdited)
    }

    /// A field's name in the scorecard.
    pub fn label(&self, field: &Field) -> String {
        field.label.clone().unwrap_or_else(|| format!("{}.{}", self.name, field.name))
    }

    /// Every value specification: of fields, references and modes.
    pub fn specs(&self) -> impl Iterator<Item = &ValueSpec> {
        self.fields.iter().flat_map(Field::specs).chain(self.specs_beside_fields())
    }

    /// Those of `create`, and of modes.
    pub fn specs_beside_fields(&self) -> impl Iterator<Item = &ValueSpec> {
        let references = self.fields.iter().flat_map(|field| &field.reference);
        let created = references.flat_map(|reference| &reference.creates).map(|(_, spec)| spec);
        created.chain(&self.mode).chain(&self.list_mode)
    }

    /// Whether a pass has any use for a field of a record.
    pub fn needs(&self, index: usize, pass: Pass) -> bool {
        let field = &self.fields[index];
        let is_key_or_group = || self.key.contains(&index) || self.group_by.contains(&index);
        let serves_relations = field.reference.is_some() || field.is_input || field.is_stamp;
        pass == Pass::Data || self.parent.is_some() || serves_relations || is_key_or_group()
    }

    /// Whether an expression reads a field of this table, also through others.
    pub fn depends_on(&self, expression: &Expression, input: usize) -> bool {
        self.with_inputs(|field| expression.own_fields().any(|own| own == field))[input]
    }

    /// For each field, whether it is chosen or a chosen one follows from it.
    fn with_inputs(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut is_member: Vec<bool> = (0..self.fields.len()).map(is_chosen).collect();
        for &field in self.order.iter().rev() {
            if is_member[field] {
                self.fields[field].expressions().flat_map(Expression::own_fields).for_each(|it| is_member[it] = true);
            }
        }
        is_member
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
    fn new(name: &str, line: usize, spec: ValueSpec) -> Self {
        Self {
            name: name.into(),
            line,
            description: String::new(),
            spec,
            update: UpdatePolicy::Always,
            merges: false,
            is_declared: true,
            defaults_to_blank: false,
            required: false,
            stored: true,
            is_stamp: false,
            is_fetched: false,
            is_input: false,
            is_read_below: false,
            is_early_input: false,
            label: None,
            export: FieldExport::default(),
            reference: None,
            limits: ColumnLimits::default(),
            column_default: ColumnDefault::Constant(Value::Null),
            opaque_column: None,
        }
    }

    pub fn is_ref(&self) -> bool {
        self.reference.as_ref().is_some_and(Reference::is_ref)
    }

    /// Whether the value can differ from record to record.
    pub fn is_from_file(&self) -> bool {
        let reads_fields = self.expressions().flat_map(Expression::own_fields).next().is_some();
        reads_fields || self.specs().any(|spec| !spec.paths.is_empty())
    }

    /// What a row gets that the file says nothing about. None if only the database can tell.
    #[inline]
    pub fn default_value(&self) -> Option<&Value> {
        self.spec.default.as_ref().or(match &self.column_default {
            ColumnDefault::Constant(value) => Some(value),
            ColumnDefault::Computed => None,
        })
    }

    /// Whether there is nothing to spare a stored value from, as for a time of creation.
    pub fn is_insert_only(&self) -> bool {
        !self.is_declared || (self.update == UpdatePolicy::Never && !self.is_from_file())
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.specs().chain(self.spec.member_specs()).flat_map(|spec| &spec.expression)
    }

    pub fn specs(&self) -> impl Iterator<Item = &ValueSpec> {
        let matches = self.reference.iter().flat_map(|reference| &reference.matches);
        std::iter::once(&self.spec).chain(matches.map(|(_, spec)| spec))
    }
}

impl Rule {
    /// Those that a descriptor may choose.
    const LEVELS: &[Level] = &[Level::Reject, Level::Unmapped, Level::Hold, Level::Warn];
    const CODES: &[Code] = &[Code::Rule, Code::Missing, Code::InvalidValue, Code::NotFound];

    fn message_or_default(message: Option<&str>, check: &Expression) -> String {
        message.map_or_else(|| format!("`{}` does not hold", check.text), String::from)
    }
}

impl ValueSpec {
    fn member_specs(&self) -> impl Iterator<Item = &Self> {
        let members = self.collection.iter().filter_map(|collection| collection.members());
        members.flat_map(|members| [&members.name, &members.value])
    }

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
