//! Maps one node to a row, and the nodes below it to its lists.

use super::field::Presence;
use super::lookups::Lookups;
use super::{invalid_mode, merge};
use crate::common::Keyword;
use crate::descriptor::{Pass, Pipeline, Table, TableId, TableScope, ValueSpec};
use crate::model::expression::Expression;
use crate::model::tree::Node;
use crate::model::{Code, ColumnLimits, DecimalCommas, Key, Mode, Problem, Value};
use crate::plan::{Deferred, List, Row, check_rule};

pub struct RowMapper<'a, 'l> {
    pub pipeline: &'a Pipeline,
    pass: Pass,
    pub decimal_commas: &'a dyn DecimalCommas,
    pub lookups: &'a mut Lookups<'l>,
    pub problems: Vec<Problem>,
    /// Stands in for the record's own mode.
    pub forced_mode: Option<Mode>,
}

/// A row in the making, and the rows above it.
pub struct RowBuilder<'d, 't> {
    pub table: &'d Table,
    pub node: Node<'t>,
    pub row: Row,
    /// The row that each lookup found, by field.
    pub found: Vec<(usize, Key)>,
    parent: Option<&'d RowBuilder<'d, 't>>,
}

impl RowBuilder<'_, '_> {
    pub fn ancestor(&self, up: usize) -> Option<&Self> {
        std::iter::successors(Some(self), |builder| builder.parent).nth(up)
    }

    pub fn lacks_input(&self, expression: &Expression) -> bool {
        expression.own_fields().any(|field| self.row.values[field].is_none())
    }

    pub fn lacks_all_input(&self, expression: &Expression) -> bool {
        self.lacks_input(expression) && expression.own_fields().all(|field| self.row.values[field].is_none())
    }
}

impl<'a, 'l> RowMapper<'a, 'l> {
    pub fn new(
        pipeline: &'a Pipeline,
        pass: Pass,
        decimal_commas: &'a dyn DecimalCommas,
        lookups: &'a mut Lookups<'l>,
    ) -> Self {
        Self { pipeline, pass, decimal_commas, lookups, problems: Vec::new(), forced_mode: None }
    }

    /// None if the table's `when` does not hold, or the run leaves the table out.
    pub fn record(&mut self, table: TableId, node: Node<'_>, mode: Mode) -> Option<Row> {
        let table = &self.pipeline.tables[table];
        if table.scope == TableScope::LeftOut {
            self.mark_as_read(table, &[node]);
            return None;
        }
        let mut builder = self.builder(table, node, None, mode)?;
        self.check(&mut builder, mode);
        Some(builder.row)
    }

    /// Maps a node's fields and lists. What applies to merged rows is left to [`Self::check`].
    fn builder<'d, 't>(
        &mut self,
        table: &'d Table,
        node: Node<'t>,
        parent: Option<&'d RowBuilder<'d, 't>>,
        inherited: Mode,
    ) -> Option<RowBuilder<'d, 't>> {
        let row = Row { values: table.fields.iter().map(|_| None).collect(), line: node.line(), ..Row::default() };
        let mut builder = RowBuilder { table, node, row, found: Vec::new(), parent };
        let (mut faults, mut presence, pass) = (Vec::new(), Presence::NotAsked, self.pass);
        for &field in table.order.iter().filter(|&&field| table.needs(field, pass)) {
            match self.field(field, &mut builder) {
                Ok(of_field) => presence = presence.max(of_field),
                Err(fault) => faults.push((field, fault)),
            }
        }
        if let Some(when) = &table.when {
            // A faulty value that `when` reads is no reason to drop the row in silence.
            let is_sure = !when.own_fields().any(|input| faults.iter().any(|(field, _)| *field == input));
            let operands = self.operands(when, None, &builder);
            let lacks_input = operands.iter().any(|operand| operand.is_undefined());
            match when.evaluate(operands) {
                Ok(holds) if holds.is_true() || !is_sure => {}
                Err(error) if !lacks_input || !is_sure => {
                    let reason = format!("`{}` fails: {error}; correct the values or the expression", when.text);
                    self.problems.push(*Problem::new(Code::Expression, reason).at(&table.name, "").line(node.line()));
                }
                _ => return None,
            }
        }
        builder.row.mode = self.forced_mode.or_else(|| self.mode(table.mode.as_ref(), &builder, &table.name));
        let mode = builder.row.mode.unwrap_or(inherited);
        let is_blank = matches!(presence, Presence::Nothing | Presence::Empty) && faults.is_empty() && parent.is_some();
        for (field, fault) in faults {
            self.fault(field, fault, mode, &mut builder);
        }
        if mode != Mode::Delete {
            self.lists(&mut builder, mode);
        }
        builder.row.blank = is_blank && builder.row.lists.iter().all(|list| list.rows.iter().all(|row| row.blank));
        (!builder.row.blank || presence == Presence::Empty || !node.is_tabular()).then_some(builder)
    }

