//! The notices that only a whole pass can give: keys that came twice, and fields that no record of a document had.

use crate::common::count_of;
use crate::context::{InputSummary, Place, RepeatedKeys};
use crate::descriptor::Pipeline;
use crate::model::notice::may_mean_the_same;
use crate::parser::Input;

pub fn repeated_keys(RepeatedKeys { count, examples }: &RepeatedKeys, inputs: &[Input]) -> Option<String> {
    let place = |Place { file, line }: Place| {
        format!("{}:{line}", inputs.get(usize::from(file)).map_or("", |input| input.name.as_str()))
    };
    let pairs: Vec<String> = examples.iter().map(|&[a, b]| format!("{} and {}", place(a), place(b))).collect();
    let subject = if *count == 1 { "1 record has".into() } else { format!("{count} records have") };
    let remedy = "they are applied in file order; if they are different records, extend the `key`";
    (*count > 0).then(|| format!("{subject} the same key as an earlier one, as at {}; {remedy}", pairs.join(", ")))
}

pub fn discarded(count: i64) -> Option<String> {
    (count > 0).then(|| format!("{} ignored, since the same was discarded in review", count_of(count as u64, "record")))
}

/// A document may lack any element, so one is named only where a similar name is unread.
pub fn renamed_fields(summary: &InputSummary, pipeline: &Pipeline) -> Vec<String> {
    let mut notices = Vec::new();
    for &id in &summary.document_tables {
        let table = &pipeline.tables[id];
        let record = table.at.as_ref().map_or("", |at| at.text.as_str());
        let unread = summary.unread.0.keys().filter(|path| !pipeline.source.ignores(path));
        let siblings = unread.filter_map(|path| Some(path.strip_prefix(record)?.trim_start_matches('/')));
        let siblings: Vec<&str> = siblings.filter(|name| !name.contains('/')).collect();
        let lacking = summary.given_fields.of_table(pipeline, id).filter(|(_, is_given)| !is_given);
        for path in lacking.filter_map(|(field, _)| field.specs().find_map(|spec| spec.paths.first())) {
            let name = &path.text;
            let is_near = |sibling: &&&str| !name.contains(['/', '[']) && may_mean_the_same(name, sibling);
            if let Some(near) = siblings.iter().find(is_near).filter(|_| !pipeline.source.is_optional(name)) {
                let (from, to) = (near.trim_start_matches('@'), name.trim_start_matches('@'));
                notices.push(format!(
                    "no record of `{}` has `{name}`, and `{near}` is not read; if they are the same, pass --source rename={from}={to}",
                    table.name
                ));
            }
        }
    }
    notices
}
