//! An application's table, which people edit between the runs: owned fields, soft deletes, ids, JSON and a tree.

mod files;
mod simple;

use std::ops::Range;

use proptest::collection;
use proptest::prelude::*;

use super::{Run, Scenario};
use crate::support::Sandbox;
use simple::Model;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Articles {
    /// A category is text.
    Flat,
    /// A look-up creates each level of a category's path.
    InTree,
    /// A halved price waits for review.
    WithHolds,
    /// So does a run with more than [`MAX_CHANGES`].
    Guarded,
}

const MAX_CHANGES: usize = 14;

const DESCRIPTOR: &str = r#"
[table.article]
at = "article"
key = ["sku"]
mode = "@mode"
new_id = "uuid()"
soft_delete = "deleted_at"
rules = [{ check = "stored is none or price >= stored.price / 2" }]

[table.article.fields]
sku = "@sku"
name = { update = "unless_edited" }
note = { update = "if_empty" }
slug = { value = "(sku ~ ' ' ~ price) | slug", update = "never" }
price = { type = "integer" }
lowest = { type = "integer", value = "price if stored is none else [price, stored.lowest] | min" }
sizes = { type = "json", from = "size", members = { name = "@name", value = "." }, merge = true }
"#;

const TREE: &str =
    "category_id = { lookup = 'category', match.name = 'category', missing = 'create', tree.separator = '>' }";

impl Scenario for Articles {
    fn prepare(&self, sandbox: &Sandbox) {
        let descriptor = match self {
            Self::Flat => format!("{DESCRIPTOR}category = 'category'"),
            Self::InTree => format!("{DESCRIPTOR}{TREE}").replace("new_id", "independent = true\nnew_id"),
            Self::WithHolds | Self::Guarded => {
                let guards =
                    if *self == Self::Guarded { format!("guards.max_changes = {MAX_CHANGES}") } else { "".into() };
                format!("{guards}{DESCRIPTOR}category = 'category'").replace("/ 2\"", "/ 2\", level = 'hold'")
            }
        };
        sandbox.write("p.toml", descriptor);
        if sandbox.tables().contains(&"impex_hold".into()) {
            sandbox.execute("DELETE FROM impex_hold");
        }
        sandbox.execute(
            "DROP TABLE IF EXISTS article; DROP TABLE IF EXISTS category;
             CREATE TABLE category (id ID, name text NOT NULL, parent_id bigint);
             CREATE TABLE article (id uuid PRIMARY KEY NOT NULL, sku text UNIQUE, name text, note text, slug text NOT NULL,
                 price integer, lowest integer, sizes jsonb, category text, category_id bigint, deleted_at timestamptz)",
        );
    }

    fn stored(&self, sandbox: &Sandbox) -> Vec<Vec<String>> {
        let paths = "SELECT c.id, coalesce(p.name || '>', '') || c.name AS path
                     FROM category c LEFT JOIN category p ON p.id = c.parent_id";
        let member = |json: &str, name: &str| {
            let with_operator = |json: &str| format!("{json} ->> '{name}'");
            sandbox.choose(
                with_operator(json),
                with_operator(&format!("CAST({json} AS json)")),
                format!("json_value({json}, '$.{name}')"),
            )
        };
        let [width, height, key] = [member("sizes", "w"), member("sizes", "h"), member("details", "key")];
        let articles = format!(
            "SELECT sku, name, note, slug, price, lowest, {width}, {height}, coalesce(path, category),
                 deleted_at IS NOT NULL
             FROM article LEFT JOIN ({paths}) c ON c.id = category_id"
        );
        let waiting = format!("SELECT {key} FROM impex_hold WHERE status = 'waiting' AND record >= 0");
        vec![sandbox.rows(&articles), sandbox.rows(&format!("SELECT path FROM ({paths}) c")), sandbox.rows(&waiting)]
    }

    fn allows_several_bulkers(&self) -> bool {
        true
    }

    fn allows_sorting(&self) -> bool {
        *self != Self::InTree
    }

    fn runs(&self, count: usize, records: Range<usize>) -> BoxedStrategy<Vec<Run>> {
        let variant = *self;
        let with_expectations = move |files: Vec<files::File>| {
            let mut model = Model::new(variant);
            let run = |file: files::File| Run {
                edits: file.sql(),
                mode: file.mode,
                settings: file.settings,
                text: file.xml(),
                expected: model.run(&file),
            };
            files.into_iter().map(run).collect()
        };
        collection::vec(files::file(records), count).prop_map(with_expectations).boxed()
    }
}
