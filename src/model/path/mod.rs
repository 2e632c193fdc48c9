//! Paths: the subset of XPath by which a descriptor points into a record.

mod location;
mod parse;

use std::borrow::Cow;
use std::ops::ControlFlow::{self, Break, Continue};

use smallvec::SmallVec;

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
    /// The first half of `//`.
    SelfOrBelow,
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

/// For each predicate of a step, how many nodes have come to it.
type Counts = SmallVec<[usize; 2]>;

/// What a path found: trimmed text, which may be empty.
pub struct PathMatch<'t> {
    pub text: Cow<'t, str>,
    pub node: Node<'t>,
}

/// The elements from the document's root down to a record.
pub type Route = Vec<RoutePart>;

#[derive(Clone, Copy, Debug)]
pub struct RoutePart {
    /// None is `*`.
    pub name: Option<Name>,
    /// Whether other elements may lie between it and the part before.
    pub is_at_any_depth: bool,
}

impl Path {
    pub fn parse(text: &str, names: &mut Names) -> Result<Self, PathError> {
        Ok(Self { branches: parse::branches(text, names)?, ..Self::heading(text, names) })
    }

    /// A path that only a column's heading can match.
    pub fn heading(text: &str, names: &mut Names) -> Self {
        Self { text: text.into(), heading: Some(names.intern(text)), branches: Vec::new() }
    }

    /// One down through elements whose names may be any text. Without names it is `.`.
    pub fn through(elements: &[&str], names: &mut Names) -> Self {
        let step = |name: &&str| Step { axis: Axis::Child, name: Some(names.intern(name)), predicates: Vec::new() };
        let branch = Branch { steps: elements.iter().map(step).collect(), yields: Yield::Value };
        let heading = if let [only] = elements { Some(names.intern(only)) } else { None };
        Self { text: elements.join("/"), heading, branches: vec![branch] }
    }

    /// `.[child='text']`
    pub fn self_with(child: &str, text: &str, names: &mut Names) -> Self {
        let test = Predicate::Equals(Self::through(&[child], names), vec![text.into()]);
        let steps = vec![Step { axis: Axis::Current, name: None, predicates: vec![test] }];
        Self {
            text: format!(".[{child}='{text}']"),
            heading: None,
            branches: vec![Branch { steps, yields: Yield::Value }],
        }
    }

    /// Whether it only tests the node that it starts at.
    pub fn is_self_test(&self) -> bool {
        !self.branches.is_empty() && self.steps().all(|step| step.axis == Axis::Current)
    }