    fn fault(&mut self, index: usize, fault: Box<Problem>, mode: Mode, builder: &mut RowBuilder<'_, '_>) {
        let (table, field) = (builder.table, &builder.table.fields[index]);
        let in_key = table.key.contains(&index);
        if in_key && mode == Mode::Delete && fault.code == Code::NotFound {
            builder.row.dangling = true;
        } else if in_key
            || !field.stored && self.feeds_key(table, index)
            || (mode != Mode::Delete && table.writes(field, self.pass))
        {
            self.problems.push(*fault.at(&table.name, &field.name).line(builder.row.line));
        }
    }

    fn feeds_key(&self, table: &Table, input: usize) -> bool {
        let expressions =
            table.key.iter().flat_map(|&field| table.fields[field].specs()).flat_map(|spec| &spec.expression);
        expressions.flat_map(Expression::own_fields).any(|field| field == input)
    }

    fn mode(&mut self, spec: Option<&ValueSpec>, builder: &RowBuilder<'_, '_>, table: &str) -> Option<Mode> {
        let spec = spec?;
        let text = match self.read(spec, &ColumnLimits::default(), builder, false) {
            Ok(reading) => reading.value.or_else(|| spec.default.clone()).filter(|value| !value.is_null())?,
            Err(problem) => {
                self.problems.push(*problem.at(table, ""));
                return None;
            }
        };
        Mode::from_keyword(&text.to_text()).or_else(|| {
            self.problems.push(*invalid_mode(&text.to_text()).at(table, "").line(builder.row.line));
            Some(Mode::Omit)
        })
    }

    fn lists(&mut self, parent: &mut RowBuilder<'_, '_>, mode: Mode) {
        let mut lists = Vec::new();
        for (id, table) in parent.table.children.iter().map(|&id| (id, &self.pipeline.tables[id])) {
            if !table.takes_part_in(self.pass) {
                if self.pass == Pass::Data {
                    self.mark_list_as_read(table, parent.node);
                }
                continue;
            }
            // `list_mode` belongs to no row, so its expression sees the parent as the nearest ancestor.
            let list_mode = table.list_mode.as_ref().and_then(|spec| {
                let row = Row { line: parent.row.line, ..Row::default() };
                self.mode(
                    Some(spec),
                    &RowBuilder { table, node: parent.node, row, found: Vec::new(), parent: Some(parent) },
                    &table.name,
                )
            });
            let mode = list_mode.unwrap_or(mode);
            let nodes = table.rows_below(parent.node);
            let mut builders: Vec<_> =
                nodes.iter().filter_map(|&node| self.builder(table, node, Some(parent), mode)).collect();
            for builder in &mut builders {
                complete_key(builder);
            }
            merge::merge_equal_keys(&mut builders, self.pipeline, &mut self.problems);
            for builder in &mut builders {
                self.check(builder, mode);
            }
            let has_container = || table.container.as_ref().is_some_and(|path| !path.select(parent.node).is_empty());
            let given = !builders.is_empty() || (table.at.is_some() && !nodes.is_empty()) || has_container();
            if given || list_mode.is_some() {
                let mut rows = Vec::with_capacity(builders.len());
                rows.extend(builders.into_iter().map(|builder| builder.row));
                lists.push(List { table: id, mode: list_mode, given, rows });
            }
        }
        parent.row.lists = lists;
    }

