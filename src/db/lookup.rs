//! Finds the rows that references point at.

use super::{Cells, ColumnId, Target};
use crate::common::StoreResult;
use crate::model::{Key, Value};
use crate::plan::Match;

/// The fetch of a [`Store`] or a connection.
pub type Fetch<'a> =
    &'a mut dyn FnMut(&[ColumnId], &Cells<'_>, &[ColumnId], &mut dyn FnMut(usize, Vec<Value>)) -> StoreResult<()>;

/// What each probe matches in a reference's target.
pub fn find(target: &Target, probes: &[Key], fetch: Fetch<'_>) -> StoreResult<Vec<Match>> {
    let mut matches = vec![Match::None; probes.len()];
    fetch(&target.matches, &probes.iter().flatten().collect::<Vec<_>>(), &target.select, &mut |position, values| {
        matches[position] =
            if matches!(matches[position], Match::None) { Match::One(values.into()) } else { Match::Several };
    })?;
    Ok(matches)
}
