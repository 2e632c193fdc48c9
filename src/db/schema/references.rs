//! Which columns point at which tables. The ledger keeps this, so that a DELETE knows of every pipeline's references.

use strum::{Display, IntoStaticStr, VariantArray};

use crate::db::table_info::{ColumnId, IncomingForeignKey, TableInfo};
use crate::descriptor::TableName;

/// An index into the tables of a schema.
pub type DbTableId = usize;

/// What becomes of a row when the row that it points at is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum ReferenceKind {
    /// It goes too: a child row, or one with `on_delete = "cascade"`.
    Cascade,
    /// It goes too, and counts as a relation.
    Link,
    /// The column becomes null.
    Ref,
    /// It keeps the other row from being deleted.
    Lookup,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredReference {
    /// The table that has the pointing columns.
    pub referrer: TableName,
    pub columns: Vec<String>,
    pub target: TableName,
    pub target_columns: Vec<String>,
    pub kind: ReferenceKind,
}

/// A reference whose tables and columns are all there.
#[derive(Debug)]
pub struct BoundReference {
    pub referrer: DbTableId,
    pub columns: Vec<ColumnId>,
    pub target: DbTableId,
    pub target_columns: Vec<ColumnId>,
    pub kind: ReferenceKind,
}

impl DeclaredReference {
    pub(super) fn new(
        referrer: &TableInfo,
        columns: &[ColumnId],
        target: &TableInfo,
        target_columns: &[ColumnId],
        kind: ReferenceKind,
    ) -> Self {
        let names =
            |table: &TableInfo, ids: &[ColumnId]| ids.iter().map(|&id| table.columns[id].name.clone()).collect();
        Self {
            referrer: referrer.name.clone(),
            columns: names(referrer, columns),
            target: target.name.clone(),
            target_columns: names(target, target_columns),
            kind,
        }
    }

    /// What the database would do on its own, impex does first, so that history has it.
    pub(super) fn of_foreign_keys(table: &TableInfo) -> impl Iterator<Item = Self> {
        let is_followed = |key: &&IncomingForeignKey| {
            // A null would match the rows that point at nothing.
            let is_never_null = |id: &ColumnId| table.columns[*id].not_null || table.primary_key.contains(id);
            let is_supported = if key.cascades { key.referrer != table.name } else { key.columns.len() == 1 };
            is_supported && key.target_columns.iter().all(is_never_null)
        };
        table.incoming_foreign_keys.iter().filter(is_followed).map(|key| Self {
            referrer: key.referrer.clone(),
            columns: key.columns.clone(),
            target: table.name.clone(),
            target_columns: key.target_columns.iter().map(|&id| table.columns[id].name.clone()).collect(),
            kind: if key.cascades { ReferenceKind::Cascade } else { ReferenceKind::Ref },
        })
    }

    /// The first declaration for some columns counts.
    pub(super) fn add_to(self, all: &mut Vec<Self>) {
        if !all.iter().any(|known| {
            (&known.referrer, &known.columns, &known.target) == (&self.referrer, &self.columns, &self.target)
        }) {
            all.push(self);
        }
    }
}
