//! Maps one node to a row, and the nodes below it to its lists.

use super::field::Said;
use super::lookups::Lookups;
use super::{invalid_mode, merge};
use crate::common::Word;
use crate::descriptor::{Pass, Pipeline, Reach, Spec, Table, TableId};
use crate::model::expression::Expression;
use crate::model::tree::Node;
use crate::model::{Code, Key, Limits, Mode, Problem, Value};
use crate::plan::{List, Pending, Row, check_rule};

pub struct Mapper<'a, 'l> {
    pub pipeline: &'a Pipeline,
    pass: Pass,
    pub lookups: &'a mut Lookups<'l>,
    pub problems: Vec<Problem>,
    /// Stands in for the record's own mode.
    pub forced_mode: Option<Mode>,
}

/// A row in the making, and the rows above it.
pub struct Draft<'d, 't> {
    pub table: &'d Table,
    pub node: Node<'t>,
    pub row: Row,
    /// The row that each lookup found, by field.
    pub found: Vec<(usize, Key)>,
    parent: Option<&'d Draft<'d, 't>>,
}

impl Draft<'_, '_> {
    pub fn ancestor(&self, up: usize) -> Option<&Self> {
        std::iter::successors(Some(self), |draft| draft.parent).nth(up)
    }

    pub fn lacks_input(&self, expression: &Expression) -> bool {
        expression.own_fields().any(|field| self.row.values[field].is_none())
    }

    pub fn lacks_all_input(&self, expression: &Expression) -> bool {
        self.lacks_input(expression) && expression.own_fields().all(|field| self.row.values[field].is_none())
    }
}

impl<'a, 'l> Mapper<'a, 'l> {
    pub fn new(pipeline: &'a Pipeline, pass: Pass, lookups: &'a mut Lookups<'l>) -> Self {
        Self { pipeline, pass, lookups, problems: Vec::new(), forced_mode: None }
    }

    /// None if the table's `when` does not hold, or the run leaves the table out.
    pub fn record(&mut self, table: TableId, node: Node<'_>, mode: Mode) -> Option<Row> {
        let table = &self.pipeline.tables[table];
        if table.reach == Reach::LeftOut {
            self.mark_as_read(table, &[node]);
            return None;
        }
        let mut draft = self.draft(table, node, None, mode)?;
        self.check(&mut draft, mode);
        Some(draft.row)
    }

