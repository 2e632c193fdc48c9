//! Maps one node to a row, and the nodes below it to its lists.

use super::builder::RowBuilder;
use super::expression::{Evaluator, Timing};
use super::field::{FieldReader, Presence};
use super::key;
use super::merge::merge_equal_keys;
use crate::common::Keyword;
use crate::context::GivenFields;
use crate::descriptor::{Pass, Table, TableId, TableScope, ValueSpec};
use crate::model::path::Path;
use crate::model::tree::Node;
use crate::model::{Code, ColumnLimits, Level, Mode, Problem, Value, key_text};
use crate::plan::{Deferred, List, Row, check_rule};

pub struct RowMapper<'a, 'l> {
    pub reader: FieldReader<'a, 'l>,
    pub pass: Pass,
    /// Stands in for the record's own mode.
    pub forced_mode: Option<Mode>,
    pub problems: Vec<Problem>,
    pub given_fields: &'a mut GivenFields,
}

impl<'a> RowMapper<'a, '_> {
    /// None if the table's `when` does not hold, or the run leaves the table out.
    pub fn record(&mut self, table: TableId, node: Node<'_>, mode: Mode) -> Option<Row> {
        if self.reader.pipeline.tables[table].scope == TableScope::LeftOut {
            self.mark_as_read(table, node);
            return None;
        }
        let mut builder = self.map_row(table, node, None, mode)?;
        self.check(&mut builder, mode);
        Some(builder.row)
    }

    /// Maps a node's fields and lists. What applies to merged rows is left to [`Self::check`].
    fn map_row<'d, 't>(
        &mut self,
        id: TableId,
        node: Node<'t>,
        parent: Option<&'d RowBuilder<'d, 't>>,
        inherited: Mode,
    ) -> Option<RowBuilder<'d, 't>>
    where
        'a: 'd,
    {
        let table = &self.reader.pipeline.tables[id];
        let row = Row { values: table.fields.iter().map(|_| None).collect(), line: node.line(), ..Row::default() };
        let mut builder = RowBuilder::new(table, node, row, parent);
        let mut faults = Vec::new();
        let mut presence = Presence::NotAsked;
        for &field in table.order.iter().filter(|&&field| table.needs(field, self.pass)) {
            let read = self.reader.field(field, &mut builder);
            self.given_fields.note(id, field, !matches!(read, Ok(Presence::NotAsked | Presence::Absent)));
            match read {
                Ok(of_field) => presence = presence.max(of_field),
                Err(fault) => faults.push((field, fault)),
            }
        }
        if let Some(when) = &table.when {
            // A faulty value that `when` reads is no reason to drop the row in silence.
            let is_sure =
                !faults.iter().any(|(field, fault)| fault.level != Level::Warn && table.depends_on(when, *field));
            let evaluate = |takes_provisional| {
                when.evaluate(Evaluator { takes_provisional, ..self.reader.evaluator() }.operands(when, None, &builder))
            };
            // Where an input is absent, the row may be new or stored. It is left out only if it is neither way wanted.
            let result = evaluate(false);
            let has_provisional =
                std::iter::successors(Some(&builder), |it| it.parent).any(|it| !it.provisional.is_empty());
            let is_open = has_provisional && !result.as_ref().is_ok_and(|holds| holds.is_true());
            match if is_open { evaluate(true) } else { result } {
                Ok(holds) if holds.is_true() || !is_sure => {}
                Err(error) => {
                    let problem = Problem::new(Code::Expression, when.failure(&error));
                    self.problems.push(*problem.at(&table.name, "").line(node.line()));
                }
                _ => return None,
            }
        }
        builder.row.mode = match (self.forced_mode, &table.mode) {
            (None, Some(spec)) => self.read_mode(spec, &builder),
            (forced, _) => forced,
        };
        let mode = builder.row.mode.unwrap_or(inherited);
        let is_blank = matches!(presence, Presence::Absent | Presence::Empty) && faults.is_empty() && parent.is_some();
        self.find_rounded(&builder, mode, &mut faults);
        for (field, fault) in faults {
            self.report_fault(field, fault, mode, &mut builder);
        }
        if mode != Mode::Delete {
            self.map_lists(&mut builder, mode);
        }
        builder.row.blank = is_blank && builder.row.lists.iter().all(|list| list.rows.iter().all(|row| row.blank));
        (!builder.row.blank || presence == Presence::Empty || !node.is_tabular()).then_some(builder)
    }

    /// A rounded key refuses its record, unless that is to be deleted. Any other rounded text gets a warning.
    #[inline]
    fn find_rounded(&self, builder: &RowBuilder<'_, '_>, mode: Mode, faults: &mut Vec<(usize, Box<Problem>)>) {
        let key: &[usize] = if builder.parent.is_none() { &builder.table.key } else { &[] };
        if mode != Mode::Delete || self.forced_mode.is_some() {
            faults.extend(key.iter().filter_map(|&field| Some((field, key::rounded(field, builder)?))));
        }
        if !builder.node.is_tabular() {
            return;
        }
        for (field, value) in builder.row.values.iter().enumerate() {
            if let Some(Value::Text(text)) = value
                && key_text::is_rounded(text)
                && !key.contains(&field)
            {
                faults.push((field, key::lost_digits(text).level(Level::Warn)));
            }
        }
    }

    fn report_fault(&mut self, index: usize, fault: Box<Problem>, mode: Mode, builder: &mut RowBuilder<'_, '_>) {
        let table = builder.table;
        let field = &table.fields[index];
        let in_key = table.key.contains(&index);
        if in_key && mode == Mode::Delete && fault.code == Code::NotFound {
            builder.row.dangling = true;
            return;
        }
        let is_used = table.writes(field, self.pass) || (field.is_read_below && self.pass == Pass::Data);
        if in_key || (mode != Mode::Delete && is_used) || self.decides_deletion(table, index) {
            self.problems.push(*fault.at(&table.name, &field.name).line(builder.row.line));
        }
    }

    /// Whether a field has a say in which row is deleted, or in whether it is.
    fn decides_deletion(&self, table: &Table, input: usize) -> bool {
        let of_key = table.key.iter().flat_map(|&field| table.fields[field].expressions());
        let of_choice = table.mode.iter().flat_map(|spec| &spec.expression).chain(&table.when);
        of_key.chain(of_choice.filter(|_| self.forced_mode.is_none())).any(|it| table.depends_on(it, input))
    }

    fn read_mode(&mut self, spec: &ValueSpec, builder: &RowBuilder<'_, '_>) -> Option<Mode> {
        let table = &builder.table.name;
        self.reader.takes_provisional = false;
        let read = self.reader.read(spec, &ColumnLimits::default(), builder, builder.node, Timing::Now);
        self.reader.takes_provisional = true;
        let value = match read {
            Ok(read) => read.result.value.or_else(|| spec.default.clone()).filter(|value| !value.is_null())?,
            Err(problem) => {
                self.problems.push(*problem.at(table, ""));
                return None;
            }
        };
        let text = value.to_text();
        let mode = Mode::from_keyword(&text);
        if mode.is_none() {
            let reason = format!("not a mode, so it is omitted; use one of {}", Mode::choices());
            let warning = Problem::new(Code::InvalidMode, reason).level(Level::Warn).value(&text);
            self.problems.push(*warning.at(table, "").line(builder.row.line));
        }
        mode.or(Some(Mode::Omit))
    }

    fn map_lists(&mut self, parent: &mut RowBuilder<'_, '_>, mode: Mode) {
        let mut lists = Vec::new();
        for &id in &parent.table.children {
            let table = &self.reader.pipeline.tables[id];
            if !table.takes_part_in(self.pass) {
                if self.pass == Pass::Data {
                    self.mark_list_as_read(id, parent.node);
                }
                continue;
            }
            let mut list_mode = None;
            if let Some(spec) = &table.list_mode {
                // It belongs to no row, so its expression sees the parent as the nearest ancestor.
                let row = Row { line: parent.row.line, ..Row::default() };
                let builder = RowBuilder::new(table, parent.node, row, Some(parent));
                list_mode = self.read_mode(spec, &builder);
            }
            let mode = list_mode.unwrap_or(mode);
            let nodes = table.rows_below(parent.node);
            let map = |&node| self.within_list(&nodes, node, |mapper| mapper.map_row(id, node, Some(parent), mode));
            let mut builders: Vec<_> = nodes.iter().filter_map(map).collect();
            for builder in &mut builders {
                builder.complete_key();
            }
            merge_equal_keys(&mut builders, self.reader.pipeline, &mut self.problems);
            for builder in &mut builders {
                self.within_list(&nodes, builder.node, |mapper| mapper.check(builder, mode));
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

    /// Lets the problems of the work say which row of a JSON list they are about, where no line can.
    #[inline]
    fn within_list<T>(&mut self, list: &[Node<'_>], row: Node<'_>, work: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.problems.len();
        let result = work(self);
        if self.problems.len() > known
            && row.is_json()
            && let [first, .., last] = list
            && first.line() == last.line()
        {
            let number = list.partition_point(|other| other.order() <= row.order());
            for problem in &mut self.problems[known..] {
                problem.reason = format!("in row {number} of `{}`: {}", row.name_text(), problem.reason);
            }
        }
        result
    }

    /// The descriptor maps these, so the data pass must not list them as unread, although it leaves them alone.
    fn mark_list_as_read(&mut self, id: TableId, parent: Node<'_>) {
        let table = &self.reader.pipeline.tables[id];
        for path in table.list_mode.iter().flat_map(|spec| &spec.paths) {
            path.find(parent);
        }
        for node in table.rows_below(parent) {
            self.mark_as_read(id, node);
        }
    }

    fn mark_as_read(&mut self, id: TableId, node: Node<'_>) {
        let table = &self.reader.pipeline.tables[id];
        for (index, field) in table.fields.iter().enumerate() {
            for spec in field.specs() {
                self.given_fields.note(id, index, mark_paths(spec, node));
            }
        }
        for spec in table.specs_beside_fields() {
            mark_paths(spec, node);
        }
        for &child in &table.children {
            self.mark_list_as_read(child, node);
        }
    }

    /// Checks required values and rules, as far as that takes no stored row.
    fn check(&mut self, builder: &mut RowBuilder<'_, '_>, inherited: Mode) {
        let table = builder.table;
        let line = builder.row.line;
        builder.complete_key();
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
            // A stored value may well stay in its place.
            let may_stay = table.protected_fields.contains(&index);
            let needed = blank_key == Some(index) || (field.required && (in_key || !only_key) && !may_stay);
            if needed && !is_faulty(&self.problems, &field.name) {
                let problem = if in_key { missing_key(&field.spec) } else { Problem::missing() };
                self.problems.push(*problem.at(&table.name, &field.name).line(line));
            }
        }
        builder.row.dangling = table.key.iter().any(|&field| table.fields[field].is_ref() && is_null(field));
        for (index, rule) in table.rules.iter().enumerate().filter(|_| !only_key) {
            if rule.check.own_fields().any(|field| is_faulty(&self.problems, &table.fields[field].name)) {
                continue;
            }
            let operands = self.reader.evaluator().operands(&rule.check, None, builder);
            if rule.level == Level::Hold || builder.has_to_wait(&rule.check) {
                builder.row.deferred.push(Deferred::Rule { rule: index, operands });
            } else if let Err(problem) = check_rule(table, rule, operands, line) {
                self.problems.push(*problem);
            }
        }
    }
}

/// Tells whether one of them leads somewhere.
fn mark_paths(spec: &ValueSpec, node: Node<'_>) -> bool {
    let is_found = |path: &&Path| {
        if spec.collection.is_some() { !path.find_all(node).is_empty() } else { path.find(node).is_some() }
    };
    spec.paths.iter().filter(is_found).count() > 0
}

fn missing_key(spec: &ValueSpec) -> Box<Problem> {
    let remedy = spec.paths.first().map_or_else(|| "fill it in".into(), |path| format!("fill in `{}`", path.text));
    Problem::new(Code::Missing, format!("a value is required, because it is part of the key; {remedy}"))
}
