//! Finds the rows that references point at.

use super::{BoundPipeline, DbTableId};
use crate::common::DbResult;
use crate::db::table_info::ColumnId;
use crate::db::{Connection, DbTransaction};
use crate::descriptor::{Hierarchy, TableId};
use crate::model::{Key, Value, key_text};
use crate::plan::Match;

/// A tree that is deeper is taken for a circle.
const MAX_TREE_DEPTH: usize = 256;

/// Where a reference finds its row.
#[derive(Debug)]
pub struct LookupTarget {
    pub db_table: DbTableId,
    /// One for each of [`crate::descriptor::Reference::found_by`].
    pub matches: Vec<ColumnId>,
    /// The identity, then the columns that expressions read.
    pub select: Vec<ColumnId>,
    /// One for each column of `create`.
    pub creates: Vec<ColumnId>,
    pub tree: Option<Hierarchy>,
    /// The pipeline's table that deletes such rows by a mark, and the column of that.
    pub soft_delete: Option<(TableId, ColumnId)>,
}

impl BoundPipeline {
    /// What each lookup key matches in a reference's target.
    pub fn find_targets(&self, tx: &mut DbTransaction<'_>, reference: usize, keys: &[Key]) -> DbResult<Vec<Match>> {
        match &self.schema.targets[reference] {
            None => Ok(vec![Match::None; keys.len()]),
            Some(target @ LookupTarget { tree: Some(tree), .. }) => self.follow_paths(tx, target, tree, keys),
            Some(target) => self.find_rows(tx, target, keys),
        }
    }

    fn follow_paths(
        &self,
        tx: &mut DbTransaction<'_>,
        target: &LookupTarget,
        tree: &Hierarchy,
        keys: &[Key],
    ) -> DbResult<Vec<Match>> {
        let paths: Vec<_> = keys.iter().map(|key| key[tree.part].to_text()).collect();
        let mut levels: Vec<_> = paths.iter().map(|path| tree.levels(path)).collect();
        let mut matches = vec![Match::None; keys.len()];
        // The paths that go on, each with the row that it has reached.
        let mut open: Vec<(usize, Value)> = (0..keys.len()).map(|index| (index, Value::Null)).collect();
        while !open.is_empty() {
            let next = |(index, parent): (usize, Value)| {
                Some((index, tree.level_key(&keys[index], levels[index].next()?, &parent)))
            };
            let (indexes, level_keys): (Vec<usize>, Vec<Key>) = open.drain(..).filter_map(next).unzip();
            for (index, found) in indexes.into_iter().zip(self.find_rows(tx, target, &level_keys)?) {
                if let Match::One(row) = &found {
                    open.push((index, row[0].clone()));
                }
                matches[index] = found;
            }
        }
        Ok(matches)
    }

    /// What each key of [`LookupTarget::matches`] finds: as it is written, or else in another spelling.
    pub fn find_rows(&self, tx: &mut DbTransaction<'_>, target: &LookupTarget, keys: &[Key]) -> DbResult<Vec<Match>> {
        let mut matches = self.find_exact_rows(tx, target, keys)?;
        let spellings: [fn(&str) -> String; 2] =
            [|text| key_text::clean(text).into(), |text| key_text::decomposed(&key_text::clean(text))];
        for spell in spellings.into_iter().take(if tx.connection.stores_unicode() { 2 } else { 1 }) {
            let respell = |value: &Value| match value {
                Value::Text(text) => spell(text).as_str().into(),
                value => value.clone(),
            };
            let unmatched = (0..keys.len()).filter(|&index| matches!(matches[index], Match::None));
            let respelled = unmatched.map(|index| (index, keys[index].iter().map(respell).collect::<Key>()));
            let (indexes, others): (Vec<usize>, Vec<Key>) =
                respelled.filter(|(index, key)| *key != keys[*index]).unzip();
            if !others.is_empty() {
                for (index, found) in indexes.into_iter().zip(self.find_exact_rows(tx, target, &others)?) {
                    matches[index] = found;
                }
            }
        }
        Ok(matches)
    }

    fn find_exact_rows(&self, tx: &mut DbTransaction<'_>, target: &LookupTarget, keys: &[Key]) -> DbResult<Vec<Match>> {
        let mut matches = vec![Match::None; keys.len()];
        let keys: Vec<&Value> = keys.iter().flatten().collect();
        let select: Vec<ColumnId> =
            target.select.iter().copied().chain(target.soft_delete.map(|(_, mark)| mark)).collect();
        self.schema.fetch_visible(tx, target.db_table, &target.matches, &keys, &select, &mut |key, mut row| {
            let is_deleted =
                |(table, _): (TableId, _)| row.pop().is_some_and(|mark| self.tables[table].marks_deletion(&mark));
            if !target.soft_delete.is_some_and(is_deleted) {
                matches[key] =
                    if matches!(matches[key], Match::None) { Match::One(row.into()) } else { Match::Several };
            }
        })?;
        Ok(matches)
    }

    /// For each id, the lookup key that finds its row. None if it has no row, or no path that would find it.
    pub fn lookup_keys(
        &self,
        connection: &mut dyn Connection,
        target: &LookupTarget,
        ids: &[&Value],
    ) -> DbResult<Vec<Option<Key>>> {
        let db_table = &self.schema.db_tables[target.db_table];
        let mut fetch = |ids: &[&Value]| {
            let mut keys: Vec<Option<Key>> = vec![None; ids.len()];
            let each = &mut |position: usize, values: Vec<Value>| keys[position] = Some(values.into());
            connection.fetch(db_table, &target.select[..1], ids, &target.matches, each).map(|()| keys)
        };
        let mut keys = fetch(ids)?;
        let Some(tree) = &target.tree else { return Ok(keys) };
        let is_one_level = |key: &Key| !key[tree.part].to_text().contains(&tree.separator);
        keys.iter_mut().for_each(|key| _ = key.take_if(|key| !is_one_level(key)));
        for _ in 0..MAX_TREE_DEPTH {
            let parent_of = |key: &Option<Key>| key.as_ref()?.last().filter(|parent| !parent.is_null()).cloned();
            let (open, ids): (Vec<usize>, Vec<Value>) =
                keys.iter().enumerate().filter_map(|(position, key)| Some((position, parent_of(key)?))).unzip();
            if open.is_empty() {
                break;
            }
            for (position, parent) in open.into_iter().zip(fetch(&Vec::from_iter(&ids))?) {
                keys[position] = keys[position].take().zip(parent.filter(is_one_level)).map(|(key, mut parent)| {
                    let path = format!("{}{}{}", parent[tree.part], tree.separator, key[tree.part]);
                    parent[tree.part] = path.as_str().into();
                    parent
                });
            }
        }
        keys.iter_mut().flatten().for_each(|key| _ = key.pop());
        Ok(keys)
    }
}
