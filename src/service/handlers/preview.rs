//! All changes of a preview or of a held run, a page at a time.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::{ApiResult, Handlers, Options, end_page};
use crate::common::{DbResult, Keyword};
use crate::ledger::RunId;
use crate::ledger::change::RecordChange;
use crate::ledger::change_list::ChangeList;
use crate::ledger::journal::Action;

#[derive(Default, Serialize, ToSchema)]
pub struct PreviewPage {
    /// In file order, each with its `number`.
    #[schema(value_type = Vec<Object>)]
    changes: Vec<NumberedChange>,
    /// How many pass the filters.
    total: u64,
    /// How many of each kind change the field, or any.
    kinds: BTreeMap<String, u64>,
    /// All that change, as `table.field`.
    fields: Vec<String>,
    next: Option<u32>,
}

#[derive(Serialize)]
struct NumberedChange {
    /// From 1.
    number: u32,
    #[serde(flatten)]
    change: RecordChange,
}

impl Handlers<'_> {
    pub fn preview_changes(self, run: RunId, mut options: Options) -> ApiResult<PreviewPage> {
        self.find_run(run)?;
        let kind: Option<Action> = options.keyword("kind")?;
        let field = options.text("field");
        let after: u32 = options.parsed("after")?.unwrap_or(0);
        let limit = options.limit()?;
        options.finish()?;
        Ok(self.state.reader.read(|connection| {
            let Some(list) = ChangeList::open(connection, run)? else { return Ok(PreviewPage::default()) };
            let selected = list.select(connection, kind, field.as_deref())?;
            let mut indexes: Vec<u32> = selected.range(after..).take(limit + 1).collect();
            let next = end_page(&mut indexes, limit).map(|last| last + 1);
            let changes = indexes.iter().zip(list.read(connection, &indexes)?);
            let count =
                |&kind: &Action| Ok((kind.to_string(), list.select(connection, Some(kind), field.as_deref())?.len()));
            Ok(PreviewPage {
                changes: changes.map(|(index, change)| NumberedChange { number: index + 1, change }).collect(),
                total: selected.len(),
                kinds: <Action as Keyword>::ALL.iter().map(count).collect::<DbResult<_>>()?,
                fields: list.fields(),
                next,
            })
        })?)
    }
}
