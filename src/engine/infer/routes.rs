//! Guesses which elements of a document are its records.

use crate::descriptor::Format;
use crate::parser::Outline;

/// So many elements that each have a name of their own are records, named by their keys.
const NAMES_AS_KEYS: usize = 50;

/// Their paths. There is none if each outermost value is a record.
pub fn guess(root: &Outline, format: Format) -> Vec<String> {
    let mut routes = Vec::new();
    if format == Format::Xml || (format == Format::Json && !root.repeats && is_container(root, root.weight())) {
        collect(root, "", root.weight(), &mut routes);
    }
    routes
}

/// Whether a path can have this name as a step.
pub fn is_step(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && name.chars().all(|c| c.is_alphanumeric() || "_-.$".contains(c))
}

fn collect(container: &Outline, above: &str, total: u64, routes: &mut Vec<String>) {
    let children = &container.children;
    if children.len() >= NAMES_AS_KEYS && children.iter().all(|child| !child.repeats && is_structured(child)) {
        return routes.push(format!("{above}*"));
    }
    for child in children.iter().filter(|child| is_step(&child.name) && (child.repeats || is_structured(child))) {
        if !child.repeats && is_container(child, total) {
            collect(child, &format!("{above}{}/", child.name), total, routes);
        } else {
            routes.push(format!("{above}{}", child.name));
        }
    }
}

/// Whether an element that occurs once is there to hold records, and is not itself one.
fn is_container(element: &Outline, total: u64) -> bool {
    let (structured, plain): (Vec<_>, Vec<_>) = element.children.iter().partition(|child| is_structured(child));
    let is_list =
        |child: &&Outline| child.repeats && child.count > plain.len() as u64 && 2 * child.weight() > element.weight();
    let holds_most = 2 * element.weight() > total
        && (structured.iter().any(is_list) || (plain.is_empty() && !structured.is_empty()));
    holds_most || (structured.len() == 1 && plain.is_empty())
}

fn is_structured(element: &Outline) -> bool {
    element.has_attributes || !element.children.is_empty()
}
