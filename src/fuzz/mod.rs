//! What each of the project's parsers has to survive. A fault is a panic, or a broken promise of the parser's.
//!
//! `fuzz/run` drives these with coverage guidance, and the tests with a few seeded mutations.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use jiff::tz::TimeZone;

use crate::Engine;
use crate::common::{Home, Keyword};
use crate::config::{DefaultMode, InputLimits, Overrides, Settings};
use crate::db::{self, Address};
use crate::descriptor::{self, Descriptor, Format, Pass, Pipeline};
use crate::export::ExportMapping;
use crate::ledger::journal::{Action, Page, RecordHeader, Row, RowImage, Table, TableChange, checksum};
use crate::model::expression::{self, Expression, Operand, Purpose, Variable};
use crate::model::path::Path;
use crate::model::{Key, Kind, Mode, Notation, Value, ValueFormat};
use crate::parser::{Input, Refused, Source, format_by_extension};
use crate::plan::{ParsedBatch, Planner, RecordBatch};
use crate::validator::{NoDatabase, Validator};

pub struct Target {
    pub name: &'static str,
    /// Good inputs.
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub check: fn(&[u8]),
}

pub const TARGETS: [Target; 7] = [
    Target { name: "sources", seeds: source_seeds, check: check_source },
    Target { name: "descriptors", seeds: descriptor_seeds, check: check_descriptor },
    Target { name: "paths", seeds: path_seeds, check: check_path },
    Target { name: "expressions", seeds: expression_seeds, check: check_expression },
    Target { name: "properties", seeds: property_seeds, check: check_properties },
    Target { name: "values", seeds: value_seeds, check: check_value },
    Target { name: "pages", seeds: page_seeds, check: check_page },
];

struct Shipped {
    descriptor: Descriptor,
    pipeline: Pipeline,
    format: Format,
    sample: &'static str,
}

static SHIPPED: LazyLock<Vec<Shipped>> = LazyLock::new(|| {
    let with_sample = |descriptor: Descriptor| {
        let (_, (name, sample)) = descriptor::sample(&descriptor.name).unwrap();
        Shipped {
            pipeline: descriptor.compile().unwrap(),
            format: format_by_extension(name).unwrap(),
            descriptor,
            sample,
        }
    };
    Engine::new("none").unwrap().catalog().all().into_iter().map(with_sample).collect()
});

fn shipped(name: &str) -> &'static Shipped {
    SHIPPED.iter().find(|shipped| shipped.descriptor.name == name).unwrap()
}

/// Each starts with a byte that chooses its pipeline.
fn seeds_by_pipeline(text: fn(&Shipped) -> &str) -> Vec<Vec<u8>> {
    (0_u8..).zip(&*SHIPPED).map(|(number, shipped)| [&[number], text(shipped).as_bytes()].concat()).collect()
}

fn split_pipeline(bytes: &[u8]) -> (&'static Shipped, &[u8]) {
    let (number, rest) = bytes.split_first().unwrap_or((&0, &[]));
    (&SHIPPED[usize::from(*number) % SHIPPED.len()], rest)
}

fn as_seeds<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Vec<u8>> {
    texts.into_iter().map(Vec::from).collect()
}

fn input(format: Format, bytes: &[u8]) -> Input {
    let mut input = Input::json_lines("fuzzed", bytes.into());
    input.format = format;
    input
}

fn read(source: Source<'_>) -> RecordBatch {
    let mut batch = RecordBatch::new(source.pipeline, 1000);
    let _ = source.open().and_then(|mut reader| reader.fill(&mut batch));
    batch
}