    /// Maps a node's fields and lists. What applies to merged rows is left to [`Self::check`].
    fn draft<'d, 't>(
        &mut self,
        table: &'d Table,
        node: Node<'t>,
        parent: Option<&'d Draft<'d, 't>>,
        inherited: Mode,
    ) -> Option<Draft<'d, 't>> {
        let row = Row { values: table.fields.iter().map(|_| None).collect(), line: node.line(), ..Row::default() };
        let mut draft = Draft { table, node, row, found: Vec::new(), parent };
        let (mut faults, mut said, pass) = (Vec::new(), Said::NotAsked, self.pass);
        for &field in table.order.iter().filter(|&&field| table.needs(field, pass)) {
            match self.field(field, &mut draft) {
                Ok(of_field) => said = said.max(of_field),
                Err(fault) => faults.push((field, fault)),
            }
        }
        if let Some(when) = &table.when {
            // A faulty value that `when` reads is no reason to drop the row in silence.
            let is_sure = !when.own_fields().any(|input| faults.iter().any(|(field, _)| *field == input));
            let operands = self.operands(when, None, &draft);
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
        draft.row.mode = self.forced_mode.or_else(|| self.mode(table.mode.as_ref(), &draft, &table.name));
        let mode = draft.row.mode.unwrap_or(inherited);
        let is_hollow = matches!(said, Said::Nothing | Said::Empty) && faults.is_empty() && parent.is_some();
        for (field, fault) in faults {
            self.fault(field, fault, mode, &mut draft);
        }
        if mode != Mode::Delete {
            self.lists(&mut draft, mode);
        }
        draft.row.hollow = is_hollow && draft.row.lists.iter().all(|list| list.rows.iter().all(|row| row.hollow));
        (!draft.row.hollow || said == Said::Empty || !node.is_tabular()).then_some(draft)
    }

    fn fault(&mut self, index: usize, fault: Box<Problem>, mode: Mode, draft: &mut Draft<'_, '_>) {
        let (table, field) = (draft.table, &draft.table.fields[index]);
        let in_key = table.key.contains(&index);
        if in_key && mode == Mode::Delete && fault.code == Code::NotFound {
            draft.row.dangling = true;
        } else if in_key
            || !field.stored && self.feeds_key(table, index)
            || (mode != Mode::Delete && table.writes(field, self.pass))
        {
            self.problems.push(*fault.at(&table.name, &field.name).line(draft.row.line));
        }
    }

    fn feeds_key(&self, table: &Table, input: usize) -> bool {
        let expressions =
            table.key.iter().flat_map(|&field| table.fields[field].specs()).flat_map(|spec| &spec.expression);
        expressions.flat_map(Expression::own_fields).any(|field| field == input)
    }

    fn mode(&mut self, spec: Option<&Spec>, draft: &Draft<'_, '_>, table: &str) -> Option<Mode> {
        let spec = spec?;
        let text = match self.read(spec, &Limits::default(), draft, false) {
            Ok(reading) => reading.value.or_else(|| spec.default.clone()).filter(|value| !value.is_null())?,
            Err(problem) => {
                self.problems.push(*problem.at(table, ""));
                return None;
            }
        };
        Mode::from_word(&text.to_text()).or_else(|| {
            self.problems.push(*invalid_mode(&text.to_text()).at(table, "").line(draft.row.line));
            Some(Mode::Omit)
        })
    }

    fn lists(&mut self, parent: &mut Draft<'_, '_>, mode: Mode) {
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
                    &Draft { table, node: parent.node, row, found: Vec::new(), parent: Some(parent) },
                    &table.name,
                )
            });
            let mode = list_mode.unwrap_or(mode);
            let nodes = matches(table, parent.node);
            let mut drafts: Vec<_> =
                nodes.iter().filter_map(|&node| self.draft(table, node, Some(parent), mode)).collect();
            for draft in &mut drafts {
                complete_key(draft);
            }
            merge::merge_equal_keys(&mut drafts, self.pipeline, &mut self.problems);
            for draft in &mut drafts {
                self.check(draft, mode);
            }
            let has_container = || table.container.as_ref().is_some_and(|path| !path.select(parent.node).is_empty());
            let given = !drafts.is_empty() || (table.at.is_some() && !nodes.is_empty()) || has_container();
            if given || list_mode.is_some() {
                let mut rows = Vec::with_capacity(drafts.len());
                rows.extend(drafts.into_iter().map(|draft| draft.row));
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
        self.mark_as_read(table, &matches(table, parent));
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
    fn check(&mut self, draft: &mut Draft<'_, '_>, inherited: Mode) {
        let (table, line) = (draft.table, draft.row.line);
        complete_key(draft);
        if draft.row.hollow || draft.row.dangling {
            return;
        }
        let only_key = draft.row.mode.unwrap_or(inherited) == Mode::Delete || !table.is_written_in(self.pass);
        let is_null = |field: usize| draft.row.values[field] == Some(Value::Null);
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
        draft.row.dangling = table.key.iter().any(|&field| table.fields[field].is_ref() && is_null(field));
        for (index, rule) in table.rules.iter().enumerate().filter(|_| !only_key) {
            if rule.check.own_fields().any(|field| is_faulty(&self.problems, &table.fields[field].name)) {
                continue;
            }
            let operands = self.operands(&rule.check, None, draft);
            if draft.lacks_input(&rule.check) {
                draft.row.pending.push(Pending::Rule { rule: index, operands });
            } else if let Err(problem) = check_rule(table, rule, operands, line) {
                self.problems.push(*problem);
            }
        }
    }
}

fn matches<'t>(table: &Table, parent: Node<'t>) -> smallvec::SmallVec<[Node<'t>; 8]> {
    table.at.as_ref().map_or_else(|| smallvec::smallvec![parent], |at| at.select(parent))
}

/// An absent part of a key is its default, or null: there is no stored value to keep.
fn complete_key(draft: &mut Draft<'_, '_>) {
    for &field in &draft.table.key {
        if draft.row.values[field].is_none() && draft.row.probe(field).is_none() {
            draft.row.values[field] = Some(draft.table.fields[field].spec.default.clone().unwrap_or(Value::Null));
        }
    }
}

fn missing_key(path: Option<&str>) -> Box<Problem> {
    let remedy = path.map_or_else(|| "fill it in".into(), |path| format!("fill in `{path}`"));
    Problem::new(Code::Missing, format!("a value is required, because it is part of the key; {remedy}"))
}