    /// The descriptor maps these, so the data pass must not list them as unread, although it leaves them alone.
    fn mark_list_as_read(&self, table: &Table, parent: Node<'_>) {
        for path in table.list_mode.iter().flat_map(|spec| &spec.paths) {
            path.find(parent);
        }
        self.mark_as_read(table, &table.rows_below(parent));
    }

    fn mark_as_read(&self, table: &Table, nodes: &[Node<'_>]) {
        for &node in nodes {
            for path in table.specs().flat_map(|spec| &spec.paths) {
                path.find(node);
            }
            table.children.iter().for_each(|&child| self.mark_list_as_read(&self.pipeline.tables[child], node));
        }
    }

    /// Checks required values and rules, as far as that takes no stored row.
    fn check(&mut self, builder: &mut RowBuilder<'_, '_>, inherited: Mode) {
        let (table, line) = (builder.table, builder.row.line);
        complete_key(builder);
        if builder.row.blank || builder.row.dangling {
            return;
        }
        let only_key = builder.row.mode.unwrap_or(inherited) == Mode::Delete || !table.is_written_in(self.pass);
        let is_null = |field: usize| builder.row.values[field] == Some(Value::Null);
        let from_file = || table.key.iter().copied().filter(|&field| table.fields[field].is_from_file());
        let blank_key = from_file().next().filter(|_| table.parent.is_none() && from_file().all(is_null));
        let is_faulty = |problems: &[Problem], name: &str| {
            problems.iter().any(|p| p.refuses() && p.table == table.name && p.field == name)
        };
        for (index, field) in table.fields.iter().enumerate().filter(|(index, _)| is_null(*index)) {
            let in_key = table.key.contains(&index);
            let needed = blank_key == Some(index) || (field.required && (in_key || !only_key));
            if needed && !is_faulty(&self.problems, &field.name) {
                let problem = if in_key {
                    missing_key(field.spec.paths.first().map(|path| path.text.as_str()))
                } else {
                    Problem::missing()
                };
                self.problems.push(*problem.at(&table.name, &field.name).line(line));
            }
        }
        builder.row.dangling = table.key.iter().any(|&field| table.fields[field].is_ref() && is_null(field));
        for (index, rule) in table.rules.iter().enumerate().filter(|_| !only_key) {
            if rule.check.own_fields().any(|field| is_faulty(&self.problems, &table.fields[field].name)) {
                continue;
            }
            let operands = self.operands(&rule.check, None, builder);
            if builder.lacks_input(&rule.check) {
                builder.row.deferred.push(Deferred::Rule { rule: index, operands });
            } else if let Err(problem) = check_rule(table, rule, operands, line) {
                self.problems.push(*problem);
            }
        }
    }
}

/// An absent part of a key is its default, or null: there is no stored value to keep.
fn complete_key(builder: &mut RowBuilder<'_, '_>) {
    for &field in &builder.table.key {
        if builder.row.values[field].is_none() && builder.row.lookup_key(field).is_none() {
            builder.row.values[field] = Some(builder.table.fields[field].spec.default.clone().unwrap_or(Value::Null));
        }
    }
}

fn missing_key(path: Option<&str>) -> Box<Problem> {
    let remedy = path.map_or_else(|| "fill it in".into(), |path| format!("fill in `{path}`"));
    Problem::new(Code::Missing, format!("a value is required, because it is part of the key; {remedy}"))
}
