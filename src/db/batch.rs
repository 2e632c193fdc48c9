//! Batches of values on their way to a database, and how rows come back.

use strum::{Display, IntoStaticStr, VariantArray};

use super::table_info::{Column, TableInfo};
use crate::model::Value;

/// Rows of equal width, one after the other.
pub type Cells<'a> = [&'a Value];

#[derive(Clone, Copy)]
pub struct ValueBatch<'a> {
    pub columns: &'a [&'a Column],
    pub cells: &'a Cells<'a>,
}

/// A table `t` and the batch `v`, whose first columns are the keys of the rows.
#[derive(Clone, Copy)]
pub struct Join<'a> {
    pub table: &'a TableInfo,
    pub by: &'a [&'a Column],
    pub batch: &'a str,
    pub condition: &'a str,
}

/// Gives a statement, from the SQL that stands for the batch: a table `v` of `column1`, `column2` and so on.
pub type SqlTemplate<'a> = &'a dyn Fn(&str) -> String;

/// Takes a row's position in the batch, and the values found for it.
pub type RowCallback<'a> = &'a mut dyn FnMut(usize, Vec<Value>);

/// A text as its column would hold it. None if that would round or cut it.
pub type Spelling = Option<Value>;

#[derive(Clone, Copy, PartialEq)]
pub enum ReadMode {
    /// As each column's [`Column::kind`].
    Typed,
    /// The same, without holding all rows at once.
    Streamed,
    /// The same, and locked against changes.
    Locked,
    /// As the database holds them, and locked, since they are about to change.
    Verbatim,
}

/// How new rows reach a database that has more than one way.
#[derive(Clone, Copy, Debug, PartialEq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum InsertMethod {
    Copy,
    Insert,
}
