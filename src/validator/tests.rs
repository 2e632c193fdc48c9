use super::*;
use crate::descriptor::Descriptor;
use crate::model::tree::Content;
use crate::plan::RecordBatch;

const DESCRIPTOR: &str = r#"
[table.item]
key = ["sku"]
mode = "mode"
when = "sku != 'skip'"
fields = { sku = "sku", price = { type = "decimal" }, stock = { type = "integer", default = 0 } }

[table.tag]
parent = "item"
at = "tag"
key = ["name"]
fields = { name = "." }
"#;

/// Validates one record, given as `name=text` for each child. Tells its outcome or mode, values, lists and problems.
fn validate(children: &str, has_decimal_commas: bool) -> String {
    let pipeline = Descriptor::new("p", "p", DESCRIPTOR).compile().unwrap();
    let mut batch = RecordBatch::new(&pipeline, 1);
    let node = batch.tree.add_text("record", None, Content::Text, "", 1);
    for (name, text) in children.split(' ').filter_map(|child| child.split_once('=')) {
        batch.tree.add_text(name, Some(node), Content::Text, text, 1);
    }
    batch.tree.close(node);
    batch.raw_records.push(RawRecord { node, span: 0..1, fault: None, repeats: Default::default() });

    let mut validator = Validator::new(&pipeline, Pass::Data, DefaultMode::Set(Mode::Update), &NoDatabase);
    validator.number_style = crate::model::NumberDoubts::new(has_decimal_commas, false).as_static();
    let record = validator.validate(&ParsedBatch { batch, file: 0, ordinals: vec![0] }, |_| true).unwrap().remove(0);

    let mut words = vec![record.early_outcome.map_or(format!("{:?}", record.mode), |outcome| format!("{outcome:?}"))];
    if record.early_outcome.is_none() {
        let rows = std::iter::once(&record.row).chain(record.row.lists.iter().flat_map(|list| &list.rows));
        words.extend(rows.flat_map(|row| &row.values).map(|value| match value {
            None => "absent".into(),
            Some(Value::Null) => "null".into(),
            Some(value) => value.to_string(),
        }));
    }
    words.extend(record.problems.iter().map(|problem| format!("{:?}({})", problem.code, problem.field)));
    words.join(" ")
}

#[test]
fn a_record_gives_a_row_or_an_early_outcome() {
    let cases = [
        ("sku=A price=12,50 stock=3", "Update A 12.50 3"),
        ("sku=A", "Update A absent absent"),
        ("sku=A price= stock=", "Update A null 0"),
        ("sku=A mode=REPLACE tag=x tag=y tag=x", "Replace A absent absent x y"),
        ("sku=A mode=DELETE price=free tag=x", "Delete A absent absent"),
        ("sku=A price=free stock=1.5", "Rejected InvalidValue(price) InvalidValue(stock)"),
        ("price=1", "Rejected Missing(sku)"),
        ("sku=skip price=free", "Ignored"),
        ("sku=A mode=OMIT", "Omitted"),
        ("sku=A mode=UPSERT", "Omitted InvalidMode()"),
    ];
    for (children, expected) in cases {
        assert_eq!(validate(children, false), expected, "{children}");
    }
}

#[test]
fn a_dot_before_three_digits_is_unclear_beside_number_style() {
    assert_eq!(validate("sku=A price=1.234", false), "Update A 1.234 absent");
    assert_eq!(validate("sku=A price=1.234", true), "Rejected InvalidValue(price)");
    assert_eq!(validate("sku=1.234 price=1.23", true), "Update 1.234 1.23 absent");
}
