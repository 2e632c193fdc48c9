//! Paths: the subset of XPath by which a descriptor points into a record.

mod location;
mod parse;

use std::borrow::Cow;
use std::ops::ControlFlow;

use super::tree::{Content, Name, Names, Node, Use};

pub use location::{End, Location, RouteStep};
pub use parse::PathError;

#[derive(Clone, Debug)]
pub struct Path {
    pub text: String,
    /// The whole text as a column's heading, which wins in a row.
    heading: Option<Name>,
    /// The sides of `a|b`.
    branches: Vec<Branch>,
}

#[derive(Clone, Debug, Default)]
struct Branch {
    steps: Vec<Step>,
    yields: Yield,
}

/// What a path gives of the node that it ends at.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Yield {
    #[default]
    Value,
    /// `text()`: the value, unless the node holds only elements.
    Text,
    Name,
    Position,
    Line,
}

#[derive(Clone, Debug)]
struct Step {
    axis: Axis,
    /// None is `*`.
    name: Option<Name>,
    predicates: Vec<Predicate>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Axis {
    Root,
    Parent,
    Current,
    Child,
    Attribute,
}

#[derive(Clone, Debug)]
enum Predicate {
    Position(usize),
    Exists(Path),
    /// To any of these.
    Equals(Path, Vec<String>),
    Differs(Path, String),
    Not(Box<Predicate>),
}

/// What a path found: trimmed text, which may be empty.
pub struct PathMatch<'t> {
    pub text: Cow<'t, str>,
    pub node: Node<'t>,
}

/// The element names from the document's root down to a record. None is `*`.
pub type Route = Vec<Option<Name>>;

impl Path {
    pub fn parse(text: &str, names: &mut Names) -> Result<Self, PathError> {
        Ok(Self { branches: parse::branches(text, names)?, ..Self::heading(text, names) })
    }

    /// A path that only a column's heading can match.
    pub fn heading(text: &str, names: &mut Names) -> Self {
        Self { text: text.into(), heading: Some(names.intern(text)), branches: Vec::new() }
    }

    /// The first match that has a value, else an empty one.
    pub fn find<'t>(&self, from: Node<'t>) -> Option<PathMatch<'t>> {
        let mut found = None;
        let _ = self.visit(from, &mut |node, yields| {
            let text = yields.of(node);
            let done = !text.is_empty();
            found = Some(PathMatch { text, node });
            if done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    }

    /// Every match, in document order.
    pub fn select<'t>(&self, from: Node<'t>) -> smallvec::SmallVec<[Node<'t>; 8]> {
        let mut nodes = smallvec::SmallVec::<[Node<'t>; 8]>::new();
        let _ = self.visit(from, &mut |node, _| {
            nodes.push(node);
            ControlFlow::Continue(())
        });
        if self.branches.len() > 1 {
            nodes.sort_by_key(|node| node.order());
            nodes.dedup_by_key(|node| node.order());
        }
        nodes
    }

    fn visit<'t>(&self, from: Node<'t>, each: &mut impl FnMut(Node<'t>, Yield) -> ControlFlow<()>) -> ControlFlow<()> {
        if self.heading.is_some() && from.has_free_names() {
            let mut any = false;
            from.each_child(self.heading, |cell| {
                any = true;
                cell.mark(Use::Passed);
                each(cell, Yield::Value)
            })?;
            if any {
                return ControlFlow::Continue(());
            }
        }
        self.branches.iter().try_for_each(|branch| walk(&branch.steps, from, &mut |node| each(node, branch.yields)))
    }

    /// Whether this path, taken from the document's root, leads to the node.
    pub fn leads_to(&self, node: Node<'_>) -> bool {
        self.branches.iter().any(|branch| {
            let mut lineage = node.lineage();
            let mut steps = branch.steps.iter().rev().filter(|step| step.axis == Axis::Child);
            steps.all(|step| lineage.next().is_some_and(|node| step.is_named(node) && step.admits(node, 0)))
                && lineage.count() == 1
        })
    }

    /// None unless a streaming reader can follow this path: it only descends, and counts no siblings.
    pub fn routes(&self) -> Option<Vec<Route>> {
        let route = |branch: &Branch| {
            let steps = branch.steps.iter().filter(|step| {
                let stays = matches!(step.axis, Axis::Root | Axis::Current);
                !(stays && step.name.is_none() && step.predicates.is_empty())
            });
            let counts = |step: &Step| step.predicates.iter().any(|test| matches!(test, Predicate::Position(_)));
            let names = steps.map(|step| (step.axis == Axis::Child && !counts(step)).then_some(step.name));
            names.collect::<Option<Route>>().filter(|_| branch.yields == Yield::Value)
        };
        self.branches.iter().map(route).collect()
    }

    /// The names used by those branches that can leave the node they start at.
    pub fn outward_names(&self) -> impl Iterator<Item = Option<Name>> {
        let leaves = |branch: &&Branch| branch.steps.iter().any(|step| matches!(step.axis, Axis::Root | Axis::Parent));
        let steps = self.branches.iter().filter(leaves).flat_map(|branch| &branch.steps);
        let named = steps.filter(|step| matches!(step.axis, Axis::Child | Axis::Attribute)).map(|step| step.name);
        named.chain(self.tested_names().filter(move |_| self.branches.iter().any(|branch| leaves(&branch))))
    }

    /// The names used inside `[…]`.
    pub fn tested_names(&self) -> impl Iterator<Item = Option<Name>> {
        let steps = self.branches.iter().flat_map(|branch| &branch.steps);
        let tested =
            steps.flat_map(|step| &step.predicates).filter_map(Predicate::path).flat_map(|path| &path.branches);
        tested.flat_map(|branch| &branch.steps).filter_map(|step| step.name.map(Some))
    }

    /// The path without its last step. None if that leaves nothing.
    pub fn container(&self) -> Option<Self> {
        let shortened = self
            .branches
            .iter()
            .filter(|branch| branch.steps.len() > 1)
            .map(|branch| Branch { steps: branch.steps[..branch.steps.len() - 1].to_vec(), yields: Yield::Value });
        let branches: Vec<Branch> = shortened.collect();
        (!branches.is_empty()).then(|| Self { text: self.text.clone(), heading: None, branches })
    }

    /// Lets a list's path be written from its container or from one of its rows, besides from its parent.
    pub fn also_from_container(&mut self, container: &Self) {
        let mut branches = Vec::new();
        for branch in std::mem::take(&mut self.branches) {
            let from_row = branch.steps.first().is_some_and(|step| step.axis == Axis::Parent);
            let rest = &branch.steps[usize::from(from_row)..];
            let joined = |way: &Branch| Branch { steps: [&way.steps, rest].concat(), yields: branch.yields };
            branches.extend(container.branches.iter().map(joined));
            branches.extend((!from_row).then_some(branch));
        }
        self.branches = branches;
    }

    /// Under `at = "a|b"`, lets the path `a` also mean the match itself, when that is an `a`.
    pub fn also_from_alternatives(&mut self, at: &Self) {
        let last_names: Vec<Name> = at.branches.iter().filter_map(|branch| branch.steps.last()?.name).collect();
        let starts_there = |branch: &&Branch| {
            let first = branch.steps.first().filter(|step| step.axis == Axis::Child);
            last_names.len() > 1 && first.and_then(|step| step.name).is_some_and(|name| last_names.contains(&name))
        };
        let mut own: Vec<Branch> = self.branches.iter().filter(starts_there).cloned().collect();
        own.iter_mut().for_each(|branch| branch.steps[0].axis = Axis::Current);
        self.branches.append(&mut own);
    }
}

