//! What a descriptor says about exports.

use std::collections::BTreeMap;

use super::context::ReadContext;
use super::document::{Entry, Section};
use super::scope::Scope;
use super::spec::SpecReader;
use crate::model::expression::Expression;
use crate::model::path::Path;

/// Values that no column holds, each with its place.
pub type Constants = Vec<(Path, Constant)>;

#[derive(Clone, Debug)]
pub enum Constant {
    Text(String),
    /// From the parameters.
    Computed(Expression),
}

/// The `[export]` section.
#[derive(Clone, Debug, Default)]
pub struct ExportOptions {
    pub root: Option<String>,
    /// Whether XML that has a single record has no root around it.
    pub unwraps_single: bool,
    /// Their paths start at the root.
    pub constants: Constants,
    /// By prefix. The empty one is the default.
    pub namespaces: Vec<(String, String)>,
    /// XML's, by an element's name or an attribute's `@name`.
    pub prefixes: BTreeMap<String, String>,
    /// By an element's name, the order of its children.
    pub order: BTreeMap<String, Vec<String>>,
    /// The words for true and false.
    pub booleans: Option<[String; 2]>,
}

/// A field's `export`.
#[derive(Clone, Debug, Default)]
pub enum FieldExport {
    #[default]
    Unsaid,
    LeftOut,
    /// By default to its own path, and as it is stored.
    Written {
        to: Option<Path>,
        value: Option<Expression>,
    },
}

impl ExportOptions {
    pub(super) fn read(section: &Section<'_>, context: &mut ReadContext) -> Self {
        let entries = |key| section.section(key).entries().into_iter();
        let texts = |key| entries(key).filter_map(|entry| Some((entry.key.to_owned(), entry.text()?.to_owned())));
        let booleans = |entry: Entry<'_>| {
            entry.strings().try_into().ok().or_else(|| entry.expected("two words, as in [\"Y\", \"N\"]"))
        };
        Self {
            root: section.text("root").map(String::from),
            unwraps_single: section.flag("unwrap_single") == Some(true),
            constants: constants(&section.section("constants").entries(), context),
            namespaces: texts("namespaces").collect(),
            prefixes: texts("prefixes").collect(),
            order: entries("order").map(|entry| (entry.key.into(), entry.strings())).collect(),
            booleans: section.get("booleans").and_then(booleans),
        }
    }
}

pub(super) fn constants(entries: &[Entry<'_>], context: &mut ReadContext) -> Constants {
    entries.iter().filter_map(|entry| Some((context.path(entry, entry.key)?, constant(entry, context)?))).collect()
}

fn constant(entry: &Entry<'_>, context: &mut ReadContext) -> Option<Constant> {
    if !entry.value.is_table() {
        return entry.scalar().map(Constant::Text);
    }
    let value = entry.section()?.require("value", "give an expression, as in { value = \"params.unit\" }")?;
    let mut reader = SpecReader { scope: Scope::new(&[], None, &mut []), at: None, context };
    reader.expression(&value).map(Constant::Computed)
}
