//! The grammar of paths.
//!
//! ```text
//! union     = branch ("|" branch)*
//! branch    = ["/" | "//"] step (("/" | "//") step)*
//! step      = "(" union ")" | "name()" | "text()" | "position()" | "line()"
//!           | (".." | "." | ["@" | "self::"] (name | "*")) ("[" predicate "]")*
//! predicate = number | "not(" predicate ")" | union ["=" literals | "!=" literal]
//! literals  = literal | "(" literal ("," literal)* ")"
//! ```

use super::{Axis, Branch, Path, Predicate, Step, Yield};
use crate::model::tree::{Name, Names};

const MAX_NESTING: usize = 16;
const MAX_BRANCHES: usize = 256;
/// Each may multiply the work by the size of the record.
const MAX_NESTED_SEARCHES: usize = 2;
const FUNCTIONS: [(&str, Yield); 4] =
    [("name()", Yield::Name), ("text()", Yield::Text), ("position()", Yield::Position), ("line()", Yield::Line)];

#[derive(Debug, thiserror::Error)]
#[error("expected {expected} at character {at}")]
pub struct PathError {
    expected: &'static str,
    at: usize,
}

pub(super) fn branches(text: &str, names: &mut Names) -> Result<Vec<Branch>, PathError> {
    let mut parser = Parser { text, rest: text, names, nesting: 0 };
    let branches = parser.union()?;
    if parser.rest.trim().is_empty() { Ok(branches) } else { Err(parser.error("`/`, `|` or the end")) }
}

/// How many tests that can come to any part of the record lie within each other.
fn searches(predicate: &Predicate) -> usize {
    let Some(path) = predicate.path() else { return 0 };
    let inner = path.steps().flat_map(|step| &step.predicates).map(searches).max().unwrap_or(0);
    inner + usize::from(path.branches.iter().any(|branch| branch.descends() || branch.leads_outward()))
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    names: &'a mut Names,
    nesting: usize,
}

impl Parser<'_> {
    fn union(&mut self) -> Result<Vec<Branch>, PathError> {
        self.nested(|parser| {
            let mut branches = parser.branch()?;
            while parser.eat("|") {
                branches.extend(parser.branch()?);
            }
            Ok(branches)
        })
    }

    /// One branch, or several where it holds `(a|b)`.
    fn branch(&mut self) -> Result<Vec<Branch>, PathError> {
        let bare = |axis| Step { axis, name: None, predicates: Vec::new() };
        let start = if self.eat("//") { Some(Axis::SelfOrBelow) } else { self.eat("/").then_some(Axis::Root) };
        let mut branches = vec![Branch { steps: start.into_iter().map(bare).collect(), yields: Yield::Value }];
        loop {
            let endings = self.step()?;
            if branches.len() * endings.len() > MAX_BRANCHES {
                return Err(self.error("fewer alternatives"));
            }
            let join = |start: &Branch, end: &Branch| Branch { steps: [&start.steps[..], &end.steps].concat(), ..*end };
            branches = branches.iter().flat_map(|start| endings.iter().map(move |end| join(start, end))).collect();
            if endings.iter().any(|end| end.yields != Yield::Value) || !self.eat("/") {
                return Ok(branches);
            }
            if self.eat("/") {
                branches.iter_mut().for_each(|branch| branch.steps.push(bare(Axis::SelfOrBelow)));
            }
        }
    }

    fn step(&mut self) -> Result<Vec<Branch>, PathError> {
        if self.eat("(") {
            let branches = self.union()?;
            self.expect(")", "`)`")?;
            return Ok(branches);
        }
        for (call, yields) in FUNCTIONS {
            if self.eat(call) {
                return Ok(vec![Branch { steps: Vec::new(), yields }]);
            }
        }
        let (axis, name) = if self.eat("..") {
            (Axis::Parent, None)
        } else if self.eat(".") {
            (Axis::Current, None)
        } else if self.eat("self::") {
            (Axis::Current, self.name()?)
        } else if self.eat("@") {
            (Axis::Attribute, self.name()?)
        } else {
            (Axis::Child, self.name()?)
        };
        let mut predicates = Vec::new();
        while self.eat("[") {
            let predicate = self.predicate()?;
            if searches(&predicate) > MAX_NESTED_SEARCHES {
                return Err(self.error("fewer tests with `//` or `..` within each other"));
            }
            predicates.push(predicate);
            self.expect("]", "`]`")?;
        }
        Ok(vec![Branch { steps: vec![Step { axis, name, predicates }], yields: Yield::Value }])
    }

    /// A prefix is dropped, since names match by their local part.
    fn name(&mut self) -> Result<Option<Name>, PathError> {
        if self.eat("*") {
            return Ok(None);
        }
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && !"_-.:$".contains(c)).unwrap_or(self.rest.len());
        let (name, rest) = self.rest.split_at(end);
        let local = name.split_once(':').map_or(name, |(_, local)| local);
        if local.is_empty() || local.contains(':') {
            return Err(self.error("a name"));
        }
        self.rest = rest;
        Ok(Some(self.names.intern(local)))
    }

    fn predicate(&mut self) -> Result<Predicate, PathError> {
        if let Some(position) = self.rest.split_once(']').and_then(|(inside, _)| inside.trim().parse().ok()) {
            self.rest = self.rest.trim_start_matches(|c| c != ']');
            return Ok(Predicate::Position(position));
        }
        if self.eat("not(") {
            let inner = self.nested(Self::predicate)?;
            self.expect(")", "`)`")?;
            return Ok(Predicate::Not(Box::new(inner)));
        }
        let path = Path { text: String::new(), heading: None, branches: self.union()? };
        Ok(if self.eat("=") {
            Predicate::Equals(path, self.literals()?)
        } else if self.eat("!=") {
            Predicate::Differs(path, self.literal()?)
        } else {
            Predicate::Exists(path)
        })
    }

    fn literals(&mut self) -> Result<Vec<String>, PathError> {
        if !self.eat("(") {
            return Ok(vec![self.literal()?]);
        }
        let mut literals = vec![self.literal()?];
        while self.eat(",") {
            literals.push(self.literal()?);
        }
        self.expect(")", "`,` or `)`")?;
        Ok(literals)
    }

    fn literal(&mut self) -> Result<String, PathError> {
        let quote = if self.rest.trim_start().starts_with('"') { "\"" } else { "'" };
        self.expect(quote, "a quoted text")?;
        let (literal, rest) = self.rest.split_once(quote).ok_or_else(|| self.error("a text that ends with a quote"))?;
        self.rest = rest;
        Ok(literal.into())
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, PathError>) -> Result<T, PathError> {
        if self.nesting == MAX_NESTING {
            return Err(self.error("less nesting"));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    /// Consumes the token if it comes next.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn expect(&mut self, token: &str, expected: &'static str) -> Result<(), PathError> {
        if self.eat(token) { Ok(()) } else { Err(self.error(expected)) }
    }

    fn error(&self, expected: &'static str) -> PathError {
        PathError { expected, at: self.text[..self.text.len() - self.rest.len()].chars().count() + 1 }
    }
}
