//! Where each stored value goes in an export, and which ones have no place.

use foldhash::HashSet;

use super::row::StoredRow;
use super::style::{Style, has_routes, native_format};
use crate::common::Diagnostic;
use crate::descriptor::{
    BY_NAME_MARK, Collection, Constant, Field, FieldExport, Format, Members, Pipeline, Split, Table, TableId, ValueSpec,
};
use crate::model::Kind;
use crate::model::expression::Expression;
use crate::model::path::{End, Location, Path, RouteStep};

type Route = Vec<RouteStep>;

pub struct ExportMapping<'a> {
    pub pipeline: &'a Pipeline,
    pub style: Style,
    /// None for a template.
    pub format: Option<Format>,
    pub root_constants: Vec<FieldMapping<'a>>,
    /// One for each of the pipeline's tables.
    pub tables: Vec<TableMapping<'a>>,
    /// What is left out because it cannot be run backwards.
    pub gaps: Vec<Diagnostic>,
}

#[derive(Default)]
pub struct TableMapping<'a> {
    /// Those of `at`. There is none if the table is left out.
    pub alternatives: Vec<ElementMapping<'a>>,
    /// The field that names a row's alternative.
    name_field: Option<usize>,
    /// The field that orders the rows.
    pub position_field: Option<usize>,
    /// Whether each alternative holds a field of its own, as under `at = "name|description"`.
    pub is_split: bool,
    pub nesting: Option<Nesting>,
    /// Where the number of records goes.
    pub count: Option<Location>,
}

/// A top-level table's records are written within those of another, which a field of their key looks up.
#[derive(Clone, Copy)]
pub struct Nesting {
    pub outer: TableId,
    pub lookup: usize,
}

pub struct ElementMapping<'a> {
    /// From the parent's element down to the row's own.
    pub route: Route,
    pub fields: Vec<FieldMapping<'a>>,
}

pub struct FieldMapping<'a> {
    pub location: Location,
    pub content: Content<'a>,
    /// Set where the value is a collection, each of whose parts gets an element.
    pub parts: Option<Parts>,
}

pub enum Parts {
    Items,
    /// Where a member's element has its name, and its value.
    Members {
        name: Location,
        value: Location,
        has_arrays: bool,
    },
    /// The members of an object, in one cell.
    Pairs(Split),
}

#[derive(Clone, Copy)]
pub enum Content<'a> {
    Field(usize),
    /// One of the columns that a reference matches on.
    Match {
        field: usize,
        part: usize,
    },
    Computed(&'a Expression),
    Constant(&'a str),
}

fn ends_in(route: &[RouteStep], name: &str) -> bool {
    route.last().is_some_and(|step| step.name == name)
}

impl TableMapping<'_> {
    pub fn is_exported(&self) -> bool {
        !self.alternatives.is_empty()
    }

    /// A row whose name is none of the alternatives takes the first.
    pub fn alternative(&self, row: &StoredRow) -> usize {
        let Some(name) = self.name_field.map(|field| row.values[field].to_text()) else { return 0 };
        self.alternatives.iter().position(|element| ends_in(&element.route, &name)).unwrap_or(0)
    }

    fn first_route(&self) -> Option<&Route> {
        self.alternatives.first().map(|element| &element.route)
    }
}

impl<'a> ExportMapping<'a> {
    pub fn new(pipeline: &'a Pipeline, format: Option<Format>) -> Self {
        let style = format.map_or(Style::Names, |format| Style::of(pipeline, format));
        let (root_constants, tables, gaps) = Default::default();
        let mut mapping = Self { pipeline, style, format, root_constants, tables, gaps };
        mapping.root_constants = mapping.map_constants(&pipeline.export.constants);
        if style == Style::Names && format == Some(Format::Xml) {
            let location = Location { end: End::Attribute(BY_NAME_MARK.into()), ..Location::default() };
            mapping.root_constants.push(FieldMapping { location, content: Content::Constant("1"), parts: None });
        }
        for (id, table) in pipeline.tables.iter().enumerate() {
            let table = if table.export.is_some() { mapping.map_table(id, table) } else { TableMapping::default() };
            mapping.tables.push(table);
        }
        mapping.report_unjoined_tables();
        mapping.gaps.sort();
        mapping.gaps.dedup();
        mapping
    }

