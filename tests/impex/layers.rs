//! The shape of `src/`, as docs/architecture.md tells it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// A folder imports only from lower layers, never from its own.
const LAYERS: &[&[&str]] = &[
    &["common"],
    &["model", "transfer"],
    &["descriptor"],
    &["plan"],
    &["db"],
    &["config", "extension", "ledger"],
    &["context"],
    &["parser", "validator", "bulker"],
    &["export"],
    &["engine"],
    &["service"],
    &["cli", "fuzz"],
];

/// From the crate's root.
type ItemPath = Vec<String>;

/// One file, without its tests.
#[derive(Default)]
struct Module {
    path: ItemPath,
    text: String,
    /// As written.
    mentions: Vec<ItemPath>,
    /// What each name that it imports or re-exports stands for, as written.
    aliases: BTreeMap<String, ItemPath>,
}

struct Crate(BTreeMap<ItemPath, Module>);

impl Crate {
    fn read() -> Self {
        let mut modules = Self(BTreeMap::new());
        modules.add(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/lib.rs"), Vec::new());
        modules
    }

    fn add(&mut self, file: &Path, path: ItemPath) {
        let text = fs::read_to_string(file).unwrap();
        let syntax = syn::parse_file(&text).unwrap();
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
        let mut module = Module { path: path.clone(), text, ..Module::default() };
        module.visit_file(&syntax);
        self.0.insert(path.clone(), module);
        for item in &syntax.items {
            let Item::Mod(child) = item else { continue };
            if child.content.is_none() && !is_test(&child.attrs) {
                let name = child.ident.to_string();
                let files = [format!("{name}.rs"), format!("{name}/mod.rs")].map(|name| file.with_file_name(name));
                self.add(files.iter().find(|file| file.exists()).unwrap(), [&path[..], &[name]].concat());
            }
        }
    }

    /// The module that defines what a path names, if this crate does.
    fn resolve(&self, from: &Module, path: &[String]) -> Option<&Module> {
        let mut current = &self.0[&from.path];
        for (index, segment) in path.iter().enumerate() {
            let next = match segment.as_str() {
                "crate" => Vec::new(),
                "self" => continue,
                "super" => current.path[..current.path.len() - 1].to_vec(),
                _ => [&current.path[..], std::slice::from_ref(segment)].concat(),
            };
            current = match (self.0.get(&next), current.aliases.get(segment)) {
                (Some(child), _) => child,
                (None, Some(alias)) if alias[0] != *segment => {
                    return self.resolve(current, &[alias, &path[index + 1..]].concat());
                }
                _ => return (index > 0).then_some(current),
            };
        }
        Some(current)
    }

    /// Each importing module with one that it imports from.
    fn imports(&self) -> BTreeSet<(&[String], &[String])> {
        let mut imports = BTreeSet::new();
        for module in self.0.values() {
            let targets = module.mentions.iter().filter_map(|path| self.resolve(module, path));
            imports.extend(targets.map(|target| (&*module.path, &*target.path)));
        }
        imports
    }

    fn files_that_match(&self, pattern: &str) -> Vec<String> {
        let pattern = regex::Regex::new(pattern).unwrap();
        let has_match = |module: &&Module| {
            module.text.lines().any(|line| !line.trim_start().starts_with("//") && pattern.is_match(line))
        };
        self.0.values().filter(has_match).map(|module| module.path.join("/")).collect()
    }
}

impl Module {
    fn add_use(&mut self, mut prefix: ItemPath, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                return self.add_use(prefix, &path.tree);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(prefix.clone(), tree)),
            UseTree::Glob(_) => return self.mentions.push(prefix),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        let alias = if alias == "self" { prefix.last().unwrap().clone() } else { alias.to_string() };
        prefix.push(name.to_string());
        self.aliases.insert(alias, prefix.clone());
        self.mentions.push(prefix);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Vec::new(), &item.tree);
    }

    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.mentions.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

fn is_test(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.parse_args::<syn::Ident>().is_ok_and(|word| word == "test"))
}

#[test]
fn a_folder_imports_only_lower_layers() {
    let layer = |folder: &str| LAYERS.iter().position(|layer| layer.contains(&folder)).expect(folder);
    let modules = Crate::read();
    let mut wrong = Vec::new();
    let mut allowed = 0;
    for (from, to) in modules.imports() {
        match (from, to) {
            ([own, ..], [other, ..]) if layer(other) < layer(own) => allowed += 1,
            ([own, ..], [other, ..]) if own != other => wrong.push(format!("{} → {}", from.join("/"), to.join("/"))),
            _ => {}
        }
    }
    assert!(allowed > 0 && wrong.is_empty(), "{wrong:#?}");
}

/// A folder's `mod.rs` counts as the folder, so that it and its files may use each other.
#[test]
fn no_files_or_folders_import_each_other_in_a_circle() {
    let modules = Crate::read();
    let mut edges = BTreeSet::new();
    for (from, to) in modules.imports() {
        if let Some(fork) = from.iter().zip(to).position(|(a, b)| a != b) {
            edges.insert((from[..=fork].join("/"), to[..=fork].join("/")));
        }
    }
    assert!(edges.contains(&("bulker/batch".into(), "bulker/write".into())));
    // An edge is on no circle if nothing leads to its start, or from its end.
    loop {
        let before = edges.clone();
        edges.retain(|(from, to)| before.iter().any(|it| it.1 == *from) && before.iter().any(|it| it.0 == *to));
        if edges.len() == before.len() {
            break;
        }
    }
    assert!(edges.is_empty(), "{edges:#?}");
}

#[test]
fn only_a_backend_and_the_places_that_choose_one_name_a_database() {
    let mut files = Crate::read()
        .files_that_match(r"\b(Sqlite|Postgres|Pg|Mysql)(Connection|Session)?\b|(sqlite|postgres|pg|mysql)::");
    files.retain(|file| !["db/sqlite", "db/postgres", "db/mysql"].iter().any(|folder| file.starts_with(folder)));
    assert_eq!(files, ["db", "db/diesel_ext"]);
}

#[test]
fn nothing_changes_the_directory_of_the_process() {
    assert_eq!(Crate::read().files_that_match("set_current_dir|chdir"), [""; 0]);
}
