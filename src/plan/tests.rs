//! The promises of docs/reference/modes.md, and those of docs/reference/descriptors.md about lists.
//!
//! A row is written as `name=Lamp stock=`: a field that is left out is absent, and one without a value is empty.

use super::*;
use crate::descriptor::Descriptor;
use crate::model::Key;
use crate::model::Mode::{Delete, Ignore, Initial, Omit, Replace, Update};
use crate::model::Outcome::{Deleted, Ignored, Inserted, Omitted, Rejected, Unchanged, Updated};

const DESCRIPTOR: &str = r#"
[table.product]
key = "sku"
fields = { sku = "sku", name = "name", stock.type = "integer", online.type = "boolean", unit.default = "each" }

[table.price]
parent = "product"
at = "prices/price"
key = "currency"
fields = { currency = "@currency", amount = "amount", note = "note" }

[table.image]
parent = "product"
at = "images/image"
fields = { url = "url", alt = "alt" }
"#;

const PRODUCT: TableId = 0;
const KEYED: TableId = 1;
const KEYLESS: TableId = 2;

fn pipeline() -> Pipeline {
    Descriptor::new("p", "p", DESCRIPTOR).compile_with(|_| Vec::new()).unwrap()
}

fn row(table: &Table, text: &str) -> Row {
    let mut values = vec![None; table.fields.len()];
    for assignment in text.split_whitespace() {
        let (name, value) = assignment.split_once('=').unwrap();
        let index = table.fields.iter().position(|field| field.name == name).unwrap();
        values[index] = Some(table.fields[index].spec.kind.parse_constant(value).unwrap());
    }
    Row { values: values.into(), ..Row::default() }
}

/// What the text leaves out has its default, or is null.
fn stored_row(table: &Table, id: i64, text: &str) -> StoredRow {
    let given = row(table, text).values.into_iter().zip(&table.fields);
    let values = given.map(|(value, field)| value.or(field.spec.default.clone()).unwrap_or_default()).collect();
    let lists = table.children.iter().map(|_| Vec::new()).collect();
    StoredRow {
        identity: Key::from_iter([Value::Integer(id)]),
        values,
        lists,
        version: Value::Null,
        ..StoredRow::default()
    }
}

/// The outcome, and the writes as in `update #1 name=Desk; delete #2`, where `#1` is a stored row's id.
fn plan(pipeline: &Pipeline, mode: Mode, incoming: &Row, stored: Option<&StoredRow>) -> (Outcome, String) {
    let plan = match Planner::new(pipeline, Pass::Data).plan(PRODUCT, mode, incoming, stored) {
        Ok(plan) => plan,
        Err(problem) => return (Rejected, problem.code.to_string()),
    };
    let mut writes = Vec::new();
    if let Some(change) = &plan.change {
        change.walk(&mut |change| writes.push(describe(&pipeline.tables[change.table], &change.action)));
    }
    writes.retain(|write| !write.is_empty());
    (plan.outcome, writes.join("; "))
}

fn describe(table: &Table, action: &Action<'_>) -> String {
    let assignment = |field: usize, value: &Value| format!(" {}={value}", table.fields[field].name);
    match action {
        Action::Insert { values, .. } => {
            let inserted = |field| Some((field, inserted_value(&table.fields[field], &values[field])?));
            let filled = (0..values.len()).filter_map(inserted).filter(|(_, value)| !value.is_null());
            format!("insert{}", filled.map(|(field, value)| assignment(field, value)).collect::<String>())
        }
        // Only rows below it change.
        Action::Update { fields, .. } if fields.is_empty() => String::new(),
        Action::Update { stored, fields } => {
            let assignments: String = fields.iter().map(|(field, value)| assignment(*field, value)).collect();
            format!("update #{}{assignments}", stored.identity[0])
        }
        Action::Delete { stored } => format!("delete #{}", stored.identity[0]),
    }
}

/// Plans a product that is itself unchanged. The stored list's ids count from 1. None is a list that is not given.
fn plan_list(table: TableId, mode: Mode, incoming: Option<&[&str]>, stored: &[&str]) -> (Outcome, String) {
    let pipeline = pipeline();
    let child = &pipeline.tables[table];
    let mut product = row(&pipeline.tables[PRODUCT], "sku=A");
    if let Some(texts) = incoming {
        let rows = texts.iter().map(|text| row(child, text)).collect();
        product.lists.push(List { table, mode: None, given: true, rows });
    }
    let mut stored_product = stored_row(&pipeline.tables[PRODUCT], 0, "sku=A");
    stored_product.lists[table - 1] = (1..).zip(stored).map(|(id, text)| stored_row(child, id, text)).collect();
    plan(&pipeline, mode, &product, Some(&stored_product))
}

/// A stored record that needs no write is unchanged.
fn update_or_nothing(writes: &str) -> (Outcome, String) {
    (if writes.is_empty() { Unchanged } else { Updated }, writes.into())
}

