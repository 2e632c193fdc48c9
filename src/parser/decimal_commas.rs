//! Finds out whether a file has decimal commas, beside which `1.234` may be a thousand and more.
//!
//! A validator asks when it meets such a number, and the whole file is searched once. Files of weights are full of
//! them, so the records are parsed for this only if a quick look at the bytes finds a comma in a likely place.

use std::io::{self, Read};
use std::sync::LazyLock;

use memchr::memchr_iter;
use regex::bytes::Regex;

use super::replay_buffer::decode;
use super::{Source, table};
use crate::descriptor::{Format, Pipeline, Table, ValueSpec};
use crate::model::tree::Node;
use crate::model::{DecimalCommas, Kind, has_decimal_comma};
use crate::plan::RecordBatch;

const BATCH_SIZE: usize = 1000;
const BLOCK_BYTES: usize = 128 << 10;
/// Blocks overlap by at least this much, so that none ends inside an escaped comma.
const MIN_OVERLAP: usize = 16;

static ESCAPED_COMMA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"&#(0*44|x0*2[cC]);|\\u002[cC]").expect("the pattern is valid"));

impl DecimalCommas for Source<'_> {
    /// Other threads that ask wait for the first one's search.
    fn exist(&self) -> bool {
        *self.input.has_decimal_commas.get_or_init(|| {
            let has_numbers = self.pipeline.tables.iter().flat_map(Table::specs).any(is_fractional);
            if !has_numbers || self.pipeline.source.value_format.decimal.is_some() {
                return false;
            }
            let source = Source { input: &self.input.untracked(), ..*self };
            has_likely_comma(source).unwrap_or(true) && search_records(source)
        })
    }
}

fn is_fractional(spec: &ValueSpec) -> bool {
    matches!(spec.kind, Kind::Decimal | Kind::Float)
}

/// False only if no value of the file can be a number with a decimal comma.
fn has_likely_comma(source: Source<'_>) -> io::Result<bool> {
    let format = source.input.format;
    let encoding = source.pipeline.source.encoding.filter(|_| format != Format::Xlsx);
    let quote = required_quote(source);
    // The line end stands behind a quote that ends the file.
    let mut text = decode(source.input.bytes()?, encoding).chain(&b"\n"[..]);
    let mut block = Vec::new();
    while text.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut block)? > 0 {
        let has_comma = match quote {
            Some(quote) => memchr_iter(quote, &block).any(|at| closes_fraction(&block, at)),
            None => memchr_iter(b',', &block).any(|at| starts_fraction(&block[at..])),
        };
        if has_comma || (!format.has_rows() && ESCAPED_COMMA.is_match(&block)) || block.len() > 2 * BLOCK_BYTES {
            return Ok(true);
        }
        let unfinished = last_punctuation(&block[..block.len() - 1]);
        block.drain(..unfinished.min(block.len().saturating_sub(MIN_OVERLAP)));
    }
    Ok(false)
}

/// The quote that has to follow a number with a comma, where the format has commas of its own.
fn required_quote(source: Source<'_>) -> Option<u8> {
    let options = &source.pipeline.source;
    match source.input.format {
        Format::Xml => None,
        Format::Json | Format::Jsonl => Some(b'"'),
        // A part of a cell ends at its separator.
        _ if options.split.iter().any(|(_, separator)| separator != ",") => None,
        Format::Xlsx => Some(b'"'),
        Format::Csv if table::find_header(source).is_ok_and(|header| header.table == b',') => {
            options.quote.0.or(Some(b'"'))
        }
        Format::Csv => None,
    }
}

fn starts_fraction(bytes: &[u8]) -> bool {
    matches!(bytes, [b',', b'0'..=b'9', ..])
}

/// Whether the quote at a position may be the one of `,50"`.
fn closes_fraction(block: &[u8], quote: usize) -> bool {
    let is_closing = block.get(quote + 1).is_some_and(|next| next.is_ascii_whitespace() || b",]}".contains(next));
    is_closing && starts_fraction(&block[last_punctuation(&block[..quote])..quote])
}

/// The position of the last byte that cannot belong to decimals, an exponent or white space, even if escaped. Else 0.
fn last_punctuation(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|byte| byte.is_ascii_punctuation() && !b"+-\\".contains(byte)).unwrap_or(0)
}

fn search_records(source: Source<'_>) -> bool {
    let pipeline = source.pipeline;
    // What cannot be searched stays in doubt.
    let Ok(mut reader) = source.open() else { return true };
    let mut has_more = true;
    while has_more {
        let mut batch = RecordBatch::new(pipeline, BATCH_SIZE);
        // The pass itself reports a break in the file, and loads nothing behind it.
        has_more = reader.fill(&mut batch).unwrap_or(false);
        for table in pipeline.roots.iter().map(|&root| &pipeline.tables[root]) {
            let nodes = batch.raw_records.iter().map(|raw| batch.tree.node(raw.node));
            if nodes.filter(|&node| table.takes(node)).any(|node| search_row(pipeline, table, node)) {
                return true;
            }
        }
    }
    false
}

fn search_row(pipeline: &Pipeline, table: &Table, row: Node<'_>) -> bool {
    let paths = table.specs().filter(|spec| is_fractional(spec)).flat_map(|spec| &spec.paths);
    let search_list = |list: &Table| list.rows_below(row).into_iter().any(|row| search_row(pipeline, list, row));
    paths.flat_map(|path| path.select(row)).any(|node| has_decimal_comma(node.value()))
        || table.children.iter().any(|&child| search_list(&pipeline.tables[child]))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::config::InputLimits;
    use crate::descriptor::Descriptor;
    use crate::parser::Input;

    fn with_source(format: Format, text: &str, test: impl FnOnce(Source<'_>)) {
        let descriptor = "[table.t]\nkey = ['k']\nfields = { k = 'k', n = { type = 'decimal' } }";
        let pipeline = Descriptor { name: "p".into(), origin: "p".into(), text: descriptor.into() }.compile().unwrap();
        let mut input = Input::json_lines("in", text.into());
        input.format = format;
        test(Source { input: &input, pipeline: &pipeline, limits: InputLimits::default() });
    }

    #[test]
    fn the_commas_of_the_format_cause_no_search() {
        let cases = [
            (Format::Csv, "k,n,m\n1,1.250,5\n2,2.500,6\n"),
            (Format::Csv, "\"k\",\"n\",\"m\"\n\"A\",1.250,5\n\"B\",\"2.500\",\"6\"\n"),
            (Format::Csv, "k;n\nA, B;1.250\n"),
            (Format::Json, r#"[{"k":[1,2],"n":"1.250"},{"k":2,"n":"5"}]"#),
        ];
        for (format, text) in cases {
            with_source(format, text, |source| assert!(!has_likely_comma(source).unwrap(), "{text}"));
        }
    }

    #[test]
    fn a_comma_is_found_at_the_end_of_a_block_and_progress_stays() {
        for padding in BLOCK_BYTES - 50..BLOCK_BYTES {
            let text = format!("k,n\n{},\"1,5{}\"", ".".repeat(padding), " ".repeat(30));
            with_source(Format::Csv, &text, |source| {
                assert!(source.exist(), "{padding}");
                assert_eq!(source.input.position.load(Relaxed), 0);
            });
        }
    }
}
