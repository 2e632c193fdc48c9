//! Gives one field its value: from paths, a parameter, an expression or a reference.

use super::builder::RowBuilder;
use super::expression::{Evaluation, Evaluator, Own, Timing};
use super::key;
use super::lookups::Lookups;
use crate::descriptor::{Collection, Field, OnMissing, Pipeline, Reference, ResolvedBy, ValueSpec};
use crate::model::expression::{Expression, Input, own_operand};
use crate::model::path::{Path, PathMatch};
use crate::model::tree::{Content, Node, Use};
use crate::model::{Code, ColumnLimits, Key, Kind, Notation, NumberStyle, Problem, Value};
use crate::plan::{Blank, Deferred, Match, no_single_match};

/// Each level of a path takes a query.
const MAX_TREE_LEVELS: usize = 256;

/// What the file itself says for a specification.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    /// The value comes from elsewhere.
    NotAsked,
    Absent,
    Empty,
    Value,
}

pub struct FieldValue<'t> {
    pub result: Evaluation,
    pub presence: Presence,
    /// Where the file has the value.
    node: Option<Node<'t>>,
}

pub struct FieldReader<'a, 'l> {
    pub pipeline: &'a Pipeline,
    pub number_style: &'a dyn NumberStyle,
    pub lookups: &'a mut Lookups<'l>,
    /// See [`Evaluator::takes_provisional`].
    pub takes_provisional: bool,
}

impl FieldReader<'_, '_> {
    #[inline]
    pub fn field(&mut self, index: usize, builder: &mut RowBuilder<'_, '_>) -> Result<Presence, Box<Problem>> {
        let field = &builder.table.fields[index];
        let Some(node) = self.read_common(field, builder.node, &mut builder.row.values[index]) else {
            return self.any_field(index, builder);
        };
        node.mark(Use::Read);
        if builder.parent.is_none() && builder.table.key.contains(&index) {
            key::clean(index, node, builder)?;
        }
        Ok(Presence::Value)
    }