    /// The first match that has a value, else an empty one.
    pub fn find<'t>(&self, from: Node<'t>) -> Option<PathMatch<'t>> {
        let mut found = None;
        let _ = self.visit(from, &mut |node, yields| {
            let text = yields.of(node);
            let done = !text.is_empty();
            found = Some(PathMatch { text, node });
            if done { Break(()) } else { Continue(()) }
        });
        found
    }

    /// Every match, with those that are empty, in document order.
    pub fn find_all<'t>(&self, from: Node<'t>) -> Vec<PathMatch<'t>> {
        let mut found = Vec::new();
        let _ = self.visit(from, &mut |node, yields| {
            found.push(PathMatch { text: yields.of(node), node });
            Continue(())
        });
        found.sort_by_key(|found| found.node.order());
        found.dedup_by_key(|found| found.node.order());
        found
    }

    /// Whether it stands for all the children that have the name of a match, as it does for a JSON array.
    pub fn takes_all_namesakes(&self) -> bool {
        let is_plain = |step: &Step| step.axis == Axis::Child && step.predicates.is_empty();
        self.branches.iter().all(|branch| branch.yields == Yield::Value && branch.steps.last().is_some_and(is_plain))
    }

    /// Whether it gives a node's name or place, and not its value.
    pub fn describes_node(&self) -> bool {
        self.branches.iter().any(|branch| matches!(branch.yields, Yield::Name | Yield::Position | Yield::Line))
    }

    pub fn has_wildcard(&self) -> bool {
        self.steps().any(|step| step.axis == Axis::Child && step.name.is_none())
    }

    /// The first node that [`Self::find`] would look at, if the path is a heading, one plain step, or `.`.
    #[inline]
    pub fn first_node<'t>(&self, from: Node<'t>) -> Option<Node<'t>> {
        if from.has_free_names() {
            return from.first_child(self.heading?, |_| true);
        }
        let [Branch { steps, yields: Yield::Value }] = &*self.branches else { return None };
        match &**steps {
            [Step { predicates, .. }] if !predicates.is_empty() => None,
            [Step { axis: axis @ (Axis::Child | Axis::Attribute), name: Some(name), .. }] => {
                from.first_child(*name, |node| node.is_attribute() == (*axis == Axis::Attribute))
            }
            [] | [Step { axis: Axis::Current, name: None, .. }] => Some(from),
            _ => None,
        }
    }

    /// Every match, in document order.
    pub fn select<'t>(&self, from: Node<'t>) -> SmallVec<[Node<'t>; 8]> {
        let mut nodes = SmallVec::<[Node<'t>; 8]>::new();
        let _ = self.visit(from, &mut |node, _| {
            nodes.push(node);
            Continue(())
        });
        if self.branches.len() > 1 {
            nodes.sort_by_key(|node| node.order());
            nodes.dedup_by_key(|node| node.order());
        }
        nodes
    }

    fn visit<'t>(&self, from: Node<'t>, each: &mut impl FnMut(Node<'t>, Yield) -> ControlFlow<()>) -> ControlFlow<()> {
        if self.heading.is_some() && from.has_free_names() {
            let mut has_column = false;
            from.each_child(self.heading, |cell| {
                has_column = true;
                cell.mark(Use::Passed);
                each(cell, Yield::Value)
            })?;
            if has_column {
                return Continue(());
            }
        }
        for branch in &self.branches {
            let each = &mut |node| each(node, branch.yields);
            if branch.may_repeat() {
                walk_in_order(&branch.steps, from, each)?
            } else {
                walk(&branch.steps, from, each)?
            }
        }
        Continue(())
    }

    /// Whether this path, taken from the document's root, leads to the node.
    pub fn leads_to(&self, node: Node<'_>) -> bool {
        self.branches.iter().any(|branch| is_reached(&branch.steps, node))
    }

    /// None unless a streaming reader can follow this path: it only descends, and counts no siblings.
    pub fn routes(&self) -> Option<Vec<Route>> {
        self.branches.iter().map(Branch::route).collect()
    }

    /// The names used by those branches that can leave the node they start at.
    pub fn outward_names(&self) -> impl Iterator<Item = Option<Name>> {
        let steps = self.branches.iter().filter(|branch| branch.leads_outward()).flat_map(|branch| &branch.steps);
        let named = steps.filter(|step| matches!(step.axis, Axis::Child | Axis::Attribute)).map(|step| step.name);
        let leads_outward = self.branches.iter().any(Branch::leads_outward);
        named.chain(self.tested_names().filter(move |_| leads_outward))
    }

    /// The names used inside `[…]`.
    pub fn tested_names(&self) -> impl Iterator<Item = Option<Name>> {
        let tested = self.steps().flat_map(|step| &step.predicates).filter_map(Predicate::path);
        tested.flat_map(Self::steps).filter_map(|step| step.name.map(Some))
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.branches.iter().flat_map(|branch| &branch.steps)
    }

    /// The path without its last step. None if that leaves nothing.
    pub fn container(&self) -> Option<Self> {
        let shorten = |steps: &[Step]| Branch { steps: steps[..steps.len() - 1].to_vec(), yields: Yield::Value };
        let long_enough = self.branches.iter().filter(|branch| branch.steps.len() > 1);
        let mut branches: Vec<Branch> = long_enough.map(|branch| shorten(&branch.steps)).collect();
        branches.retain(|branch| !branch.descends() || branch.steps.iter().any(|step| step.axis == Axis::Child));
        (!branches.is_empty()).then(|| Self { text: self.text.clone(), heading: None, branches })
    }

    /// Lets a list's path be written from its container or from one of its rows, besides from its parent.
    pub fn also_from_container(&mut self, container: &Self) {
        for branch in std::mem::take(&mut self.branches) {
            let from_row = branch.steps.first().is_some_and(|step| step.axis == Axis::Parent);
            let rest = &branch.steps[usize::from(from_row)..];
            for prefix in &container.branches {
                self.branches.push(Branch { steps: [&prefix.steps, rest].concat(), yields: branch.yields });
            }
            if !from_row {
                self.branches.push(branch);
            }
        }
    }

    /// Under `at = "a|b"`, lets the path `a` also mean the match itself, when that is an `a`.
    pub fn also_from_alternatives(&mut self, at: &Self) {
        let last_names: Vec<Name> = at.branches.iter().filter_map(|branch| branch.steps.last()?.name).collect();
        for mut branch in self.branches.clone() {
            let Some(first) = branch.steps.first_mut().filter(|step| step.axis == Axis::Child) else { continue };
            if last_names.len() > 1 && first.name.is_some_and(|name| last_names.contains(&name)) {
                first.axis = Axis::Current;
                self.branches.push(branch);
            }
        }
    }
}

impl Branch {
    fn route(&self) -> Option<Route> {
        let mut route = Route::new();
        let mut is_at_any_depth = false;
        for Step { axis, name, predicates } in &self.steps {
            let counts_siblings = predicates.iter().any(|predicate| matches!(predicate, Predicate::Position(_)));
            match axis {
                Axis::Root if name.is_none() && predicates.is_empty() => {}
                Axis::Current if name.is_none() && !counts_siblings => {}
                Axis::SelfOrBelow => is_at_any_depth = true,
                Axis::Child if !counts_siblings => {
                    route.push(RoutePart { name: *name, is_at_any_depth: std::mem::take(&mut is_at_any_depth) });
                }
                _ => return None,
            }
        }
        (self.yields == Yield::Value && !is_at_any_depth).then_some(route)
    }

