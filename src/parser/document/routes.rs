//! Follows the routes to the records while a document is read. `//` does not lead into a record.

use smallvec::SmallVec;

use crate::model::path::{Route, RoutePart};
use crate::model::tree::Name;

/// A route, and how many of its parts have been met.
type RouteState = (usize, usize);

/// Where an element stands in relation to the records.
#[derive(Default)]
pub struct RouteMatch {
    pub is_record: bool,
    /// Whether a route names it. Any other element is searched only because of `//`.
    pub is_named: bool,
    /// The routes that go on below it.
    deeper: SmallVec<[RouteState; 4]>,
}

impl RouteMatch {
    pub fn of_root(routes: &[Route]) -> Self {
        Self::new(routes, (0..routes.len()).map(|route| (route, 0)).collect(), true)
    }

    /// `name` is None if no path has it.
    pub fn of_child(&self, routes: &[Route], name: Option<Name>) -> Self {
        let mut states = SmallVec::new();
        let mut is_named = false;
        for &(route, met) in &self.deeper {
            let next = routes[route][met];
            if next.is_at_any_depth {
                states.push((route, met));
            }
            if next.name.is_none() || next.name == name {
                states.push((route, met + 1));
                is_named = true;
            }
        }
        states.dedup();
        Self::new(routes, states, is_named)
    }

    fn new(routes: &[Route], mut deeper: SmallVec<[RouteState; 4]>, is_named: bool) -> Self {
        let is_record = deeper.iter().any(|&(route, met)| met == routes[route].len());
        deeper.retain(|&mut (route, met)| routes[route].get(met).is_some_and(|it| !(is_record && it.is_at_any_depth)));
        Self { is_record, is_named, deeper }
    }

    pub fn may_hold_records(&self) -> bool {
        !self.deeper.is_empty()
    }
}

/// How many records can enclose one on this route.
pub fn nesting(route: &Route, routes: &[Route]) -> usize {
    let agree = |(a, b): (&RoutePart, &RoutePart)| a.name.is_none() || b.name.is_none() || a.name == b.name;
    let may_end_at = |outer: &Route, depth: usize| match outer.iter().chain(route).any(|part| part.is_at_any_depth) {
        true => outer.last().zip(route[..depth].last()).map_or(outer.is_empty() && depth == 0, agree),
        false => outer.len() == depth && outer.iter().zip(route).all(agree),
    };
    (0..route.len()).filter(|&depth| routes.iter().any(|outer| may_end_at(outer, depth))).count()
}
