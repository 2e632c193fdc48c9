//! Fetches the stored counterparts of a slice's records, with the lists that their plans can touch.

use foldhash::HashSet;

use super::resolve::is_placeholder;
use super::slice::Slice;
use super::{Setback, Task};
use crate::common::StoreResult;
use crate::db::{Cells, ColumnId, Store};
use crate::descriptor::TableId;
use crate::model::{Code, Key, Mode, Problem, Value};
use crate::plan::{Record, Stored};

impl Slice<'_> {
    /// One for each task.
    pub(super) fn fetch(self, store: &mut Store<'_>, tasks: &mut [Task<'_>]) -> Result<Vec<Option<Stored>>, Setback> {
        let mut found: Vec<Option<Stored>> = tasks.iter().map(|_| None).collect();
        for &id in &self.work.pipeline.roots {
            let table = &self.work.pipeline.tables[id];
            let wanted: Vec<usize> = (0..tasks.len())
                .filter(|&task| tasks[task].record.table == id && self.looks_for(&tasks[task]))
                .collect();
            let key = |&task: &usize| {
                table.key.iter().map({
                    let row = &tasks[task].record.row;
                    move |&field| row.value(field)
                })
            };
            let (probes, mut ambiguous): (Vec<&Value>, _) = (wanted.iter().flat_map(key).collect(), Vec::new());
            self.rows(store, id, &self.work.schema.layouts[id].key, &probes, &mut |position, stored| {
                ambiguous.extend(found[wanted[position]].replace(stored).map(|_| wanted[position]));
            })?;
            ambiguous.dedup();
            for task in ambiguous {
                let reason =
                    "more than one stored row has this key; remove the others, and give the key a unique index";
                tasks[task].verdict.problems.push(*Problem::new(Code::Ambiguous, reason));
            }
            let pairs = || tasks.iter().zip(&found).filter(|(task, _)| task.record.table == id);
            let mut seen = HashSet::default();
            if self.work.order.is_kept
                && !pairs().flat_map(|(_, stored)| stored).all(|stored| seen.insert(&stored.identity))
            {
                return Err(Setback::entangled());
            }
            for (position, child, _) in self.work.pipeline.children(table, self.work.pass) {
                let needy = tasks
                    .iter()
                    .zip(&mut found)
                    .filter(|(task, _)| task.record.table == id && self.needs_list(task.record, child));
                self.list(store, (position, child), needy.flat_map(|(_, stored)| stored).collect())?;
            }
        }
        Ok(found)
    }

    fn looks_for(self, Task { record, rank, .. }: &Task<'_>) -> bool {
        let table = &self.work.pipeline.tables[record.table];
        let key = || table.key.iter().map(|&field| record.row.value(field));
        let is_guarded = self.work.schema.layouts[record.table].guards_key && rank.wave == 0 && !self.looks_first;
        let trusts = record.mode == Mode::Initial
            && table.is_written_in(self.work.pass)
            && is_guarded
            && !key().any(Value::is_null);
        !trusts && !record.row.is_dangling(table) && !key().any(is_placeholder)
    }

    fn needs_list(self, record: &Record, list: TableId) -> bool {
        let owns_rows = self.work.pipeline.tables[record.table].is_written_in(self.work.pass);
        record.mode.needs_list(record.row.list(list).is_some(), owns_rows)
    }

    /// Gives each parent its rows of one child table, with all that is below them.
    fn list(
        self,
        store: &mut Store<'_>,
        (position, id): (usize, TableId),
        mut parents: Vec<&mut Stored>,
    ) -> StoreResult<()> {
        let table = &self.work.pipeline.tables[id];
        let mut lists: Vec<Vec<Stored>> = parents.iter().map(|_| Vec::new()).collect();
        let probes: Vec<&Value> = parents.iter().flat_map(|parent| &parent.identity).collect();
        self.rows(store, id, &self.work.schema.layouts[id].parent, &probes, &mut |parent, stored| {
            lists[parent].push(stored)
        })?;
        for (position, child, _) in self.work.pipeline.children(table, self.work.pass) {
            self.list(store, (position, child), lists.iter_mut().flatten().collect())?;
        }
        for (parent, mut rows) in parents.iter_mut().zip(lists) {
            rows.sort_unstable_by(|a, b| a.key(table).cmp(b.key(table)).then_with(|| a.identity.cmp(&b.identity)));
            parent.lists.resize_with(parent.lists.len().max(position + 1), Vec::new);
            parent.lists[position] = rows;
        }
        Ok(())
    }

    fn rows(
        self,
        store: &mut Store<'_>,
        id: TableId,
        by: &[ColumnId],
        probes: &Cells<'_>,
        each: &mut dyn FnMut(usize, Stored),
    ) -> StoreResult<()> {
        let (table, layout) = (&self.work.pipeline.tables[id], &self.work.schema.layouts[id]);
        let extra = layout.id.as_ref().map_or(&*layout.parent, std::slice::from_ref);
        let wanted: Vec<usize> = (0..layout.fields.len()).filter(|&field| table.needs(field, self.work.pass)).collect();
        let select: Vec<ColumnId> = wanted.iter().map(|&field| layout.fields[field]).chain(extra.to_vec()).collect();
        store.fetch(self.work.schema.shape_of(id), by, probes, &select, &mut |position, mut values| {
            let mut identity: Key = values.drain(wanted.len()..).collect();
            if wanted.len() < layout.fields.len() {
                let fetched = std::mem::replace(&mut values, vec![Value::Null; layout.fields.len()]);
                wanted.iter().zip(fetched).for_each(|(&field, value)| values[field] = value);
            }
            identity.extend(table.key.iter().filter(|_| layout.id.is_none()).map(|&field| values[field].clone()));
            each(position, Stored { identity, values, lists: Vec::new() });
        })
    }
}
