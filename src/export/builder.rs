//! Makes elements of a stored record, by the mapping.

use minijinja::value::ValueKind;

use super::element::Element;
use super::mapping::{Content, ElementMapping, ExportMapping, FieldMapping, Parts, TableMapping};
use super::row::StoredRow;
use crate::descriptor::{TableId, ValueSpec};
use crate::model::expression::{Expression, Input, Operand, is_number, operand, result_text};
use crate::model::path::Location;
use crate::model::{Json, Kind, Notation, Value, ValueFormat};

/// The elements from below the parent's down to a row's own.
pub type Chain<'a> = Vec<Element<'a>>;

/// Its methods fail with the cause.
pub struct ElementBuilder<'a> {
    pub mapping: &'a ExportMapping<'a>,
    /// The rows for which the format has no room.
    pub left_out: u64,
    /// Those that point at a row which no file could name.
    pub lost_references: u64,
}

/// A row, as one alternative of its table writes it.
#[derive(Clone, Copy)]
struct Item<'r> {
    row: &'r StoredRow,
    alternative: usize,
    /// Of the elements that a row is split over, only the first has them.
    has_lists: bool,
    parent: Option<&'r Item<'r>>,
}

impl<'r> Item<'r> {
    fn new(mapping: &TableMapping<'_>, row: &'r StoredRow, parent: Option<&'r Self>) -> Self {
        Self { row, alternative: mapping.alternative(row), has_lists: true, parent }
    }

    /// A list's items, in the order in which they are written.
    fn list(mapping: &TableMapping<'_>, rows: &'r [StoredRow], parent: &'r Self) -> Vec<Self> {
        if !mapping.is_split {
            return rows.iter().map(|row| Self::new(mapping, row, Some(parent))).collect();
        }
        let mut items = Vec::new();
        for (alternative, element) in mapping.alternatives.iter().enumerate() {
            for row in rows {
                let first = mapping.alternatives.iter().position(|element| has_text(element, row)).unwrap_or(0);
                if alternative == first || has_text(element, row) {
                    items.push(Self { row, alternative, has_lists: alternative == first, parent: Some(parent) });
                }
            }
        }
        items
    }
}

fn count_lost_references(fields: &[FieldMapping<'_>], row: &StoredRow) -> u64 {
    let references =
        fields.iter().filter_map(|it| if let Content::Match { field, .. } = it.content { Some(field) } else { None });
    let mut lost: Vec<usize> =
        references.filter(|&field| row.target(field).is_none() && !row.values[field].is_null()).collect();
    lost.dedup();
    lost.len() as u64
}

fn has_text(element: &ElementMapping<'_>, row: &StoredRow) -> bool {
    let mut texts = element.fields.iter().filter(|field| field.location == Location::default());
    texts.any(|text| matches!(text.content, Content::Field(field) if !row.values[field].is_null()))
}

impl<'a> ElementBuilder<'a> {
    pub fn root(&self) -> Result<Element<'a>, String> {
        let mut root = Element::new(self.mapping.root_name());
        for FieldMapping { location, content, .. } in &self.mapping.root_constants {
            let value = match *content {
                Content::Constant(text) => text.into(),
                Content::Computed(expression) => self.compute(expression, None)?,
                Content::Field(_) | Content::Match { .. } => Value::Null,
            };
            if !value.is_null() {
                root.put(location, value);
            }
        }
        Ok(root)
    }

    pub fn record(&mut self, table: TableId, row: &StoredRow) -> Result<Chain<'a>, String> {
        // It takes the values of a table without `at`.
        let mut fallback = Element::new("record");
        let mut chain = self.chain(table, Item::new(&self.mapping.tables[table], row, None), &mut fallback)?;
        let element = chain.pop().unwrap_or(fallback);
        chain.push(Element { position: Some(0), ..element });
        Ok(chain)
    }

    fn chain(&mut self, table: TableId, item: Item<'_>, parent: &mut Element<'a>) -> Result<Chain<'a>, String> {
        let ElementMapping { route, fields } = &self.mapping.tables[table].alternatives[item.alternative];
        let mut chain: Chain<'a> = route.iter().map(Element::at).collect();
        chain.last_mut().unwrap_or(parent).children.reserve(fields.len());
        self.lost_references += count_lost_references(fields, item.row);
        for FieldMapping { location, content, parts } in fields {
            let value = self.value(*content, item)?;
            if value.is_null() || self.names_own_unit(table, *content, &value) {
                continue;
            }
            let level = chain.len().checked_sub(location.up + 1);
            let element = level.map_or(&mut *parent, |level| &mut chain[level]);
            match parts {
                Some(parts) => put_parts(element, location, parts, &value)?,
                None => element.put(location, value),
            }
            // A wrapper that holds a row's value repeats with the rows.
            if location.up > 0 && level.is_some() {
                element.position = Some(0);
            }
        }
        if item.has_lists {
            for (&child, rows) in self.mapping.pipeline.tables[table].children.iter().zip(&item.row.lists) {
                let items = Item::list(&self.mapping.tables[child], rows, &item);
                self.add_list(child, items, chain.last_mut().unwrap_or(parent))?;
            }
        }
        Ok(chain)
    }

    fn add_list(&mut self, table: TableId, items: Vec<Item<'_>>, parent: &mut Element<'a>) -> Result<(), String> {
        let alternatives = &self.mapping.tables[table].alternatives;
        let mut counts = vec![0; alternatives.len()];
        let mut last_wrappers = Chain::new();
        for item in items {
            let ElementMapping { route, fields } = &alternatives[item.alternative];
            let position = counts[item.alternative];
            counts[item.alternative] += 1;
            if route.is_empty() && position > 0 {
                self.left_out += 1;
                continue;
            }
            let mut wrappers = self.chain(table, item, parent)?;
            let Some(element) = wrappers.pop() else { continue };
            // A wrapper that holds some of a row's values is shared only with the next rows that agree in them.
            let shared = wrappers.iter().zip(&last_wrappers).take_while(|(wrapper, last)| wrapper == last).count();
            let mut container = &mut *parent;
            for (level, (wrapper, step)) in wrappers.iter().zip(route).enumerate() {
                if level >= shared && fields.iter().any(|field| field.location.up + level + 1 == route.len()) {
                    container.children.push(wrapper.clone());
                }
                container = container.child(step);
            }
            container.children.push(Element { position: Some(position), ..element });
            last_wrappers = wrappers;
        }
        Ok(())
    }

    fn value(&self, content: Content<'_>, item: Item<'_>) -> Result<Value, String> {
        let stored = match content {
            Content::Field(field) => item.row.values.get(field),
            Content::Match { field, part } => item.row.target(field).and_then(|target| target.get(part)),
            Content::Constant(text) => return Ok(text.into()),
            Content::Computed(expression) => return self.compute(expression, Some(item)),
        };
        match stored {
            Some(Value::Blob(_)) => {
                Err("it holds binary data, which is no text; give that field export = false".into())
            }
            stored => Ok(stored.cloned().unwrap_or(Value::Null)),
        }
    }

    /// Left out, such a value points into whichever unit the export is loaded into.
    fn names_own_unit(&self, table: TableId, content: Content<'_>, value: &Value) -> bool {
        let ExportMapping { pipeline, format, .. } = self.mapping;
        let fields = &pipeline.tables[table].fields;
        let spec = match content {
            Content::Field(field) => Some(&fields[field].spec),
            Content::Match { field, part } => fields[field].specs().nth(1 + part),
            Content::Computed(_) | Content::Constant(_) => None,
        };
        format.is_some()
            && spec.is_some_and(ValueSpec::defaults_to_unit)
            && value.to_text() == pipeline.params["unit"].value.to_text()
    }

    fn compute(&self, expression: &Expression, item: Option<Item<'_>>) -> Result<Value, String> {
        let operand_of = |input: &Input| match input {
            Input::Field { up, field } => {
                std::iter::successors(item.as_ref(), |item| item.parent).nth(*up)?.row.values.get(*field).map(operand)
            }
            Input::Param(name) => Some(operand(&self.mapping.pipeline.params[name].value)),
            Input::Own | Input::Found { .. } | Input::Stored(_) | Input::Match(_) => None,
        };
        let operands: Vec<_> = expression.inputs.iter().map(|input| operand_of(input).unwrap_or_default()).collect();
        expression.evaluate(operands).and_then(|result| to_value(&result)).map_err(|error| expression.failure(&error))
    }
}