/// Parses, validates and plans the records, and writes every other one to a reject file.
fn load(pipeline: &Pipeline, format: Format, bytes: &[u8]) {
    let source = Source { input: &input(format, bytes), pipeline, limits: InputLimits::default() };
    let batch = read(source);
    let ordinals = (0..batch.raw_records.len() as u64).collect();
    // A row that is left out has a number and no bytes.
    let starts: Vec<u64> =
        batch.raw_records.iter().filter(|raw| !raw.span.is_empty()).map(|raw| raw.span.start).collect();
    assert!(starts.is_sorted_by(|a, b| a < b), "records come in file order");
    let parsed = ParsedBatch { ordinals, batch, file: 0 };
    for &pass in Pass::ALL {
        let mut validator = Validator::new(pipeline, pass, DefaultMode::Set(Mode::Replace), &NoDatabase);
        validator.number_style = &source;
        let records = validator.validate(&parsed, |_| true).unwrap();
        for record in records.iter().filter(|record| record.early_outcome.is_none()) {
            let _ = Planner::new(pipeline, pass).plan(record.table, record.mode, &record.row, None);
        }
    }
    let mut refused = starts.into_iter().step_by(2).map(|offset| Ok(Refused { offset, reason: "r".into() }));
    let _ = source.copy_refused(&mut refused, &mut Vec::new());
}

fn source_seeds() -> Vec<Vec<u8>> {
    seeds_by_pipeline(|shipped| shipped.sample)
}

fn check_source(bytes: &[u8]) {
    let (Shipped { pipeline, format, .. }, bytes) = split_pipeline(bytes);
    load(pipeline, if *format == Format::Json && bytes.len() % 2 == 0 { Format::Jsonl } else { *format }, bytes);
}

fn descriptor_seeds() -> Vec<Vec<u8>> {
    seeds_by_pipeline(|shipped| &shipped.descriptor.text)
}

fn check_descriptor(bytes: &[u8]) {
    let (Shipped { descriptor, format, sample, .. }, bytes) = split_pipeline(bytes);
    let mutated = Descriptor { text: String::from_utf8_lossy(bytes).into(), ..descriptor.clone() };
    let Ok(pipeline) = mutated.compile() else { return };
    let Ok(pipeline) = db::bind(&pipeline, Address::file("".into()).backend, None, Vec::new()) else { return };
    for format in [Format::Xml, Format::Csv, Format::Json, Format::Xlsx] {
        drop((ExportMapping::new(&pipeline, Some(format)), pipeline.by_name(format).sheets()));
    }
    load(&pipeline, *format, sample.as_bytes());
}

fn path_seeds() -> Vec<Vec<u8>> {
    let tables = shipped("products").pipeline.tables.iter();
    let paths = tables.flat_map(|table| table.specs().flat_map(|spec| &spec.paths).chain(&table.at));
    let rare = ["/a/*[not(b)][2]/../@x", "a[@x=('1','2')]/(b|c)[d!='e']/position()", ".//name[@lang]/text()"];
    as_seeds(paths.map(|path| path.text.as_str()).chain(rare))
}

fn check_path(bytes: &[u8]) {
    let Shipped { pipeline, sample, .. } = shipped("products");
    let mut names = pipeline.names.clone();
    let Ok(path) = Path::parse(&String::from_utf8_lossy(bytes), &mut names) else { return };
    drop((path.routes(), path.container(), path.locations(&names)));
    let batch =
        read(Source { input: &input(Format::Xml, sample.as_bytes()), pipeline, limits: InputLimits::default() });
    for node in batch.raw_records.iter().map(|raw| batch.tree.node(raw.node)) {
        path.leads_to(node);
        assert_eq!(path.find(node).is_none(), path.select(node).is_empty());
    }
}

fn expression_seeds() -> Vec<Vec<u8>> {
    let specs = SHIPPED.iter().flat_map(|shipped| &shipped.pipeline.tables).flat_map(|table| table.specs());
    let rare = ["(x * n / 3) | round(2) + -x ** 2 % 7 // 2", "'%05.2f' | format(n) ~ t[1:] | pad(4) | slug", "e < n"];
    as_seeds(specs.flat_map(|spec| &spec.expression).map(|expression| expression.text.as_str()).chain(rare))
}

