//! The layout of a workbook that has a sheet for each table. The export and the import both derive it from here.

use super::{FieldExport, Pipeline, TableId};

/// Numbers the rows of a list that has no key.
const POSITION_HEADING: &str = "impex_row";
/// Excel's own limit.
const MAX_NAME_CHARS: usize = 31;

pub struct Sheet {
    pub table: TableId,
    pub name: String,
    /// The keys of the tables above it, from the top, then its own key, then the rest.
    pub columns: Vec<SheetColumn>,
}

pub struct SheetColumn {
    pub heading: String,
    /// The table whose row has the value.
    pub owner: TableId,
    pub cell: SheetCell,
    pub is_key: bool,
    /// False for a key that is computed again on import, and is there only to tie the sheets together.
    pub is_read: bool,
}

#[derive(Clone, Copy)]
pub enum SheetCell {
    Field(usize),
    /// One of the columns that a reference matches on.
    Match {
        field: usize,
        part: usize,
    },
    Position,
}

impl Pipeline {
    /// Parents come before their children.
    pub fn sheets(&self) -> Vec<Sheet> {
        (0..self.tables.len()).filter(|&id| self.exports(id)).map(|id| self.sheet(id)).collect()
    }

    fn sheet(&self, table: TableId) -> Sheet {
        let mut columns = Vec::new();
        for above in self.lineage(table).skip(1).collect::<Vec<_>>().into_iter().rev() {
            let key = self.own_columns(above).into_iter().filter(|column| column.is_key);
            let prefix = &self.tables[above].name;
            columns.extend(key.map(|column| SheetColumn { heading: format!("{prefix}.{}", column.heading), ..column }));
        }
        columns.extend(self.own_columns(table));
        Sheet { table, name: self.sheet_name(table), columns }
    }

    fn own_columns(&self, owner: TableId) -> Vec<SheetColumn> {
        let table = &self.tables[owner];
        let mut columns = Vec::new();
        if table.key.is_empty() {
            let heading = POSITION_HEADING.into();
            columns.push(SheetColumn { heading, owner, cell: SheetCell::Position, is_key: true, is_read: false });
        }
        let others = (0..table.stored_fields().len()).filter(|index| !table.key.contains(index));
        for index in table.key.iter().copied().chain(others) {
            let field = &table.fields[index];
            let is_key = table.key.contains(&index);
            let mut add = |heading, cell, spec| {
                let is_read = !self.recomputes(owner, field, spec);
                if is_read || (is_key && !table.is_constant(spec) && !table.children.is_empty()) {
                    columns.push(SheetColumn { heading, owner, cell, is_key, is_read });
                }
            };
            match &field.reference {
                _ if matches!(field.export, FieldExport::LeftOut) && !is_key => {}
                None => add(field.name.clone(), SheetCell::Field(index), &field.spec),
                Some(reference) => {
                    for (part, (column, spec)) in reference.matches.iter().enumerate() {
                        add(format!("{}.{column}", field.name), SheetCell::Match { field: index, part }, spec);
                    }
                }
            }
        }
        columns
    }

    /// The table's. One that Excel would refuse, or take for another's, is cut and ends in a hash.
    fn sheet_name(&self, id: TableId) -> String {
        let name = &self.tables[id].name;
        let is_allowed = |c: &char| !"[]:*?/\\'".contains(*c);
        let mut taken = self.tables[..id].iter().map(|table| table.name.as_str()).chain(["history"]);
        let is_taken = taken.any(|other| other.to_lowercase() == name.to_lowercase());
        if name.chars().count() <= MAX_NAME_CHARS && name.chars().all(|c| is_allowed(&c)) && !is_taken {
            return name.clone();
        }
        let hash = format!("~{:04x}", xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u16);
        name.chars().filter(is_allowed).take(MAX_NAME_CHARS - hash.len()).chain(hash.chars()).collect()
    }
}