    /// In the format that the pipeline reads.
    pub fn own(pipeline: &'a Pipeline) -> Self {
        Self::new(pipeline, Some(native_format(pipeline)))
    }

    pub fn root_name(&self) -> &'a str {
        self.pipeline.export.root.as_deref().unwrap_or("export")
    }

    /// Whether records stand under their names in the root, and not in a bare list.
    pub fn has_named_records(&self) -> bool {
        self.style == Style::Document && has_routes(self.pipeline)
    }

    /// The exported top-level tables that are not nested, by `export.order`.
    pub fn outermost_tables(&self) -> Vec<TableId> {
        let mut roots = self.pipeline.roots.clone();
        roots.retain(|&root| self.tables[root].is_exported() && self.tables[root].nesting.is_none());
        roots.sort_by_key(|&root| {
            let step = self.tables[root].first_route()?.first()?;
            self.pipeline.export.order.get(self.root_name())?.iter().position(|name| *name == step.name)
        });
        roots
    }

    pub fn nested_in(&self, outer: TableId) -> impl Iterator<Item = TableId> {
        (0..self.tables.len()).filter(move |&id| self.tables[id].nesting.is_some_and(|nesting| nesting.outer == outer))
    }

    fn map_table(&mut self, id: TableId, table: &'a Table) -> TableMapping<'a> {
        let mut routes = self.routes(table);
        // Of `(old|new)/(a|b)`, only `old/a` and `old/b` are written.
        let mut last_names = HashSet::default();
        routes.retain(|route| last_names.insert(route.last().map(|step| step.name.clone())));
        if routes.is_empty() {
            let cause = "its `at` does not name the elements below its parent";
            let message = format!("`{}` is not exported, because {cause}", table.name);
            self.gaps.push(Diagnostic::new(table.line, message, "add such a path to `at`, or say `export = false`"));
        }
        let field_from = |end: End| {
            let is_own = |location: Location| location.end == end && location.route.is_empty() && location.up == 0;
            let mut locations = table.stored_fields().iter().map(|field| self.location(field.spec.paths.first()?));
            locations.position(|location| location.is_some_and(is_own))
        };
        let mut paths = table.fields.iter().flat_map(|field| &field.spec.paths);
        let reads_alternative = paths.any(|path| routes.iter().any(|route| ends_in(route, &path.text)));
        let mut mapping = TableMapping {
            alternatives: Vec::new(),
            name_field: field_from(End::Name).filter(|_| self.style != Style::Names),
            position_field: field_from(End::Position),
            is_split: routes.len() > 1 && table.parent.is_some() && reads_alternative,
            nesting: routes.first().filter(|_| table.parent.is_none()).and_then(|route| self.nesting(id, route)),
            count: table.count.as_ref().filter(|_| self.style == Style::Document).and_then(|path| self.location(path)),
        };
        let used_routes = if mapping.is_split || mapping.name_field.is_some() { routes.len() } else { 1 };
        for route in routes.iter().take(used_routes) {
            let fields = match self.style {
                Style::Names => self.map_fields_by_name(table),
                Style::Document | Style::Rows => self.map_fields(table, &mapping, route, &routes),
            };
            mapping.alternatives.push(ElementMapping { route: route.clone(), fields });
        }
        mapping
    }

    fn routes(&self, table: &Table) -> Vec<Route> {
        match (self.style, &table.at) {
            (Style::Names, _) => vec![Location::below([table.name.as_str()]).route],
            (_, None) => vec![Route::new()],
            (Style::Rows, Some(_)) if table.parent.is_none() => vec![Route::new()],
            (_, Some(at)) => {
                let descends = |location: &Location| {
                    location.up == 0 && location.end == End::Text && (table.parent.is_none() || !location.is_from_root)
                };
                at.locations(&self.pipeline.names).into_iter().filter(descends).map(|location| location.route).collect()
            }
        }
    }

    fn nesting(&self, id: TableId, route: &Route) -> Option<Nesting> {
        let Pipeline { tables, roots, .. } = self.pipeline;
        tables[id].key.iter().find_map(|&lookup| {
            let target = &tables[id].fields[lookup].reference.as_ref()?.target;
            let outer = *roots.iter().find(|&&root| root < id && tables[root].into == *target)?;
            let outer_route = self.tables[outer].first_route()?;
            let fits =
                self.style != Style::Document || (route.len() > outer_route.len() && route.starts_with(outer_route));
            (fits && self.tables[outer].nesting.is_none()).then_some(Nesting { outer, lookup })
        })
    }

    fn map_fields_by_name(&self, table: &'a Table) -> Vec<FieldMapping<'a>> {
        let below =
            |names: &[&str], content| FieldMapping { location: Location::below(names.to_vec()), content, parts: None };
        let mut fields = Vec::new();
        if table.parent.is_none() && matches!(self.format, Some(Format::Json | Format::Jsonl)) {
            fields.push(below(&[BY_NAME_MARK], Content::Constant("1")));
        }
        if table.parent.is_none() && self.pipeline.roots.len() > 1 {
            fields.push(below(&[self.pipeline.table_member()], Content::Constant(&table.name)));
        }
        for (field, Field { name, reference, export, .. }) in table.stored_fields().iter().enumerate() {
            // Keys tie a workbook's sheets together.
            let is_needed = self.format == Some(Format::Xlsx) && table.key.contains(&field);
            match reference {
                _ if matches!(export, FieldExport::LeftOut) && !is_needed => {}
                None => fields.push(below(&[name], Content::Field(field))),
                Some(reference) => {
                    for (part, (column, _)) in reference.matches.iter().enumerate() {
                        fields.push(below(&[name, column], Content::Match { field, part }));
                    }
                }
            }
        }
        fields
    }

    /// For one of the table's `routes`.
    fn map_fields(
        &mut self,
        table: &'a Table,
        mapping: &TableMapping<'a>,
        route: &Route,
        routes: &[Route],
    ) -> Vec<FieldMapping<'a>> {
        let lists: Vec<Route> = table.children.iter().flat_map(|&id| self.routes(&self.pipeline.tables[id])).collect();
        let is_in_list = |location: &Location| {
            let is_prefix = |list: &Route| list.iter().map(|step| &step.name).eq(location.names().take(list.len()));
            location.up == 0 && lists.iter().any(|list| !list.is_empty() && is_prefix(list))
        };
        let max_up = if table.parent.is_some() { route.len() } else { route.len().saturating_sub(1) };
        let is_writable =
            |location: &Location| !location.is_conditional && !location.is_from_root && location.up <= max_up;
        let names_alternative = |path: &&Path| routes.iter().any(|route| ends_in(route, &path.text));
        let mut fields = Vec::new();
        let mut unwritten = Vec::new();
        for (index, field) in table.fields.iter().enumerate() {
            let (to, value) = match &field.export {
                _ if mapping.nesting.is_some_and(|nesting| nesting.lookup == index) => continue,
                FieldExport::LeftOut => continue,
                FieldExport::Unsaid => (None, None),
                FieldExport::Written { to, value } => (to.as_ref(), value.as_ref()),
            };
            let sources: Vec<(&ValueSpec, Content<'a>)> = match &field.reference {
                Some(reference) if to.is_none() => {
                    let matches = reference.matches.iter().enumerate();
                    matches.map(|(part, (_, spec))| (spec, Content::Match { field: index, part })).collect()
                }
                _ => vec![(&field.spec, value.map_or(Content::Field(index), Content::Computed))],
            };
            for (spec, content) in sources {
                let paths = to.map_or(spec.paths.as_slice(), std::slice::from_ref);
                let location = match paths.iter().find(names_alternative).filter(|_| mapping.is_split) {
                    Some(path) if ends_in(route, &path.text) => Some(Location::default()),
                    None if !paths.is_empty() => self.locate(table, route, paths),
                    _ => continue,
                };
                let is_explicit = matches!(field.export, FieldExport::Written { .. });
                let is_known = is_explicit || (spec.expression.is_none() && field.stored);
                match location {
                    Some(Location { end: End::Name | End::Position | End::Line, .. }) => {}
                    Some(location) if to.is_none() && is_in_list(&location) => {}
                    Some(location) if is_known && is_writable(&location) => {
                        let collection = spec.collection.as_ref().filter(|_| spec.kind == Kind::Json && to.is_none());
                        match collection.map(|collection| self.map_parts(collection, &location)) {
                            None => fields.push(FieldMapping { location, content, parts: None }),
                            Some(None) => unwritten.push((index, None)),
                            Some(Some((location, parts))) => {
                                fields.push(FieldMapping { location, content, parts: Some(parts) });
                            }
                        }
                    }
                    location => unwritten.push((index, location)),
                }
            }
        }
        // Another field may write to the same location.
        let is_covered = |location: &Location| fields.iter().any(|field| field.location.overlaps(location));
        unwritten.retain(|(_, location)| !location.as_ref().is_some_and(is_covered));
        self.report_fields(table, &unwritten.into_iter().map(|(index, _)| index).collect::<Vec<_>>(), &fields);
        fields.extend(self.map_constants(table.export.as_deref().unwrap_or_default()));
        fields
    }

    /// None if the import would not find the parts again.
    fn map_parts(&self, collection: &Collection, location: &Location) -> Option<(Location, Parts)> {
        let element = location.route.last().filter(|_| location.end == End::Text)?;
        let source = &self.pipeline.source;
        let is_in_cells =
            source.split_of(&element.name).is_some() || source.columns.iter().any(|it| it.group == element.name);
        if self.style == Style::Rows && !is_in_cells {
            return self.map_pairs(element.name.strip_suffix("/*")?, collection.members()?);
        }
        let Some(Members { name, value, has_arrays }) = collection.members() else {
            return Some((location.clone(), Parts::Items));
        };
        let locate = |spec: &ValueSpec| {
            let is_within = |it: &Location| it.up == 0 && !it.is_from_root && !it.is_conditional;
            let location = self.location(spec.paths.first()?).filter(is_within)?;
            (spec.expression.is_none() && matches!(location.end, End::Text | End::Attribute(_))).then_some(location)
        };
        Some((location.clone(), Parts::Members { name: locate(name)?, value: locate(value)?, has_arrays: *has_arrays }))
    }

    /// An object whose members are the pairs of a cell, as they stand.
    fn map_pairs(&self, heading: &str, members: &Members) -> Option<(Location, Parts)> {
        let split = self.pipeline.source.split_of(heading)?;
        let has_one_level = split.separators.len() == 1 && split.pairs.is_some();
        let is =
            |spec: &ValueSpec, text: &str| spec.expression.is_none() && spec.paths.iter().all(|it| it.text == text);
        let is_plain = is(&members.name, "name()") && is(&members.value, ".") && !members.has_arrays;
        (has_one_level && is_plain).then(|| (Location::below([heading]), Parts::Pairs(split.clone())))
    }

    /// Only a document has them.
    fn map_constants(&self, constants: &'a [(Path, Constant)]) -> Vec<FieldMapping<'a>> {
        let map = |(path, constant): &'a (Path, Constant)| {
            let content = match constant {
                Constant::Text(text) => Content::Constant(text),
                Constant::Computed(expression) => Content::Computed(expression),
            };
            Some(FieldMapping { location: self.location(path)?, content, parts: None })
        };
        if self.style == Style::Document { constants.iter().filter_map(map).collect() } else { Vec::new() }
    }

    fn location(&self, path: &Path) -> Option<Location> {
        path.locations(&self.pipeline.names).into_iter().next()
    }

    /// Where the first of a field's paths that can be written leads.
    fn locate(&self, table: &Table, route: &Route, paths: &[Path]) -> Option<Location> {
        if self.style == Style::Document {
            let locations = paths.iter().filter_map(|path| self.location(path));
            return locations.min_by_key(|location| location.is_from_root || location.is_conditional);
        }
        let patterns = || self.pipeline.source.columns.iter().filter(|pattern| ends_in(route, &pattern.group));
        let path = paths.iter().find(|path| patterns().any(|pattern| pattern.cell == path.text)).or(paths.first())?;
        let is_path = path.text.ends_with("()") || (table.parent.is_some() && path.text.starts_with(['.', '@']));
        if is_path { self.location(path) } else { Some(Location::below([path.text.as_str()])) }
    }

    /// Records that share a row or an element in the file are written together only if a look-up joins them.
    fn report_unjoined_tables(&mut self) {
        let Pipeline { tables, roots, .. } = self.pipeline;
        for &id in roots {
            let Some(route) = self.tables[id].first_route() else { continue };
            if self.style == Style::Names || self.tables[id].nesting.is_some() || tables[id].when.is_some() {
                continue;
            }
            let encloses = |&&outer: &&TableId| {
                let outer_route = self.tables[outer].first_route();
                outer_route.is_some_and(|other| route.starts_with(other) && (outer < id || route != other))
            };
            if let Some(&outer) = roots.iter().find(encloses) {
                let cause = format!("`{}` is exported apart from `{}`", tables[id].name, tables[outer].name);
                let message = format!("{cause}, so the file cannot be imported again");
                let remedy = "give its key a `lookup` of that table, or make it a list with `parent`";
                self.gaps.push(Diagnostic::new(tables[id].line, message, remedy));
            }
        }
    }

    /// `unwritten` are the fields whose text in the file nothing writes.
    fn report_fields(&mut self, table: &Table, unwritten: &[usize], written: &[FieldMapping<'_>]) {
        let is_written = |index: usize| {
            let mut contents = written.iter().map(|field| field.content);
            contents.any(|it| matches!(it, Content::Field(field) | Content::Match { field, .. } if field == index))
        };
        for input in table.when.iter().flat_map(Expression::own_fields).filter(|input| unwritten.contains(input)) {
            let Field { name, line, .. } = &table.fields[input];
            let message = format!("`{name}` is not exported, and the `when` of `{}` needs it", table.name);
            self.gaps.push(Diagnostic::new(*line, message, "add `export = \"'VALUE'\"`"));
        }
        for (index, field) in table.stored_fields().iter().enumerate().filter(|(_, field)| field.is_declared) {
            let mut inputs = field.specs().flat_map(|spec| &spec.expression).flat_map(Expression::own_fields);
            let lost_input = inputs.find(|&input| unwritten.contains(&input) && !table.fields[input].stored);
            let mut report = |cause: &str, remedy: &str| {
                let message = format!("`{}` of `{}` is not exported, because {cause}", field.name, table.name);
                self.gaps.push(Diagnostic::new(field.line, message, format!("{remedy}, or `export = false`")));
            };
            if unwritten.contains(&index) && field.specs().any(|spec| spec.expression.is_some()) {
                let remedy = "add `export = true` to write it as it is stored, or `export = \"EXPRESSION\"`";
                report("an expression computes it", remedy);
            } else if unwritten.contains(&index) {
                report("its path cannot be written", "add `export = { to = \"PATH\" }`");
            } else if let Some(input) = lost_input
                && matches!(field.export, FieldExport::Unsaid)
                && !is_written(index)
            {
                let cause = format!("it is computed from `{}`, which is not stored", table.fields[input].name);
                report(&cause, "add `export = { to = \"PATH\", value = \"EXPRESSION\" }`");
            }
        }
    }
}
