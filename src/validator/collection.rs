//! What a file gives for a field of several values: an array, an object, or a part of a JSON file as it stands.

use std::collections::BTreeMap;

use super::builder::RowBuilder;
use super::expression::Timing;
use super::field::FieldReader;
use crate::descriptor::{Collection, Members, Shape, ValueSpec};
use crate::model::expression::{Operand, json_operand, own_operand};
use crate::model::path::{Path, PathMatch};
use crate::model::tree::{Content, Node, Use};
use crate::model::{Code, ColumnLimits, Json, Kind, Problem, raw_members};

type Collected<T> = Result<T, Box<Problem>>;

/// The matches of a collection's path.
pub struct Matches<'t> {
    /// Without those that hold nothing.
    pub found: Vec<PathMatch<'t>>,
}

impl Matches<'_> {
    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }
}

impl FieldReader<'_, '_> {
    /// Those of the first path that has any. None if the collection is absent.
    pub(super) fn find_all<'t>(
        &self,
        spec: &ValueSpec,
        collection: &Collection,
        from: Node<'t>,
    ) -> Option<Matches<'t>> {
        let has_members = collection.members().is_some();
        let holds_something = |found: &PathMatch<'_>| {
            let is_named = has_members && (found.node.children().next().is_some() || !found.node.is_tabular());
            is_named || !(found.text.is_empty() || self.is_null(&found.text))
        };
        let mut is_given = collection.containers.iter().any(|container| !container.select(from).is_empty());
        let mut first = Vec::new();
        // Every path is followed, so that none of them is listed as unread.
        for path in &spec.paths {
            let mut found = if has_members { select(path, from) } else { path.find_all(from) };
            is_given |= !found.is_empty();
            found.retain(holds_something);
            if first.is_empty() {
                first = found;
            }
        }
        is_given.then_some(Matches { found: first })
    }

    /// `keeps_nulls` is for a merge, which takes a null for a member to remove.
    pub(super) fn to_json(
        &self,
        Matches { found }: &Matches<'_>,
        shape: &Shape,
        builder: &RowBuilder<'_, '_>,
        keeps_nulls: bool,
    ) -> Collected<Json> {
        match shape {
            Shape::Array(kind) => {
                Ok(Json::Array(found.iter().map(|it| self.item(it, *kind)).collect::<Collected<_>>()?))
            }
            Shape::Object(members) => {
                let mut object = self.object(found, members, builder)?;
                object.retain(|_, member| keeps_nulls || *member != Json::Null);
                Ok(Json::Object(object))
            }
        }
    }

    /// What the field's own name stands for in its expression.
    pub(super) fn to_operand(
        &self,
        matches: &Matches<'_>,
        shape: &Shape,
        builder: &RowBuilder<'_, '_>,
    ) -> Collected<Operand> {
        match *shape {
            Shape::Array(kind) if kind != Kind::Json => {
                let format = &self.pipeline.source.value_format;
                let item =
                    |it: &PathMatch<'_>| own_operand(&it.text, kind, it.node.notation(self.number_style), format);
                Ok(matches.found.iter().map(item).collect::<Vec<_>>().into())
            }
            _ => self.to_json(matches, shape, builder, false).map(json_operand),
        }
    }

    fn item(&self, PathMatch { text, node }: &PathMatch<'_>, kind: Kind) -> Collected<Json> {
        let is_json_text = node.is_json() && matches!(node.content(), Content::Typed | Content::Elements);
        let kind = if kind == Kind::Json && !is_json_text { Kind::Text } else { kind };
        let value = self.pipeline.source.value_format.read(kind, text, node.notation(self.number_style));
        value.map(|value| Json::from(&value)).map_err(|error| Problem::invalid(&error, text).line(node.line()))
    }

    fn object(
        &self,
        found: &[PathMatch<'_>],
        members: &Members,
        builder: &RowBuilder<'_, '_>,
    ) -> Collected<BTreeMap<String, Json>> {
        let mut object = BTreeMap::new();
        for &PathMatch { node, .. } in found {
            let [name, value] = [&members.name, &members.value].map(|spec| {
                let read = self.read(spec, &ColumnLimits::default(), builder, node, Timing::Now)?;
                Collected::Ok(read.result.value.or_else(|| spec.default.clone()))
            });
            let (name, Some(value)) = (name?.unwrap_or_default(), value?) else { continue };
            let refused =
                |code, reason: String| Err(Problem::new(code, reason).value(&value.to_text()).line(node.line()));
            if name.is_null() && !value.is_null() {
                return refused(Code::Missing, "this member has no name; give it one".into());
            } else if name.is_null() {
                continue;
            }
            match (object.entry(name.to_string()).or_insert(Json::Null), Json::from(&value)) {
                (_, Json::Null) => {}
                (Json::Array(items), new) if members.has_arrays => items.push(new),
                (slot @ Json::Null, new) => *slot = if members.has_arrays { Json::Array(vec![new]) } else { new },
                (earlier, new) if *earlier == new => {}
                (earlier, _) => {
                    let reason = format!("`{name}` is also {earlier}; remove one, or keep them all with `all = true`");
                    return refused(Code::Repeated, reason);
                }
            }
        }
        Ok(object)
    }

    /// The JSON that a match of a JSON file was read from. The tree does not tell an array of one item from that item.
    pub(super) fn json_source(&self, path: &Path, found: &PathMatch<'_>) -> String {
        let PathMatch { text, node } = found;
        let is_named = |name: &str| {
            let renamed = self.pipeline.source.rename.iter().find(|(from, _)| from == name);
            renamed.map_or(name, |(_, to)| to) == node.name_text()
        };
        let is_whole_member = path.takes_all_namesakes() || path.text == node.name_text();
        let members = node.parent().filter(|_| is_whole_member).and_then(|parent| raw_members(parent.value()));
        match members.into_iter().flatten().find(|(name, _)| is_named(name)) {
            Some((_, raw)) if raw.get().starts_with(['[', '{']) => {
                node.parent()
                    .into_iter()
                    .flat_map(Node::children)
                    .filter(|it| it.name() == node.name())
                    .for_each(read_whole);
                raw.get().into()
            }
            _ if text.is_empty() || !matches!(node.content(), Content::Text | Content::Attribute) => text.to_string(),
            _ => Json::Text(text.to_string()).to_string(),
        }
    }
}

/// The matches of an object's members, which only their specifications read.
fn select<'t>(path: &Path, from: Node<'t>) -> Vec<PathMatch<'t>> {
    path.select(from).into_iter().map(|node| PathMatch { text: node.value().into(), node }).collect()
}

fn read_whole(node: Node<'_>) {
    node.mark(Use::Read);
    node.children().filter(|child| child.is_attribute()).for_each(|attribute| attribute.mark(Use::Read));
}
