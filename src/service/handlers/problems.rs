//! A run's errors and warnings. A page costs the same however many there are.

use serde::Serialize;
use utoipa::ToSchema;

use super::{ApiError, ApiResult, Handlers, Options, end_page};
use crate::ledger::RunId;
use crate::ledger::problems::{self, Cursor, StoredProblem};

#[derive(Serialize, ToSchema)]
pub struct ProblemPage {
    problems: Vec<ProblemView>,
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ProblemView {
    file: Option<String>,
    line: Option<i64>,
    level: String,
    table: String,
    key: String,
    field: String,
    value: String,
    code: String,
    reason: String,
}

impl Handlers<'_> {
    pub fn problems(self, run: RunId, mut options: Options) -> ApiResult<ProblemPage> {
        let inputs = self.find_run(run)?.report.inputs;
        let limit = options.limit()?;
        let after = options.text("after").map_or(Some(Cursor::before(0)), |cursor| parse_cursor(&cursor));
        let after =
            after.ok_or_else(|| ApiError::bad_request("`after` is no place; give the `next` of the page before"))?;
        options.finish()?;
        let mut page = self.state.reader.read(|connection| problems::page(connection, run, after, limit as i64 + 1))?;
        let next = end_page(&mut page, limit).map(|last| format!("{}.{}", last.record, last.position));
        let view = |problem: StoredProblem| {
            let StoredProblem { level, table_name: table, record_key: key, field, value, code, reason, .. } = problem;
            let file = inputs.get(problem.file as usize).cloned();
            let line = file.is_some().then_some(problem.line);
            ProblemView { file, line, level, table, key, field, value, code, reason }
        };
        Ok(ProblemPage { problems: page.into_iter().map(view).collect(), next })
    }
}

/// A record's number, and a position among its problems.
fn parse_cursor(cursor: &str) -> Option<Cursor> {
    let (record, position) = cursor.split_once('.')?;
    Some(Cursor { record: record.parse().ok()?, position: position.parse().ok()? })
}
