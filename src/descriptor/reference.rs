//! `lookup` and `ref`: fields that point at another row.

use strum::{Display, IntoStaticStr, VariantArray};

use super::document::{Entry, Section};
use super::spec::SpecReader;
use super::{TableName, ValueSpec};
use crate::common::suggest;
use crate::model::{Key, Value};

const MISSING_FOR_LOOKUP: &[OnMissing] = &[OnMissing::Reject, OnMissing::Unmapped, OnMissing::Create, OnMissing::Null];
const MISSING_FOR_REF: &[OnMissing] = &[OnMissing::Report, OnMissing::Ignore];

/// What the expressions of `create` see of a row in a tree, after the values of `match`.
const TREE_VARIABLES: [&str; 2] = ["depth", "path"];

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
    /// Further columns of a row that it creates.
    pub creates: Vec<(String, ValueSpec)>,
    pub tree: Option<Hierarchy>,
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

/// One value of `match` is a path, each of whose levels is a row below the one before.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    /// The position of that value.
    pub part: usize,
    pub separator: String,
    pub parent_column: String,
}

impl Reference {
    pub fn is_ref(&self) -> bool {
        self.resolved_by == ResolvedBy::RelationPass
    }

    pub(super) fn read(section: &Section<'_>, reader: &mut SpecReader<'_>) -> Option<Self> {
        let lookup = section.get("lookup");
        let relation = section.get("ref");
        let target = lookup.or(relation)?;
        if lookup.is_some() && relation.is_some() {
            let remedy = "use `ref` if the target may come later in the run";
            target.report("a field is a `lookup` or a `ref`, not both", remedy);
        }
        let remedy = "name the target's columns and their values, as in match = { sku = \"@sku\" }";
        let columns = section.require("match", remedy).and_then(|entry| entry.entries());
        if columns.as_ref().is_some_and(Vec::is_empty) {
            target.report("`match` is empty", remedy);
        }
        let allowed = if lookup.is_some() { MISSING_FOR_LOOKUP } else { MISSING_FOR_REF };
        let matches: Vec<_> = columns.iter().flatten().map(|it| (it.key.to_owned(), reader.spec(it))).collect();
        let mut reference = Self {
            index: 0,
            target: TableName::parse(target.text().unwrap_or_default()),
            resolved_by: if lookup.is_some() { ResolvedBy::Validator } else { ResolvedBy::RelationPass },
            tree: section.get("tree").and_then(|entry| Hierarchy::read(&entry, &matches)),
            matches,
            context_parts: Vec::new(),
            missing: section.keyword_among("missing", allowed).unwrap_or(allowed[0]),
            creates: Vec::new(),
            columns: Vec::new(),
            cascade: lookup.is_some() && section.one_of("on_delete", &["cascade", "reject"]) == Some("cascade"),
            exclusive: relation.is_some() && section.flag("exclusive") == Some(true),
        };
        if let Some(entry) = section.get("create") {
            reference.creates = reference.read_creates(&entry, reader);
        }
        Some(reference)
    }

    fn read_creates(&self, entry: &Entry<'_>, reader: &mut SpecReader<'_>) -> Vec<(String, ValueSpec)> {
        if self.missing != OnMissing::Create {
            entry.report("only a lookup that creates its row has a `create`", "add missing = \"create\"");
        }
        let mut variables: Vec<&str> = self.matches.iter().map(|(column, _)| column.as_str()).collect();
        variables.extend(self.tree.iter().flat_map(|_| TREE_VARIABLES));
        let mut creates = Vec::new();
        for column in entry.entries().unwrap_or_default() {
            if self.found_by().any(|other| other == column.key) {
                column.report(format!("`{}` gets its value from the lookup itself", column.key), "remove it here");
            }
            creates.push((column.key.to_owned(), reader.created_spec(&column, &variables)));
        }
        creates
    }

    /// The target's columns by which one row is found: those of `match`, and in a tree then the parent's.
    pub fn found_by(&self) -> impl Iterator<Item = &str> {
        let parent = self.tree.iter().map(|tree| tree.parent_column.as_str());
        self.matches.iter().map(|(column, _)| column.as_str()).chain(parent)
    }
}

impl Hierarchy {
    fn read(entry: &Entry<'_>, matches: &[(String, ValueSpec)]) -> Option<Self> {
        let section = entry.section()?;
        let separator = section.require("separator", "say what parts the levels, as in separator = \">\"");
        let parent_column = section.text("parent_column").unwrap_or("parent_id");
        let columns = || matches.iter().map(|(column, _)| column.as_str());
        let from_file: Vec<usize> = (0..matches.len()).filter(|&part| !matches[part].1.paths.is_empty()).collect();
        let part = match (section.text("column"), &*from_file) {
            (Some(name), _) => columns().position(|column| column == name).or_else(|| {
                entry.report(format!("`match` has no `{name}`"), suggest(name, columns()));
                None
            })?,
            (None, _) if matches.len() <= 1 => 0,
            (None, &[only]) => only,
            (None, _) => {
                entry.report("it is unclear which value of `match` is the path", "name it, as in column = \"name\"");
                return None;
            }
        };
        if columns().any(|column| column == parent_column) {
            entry.report(format!("`{parent_column}` gets its value from the tree"), "remove it from `match`");
        }
        let separator = separator?;
        let text = separator.text()?;
        if text.is_empty() {
            return separator.expected("what parts the levels, as in \">\"");
        }
        Some(Self { part, separator: text.into(), parent_column: parent_column.into() })
    }

    /// The values that find one level of a lookup key's path, by [`Reference::found_by`].
    pub fn level_key(&self, lookup_key: &Key, name: &str, parent: &Value) -> Key {
        let mut key = lookup_key.clone();
        key[self.part] = name.into();
        key.push(parent.clone());
        key
    }

    /// The names in a path, from the top.
    pub fn levels<'t>(&self, path: &'t str) -> impl Iterator<Item = &'t str> {
        path.split(self.separator.as_str()).map(str::trim).filter(|name| !name.is_empty())
    }
}