#[test]
fn each_mode_meets_an_absent_an_equal_and_a_differing_record() {
    let absent = None;
    let equal = Some("sku=A name=Lamp");
    let differing = Some("sku=A name=Desk stock=5");
    let cases = [
        (Initial, absent, Inserted, "insert sku=A name=Lamp unit=each"),
        (Initial, equal, Rejected, "exists"),
        (Initial, differing, Rejected, "exists"),
        (Ignore, absent, Inserted, "insert sku=A name=Lamp unit=each"),
        (Ignore, equal, Ignored, ""),
        (Ignore, differing, Ignored, ""),
        (Update, absent, Inserted, "insert sku=A name=Lamp unit=each"),
        (Update, equal, Unchanged, ""),
        (Update, differing, Updated, "update #1 name=Lamp"),
        (Replace, absent, Inserted, "insert sku=A name=Lamp unit=each"),
        (Replace, equal, Unchanged, ""),
        (Replace, differing, Updated, "update #1 name=Lamp stock="),
        (Delete, absent, Ignored, ""),
        (Delete, equal, Deleted, "delete #1"),
        (Delete, differing, Deleted, "delete #1"),
        (Omit, absent, Omitted, ""),
        (Omit, equal, Omitted, ""),
        (Omit, differing, Omitted, ""),
    ];
    let pipeline = pipeline();
    let table = &pipeline.tables[PRODUCT];
    for (mode, text, outcome, writes) in cases {
        let stored = text.map(|text| stored_row(table, 1, text));
        let planned = plan(&pipeline, mode, &row(table, "sku=A name=Lamp"), stored.as_ref());
        assert_eq!(planned, (outcome, writes.into()), "{mode} against {text:?}");
    }
}

#[test]
fn absent_keeps_empty_clears_and_replace_clears_what_is_absent() {
    let cases = [
        // Mode, incoming, stored, writes
        (Update, "", "name=Lamp stock=5 unit=box", ""),
        (Update, "name=", "name=Lamp stock=5", "update #1 name="),
        (Update, "name=", "stock=5", ""),
        (Update, "name=Lamp stock=6", "name=Lamp stock=5", "update #1 stock=6"),
        (Update, "stock=0 online=false", "", "update #1 stock=0 online=false"),
        (Replace, "", "name=Lamp stock=5", "update #1 name= stock="),
        (Replace, "name= stock=5", "name=Lamp stock=5", "update #1 name="),
        (Replace, "", "unit=box", "update #1 unit=each"),
        (Replace, "", "unit=each", ""),
        (Replace, "stock=0 online=false", "stock=0 online=false", ""),
    ];
    let pipeline = pipeline();
    let table = &pipeline.tables[PRODUCT];
    for (mode, incoming, stored, writes) in cases {
        let stored_row = stored_row(table, 1, &format!("sku=A {stored}"));
        let planned = plan(&pipeline, mode, &row(table, &format!("sku=A {incoming}")), Some(&stored_row));
        assert_eq!(planned, update_or_nothing(writes), "{mode} {incoming:?} against {stored:?}");
    }
}

#[test]
fn update_merges_a_keyed_list_and_replace_removes_the_rest() {
    const EUR: &str = "currency=EUR amount=1 note=net";
    const USD: &str = "currency=USD amount=2";
    let cases: &[(Mode, Option<&[&str]>, &str)] = &[
        (Update, None, ""),
        (Update, Some(&[]), ""),
        (Update, Some(&[USD, EUR]), ""),
        (Update, Some(&["currency=EUR amount=3"]), "update #1 amount=3"),
        (Update, Some(&["currency=EUR note="]), "update #1 note="),
        (Update, Some(&["currency=GBP amount=3"]), "insert currency=GBP amount=3"),
        (Replace, None, "delete #1; delete #2"),
        (Replace, Some(&[]), "delete #1; delete #2"),
        (Replace, Some(&[USD, EUR]), ""),
        (Replace, Some(&[USD]), "delete #1"),
        (Replace, Some(&["currency=EUR amount=3", USD]), "update #1 amount=3 note="),
        (Replace, Some(&[EUR, "currency=GBP amount=3"]), "insert currency=GBP amount=3; delete #2"),
    ];
    for &(mode, incoming, writes) in cases {
        assert_eq!(plan_list(KEYED, mode, incoming, &[EUR, USD]), update_or_nothing(writes), "{mode} {incoming:?}");
    }
}

#[test]
fn a_keyless_list_that_is_given_is_replaced_as_a_whole() {
    const FRONT: &str = "url=a alt=front";
    const BACK: &str = "url=b";
    let cases: &[(Mode, Option<&[&str]>, &str)] = &[
        (Update, None, ""),
        (Update, Some(&[]), "delete #1; delete #2"),
        (Update, Some(&[FRONT, BACK]), ""),
        (Update, Some(&[FRONT]), "delete #2"),
        (Update, Some(&[FRONT, BACK, "url=c"]), "insert url=c"),
        (Update, Some(&["url=a", BACK]), "update #1 alt="),
        (Update, Some(&[BACK, FRONT]), "update #1 url=b alt=; update #2 url=a alt=front"),
        (Replace, None, "delete #1; delete #2"),
        (Replace, Some(&[]), "delete #1; delete #2"),
        (Replace, Some(&[FRONT, BACK]), ""),
        (Replace, Some(&[FRONT, BACK, "url=c"]), "insert url=c"),
        (Replace, Some(&[BACK]), "update #1 url=b alt=; delete #2"),
    ];
    for &(mode, incoming, writes) in cases {
        let planned = plan_list(KEYLESS, mode, incoming, &[FRONT, BACK]);
        assert_eq!(planned, update_or_nothing(writes), "{mode} {incoming:?}");
    }
}