fn walk<'t>(steps: &[Step], from: Node<'t>, each: &mut impl FnMut(Node<'t>) -> ControlFlow<()>) -> ControlFlow<()> {
    let Some((step, rest)) = steps.split_first() else { return each(from) };
    let mut position = 0;
    let mut enter = |node: Node<'t>| {
        position += 1;
        if !step.admits(node, position) {
            return ControlFlow::Continue(());
        }
        node.mark(Use::Passed);
        walk(rest, node, each)
    };
    let only = match step.axis {
        Axis::Root => from.lineage().last(),
        Axis::Parent => from.parent(),
        Axis::Current => Some(from),
        Axis::Child | Axis::Attribute => {
            let is_wanted = |node: Node<'_>| node.is_attribute() == (step.axis == Axis::Attribute);
            return from
                .each_child(step.name, |node| if is_wanted(node) { enter(node) } else { ControlFlow::Continue(()) });
        }
    };
    only.filter(|node| step.is_named(*node)).map_or(ControlFlow::Continue(()), &mut enter)
}

impl Step {
    fn is_named(&self, node: Node<'_>) -> bool {
        self.name.is_none_or(|name| name == node.name())
    }

    fn admits(&self, node: Node<'_>, position: usize) -> bool {
        self.predicates.iter().all(|predicate| predicate.holds(node, position))
    }
}

impl Predicate {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::Position(_) => None,
            Self::Exists(path) | Self::Equals(path, _) | Self::Differs(path, _) => Some(path),
            Self::Not(inner) => inner.path(),
        }
    }

    fn holds(&self, node: Node<'_>, position: usize) -> bool {
        let any = |path: &Path, test: &dyn Fn(&str) -> bool| {
            let mut each = |node, yields: Yield| match test(&yields.of(node)) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            };
            path.visit(node, &mut (&mut each as &mut dyn FnMut(_, _) -> _)).is_break()
        };
        match self {
            Self::Position(wanted) => position == *wanted,
            Self::Exists(path) => !path.select(node).is_empty(),
            Self::Equals(path, literals) => any(path, &|text| literals.iter().any(|literal| literal == text)),
            Self::Differs(path, literal) => any(path, &|text| text != literal),
            Self::Not(inner) => !inner.holds(node, position),
        }
    }
}

impl Yield {
    fn of(self, node: Node<'_>) -> Cow<'_, str> {
        match self {
            Self::Text if node.content() == Content::Elements => "".into(),
            Self::Value | Self::Text => {
                node.mark(Use::Read);
                node.value().into()
            }
            Self::Name => node.name_text().into(),
            Self::Line => node.line().to_string().into(),
            Self::Position => {
                let siblings = node.parent().into_iter().flat_map(Node::children);
                let earlier = siblings.take_while(|sibling| sibling.order() < node.order());
                let namesakes = earlier.filter(|sibling| sibling.name() == node.name() && !sibling.is_attribute());
                (namesakes.count() + 1).to_string().into()
            }
        }
    }
}