    /// The short way for a field that is one path to one good value in a common spelling. Tells where that stands.
    #[inline]
    fn read_common<'t>(&self, field: &Field, from: Node<'t>, value: &mut Option<Value>) -> Option<Node<'t>> {
        let Field { spec, limits, reference: None, opaque_column: None, .. } = field else { return None };
        let (ValueSpec { expression: None, collection: None, kind, .. }, [path]) = (spec, &*spec.paths) else {
            return None;
        };
        let node = path.first_node(from).filter(|node| matches!(node.content(), Content::Text | Content::Attribute))?;
        let text = node.value();
        let may_be_list = node.has_free_names() && node.is_followed_by_namesake();
        if text.is_empty() || may_be_list || limits.retypes_text || self.is_null(text) {
            return None;
        }
        *value = self.pipeline.source.value_format.read_common(*kind, text, self.number_style);
        value.take_if(|value| limits.check(value).is_err());
        value.is_some().then_some(node)
    }

    fn any_field(&mut self, index: usize, builder: &mut RowBuilder<'_, '_>) -> Result<Presence, Box<Problem>> {
        let field = &builder.table.fields[index];
        if let Some(reference) = &field.reference {
            return self.reference(index, reference, builder);
        }
        let is_key = builder.table.key.contains(&index);
        let timing = match field.is_early_input {
            _ if is_key || !field.is_declared => Timing::Now,
            true => Timing::Both,
            false => Timing::Later,
        };
        let read = match &field.spec.collection {
            Some(collection) => self.read_collection(field, collection, builder, timing)?,
            None => self.read(&field.spec, &field.limits, builder, builder.node, timing)?,
        };
        let Evaluation { value, is_provisional, deferred } = read.result;
        builder.row.deferred.extend(deferred.map(|computation| Deferred::Expression { field: index, computation }));
        if is_provisional {
            builder.provisional.extend(value.map(|value| (index, value)));
            return Ok(read.presence);
        }
        builder.row.values[index] = match (field.opaque_column, value) {
            (Some(column), Some(text @ (Value::Text(_) | Value::Json(_)))) => {
                Some(self.lookups.spelling(column, &text).cloned().unwrap_or(Ok(text))?)
            }
            (_, value) => value,
        };
        if let Some(node) = read.node.filter(|_| is_key && builder.parent.is_none() && field.opaque_column.is_none()) {
            key::clean(index, node, builder)?;
        }
        Ok(read.presence)
    }

    fn read_collection<'t>(
        &self,
        Field { spec, limits, merges, .. }: &Field,
        collection: &Collection,
        builder: &RowBuilder<'_, 't>,
        timing: Timing,
    ) -> Result<FieldValue<'t>, Box<Problem>> {
        let without_value = |presence| FieldValue { result: Evaluation::default(), presence, node: None };
        let Some(matches) = self.find_all(spec, collection, builder.node) else {
            return Ok(without_value(Presence::Absent));
        };
        let read = without_value(if matches.is_empty() { Presence::Empty } else { Presence::Value });
        let value = match &spec.expression {
            _ if matches.is_empty() && spec.keep_empty => None,
            None if matches.is_empty() && spec.default.is_some() => spec.default.clone(),
            None => {
                let value = self.to_json(&matches, &collection.shape, builder, *merges)?.to_value();
                limits.check(&value).map_err(|error| Problem::invalid(&error, &value.to_text()))?;
                Some(value)
            }
            Some(_) => {
                let own = Own {
                    operand: Some(self.to_operand(&matches, &collection.shape, builder)?),
                    matches: &matches.found,
                };
                return Ok(FieldValue {
                    result: self.evaluator().evaluate(spec, limits, own, builder, timing)?,
                    ..read
                });
            }
        };
        Ok(FieldValue { result: Evaluation { value, ..Evaluation::default() }, ..read })
    }

    pub fn evaluator(&self) -> Evaluator<'_> {
        Evaluator {
            pipeline: self.pipeline,
            number_style: self.number_style,
            takes_provisional: self.takes_provisional,
        }
    }

    /// The specification's paths start at `from`.
    pub fn read<'t>(
        &self,
        spec: &ValueSpec,
        limits: &ColumnLimits,
        builder: &RowBuilder<'_, 't>,
        from: Node<'t>,
        timing: Timing,
    ) -> Result<FieldValue<'t>, Box<Problem>> {
        // Every path is followed, so that none of them is listed as unread.
        let found = spec.paths.iter().filter_map(|path| Some((path, self.find(path, from, spec.kind)?)));
        let found = found.reduce(|first, next| if first.1.text.is_empty() { next } else { first });
        if let Some((path, first)) = &found
            && first.node.has_free_names()
            && first.node.is_followed_by_namesake()
            && spec.expression.as_ref().is_none_or(Expression::reads_own)
            && !(spec.kind == Kind::Json && first.node.is_json())
        {
            self.check_single(path, first, from)?;
        }
        // An empty cell has a heading and a place too, and is no row for that.
        let is_heading = found.as_ref().is_some_and(|(path, PathMatch { node, .. })| {
            node.content() == Content::Heading || (node.is_tabular() && path.describes_node())
        });
        let found = found.map(|(_, found)| found);
        let (presence, notation) = match &found {
            None if spec.paths.is_empty() => (Presence::NotAsked, Notation::Plain),
            None => (Presence::Absent, Notation::Plain),
            Some(found) if found.text.is_empty() => (Presence::Empty, Notation::Plain),
            Some(found) => (Presence::Value, found.node.notation(self.number_style)),
        };
        let node = found.as_ref().map(|found| found.node).filter(|_| presence == Presence::Value);
        let line = found.as_ref().map_or(builder.row.line, |found| found.node.line());
        let param =
            spec.param.as_ref().filter(|_| presence != Presence::Value).map(|name| &self.pipeline.params[name].value);
        let text = param.filter(|value| !value.is_null()).map(Value::to_text);
        let text = text.as_deref().or(found.as_ref().map(|found| &*found.text));
        let value_format = &self.pipeline.source.value_format;
        let of_value = |value| Evaluation { value, ..Evaluation::default() };
        let result = match (&spec.expression, text) {
            (None, text) => {
                text.map_or(Ok(None), |text| spec.convert(text, notation, limits, value_format)).map(of_value)
            }
            (Some(_), None) if presence == Presence::Absent => Ok(of_value(None)),
            (Some(_), Some("")) if spec.keep_empty => Ok(of_value(None)),
            (Some(expression), text) => {
                let own_text = text.filter(|text| !text.is_empty() && expression.reads_own());
                let operand = own_text.map(|text| own_operand(text, spec.kind, notation, value_format));
                let evaluated = self.evaluator().evaluate(
                    spec,
                    limits,
                    Own { operand, matches: found.as_slice() },
                    builder,
                    timing,
                );
                evaluated.map_err(|problem| match text {
                    Some(text) if problem.value.is_empty() => problem.value(text),
                    _ => problem,
                })
            }
        };
        let presence = if is_heading { Presence::NotAsked } else { presence };
        Ok(FieldValue { result: result.map_err(|problem| problem.line(line))?, presence, node })
    }

    #[inline]
    fn find<'t>(&self, path: &Path, from: Node<'t>, kind: Kind) -> Option<PathMatch<'t>> {
        let mut found = path.find(from)?;
        if self.is_null(&found.text) {
            found.text = "".into();
        } else if kind == Kind::Json && from.is_json() {
            found.text = self.json_source(path, &found).into();
        }
        Some(found)
    }

    #[inline]
    pub(super) fn is_null(&self, text: &str) -> bool {
        self.pipeline.source.null.iter().any(|marker| marker == text)
    }

    /// A field must not take the first part of an array, or of a split cell, for the whole.
    fn check_single(&self, path: &Path, first: &PathMatch<'_>, from: Node<'_>) -> Result<(), Box<Problem>> {
        let PathMatch { text, node } = first;
        let is_split = |cell: Node<'_>| self.pipeline.source.split_of(cell.name_text()).is_some();
        let is_list = match node.is_tabular() {
            true => is_split(*node) || node.parent().is_some_and(is_split),
            // Those with attributes stand for XML's elements, of which a path takes the first.
            false => !node.children().any(Node::is_attribute),
        };
        let is_further_part = |other: &Node<'_>| {
            let is_sibling = other.parent().map(Node::order) == node.parent().map(Node::order);
            is_sibling && other.order() > node.order() && other.name() == node.name() && !other.value().is_empty()
        };
        if !is_list || !path.select(from).iter().any(is_further_part) {
            return Ok(());
        }
        let name = node.name_text();
        let reason = format!(
            "`{name}` has several values, and a field holds one; read them as a list, add `all = true`, or take `{name}[1]`"
        );
        Err(Problem::new(Code::InvalidValue, reason).value(text).line(node.line()))
    }

    fn reference(
        &mut self,
        index: usize,
        reference: &Reference,
        builder: &mut RowBuilder<'_, '_>,
    ) -> Result<Presence, Box<Problem>> {
        let mut lookup_key = Key::new();
        let mut presence = Presence::NotAsked;
        let mut own_presence = Presence::NotAsked;
        for ((_, spec), is_context) in reference.matches.iter().zip(&reference.context_parts) {
            let read = self.read(spec, &ColumnLimits::default(), builder, builder.node, Timing::Now)?;
            let of_part = match_presence(spec, &read, builder);
            presence = presence.max(of_part);
            if !is_context {
                own_presence = own_presence.max(of_part);
            }
            lookup_key.push(read.result.value.or_else(|| spec.default.clone()).unwrap_or(Value::Null));
        }
        if let Some(tree) = &reference.tree
            && tree.levels(&lookup_key[tree.part].to_text()).nth(MAX_TREE_LEVELS).is_some()
        {
            let reason = format!("the path has more than {MAX_TREE_LEVELS} levels; correct it, or `tree.separator`");
            return Err(Problem::new(Code::InvalidValue, reason).value(&lookup_key[tree.part].to_text()));
        }
        let blank = match own_presence {
            Presence::Empty if !builder.table.fields[index].spec.keep_empty => Some(Blank::Empty),
            Presence::Empty | Presence::Absent => Some(Blank::Absent),
            Presence::NotAsked | Presence::Value => None,
        };
        let mut created = Vec::new();
        for (_, spec) in reference.creates.iter().filter(|(_, spec)| !spec.paths.is_empty()) {
            created.push(self.read(spec, &ColumnLimits::default(), builder, builder.node, Timing::Now)?.result.value);
        }
        let value = &mut builder.row.values[index];
        match presence {
            Presence::Absent => {}
            Presence::Empty => *value = (!builder.table.fields[index].spec.keep_empty).then_some(Value::Null),
            _ if reference.resolved_by != ResolvedBy::Validator => {
                builder.row.deferred.push(Deferred::Reference { field: index, lookup_key, blank, created })
            }
            _ => match self.lookups.target(reference.index, &lookup_key) {
                Some(Match::None) if blank.is_some() => *value = (blank == Some(Blank::Empty)).then_some(Value::Null),
                Some(Match::One(found)) => {
                    *value = found.first().cloned();
                    builder.found.push((index, found.clone()));
                }
                Some(found) => {
                    *value = (reference.missing == OnMissing::Null).then_some(Value::Null);
                    return no_single_match(reference, &lookup_key, found).map_or(Ok(presence), Err);
                }
                None => {}
            },
        }
        Ok(presence)
    }
}

/// Where a part of a reference's `match` is computed from the record, its result stands for what the file says.
fn match_presence(spec: &ValueSpec, read: &FieldValue<'_>, builder: &RowBuilder<'_, '_>) -> Presence {
    let reads_record = |expression: &&Expression| expression.inputs.iter().any(|i| !matches!(i, Input::Param(_)));
    let Some(expression) = spec.expression.as_ref().filter(reads_record) else { return read.presence };
    match read.result.value {
        _ if read.presence == Presence::NotAsked && builder.lacks_all_input(expression) => Presence::Absent,
        None => Presence::Absent,
        Some(Value::Null) => Presence::Empty,
        Some(_) => Presence::Value,
    }
}