/// `x` is the field's own value, `n` a decimal, and `e` empty. Any other name is a text.
fn check_expression(bytes: &[u8]) {
    use expression::Input::{Own, Param};
    let bind = |variable: &Variable| match variable.name.as_str() {
        "x" => Some(Own),
        name => (!variable.is_builtin()).then(|| Param(name.into())),
    };
    let Ok(compiled) = Expression::compile(&String::from_utf8_lossy(bytes), Purpose::Value, bind) else { return };
    let operands = compiled.inputs.iter().map(|input| match input {
        Own => expression::own_operand("12,50", Kind::Decimal, Notation::Written, &ValueFormat::default()),
        Param(name) if name == "n" => expression::operand(&Kind::Decimal.read_stored("19.99")),
        Param(name) if name == "e" => Operand::UNDEFINED,
        _ => "Tee 5".into(),
    });
    if let Ok(result) = compiled.evaluate(operands.collect()) {
        drop([Kind::Text, Kind::Decimal, Kind::Json].map(|kind| expression::result_text(&result, kind)));
    }
}

fn property_seeds() -> Vec<Vec<u8>> {
    as_seeds([
        "# note\nintershop.import.Data.BatchSize=5\nLogLevel : debug\nMaxErrors 3\\\n  4\n",
        "Assets.Source=sftp://u@[::1]:22/x\r\nDictionaryString.History=off\r\nBufferSize=65536\nDefaultImportMode=UPDATE",
    ])
}

fn check_properties(bytes: &[u8]) {
    let properties_text = Some(String::from_utf8_lossy(bytes).into());
    let overrides = Overrides { properties: Some("p".into()), properties_text, ..Overrides::default() };
    let capabilities = Address::file("".into()).capabilities();
    match Settings::resolve(&shipped("pies-brands").pipeline, &Home("none".into()), capabilities, &overrides) {
        Ok(settings) => assert!(settings.of(Pass::Data).batch_size > 0),
        Err(error) => assert!(error.to_string().starts_with("properties p:"), "it names the line"),
    }
}

fn value_seeds() -> Vec<Vec<u8>> {
    let numbers = ["-1,234.50", "1.234.567,8", "7.5E-5", "9223372036854775807", "12,- €"];
    let times = ["2025-03-31T14:30:00.5+02:00", "9999-12-31", "3/31/2025 12:05 AM", "3 Apr 2025", "20120105T000000Z"];
    let others = ["yes", r#"{"a": [1.50, null]}"#, "67e55044-10b1-426f-9247-bb680e5fe0c8"];
    as_seeds([&numbers[..], &times, &others].concat())
}

fn check_value(bytes: &[u8]) {
    static FORMATS: LazyLock<[ValueFormat; 2]> = LazyLock::new(|| {
        let timezone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        [ValueFormat::default(), ValueFormat { timezone, decimal: Some(','), date_format: Some("%m/%d/%Y".into()) }]
    });
    let text = String::from_utf8_lossy(bytes);
    for &kind in Kind::ALL {
        for value in FORMATS.iter().flat_map(|format| format.read(kind, text.trim(), Notation::Written)) {
            assert_eq!(kind.read_stored(&value.to_text()), value, "a value reads back as it was stored");
            checksum([&value]);
        }
    }
}

fn page_seeds() -> Vec<Vec<u8>> {
    let page = |text: Vec<u8>| {
        let text = String::from_utf8_lossy(&text);
        let values: Vec<Value> = Kind::ALL.iter().map(|kind| kind.read_stored(&text)).collect();
        let key: Key = values[..2].iter().cloned().collect();
        let action = Action::Delete;
        let header = RecordHeader {
            number: 7,
            position: Some((0, 2)),
            table: 0,
            key: key.clone(),
            action: Some(action),
            named_key: None,
        };
        let rows = vec![Row { record_index: 0, lookup_key: key, image: RowImage::Whole(values) }];
        let columns = (0..Kind::ALL.len()).collect();
        let change = TableChange { table: 0, action, by: vec![0, 1], key: vec![0], columns, is_shared: false, rows };
        let table =
            Table { name: "item".into(), columns: Kind::ALL.iter().map(|kind| (kind.to_string(), *kind)).collect() };
        Page { tables: vec![table], records: vec![header], table_changes: vec![change] }.encode().unwrap()
    };
    value_seeds().into_iter().map(page).collect()
}

fn check_page(bytes: &[u8]) {
    let Ok(encoded) = Page::decode(bytes).and_then(Page::encode) else { return };
    assert_eq!(Page::decode(&encoded).and_then(Page::encode), Ok(encoded), "a page reads back as it was stored");
}
