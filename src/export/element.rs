//! The tree that a record becomes, whatever the format.

use std::borrow::Cow;

use crate::descriptor::Pipeline;
use crate::model::Value;
use crate::model::path::{End, Location, RouteStep};

#[derive(Clone, Debug, PartialEq)]
pub struct Element<'b> {
    pub name: &'b str,
    pub attributes: Vec<(&'b str, Value)>,
    pub value: Value,
    pub children: Vec<Element<'b>>,
    /// Its place in its list, if it is one of a kind that repeats.
    pub position: Option<usize>,
}

impl<'b> Element<'b> {
    pub fn new(name: &'b str) -> Self {
        Self { name, attributes: Vec::new(), value: Value::Null, children: Vec::new(), position: None }
    }

    pub fn at(stop: &'b RouteStep) -> Self {
        let attributes = stop.attributes.iter().map(|(name, value)| (name.as_str(), value.as_str().into()));
        Self { attributes: attributes.collect(), ..Self::new(&stop.name) }
    }

    pub fn is_leaf(&self) -> bool {
        self.attributes.is_empty() && self.children.is_empty()
    }

    pub fn attribute(&self, name: &str) -> Option<&Value> {
        self.attributes.iter().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    /// The last such child, which is added if there is none.
    pub fn child(&mut self, stop: &'b RouteStep) -> &mut Self {
        let has = |child: &Self, (name, value): &(String, String)| {
            child.attribute(name).is_some_and(|own| own.to_text() == *value)
        };
        let found = self
            .children
            .iter()
            .rposition(|child| child.name == stop.name && stop.attributes.iter().all(|test| has(child, test)));
        let position = found.unwrap_or_else(|| {
            self.children.push(Self::at(stop));
            self.children.len() - 1
        });
        &mut self.children[position]
    }

    /// The first value for a place stays.
    pub fn put(&mut self, location: &'b Location, value: Value) {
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

/// Spells values as the pipeline reads them.
#[derive(Clone, Copy)]
pub struct ValueFormatter<'b> {
    has_decimal_comma: bool,
    booleans: Option<&'b [String; 2]>,
}

impl<'b> ValueFormatter<'b> {
    pub fn of(pipeline: &'b Pipeline) -> Self {
        Self {
            has_decimal_comma: pipeline.source.value_format.decimal == Some(','),
            booleans: pipeline.export.booleans.as_ref(),
        }
    }

    pub fn spell<'v>(self, value: &'v Value) -> Cow<'v, str>
    where
        'b: 'v,
    {
        match (value, self.booleans) {
            (Value::Decimal(_) | Value::Float(_), _) if self.has_decimal_comma => {
                value.to_string().replace('.', ",").into()
            }
            (Value::Boolean(flag), Some(words)) => words[usize::from(!flag)].as_str().into(),
            _ => value.to_text(),
        }
    }
}
