//! `all` and `members`: a field that takes every match of its path.

use super::ValueSpec;
use super::document::{Entry, Section};
use super::spec::SpecReader;
use crate::model::Kind;
use crate::model::path::Path;

#[derive(Clone, Debug)]
pub struct Collection {
    pub shape: Shape,
    /// The elements whose presence gives it, even if empty.
    pub containers: Vec<Path>,
}

#[derive(Clone, Debug)]
pub enum Shape {
    /// Of items of this type.
    Array(Kind),
    Object(Box<Members>),
}

/// What each match gives an object.
#[derive(Clone, Debug)]
pub struct Members {
    pub name: ValueSpec,
    pub value: ValueSpec,
    /// Whether each member is an array of all the values of its name.
    pub has_arrays: bool,
}

impl Collection {
    /// `spec` is the field's. Its kind becomes that of the whole.
    pub(super) fn read(section: &Section<'_>, spec: &mut ValueSpec, reader: &mut SpecReader<'_>) -> Option<Self> {
        let all = section.get("all").filter(|entry| entry.flag() == Some(true));
        let members = section.get("members");
        let entry = members.or(all)?;
        if spec.paths.is_empty() || spec.param.is_some() {
            entry.report(
                format!("`{}` takes the matches of a path", entry.key),
                "give the field `from`, and no `param`",
            );
        }
        let shape = match members {
            Some(members) => Shape::Object(Members::read(&members, all.is_some(), reader)?.into()),
            None => Shape::Array(spec.kind),
        };
        if spec.expression.is_none() {
            if members.is_some() && section.get("type").is_some() && spec.kind != Kind::Json {
                entry.report("`members` make an object", "say type = \"json\", and give their `value` a type");
            }
            spec.kind = Kind::Json;
        }
        Some(Self { shape, containers: spec.paths.iter().filter_map(Path::container).collect() })
    }

    pub fn members(&self) -> Option<&Members> {
        if let Shape::Object(members) = &self.shape { Some(members) } else { None }
    }
}

impl Members {
    fn read(entry: &Entry<'_>, has_arrays: bool, reader: &mut SpecReader<'_>) -> Option<Self> {
        let section = entry.section()?;
        let remedy = "say where each match has it, as in members = { name = \"@name\", value = \".\" }";
        let [name, value] = ["name", "value"].map(|key| section.require(key, remedy).map(|entry| reader.spec(&entry)));
        Some(Self { name: name?, value: value?, has_arrays })
    }
}
