//! Where each stored value goes in an export, and which ones have no place.

use crate::common::Diagnostic;
use crate::descriptor::{Field, FieldExport, Format, Pipeline, Table, TableId, ValueSpec};
use crate::model::expression::Expression;
use crate::model::path::{End, Location, Path, RouteStep};

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// By the descriptor's paths.
    Document,
    /// By its headings.
    Rows,
    /// By the names of its tables and fields, for a format that it does not read.
    Names,
}

pub struct ExportMapping<'p> {
    pub pipeline: &'p Pipeline,
    pub style: Style,
    pub root: ElementMapping<'p>,
    /// One for each table.
    pub parts: Vec<TableMapping<'p>>,
    /// The fields that are left out because they cannot be run backwards.
    pub gaps: Vec<Diagnostic>,
}

#[derive(Default)]
pub struct TableMapping<'p> {
    /// One for each alternative of `at`. There is none if the table is left out.
    pub forms: Vec<ElementMapping<'p>>,
    /// The field that names a row's form.
    pub name_field: Option<usize>,
    /// The field that orders the rows.
    pub position_field: Option<usize>,
    /// Whether each form holds a field of its own, as under `at = "name|description"`.
    pub is_split: bool,
    /// For records that belong to others: that table, and the look-up that finds it.
    pub within: Option<(TableId, usize)>,
    /// Where the number of records goes.
    pub count: Option<Location>,
}

#[derive(Default)]
pub struct ElementMapping<'p> {
    /// From the parent's element down to the row's own.
    pub route: Vec<RouteStep>,
    pub slots: Vec<FieldMapping<'p>>,
}

pub struct FieldMapping<'p> {
    pub location: Location,
    pub content: Content<'p>,
}

