//! Finds the rows that references point at.

use super::{Cells, ColumnId, LookupTarget};
use crate::common::DbResult;
use crate::model::{Key, Value};
use crate::plan::Match;

/// The fetch of a [`Store`] or a connection.
pub type Fetch<'a> =
    &'a mut dyn FnMut(&[ColumnId], &Cells<'_>, &[ColumnId], &mut dyn FnMut(usize, Vec<Value>)) -> DbResult<()>;

/// What each probe matches in a reference's target.
pub fn find(target: &LookupTarget, lookup_keys: &[Key], fetch: Fetch<'_>) -> DbResult<Vec<Match>> {
    let mut matches = vec![Match::None; lookup_keys.len()];
    fetch(
        &target.matches,
        &lookup_keys.iter().flatten().collect::<Vec<_>>(),
        &target.select,
        &mut |position, values| {
            matches[position] =
                if matches!(matches[position], Match::None) { Match::One(values.into()) } else { Match::Several };
        },
    )?;
    Ok(matches)
}
