//! The tree that a record becomes, whatever the format.

use std::borrow::Cow;

use crate::descriptor::Pipeline;
use crate::model::Value;
use crate::model::path::{End, Location, RouteStep};

#[derive(Clone, Debug, PartialEq)]
pub struct Element<'a> {
    pub name: &'a str,
    pub attributes: Vec<(&'a str, Value)>,
    pub value: Value,
    pub children: Vec<Element<'a>>,
    /// Its index in its list, if it is one of a kind that repeats.
    pub position: Option<usize>,
}

impl<'a> Element<'a> {
    pub fn new(name: &'a str) -> Self {
        Self { name, attributes: Vec::new(), value: Value::Null, children: Vec::new(), position: None }
    }

    pub fn at(step: &'a RouteStep) -> Self {
        let attributes = step.attributes.iter().map(|(name, value)| (name.as_str(), value.as_str().into()));
        Self { attributes: attributes.collect(), ..Self::new(&step.name) }
    }

    pub fn is_leaf(&self) -> bool {
        self.attributes.is_empty() && self.children.is_empty()
    }

    pub fn attribute(&self, name: &str) -> Option<&Value> {
        self.attributes.iter().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    /// The last child that matches the step, which is added if there is none.
    pub fn child(&mut self, step: &'a RouteStep) -> &mut Self {
        let has = |child: &Self, (name, value): &(String, String)| {
            child.attribute(name).is_some_and(|actual| actual.to_text() == *value)
        };
        let matches = |child: &Self| child.name == step.name && step.attributes.iter().all(|test| has(child, test));
        let position = self.children.iter().rposition(matches).unwrap_or(self.children.len());
        if position == self.children.len() {
            self.children.push(Self::at(step));
        }
        &mut self.children[position]
    }

    /// The first value for a location stays.
    pub fn put(&mut self, location: &'a Location, value: Value) {
        let element = location.route.iter().fold(self, Self::child);
        match &location.end {
            End::Attribute(name) if element.attribute(name).is_none() => element.attributes.push((name, value)),
            End::Text if element.value.is_null() => element.value = value,
            _ => {}
        }
    }

    /// The children by name, in the order in which the names first occur.
    pub fn groups(&self) -> Vec<Vec<&Self>> {
        let mut groups: Vec<Vec<&Self>> = Vec::with_capacity(self.children.len());
        for child in &self.children {
            match groups.iter_mut().rev().find(|group| group[0].name == child.name) {
                Some(group) => group.push(child),
                None => groups.push(vec![child]),
            }
        }
        groups
    }
}

/// Formats values as the pipeline reads them.
#[derive(Clone, Copy)]
pub struct ValueFormatter<'a> {
    has_decimal_comma: bool,
    booleans: Option<&'a [String; 2]>,
}

impl<'a> ValueFormatter<'a> {
    pub fn of(pipeline: &'a Pipeline) -> Self {
        let has_decimal_comma = pipeline.source.value_format.decimal == Some(',');
        Self { has_decimal_comma, booleans: pipeline.export.booleans.as_ref() }
    }

    pub fn format(self, value: &'a Value) -> Cow<'a, str> {
        match (value, self.booleans) {
            (Value::Decimal(_) | Value::Float(_), _) if self.has_decimal_comma => {
                value.to_string().replace('.', ",").into()
            }
            (Value::Boolean(flag), Some(words)) => words[usize::from(!flag)].as_str().into(),
            _ => value.to_text(),
        }
    }
}