#[derive(Clone, Copy)]
pub enum Content<'p> {
    Field(usize),
    /// A reference, and one of the columns that it matches on.
    Match(usize, usize),
    Computed(&'p Expression),
    Constant(&'p str),
}

/// What a pipeline reads, as far as its descriptor tells.
pub fn own_format(pipeline: &Pipeline) -> Format {
    pipeline.source.format.unwrap_or(if has_routes(pipeline) { Format::Xml } else { Format::Csv })
}

fn has_routes(pipeline: &Pipeline) -> bool {
    pipeline.roots.iter().all(|&root| pipeline.tables[root].at.is_some())
}

impl Style {
    pub fn of(pipeline: &Pipeline, format: Format) -> Self {
        let source = &pipeline.source;
        let is_tabular = source.format.is_some_and(Format::has_rows) || source.reshapes_rows();
        match (format, has_routes(pipeline)) {
            (Format::Xml, true) => Self::Document,
            (Format::Json | Format::Jsonl, _) if !is_tabular => Self::Document,
            (Format::Csv | Format::Xlsx, false) => Self::Rows,
            _ => Self::Names,
        }
    }
}

impl<'p> ExportMapping<'p> {
    pub fn new(pipeline: &'p Pipeline, style: Style) -> Self {
        let mut own = Self { pipeline, style, root: ElementMapping::default(), parts: Vec::new(), gaps: Vec::new() };
        if style == Style::Document {
            own.root.slots = own.constants(&pipeline.export.constants);
        }
        for (id, table) in pipeline.tables.iter().enumerate() {
            let part = if table.export.is_some() { own.part(id, table) } else { TableMapping::default() };
            own.parts.push(part);
        }
        own.note_loose_records();
        own.gaps.sort();
        own.gaps.dedup();
        own
    }

    /// In the format that the pipeline reads.
    pub fn own(pipeline: &'p Pipeline) -> Self {
        Self::new(pipeline, Style::of(pipeline, own_format(pipeline)))
    }

    /// Whether records stand under their names in the root, and not in a bare list.
    pub fn has_named_records(&self) -> bool {
        self.style == Style::Document && has_routes(self.pipeline)
    }

    fn part(&mut self, id: TableId, table: &'p Table) -> TableMapping<'p> {
        let (names, routes) = (&self.pipeline.names, self.routes(table));
        if routes.is_empty() {
            let message = format!(
                "`{}` is not exported, because its `at` does not name the elements below its parent",
                table.name
            );
            self.gaps.push(Diagnostic::new(table.line, message, "add such a path to `at`, or say `export = false`"));
        }
        let ends_in = |end: End| {
            let is_own = |location: &Location| location.end == end && location.route.is_empty() && location.up == 0;
            table.stored_fields().iter().position(|field| {
                field.spec.paths.first().is_some_and(|path| path.locations(names).first().is_some_and(is_own))
            })
        };
        let is_alternative =
            |field: &Field| field.spec.paths.iter().any(|path| routes.iter().any(|route| is_last(route, &path.text)));
        let mut part = TableMapping {
            forms: Vec::new(),
            name_field: ends_in(End::Name).filter(|_| self.style != Style::Names),
            position_field: ends_in(End::Position),
            is_split: routes.len() > 1 && table.parent.is_some() && table.fields.iter().any(is_alternative),
            within: self.within(id, routes.first()),
            count: table
                .count
                .as_ref()
                .filter(|_| self.style == Style::Document)
                .and_then(|path| path.locations(names).into_iter().next()),
        };
        for route in routes.iter().take(if part.is_split || part.name_field.is_some() { usize::MAX } else { 1 }) {
            let slots = if self.style == Style::Names {
                self.named_slots(table)
            } else {
                self.slots(table, &part, route, &routes)
            };
            part.forms.push(ElementMapping { route: route.clone(), slots });
        }
        part
    }

    fn routes(&self, table: &Table) -> Vec<Vec<RouteStep>> {
        match (self.style, &table.at) {
            (Style::Names, _) => vec![Location::below([table.name.as_str()]).route],
            (_, None) => vec![Vec::new()],
            (Style::Rows, Some(_)) if table.parent.is_none() => vec![Vec::new()],
            (_, Some(at)) => {
                let descends = |location: &Location| {
                    location.up == 0 && location.end == End::Text && (table.parent.is_none() || !location.is_from_root)
                };
                at.locations(&self.pipeline.names).into_iter().filter(descends).map(|location| location.route).collect()
            }
        }
    }

    fn within(&self, id: TableId, route: Option<&Vec<RouteStep>>) -> Option<(TableId, usize)> {
        let table = Some(&self.pipeline.tables[id]).filter(|table| table.parent.is_none())?;
        table.key.iter().find_map(|&field| {
            let target = &table.fields[field].reference.as_ref()?.target;
            let outer =
                *self.pipeline.roots.iter().find(|&&root| root < id && self.pipeline.tables[root].into == *target)?;
            let TableMapping { forms, within: None, .. } = &self.parts[outer] else { return None };
            let (outer_route, route) = (&forms.first()?.route, route?);
            (self.style != Style::Document || (route.len() > outer_route.len() && route.starts_with(outer_route)))
                .then_some((outer, field))
        })
    }

    /// Records that share a row or an element in the file are written together only if a look-up joins them.
    fn note_loose_records(&mut self) {
        let (tables, roots) = (&self.pipeline.tables, &self.pipeline.roots);
        let route = |id: TableId| self.parts[id].forms.first().map(|form| &form.route);
        for &id in roots
            .iter()
            .filter(|&&id| self.style != Style::Names && self.parts[id].within.is_none() && tables[id].when.is_none())
        {
            let shares = |&&outer: &&TableId| {
                outer != id
                    && route(id)
                        .zip(route(outer))
                        .is_some_and(|(own, other)| own.starts_with(other) && (outer < id || own != other))
            };
            if let Some(&outer) = roots.iter().find(shares) {
                let message = format!(
                    "`{}` is exported apart from `{}`, so the file cannot be imported again",
                    tables[id].name, tables[outer].name
                );
                self.gaps.push(Diagnostic::new(
                    tables[id].line,
                    message,
                    "give its key a `lookup` of that table, or make it a list with `parent`",
                ));
            }
        }
    }

    fn named_slots(&self, table: &'p Table) -> Vec<FieldMapping<'p>> {
        let slot = |names: &[&str], content| FieldMapping { location: Location::below(names.iter().copied()), content };
        let is_among_others = table.parent.is_none() && self.pipeline.roots.len() > 1;
        let mut slots = Vec::from_iter(is_among_others.then(|| slot(&["table"], Content::Constant(&table.name))));
        for (index, field) in
            table.stored_fields().iter().enumerate().filter(|(_, field)| !matches!(field.export, FieldExport::LeftOut))
        {
            match &field.reference {
                None => slots.push(slot(&[&field.name], Content::Field(index))),
                Some(reference) => slots.extend(
                    (0..)
                        .zip(&reference.matches)
                        .map(|(part, (column, _))| slot(&[&field.name, column], Content::Match(index, part))),
                ),
            }
        }
        slots
    }

    fn slots(
        &mut self,
        table: &'p Table,
        part: &TableMapping<'p>,
        route: &[RouteStep],
        routes: &[Vec<RouteStep>],
    ) -> Vec<FieldMapping<'p>> {
        let lists: Vec<Vec<RouteStep>> = table
            .children
            .iter()
            .flat_map(|&child| self.routes(&self.pipeline.tables[child]))
            .filter(|list| !list.is_empty())
            .collect();
        let is_in_list = |location: &Location| {
            location.up == 0
                && lists
                    .iter()
                    .any(|list| list.iter().map(|stop| stop.name.as_str()).eq(location.names().take(list.len())))
        };
        let (mut slots, mut doubtful) = (Vec::new(), Vec::new());
        for (index, field) in
            table.fields.iter().enumerate().filter(|(index, _)| part.within.is_none_or(|(_, lookup)| lookup != *index))
        {
            let (to, value) = match &field.export {
                FieldExport::LeftOut => continue,
                FieldExport::Unsaid => (None, None),
                FieldExport::Written { to, value } => (to.as_ref(), value.as_ref()),
            };
            let sources: Vec<(&ValueSpec, Content<'p>)> = match &field.reference {
                Some(reference) if to.is_none() => {
                    (0..).zip(&reference.matches).map(|(part, (_, spec))| (spec, Content::Match(index, part))).collect()
                }
                _ => vec![(&field.spec, value.map_or(Content::Field(index), Content::Computed))],
            };
            for (spec, content) in sources {
                let paths = to.map_or(spec.paths.as_slice(), std::slice::from_ref);
                let alternative =
                    paths.iter().find(|path| part.is_split && routes.iter().any(|other| is_last(other, &path.text)));
                let location = match alternative {
                    Some(path) if is_last(route, &path.text) => Some(Location::default()),
                    None if !paths.is_empty() => self.locate(table, route, paths),
                    _ => continue,
                };
                let is_plain =
                    matches!(field.export, FieldExport::Written { .. }) || (spec.expression.is_none() && field.stored);
                let reach = if table.parent.is_some() { route.len() } else { route.len().saturating_sub(1) };
                match location {
                    Some(Location { end: End::Name | End::Position | End::Line, .. }) => {}
                    Some(location) if is_in_list(&location) => {}
                    Some(location)
                        if is_plain && !location.is_conditional && !location.is_from_root && location.up <= reach =>
                    {
                        slots.push(FieldMapping { location, content })
                    }
                    location => doubtful.push((index, location)),
                }
            }
        }
        doubtful.retain(|(_, location)| {
            !location.as_ref().is_some_and(|own| slots.iter().any(|slot| slot.location.overlaps(own)))
        });
        self.note_gaps(table, &doubtful.into_iter().map(|(index, _)| index).collect::<Vec<_>>(), &slots);
        if self.style == Style::Document {
            slots.extend(self.constants(table.export.as_deref().unwrap_or_default()));
        }
        slots
    }

    /// Where the first of a field's paths that can be written leads.
    fn locate(&self, table: &Table, route: &[RouteStep], paths: &[Path]) -> Option<Location> {
        let parsed = |path: &Path| path.locations(&self.pipeline.names).into_iter().next();
        if self.style == Style::Document {
            return paths
                .iter()
                .filter_map(parsed)
                .min_by_key(|location| location.is_from_root || location.is_conditional);
        }
        let is_in_group = |path: &&Path| {
            self.pipeline
                .source
                .columns
                .iter()
                .any(|pattern| pattern.cell == path.text && is_last(route, &pattern.group))
        };
        let path = paths.iter().find(is_in_group).or(paths.first())?;
        let is_path = path.text.ends_with("()") || (table.parent.is_some() && path.text.starts_with(['.', '@']));
        if is_path { parsed(path) } else { Some(Location::below([path.text.as_str()])) }
    }

    /// `unwritten` are the fields whose text in the file nothing writes.
    fn note_gaps(&mut self, table: &Table, unwritten: &[usize], slots: &[FieldMapping<'_>]) {
        let is_written = |index: usize| {
            slots
                .iter()
                .any(|slot| matches!(slot.content, Content::Field(own) | Content::Match(own, _) if own == index))
        };
        for input in table.when.iter().flat_map(Expression::own_fields).filter(|input| unwritten.contains(input)) {
            let message =
                format!("`{}` is not exported, and the `when` of `{}` needs it", table.fields[input].name, table.name);
            self.gaps.push(Diagnostic::new(table.fields[input].line, message, "add `export = \"'VALUE'\"`"));
        }
        for (index, field) in table.stored_fields().iter().enumerate() {
            let input = field
                .specs()
                .flat_map(|spec| &spec.expression)
                .flat_map(Expression::own_fields)
                .find(|&input| unwritten.contains(&input) && !table.fields[input].stored);
            let (cause, remedy) = match (unwritten.contains(&index), input) {
                (true, _) if field.specs().any(|spec| spec.expression.is_some()) => (
                    "an expression computes it".into(),
                    "add `export = true` to write it as it is stored, or `export = \"EXPRESSION\"`",
                ),
                (true, _) => ("its path cannot be written".into(), "add `export = { to = \"PATH\" }`"),
                (false, Some(input)) if matches!(field.export, FieldExport::Unsaid) && !is_written(index) => (
                    format!("it is computed from `{}`, which is not stored", table.fields[input].name),
                    "add `export = { to = \"PATH\", value = \"EXPRESSION\" }`",
                ),
                _ => continue,
            };
            let message = format!("`{}` of `{}` is not exported, because {cause}", field.name, table.name);
            self.gaps.push(Diagnostic::new(field.line, message, format!("{remedy}, or `export = false`")));
        }
    }

    fn constants(&self, constants: &'p [(Path, String)]) -> Vec<FieldMapping<'p>> {
        let slot = |(path, text): &'p (Path, String)| {
            Some(FieldMapping {
                location: path.locations(&self.pipeline.names).into_iter().next()?,
                content: Content::Constant(text),
            })
        };
        constants.iter().filter_map(slot).collect()
    }
}

fn is_last(route: &[RouteStep], name: &str) -> bool {
    route.last().is_some_and(|stop| stop.name == name)
}
