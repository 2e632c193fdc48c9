//! Feeds each parser mutations of good input. A fault is a panic, or a broken promise of the parser's.
//!
//! Each test tries a few seeded cases, or goes on for `IMPEX_FUZZ_SECONDS`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;
use jiff::tz::TimeZone;

use crate::Engine;
use crate::common::{Home, Keyword};
use crate::config::{DefaultMode, InputLimits, Overrides, Settings};
use crate::db::{self, Address};
use crate::descriptor::{self, Descriptor, Format, Pass, Pipeline};
use crate::export::ExportMapping;
use crate::ledger::journal::checksum;
use crate::model::path::Path;
use crate::model::{Kind, Mode, Notation, ValueFormat};
use crate::parser::{Input, Refused, Source, format_by_extension};
use crate::plan::{ParsedBatch, Planner, RecordBatch};
use crate::validator::{NoDatabase, Validator};

const TOKENS: &str = "< > </ /> <a> <![CDATA[ ]]> <!-- --> & &#0; &#x110000; \" ' \"\" , ; | \\ \\u \\ud800 { } [ ] ( ) : = . .. / @ * # $ % + - e E T Z \n \r \r\n \t \0 \u{feff} ä 😀 \u{a0} 0 9 \
    1e400 99999999999999999999999999999 0.0000000000000000000000000000001 -9999 +24:00 9999-12-31 0001-01-01 true false null [] {} name() text() not( self:: parent key store ref lookup";