/// An empty collection is one element that holds nothing.
fn put_parts<'a>(
    element: &mut Element<'a>,
    location: &'a Location,
    parts: &'a Parts,
    value: &Value,
) -> Result<(), String> {
    let Some((step, wrappers)) = location.route.split_last() else { return Ok(()) };
    let mut elements = Vec::new();
    match (parts, Json::from(value)) {
        (Parts::Items, Json::Array(items)) => {
            elements.extend(items.into_iter().map(|item| Element { value: item.into_typed(), ..Element::at(step) }));
        }
        (Parts::Members { name, value, has_arrays }, Json::Object(members)) => {
            for (member_name, member) in members {
                let items = match member {
                    Json::Array(items) if *has_arrays => items,
                    single => vec![single],
                };
                for item in items {
                    let mut element = Element::at(step);
                    element.put(name, member_name.as_str().into());
                    element.put(value, item.into_typed());
                    elements.push(element);
                }
            }
        }
        (Parts::Pairs(split), Json::Object(members)) => {
            let (separator, mark) = (&split.separators[0], split.pairs.as_deref().unwrap_or_default());
            let pair = |(name, member): (String, Json)| {
                let pair = format!("{name}{mark}{}", split.escape(&member.into_typed().to_text()));
                if !split.keeps_whole(&pair, &split.separators) || name.contains(mark) {
                    return Err(format!("'{pair}' holds a separator of `{}`; choose another format", step.name));
                }
                Ok(pair)
            };
            let pairs: Vec<String> = members.into_iter().map(pair).collect::<Result<_, _>>()?;
            elements.push(Element { value: pairs.join(separator).as_str().into(), ..Element::at(step) });
        }
        (Parts::Items, _) => return Err(format!("`{}` is to be an array, but is {value}; correct it", step.name)),
        (Parts::Members { .. } | Parts::Pairs(_), _) => {
            return Err(format!("`{}` is to be an object, but is {value}; correct it", step.name));
        }
    }
    if elements.is_empty() {
        elements.push(Element::at(step));
    }
    let numbered = elements.into_iter().enumerate().map(|(position, it)| Element { position: Some(position), ..it });
    wrappers.iter().fold(element, Element::child).children.extend(numbered);
    Ok(())
}

fn to_value(result: &Operand) -> Result<Value, String> {
    if matches!(result.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
        return Ok(Kind::Json.read_stored(&result_text(result, Kind::Json)?.unwrap_or_default()));
    }
    let Some(text) = result_text(result, Kind::Decimal)?.filter(|_| !result.is_none()) else { return Ok(Value::Null) };
    let number = is_number(result).then(|| ValueFormat::default().read(Kind::Decimal, &text, Notation::Plain));
    Ok(number.and_then(Result::ok).unwrap_or_else(|| text.as_str().into()))
}
