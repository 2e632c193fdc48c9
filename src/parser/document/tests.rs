//! The short way through plain XML against quick-xml's.

use std::fmt::Write;

use fastrand::Rng;

use crate::config::InputLimits;
use crate::descriptor::{Descriptor, Format};
use crate::model::tree::Node;
use crate::parser::{Input, Source};
use crate::plan::RecordBatch;

const NAMES: [&str; 5] = ["a", "b-c", "n:a", "größe", "item"];
const SPACES: [&str; 6] = ["", "", " ", "\n  ", "\r\n\t", "\n\n"];
const TEXTS: [&str; 8] = ["", "x", " two words ", "1\n2\t3", "a &amp; b", "&lt;&quot;", "ä>€", "]]>"];
const ATTRIBUTES: [&str; 6] = [" k='v'", " n:l=\" w \"", "\nm=''", " xmlns='u'", " xmlns:n='u'", " o='ä>'"];
const ODDITIES: [&str; 14] =
    ["<!-- c -->", "<![CDATA[<x>]]>", "&#65;", "&auml;", "&", "\r", "<?p?>", "<", ">", "/", " ", "'", "=", "\u{c}"];

fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[random.usize(..choices.len())]
}

fn element(random: &mut Rng, name: &str, depth: usize) -> String {
    let attributes: String = (0..random.usize(..3)).map(|_| pick(random, &ATTRIBUTES)).collect();
    let start = format!("<{name}{attributes}{}", pick(random, &SPACES));
    let child = |random: &mut Rng| {
        let name = pick(random, &NAMES);
        element(random, name, depth + 1) + pick(random, &SPACES)
    };
    match random.usize(..if depth < 4 { 6 } else { 3 }) {
        0 => format!("{start}/>"),
        1 | 2 => format!("{start}>{}</{name}>", pick(random, &TEXTS)),
        count => format!("{start}>{}</{name}>", (2..count).map(|_| child(random)).collect::<String>()),
    }
}

fn describe(node: Node<'_>) -> String {
    let children: String = node.children().map(describe).collect();
    format!("({} {:?} {} {:?} {children})", node.name_text(), node.content(), node.line(), node.value())
}

fn read(text: &str) -> String {
    let descriptor = "table.t = { at = 'item', key = ['k'], fields.k = '@k' }";
    let pipeline = Descriptor::new("p", "p", descriptor).compile().unwrap();
    let mut input = Input::json_lines("in", text.into());
    input.format = Format::Xml;
    let source =
        Source { input: &input, pipeline: &pipeline, limits: InputLimits { depth: 4, ..InputLimits::default() } };
    let mut batch = RecordBatch::new(&pipeline, 100);
    let mut found = format!("{:?}", source.open().unwrap().fill(&mut batch));
    for raw in &batch.raw_records {
        let length = raw.span.end - raw.span.start;
        write!(found, "\n{} {length} {:?}", describe(batch.tree.node(raw.node)), raw.fault).unwrap();
    }
    found
}

#[test]
fn the_short_way_reads_what_quick_xml_does() {
    let mut random = Rng::with_seed(1);
    for round in 0..1500 {
        let mut records: String = (0..3).map(|_| element(&mut random, "item", 0) + "\n").collect();
        if round % 2 == 0 {
            let position = records.floor_char_boundary(random.usize(..records.len()));
            records.insert_str(position, pick(&mut random, &ODDITIES));
        }
        // A default for any element leaves all records to quick-xml.
        let by_quick_xml = read(&format!("<!DOCTYPE all [<!ATTLIST unused a CDATA 'b'>]><all>{records}</all>"));
        assert_eq!(read(&format!("<all>{records}</all>")), by_quick_xml, "{records}");
    }
}