fn fuzz(seeds: &[&str], quick: u64, test: impl Fn(usize, &[u8])) {
    let seconds = std::env::var("IMPEX_FUZZ_SECONDS").ok().map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let tokens: Vec<&str> = TOKENS.split(' ').collect();
    let started = Instant::now();
    let mut faults = Vec::new();
    let mut case = 0;
    while faults.len() < 20 && seconds.map_or(case < quick, |seconds| started.elapsed() < seconds) {
        let mut random = Rng::with_seed(case);
        let seed = random.usize(..seeds.len());
        let mut bytes = seeds[seed].into();
        for _ in 0..random.usize(1..5) {
            mutate(&mut bytes, seeds, &tokens, &mut random);
        }
        if catch_unwind(AssertUnwindSafe(|| test(seed, &bytes))).is_err() {
            faults.push(format!("case {case}: {}", bytes.escape_ascii()));
        }
        case += 1;
    }
    println!("{case} cases");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn mutate(bytes: &mut Vec<u8>, seeds: &[&str], tokens: &[&str], random: &mut Rng) {
    let mut span = |bytes: &[u8], by_lines: bool| {
        let start = random.usize(..=bytes.len());
        let end = (start + (1 << random.usize(..7)) - 1).min(bytes.len());
        let line_start = |at: usize| bytes[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        if by_lines { line_start(start)..line_start(end) } else { start..end }
    };
    let part = span(bytes, false);
    let line = span(bytes, true);
    let other = seeds[part.start % seeds.len()].as_bytes();
    let other_part = span(other, false);
    let other_line = span(other, true);
    let (range, new) = match random.usize(..9) {
        0 => (part, Vec::new()),
        1 => (part.start..bytes.len(), Vec::new()),
        2 => (part.start..part.start, bytes[part].repeat(random.usize(1..20))),
        3 => (part, other[other_part].into()),
        4 | 5 => (line, other[other_line].into()),
        6 => (part.start..part.end.min(part.start + 1), vec![random.u8(..)]),
        _ => (part.start..part.end.min(part.start + random.usize(..3)), tokens[random.usize(..tokens.len())].into()),
    };
    bytes.splice(range, new);
}

/// Each shipped pipeline, with its sample's format and text.
fn shipped() -> Vec<(Descriptor, Format, &'static str)> {
    let with_sample = |descriptor: Descriptor| {
        let (_, (name, text)) = descriptor::sample(&descriptor.name).unwrap();
        (descriptor, format_by_extension(name).unwrap(), text)
    };
    Engine::new("none").unwrap().catalog().all().into_iter().map(with_sample).collect()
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
    let starts: Vec<u64> = batch.raw_records.iter().map(|raw| raw.span.start).collect();
    assert!(starts.is_sorted_by(|a, b| a < b), "records come in file order");
    let parsed = ParsedBatch { ordinals: (0..starts.len() as u64).collect(), batch, file: 0 };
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

#[test]
fn paths() {
    let pipeline = Engine::new("none").unwrap().catalog().find("products").unwrap().compile().unwrap();
    let sample = input(Format::Xml, descriptor::sample("products").unwrap().1.1.as_bytes());
    let batch = read(Source { input: &sample, pipeline: &pipeline, limits: InputLimits::default() });
    let paths = pipeline.tables.iter().flat_map(|table| table.specs().flat_map(|spec| &spec.paths).chain(&table.at));
    let mut seeds: Vec<&str> = paths.map(|path| path.text.as_str()).collect();
    seeds.extend(["/a/*[not(b)][2]/../@x", "a[@x=('1','2')]/(b|c)[d!='e']/position()"]);
    fuzz(&seeds, 2000, |_, bytes| {
        let mut names = pipeline.names.clone();
        let Ok(path) = Path::parse(&String::from_utf8_lossy(bytes), &mut names) else { return };
        drop((path.routes(), path.container(), path.locations(&names)));
        for node in batch.raw_records.iter().map(|raw| batch.tree.node(raw.node)) {
            path.leads_to(node);
            assert_eq!(path.find(node).is_none(), path.select(node).is_empty());
        }
    });
}

#[test]
fn descriptors() {
    let all = shipped();
    fuzz(&all.iter().map(|(descriptor, ..)| descriptor.text.as_str()).collect::<Vec<_>>(), 300, |seed, bytes| {
        let (descriptor, format, sample) = &all[seed];
        let mutated = Descriptor { text: String::from_utf8_lossy(bytes).into(), ..descriptor.clone() };
        let Ok(pipeline) = mutated.compile() else { return };
        if let Ok(pipeline) = db::bind(&pipeline, Address::file("".into()).backend, None, Vec::new()) {
            for format in [Format::Xml, Format::Csv, Format::Json, Format::Xlsx] {
                drop((ExportMapping::new(&pipeline, Some(format)), pipeline.by_name(format).sheets()));
            }
            load(&pipeline, *format, sample.as_bytes());
        }
    });
}

#[test]
fn properties() {
    let home = Home("none".into());
    let seeds = [
        "# note\nintershop.import.Data.BatchSize=5\nLogLevel : debug\nMaxErrors 3\\\n  4\n",
        "Assets.Source=sftp://u@[::1]:22/x\r\nDictionaryString.History=off\r\nBufferSize=65536\nDefaultImportMode=UPDATE",
    ];
    let pipeline = Engine::new("none").unwrap().catalog().find("pies-brands").unwrap().compile().unwrap();
    fuzz(&seeds, 300, |_, bytes| {
        let properties_text = Some(String::from_utf8_lossy(bytes).into());
        let overrides = Overrides { properties: Some("p".into()), properties_text, ..Overrides::default() };
        match Settings::resolve(&pipeline, &home, Address::file("".into()).capabilities(), &overrides) {
            Ok(settings) => assert!(settings.of(Pass::Data).batch_size > 0),
            Err(error) => assert!(error.to_string().starts_with("properties p:"), "it names the line"),
        }
    });
}

#[test]
fn values() {
    let numbers = ["-1,234.50", "1.234.567,8", "7.5E-5", "9223372036854775807"];
    let times = ["2025-03-31T14:30:00.5+02:00", "9999-12-31", "3/31/2025 12:05 AM", "3 Apr 2025", "20120105T000000Z"];
    let seeds = [&numbers[..], &times, &["yes"]].concat();
    let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let formats = [
        ValueFormat::default(),
        ValueFormat { timezone: zone, decimal: Some(','), date_format: Some("%m/%d/%Y".into()) },
    ];
    fuzz(&seeds, 3000, |_, bytes| {
        let text = String::from_utf8_lossy(bytes);
        for &kind in Kind::ALL {
            for value in formats.iter().flat_map(|format| format.read(kind, text.trim(), Notation::Written)) {
                assert_eq!(kind.read_stored(&value.to_text()), value, "a value reads back as it was stored");
                checksum([&value]);
            }
        }
    });
}

#[test]
fn records() {
    let all = shipped();
    let pipelines: Vec<Pipeline> = all.iter().map(|(descriptor, ..)| descriptor.compile().unwrap()).collect();
    fuzz(&all.iter().map(|(.., sample)| *sample).collect::<Vec<_>>(), 300, |seed, bytes| {
        let (_, format, _) = all[seed];
        let format = if format == Format::Json && bytes.len() % 2 == 0 { Format::Jsonl } else { format };
        load(&pipelines[seed], format, bytes);
    });
}