    #[inline]
    fn descends(&self) -> bool {
        self.steps.iter().any(|step| step.axis == Axis::SelfOrBelow)
    }

    /// Whether it can come to a node in more than one way.
    #[inline]
    fn may_repeat(&self) -> bool {
        let mut after_first_child =
            self.steps.iter().skip_while(|step| !matches!(step.axis, Axis::Child | Axis::Attribute));
        self.descends() || (self.steps.len() > 2 && after_first_child.any(|step| step.axis == Axis::Parent))
    }

    fn leads_outward(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.axis, Axis::Root | Axis::Parent))
    }
}

fn walk<'t>(steps: &[Step], from: Node<'t>, each: &mut impl FnMut(Node<'t>) -> ControlFlow<()>) -> ControlFlow<()> {
    let Some((step, rest)) = steps.split_first() else { return each(from) };
    let mut counts = Counts::new();
    let mut enter = |node: Node<'t>| {
        if !step.admits(node, &mut counts) {
            return Continue(());
        }
        node.mark(Use::Passed);
        walk(rest, node, each)
    };
    let only = match step.axis {
        Axis::Root => from.lineage().last(),
        Axis::Parent => from.parent(),
        Axis::Current => Some(from),
        Axis::SelfOrBelow => return from.with_descendants().try_for_each(|node| walk(rest, node, each)),
        Axis::Child | Axis::Attribute => {
            let is_wanted = |node: Node<'_>| node.is_attribute() == (step.axis == Axis::Attribute);
            return from.each_child(step.name, |node| if is_wanted(node) { enter(node) } else { Continue(()) });
        }
    };
    only.filter(|node| step.is_named(*node)).map_or(Continue(()), &mut enter)
}

/// For steps that come upon their matches repeatedly or out of order. It passes only the elements above a match.
fn walk_in_order<'t>(
    steps: &[Step],
    from: Node<'t>,
    each: &mut impl FnMut(Node<'t>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut nodes = vec![from];
    // Repeats are dropped after each `..` and before each `//`, since further steps would multiply them.
    for part in steps.chunk_by(|last, next| last.axis != Axis::Parent && next.axis != Axis::SelfOrBelow) {
        for start in std::mem::take(&mut nodes) {
            let _ = walk(part, start, &mut |node| {
                nodes.push(node);
                Continue(())
            });
        }
        nodes.sort_by_key(|node| node.order());
        nodes.dedup_by_key(|node| node.order());
    }
    for above in nodes.iter().flat_map(|node| node.lineage()) {
        above.mark(Use::Passed);
    }
    nodes.into_iter().try_for_each(each)
}

/// Whether these steps, taken from the document's root, end at the node.
fn is_reached(steps: &[Step], node: Node<'_>) -> bool {
    let mut parts = steps.rsplit(|step| step.axis == Axis::SelfOrBelow);
    let Some(mut start) = parts.next().and_then(|last| start_of(last, node)) else { return false };
    let mut parts = parts.peekable();
    while let Some(part) = parts.next() {
        let is_first = parts.peek().is_none();
        // The nearest fit leaves the most room for the parts before it.
        let mut fits = start.lineage().filter_map(|above| start_of(part, above));
        let Some(fit) = fits.find(|fit| !is_first || fit.parent().is_none()) else { return false };
        start = fit;
    }
    start.parent().is_none()
}

/// From where steps without `//` lead to the node.
fn start_of<'t>(steps: &[Step], end: Node<'t>) -> Option<Node<'t>> {
    steps.iter().rev().try_fold(end, |node, step| {
        let is_child = step.axis == Axis::Child;
        let fits = (!is_child || step.is_named(node)) && step.admits(node, &mut Counts::new());
        if is_child { node.parent() } else { Some(node) }.filter(|_| fits)
    })
}

impl Step {
    fn is_named(&self, node: Node<'_>) -> bool {
        self.name.is_none_or(|name| name == node.name())
    }

    /// A position counts the nodes that have passed the predicates before it.
    #[inline]
    fn admits(&self, node: Node<'_>, counts: &mut Counts) -> bool {
        self.predicates.iter().enumerate().all(|(index, predicate)| {
            if index == counts.len() {
                counts.push(0);
            }
            counts[index] += 1;
            predicate.holds(node, counts[index])
        })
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
            let mut each = |node, yields: Yield| if test(&yields.of(node)) { Break(()) } else { Continue(()) };
            path.visit(node, &mut each).is_break()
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
            Self::Position => node.position().to_string().into(),
        }
    }
}
