//! A path read backwards: where a value has to be written for the path to find it.

use super::{Axis, Branch, Path, Predicate, Yield};
use crate::model::tree::Names;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Location {
    pub is_from_root: bool,
    /// How many elements up it starts.
    pub up: usize,
    pub route: Vec<RouteStep>,
    pub end: End,
    /// Whether the path has a test that writing cannot make hold.
    pub is_conditional: bool,
}

/// An element on the way, with the attributes that the path tests for.
#[derive(Clone, Debug, PartialEq)]
pub struct RouteStep {
    pub name: String,
    pub attributes: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum End {
    #[default]
    Text,
    Attribute(String),
    Name,
    Position,
    Line,
}

impl Location {
    pub fn below<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let step = |name: &str| RouteStep { name: name.into(), attributes: Vec::new() };
        Self { route: names.into_iter().map(step).collect(), ..Self::default() }
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.route.iter().map(|step| step.name.as_str())
    }

    /// Whether both are the same place, whatever they test.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.is_from_root == other.is_from_root
            && self.up == other.up
            && self.route == other.route
            && self.end == other.end
    }
}

impl Path {
    /// One for each alternative that names all its elements.
    pub fn locations(&self, names: &Names) -> Vec<Location> {
        match self.branches.as_slice() {
            [] => vec![Location::below([self.text.as_str()])],
            branches => branches.iter().filter_map(|branch| branch.location(names)).collect(),
        }
    }
}

impl Branch {
    fn location(&self, names: &Names) -> Option<Location> {
        let end = match self.yields {
            Yield::Value | Yield::Text => End::Text,
            Yield::Name => End::Name,
            Yield::Position => End::Position,
            Yield::Line => End::Line,
        };
        let mut location = Location { end, ..Location::default() };
        for step in &self.steps {
            let name = step.name.map(|name| names.text(name).to_owned());
            let attributes: Vec<_> = step.predicates.iter().filter_map(|test| test.attribute(names)).collect();
            let writable = if step.axis == Axis::Child { attributes.len() } else { 0 };
            location.is_conditional |= step.predicates.len() > writable;
            match step.axis {
                Axis::Root => location.is_from_root = true,
                Axis::Parent if location.route.is_empty() => location.up += 1,
                Axis::Parent => _ = location.route.pop(),
                Axis::Current | Axis::SelfOrBelow => {}
                Axis::Child => location.route.push(RouteStep { name: name?, attributes }),
                Axis::Attribute => location.end = End::Attribute(name?),
            }
        }
        Some(location)
    }
}

impl Predicate {
    fn attribute(&self, names: &Names) -> Option<(String, String)> {
        let Self::Equals(path, literals) = self else { return None };
        match path.branches.first()?.location(names)? {
            Location { end: End::Attribute(name), up: 0, is_from_root: false, route, .. } if route.is_empty() => {
                Some((name, literals.first()?.clone()))
            }
            _ => None,
        }
    }
}
