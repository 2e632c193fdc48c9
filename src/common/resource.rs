//! The hierarchy of resources, and which claims on them exclude each other.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Stands for one process as the holder of locks and of a run. It is random and positive.
pub type HolderId = i64;

const IMPORT: &str = "Import";
const DATABASE: &str = "Database";
const FEED: &str = "Feed";
const FILE: &str = "File";
const QUEUE: &str = "Queue";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    /// From a root down.
    path: Vec<String>,
    /// None is all units.
    pub unit: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub resource: Resource,
    /// A shared claim only keeps others from holding the resource, or one above it, for themselves.
    pub is_shared: bool,
}

impl Resource {
    /// A name that ends in `Import` lies below that root, and any other is a table. Fails with the remedy.
    pub fn parse(text: &str) -> Result<Self, String> {
        if let Some(file) = text.strip_prefix("File/") {
            return Ok(Self::file(Path::new(file)));
        }
        let mut path: Vec<String> = text.split('/').map(|name| name.trim().into()).collect();
        if path.iter().any(String::is_empty) {
            return Err("give a name, as in ProductImport".into());
        }
        let table = |name: &str| Self::table(name.split_once('.').map_or(name, |(_schema, name)| name));
        match [IMPORT, DATABASE].into_iter().find(|root| root.eq_ignore_ascii_case(&path[0])) {
            Some(DATABASE) if path.len() == 2 => return Ok(table(&path[1])),
            Some(root) => path[0] = root.into(),
            None if path[0].ends_with(IMPORT) => path.insert(0, IMPORT.into()),
            None if path.len() > 1 => return Err(format!("start a path with {IMPORT}/ or {DATABASE}/")),
            None => return Ok(table(&path[0])),
        }
        Ok(Self { path, unit: None })
    }

    pub fn import() -> Self {
        Self { path: vec![IMPORT.into()], unit: None }
    }

    /// Without its schema, since one table may be named with it and without.
    pub fn table(name: &str) -> Self {
        Self { path: vec![DATABASE.into(), name.into()], unit: None }
    }

    pub fn file(path: &Path) -> Self {
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        Self { path: vec![FILE.into(), path.display().to_string()], unit: None }
    }

    /// What makes a pipeline's jobs run one at a time.
    pub fn queue(pipeline: &str) -> Self {
        Self { path: vec![QUEUE.into(), pipeline.into()], unit: None }
    }

    pub fn feed(name: &str) -> Self {
        Self { path: vec![FEED.into(), name.into()], unit: None }
    }

    pub fn is_queue(&self) -> bool {
        self.path[0] == QUEUE
    }

    pub fn in_unit(self, unit: &str) -> Self {
        Self { unit: Some(unit.into()), ..self }
    }

    pub fn name(&self) -> String {
        self.path.join("/")
    }

    pub fn is_file(&self) -> bool {
        self.path[0] == FILE
    }

    pub fn is_table(&self) -> bool {
        self.path.len() > 1 && self.path[0] == DATABASE
    }

    pub fn table_name(&self) -> Option<&str> {
        self.is_table().then(|| self.path[1].as_str())
    }

    /// Whether the other is this one or lies below it, in some unit.
    fn covers(&self, other: &Self) -> bool {
        let is_same = |(a, b): (&String, &String)| a == b || (!self.is_file() && a.eq_ignore_ascii_case(b));
        let is_above = self.path.len() <= other.path.len() && self.path.iter().zip(&other.path).all(is_same);
        is_above && (self.unit.is_none() || other.unit.is_none() || self.unit == other.unit)
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.unit {
            Some(unit) => write!(f, "{} in unit {unit}", self.name()),
            None => f.write_str(&self.name()),
        }
    }
}

impl Claim {
    pub fn exclusive(resource: Resource) -> Self {
        Self { resource, is_shared: false }
    }

    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    pub fn excludes_any(&self, others: &[Self]) -> bool {
        others.iter().any(|other| self.excludes(other))
    }

    pub fn excludes(&self, other: &Self) -> bool {
        let keeps_out = |a: &Self, b: &Self| !a.is_shared && a.resource.covers(&b.resource);
        keeps_out(self, other) || keeps_out(other, self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `~` is shared, and `@` names a unit.
    fn claim(text: &str) -> Claim {
        let (name, unit) = text.split_once('@').map_or((text, None), |(name, unit)| (name, Some(unit.into())));
        let resource = Resource { unit, ..Resource::parse(name.trim_start_matches('~')).unwrap() };
        Claim { resource, is_shared: name.starts_with('~') }
    }

    #[test]
    fn a_lock_excludes_those_above_and_below_it() {
        let cases = [
            ("Import", "ProductImport@a", true),
            ("ProductImport", "Import/productimport@a", true),
            ("ProductImport@a", "ProductImport@b", false),
            ("ProductImport", "CategoryImport", false),
            ("Database", "~product@a", true),
            ("Database@b", "product@a", false),
            ("Database", "Import", false),
            ("~Import", "~Import", false),
            ("~Import", "ProductImport", false),
            ("~product", "product@a", true),
        ];
        for (a, b, expected) in cases {
            assert_eq!([claim(a).excludes(&claim(b)), claim(b).excludes(&claim(a))], [expected; 2], "{a} and {b}");
        }
    }
}
