//! Makes elements of a stored record, by the blueprint.

use super::element::Element;
use super::mapping::{Content, ElementMapping, ExportMapping, TableMapping};
use super::read::Row;
use crate::descriptor::TableId;
use crate::model::expression::{Input, Operand, operand, result_text};
use crate::model::path::Location;
use crate::model::{Kind, Notation, Value, ValueFormat};

/// The elements from below the parent's down to a row's own.
pub type Chain<'b> = Vec<Element<'b>>;

/// A row, and those above it.
#[derive(Clone, Copy)]
struct Scope<'r> {
    row: &'r Row,
    parent: Option<&'r Scope<'r>>,
}

pub struct Builder<'b> {
    pub mapping: &'b ExportMapping<'b>,
    /// The rows for which the format has no room.
    pub left_out: u64,
}

impl<'b> TableMapping<'b> {
    /// A name that is none of the alternatives takes the first.
    pub fn form_of(&self, row: &Row) -> usize {
        let is_named = |form: &ElementMapping<'_>| {
            self.name_field.zip(form.route.last()).is_some_and(|(field, stop)| row.values[field].to_text() == stop.name)
        };
        self.forms.iter().position(is_named).unwrap_or(0)
    }
}

impl<'b> Builder<'b> {
    pub fn root(&self) -> Element<'b> {
        let mut root = Element::new(self.mapping.pipeline.export.root.as_deref().unwrap_or("export"));
        for slot in &self.mapping.root.slots {
            if let Content::Constant(text) = slot.content {
                root.put(&slot.location, text.into());
            }
        }
        root
    }

    /// Fails with the cause.
    pub fn record(&mut self, table: TableId, row: &Row) -> Result<Chain<'b>, String> {
        let part = &self.mapping.parts[table];
        let (form, mut bare) = (&part.forms[part.form_of(row)], Element::new("record"));
        let mut chain = self.chain(table, form, Scope { row, parent: None }, &mut bare, true)?;
        if chain.is_empty() {
            chain.push(bare);
        }
        chain.last_mut().into_iter().for_each(|own| own.position = Some(0));
        Ok(chain)
    }

    fn chain(
        &mut self,
        table: TableId,
        form: &'b ElementMapping<'b>,
        scope: Scope<'_>,
        parent: &mut Element<'b>,
        has_lists: bool,
    ) -> Result<Chain<'b>, String> {
        let mut chain: Chain<'b> = form.route.iter().map(Element::at).collect();
        chain.last_mut().unwrap_or(parent).children.reserve(form.slots.len());
        for slot in &form.slots {
            let (value, Location { up, .. }) = (self.value(slot.content, scope)?, &slot.location);
            if !value.is_null() {
                let level = chain.len().checked_sub(up + 1);
                let element = level.map_or(&mut *parent, |level| &mut chain[level]);
                element.put(&slot.location, value);
                element.position = element.position.or((*up > 0 && level.is_some()).then_some(0));
            }
        }
        let own = chain.last_mut().unwrap_or(parent);
        for (&child, rows) in
            self.mapping.pipeline.tables[table].children.iter().zip(&scope.row.lists).filter(|_| has_lists)
        {
            self.list(child, rows, scope, own)?;
        }
        Ok(chain)
    }

    fn list(&mut self, table: TableId, rows: &[Row], above: Scope<'_>, parent: &mut Element<'b>) -> Result<(), String> {
        let part = &self.mapping.parts[table];
        let holds = |form: &ElementMapping<'_>, row: &Row| {
            form.slots.iter().any(|slot| {
                slot.location == Location::default()
                    && matches!(slot.content, Content::Field(field) if !row.values[field].is_null())
            })
        };
        let placed: Vec<(usize, &Row, bool)> = match part.is_split {
            false => rows.iter().map(|row| (part.form_of(row), row, true)).collect(),
            true => {
                let first = |row: &Row| part.forms.iter().position(|form| holds(form, row)).unwrap_or(0);
                let all =
                    (0..part.forms.len()).flat_map(|form| rows.iter().map(move |row| (form, row, first(row) == form)));
                all.filter(|&(form, row, is_first)| is_first || holds(&part.forms[form], row)).collect()
            }
        };
        let (mut positions, mut last) = (vec![0; part.forms.len()], Chain::new());
        for (number, row, has_lists) in placed {
            let (form, position) = (&part.forms[number], positions[number]);
            positions[number] += 1;
            if form.route.is_empty() && position > 0 {
                self.left_out += 1;
                continue;
            }
            let mut wrappers = self.chain(table, form, Scope { row, parent: Some(&above) }, parent, has_lists)?;
            let Some(own) = wrappers.pop() else { continue };
            // An element that holds some of a row's values is shared only with the next rows that agree in them.
            let shared = wrappers.iter().zip(&last).take_while(|(own, other)| own == other).count();
            let mut holder = &mut *parent;
            for (level, (wrapper, stop)) in wrappers.iter().zip(&form.route).enumerate() {
                if level >= shared && form.slots.iter().any(|slot| slot.location.up + level + 1 == form.route.len()) {
                    holder.children.push(wrapper.clone());
                }
                holder = holder.child(stop);
            }
            holder.children.push(Element { position: Some(position), ..own });
            last = wrappers;
        }
        Ok(())
    }

    fn value(&self, content: Content<'_>, scope: Scope<'_>) -> Result<Value, String> {
        let expression = match content {
            Content::Field(field) => return Ok(scope.row.values.get(field).cloned().unwrap_or(Value::Null)),
            Content::Match(field, part) => {
                return Ok(scope.row.target(field).and_then(|target| target.get(part)).cloned().unwrap_or(Value::Null));
            }
            Content::Constant(text) => return Ok(text.into()),
            Content::Computed(expression) => expression,
        };
        let input = |input: &Input| match input {
            Input::Field { up, field } => {
                std::iter::successors(Some(&scope), |scope| scope.parent).nth(*up)?.row.values.get(*field).map(operand)
            }
            Input::Param(name) => Some(operand(&self.mapping.pipeline.params[name].value)),
            Input::Own | Input::Found { .. } => None,
        };
        let operands: Vec<Operand> = expression.inputs.iter().map(|own| input(own).unwrap_or_default()).collect();
        let lacks_input = operands.iter().any(Operand::is_undefined);
        let result = expression.evaluate(operands).and_then(|result| {
            Ok((result.is_number(), result_text(&result, Kind::Decimal)?.filter(|_| !result.is_none())))
        });
        match result {
            Ok((true, Some(text))) => Ok(ValueFormat::default()
                .read(Kind::Decimal, &text, Notation::Plain)
                .unwrap_or_else(|_| text.as_str().into())),
            Ok((_, text)) => Ok(text.map_or(Value::Null, |text| text.as_str().into())),
            Err(_) if lacks_input => Ok(Value::Null),
            Err(error) => Err(format!("`{}` fails: {error}; correct the expression", expression.text)),
        }
    }
}
