//! Finds out what a file's numbers say about each other: whether `1.250` may be 1250, and whether currencies mix.
//!
//! A validator asks when it meets such a number, and the whole file is searched once. Files of weights are full of
//! them, so the records are parsed for a comma only if a quick look at the bytes finds one in a likely place.

use std::io::{self, Read};
use std::sync::LazyLock;

use foldhash::HashMap;
use memchr::memchr_iter;
use regex::bytes::Regex;

use super::Source;
use super::input::DECIMAL_COMMA_LABEL;
use super::replay_buffer::decode;
use super::table::{TableLayout, carried_decimal_mark};
use crate::descriptor::{Format, Pipeline, Table, ValueSpec};
use crate::model::tree::{Content, Node};
use crate::model::{Amount, Kind, NumberStyle, proven_decimal_mark};
use crate::plan::RecordBatch;

const BATCH_SIZE: usize = 1000;
const BLOCK_BYTES: usize = 128 << 10;
/// Blocks overlap by at least this much, so that none ends inside an escaped comma.
const MIN_OVERLAP: usize = 16;

static ESCAPED_COMMA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"&#(0*44|x0*2[cC]);|\\u002[cC]").expect("the pattern is valid"));

/// Other threads that ask wait for the first one's search.
impl NumberStyle for Source<'_> {
    fn may_group_with_dots(&self) -> bool {
        *self.input.may_group_with_dots.get_or_init(|| {
            let has_numbers = self.pipeline.tables.iter().flat_map(Table::specs).any(is_fractional);
            if !has_numbers || self.pipeline.source.value_format.decimal.is_some() {
                return false;
            }
            let source = Source { input: &self.input.untracked(), ..*self };
            let has_mark = |mark| search(source, is_fractional, |node| proven_decimal_mark(node.value()) == Some(mark));
            let layout = source.input.format.has_rows().then(|| TableLayout::find(source).ok()).flatten();
            let headings = layout.iter().flat_map(|layout| &layout.header.headings);
            let carried = match layout {
                Some(_) => headings.filter_map(|heading| carried_decimal_mark(heading.trim())).next(),
                None => source.input.name.contains(DECIMAL_COMMA_LABEL).then_some(','),
            };
            let delimiter = layout.as_ref().map(|layout| layout.dialect.delimiter);
            // Semicolons part the cells where the comma is taken for decimals.
            let lacks_proof = || delimiter == Some(b';') && carried.is_none() && !has_mark('.');
            carried == Some(',')
                || (has_likely_comma(source, delimiter).unwrap_or(true) && has_mark(','))
                || lacks_proof()
        })
    }

    fn mixes_currencies(&self) -> bool {
        *self.input.mixes_currencies.get_or_init(|| {
            let mut first_of_name: HashMap<String, String> = HashMap::default();
            let is_number = |spec: &ValueSpec| is_fractional(spec) || spec.kind == Kind::Integer;
            search(Source { input: &self.input.untracked(), ..*self }, is_number, |node| {
                let text = Some(node.value()).filter(|text| Amount::may_have_currency(text));
                let Some(currency) = text.and_then(Amount::parse).and_then(|amount| amount.currency) else {
                    return false;
                };
                // Under a pattern of headings, each column may have a currency of its own.
                let attributes =
                    node.lineage().take(2).flat_map(Node::children).filter(|it| it.content() == Content::Heading);
                let name: String = attributes.map(Node::value).chain([node.name_text()]).collect();
                *first_of_name.entry(name).or_insert_with(|| currency.into()) != currency
            })
        })
    }
}

impl Source<'_> {
    /// The decimal mark that a table's reject file has to name, since its own rows would suggest another.
    pub(super) fn decimal_mark_to_carry(self, delimiter: u8) -> Option<char> {
        let has_commas = match self.pipeline.source.value_format.decimal {
            Some(mark) => Some(true).filter(|_| mark == ','),
            None => self.input.may_group_with_dots.get().copied(),
        };
        has_commas
            .filter(|&has_commas| has_commas != (delimiter == b';'))
            .map(|has_commas| if has_commas { ',' } else { '.' })
    }
}

fn is_fractional(spec: &ValueSpec) -> bool {
    matches!(spec.kind, Kind::Decimal | Kind::Float)
}

/// False only if no value of the file can be a number with a decimal comma.
fn has_likely_comma(source: Source<'_>, delimiter: Option<u8>) -> io::Result<bool> {
    let format = source.input.format;
    let encoding = source.pipeline.source.encoding.filter(|_| format != Format::Xlsx);
    let quote = required_quote(source, delimiter);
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
fn required_quote(source: Source<'_>, delimiter: Option<u8>) -> Option<u8> {
    let options = &source.pipeline.source;
    match source.input.format {
        Format::Xml => None,
        Format::Json | Format::Jsonl => Some(b'"'),
        // A part of a cell ends at its separator.
        _ if options.split.iter().any(|split| split.pairs.is_some() || split.separators != [","]) => None,
        Format::Xlsx => Some(b'"'),
        Format::Csv if delimiter == Some(b',') => options.quote.0.or(Some(b'"')),
        Format::Csv => None,
    }
}

fn starts_fraction(bytes: &[u8]) -> bool {
    matches!(bytes, [b',', b'0'..=b'9' | b'-', ..]) || bytes.starts_with(",–".as_bytes())
}

/// Whether the quote at a position may be the one of `,50"`.
fn closes_fraction(block: &[u8], quote: usize) -> bool {
    let is_closing = block.get(quote + 1).is_some_and(|next| next.is_ascii_whitespace() || b",]}".contains(next));
    is_closing && starts_fraction(&block[last_punctuation(&block[..quote])..quote])
}

/// The position of the last byte that cannot belong to decimals, an exponent, a currency or white space, even if escaped. Else 0.
fn last_punctuation(bytes: &[u8]) -> usize {
    let ends_abbreviation = |at: usize| bytes[..=at].ends_with(b"r.");
    let is_punctuation = |&at: &usize| bytes[at].is_ascii_punctuation() && !b"+-$\\".contains(&bytes[at]);
    (0..bytes.len()).rfind(|at| is_punctuation(at) && !ends_abbreviation(*at)).unwrap_or(0)
}

/// Whether some value of the chosen fields passes a test.
fn search(source: Source<'_>, is_chosen: fn(&ValueSpec) -> bool, mut test: impl FnMut(Node<'_>) -> bool) -> bool {
    let pipeline = source.pipeline;
    // The pass itself reports a break in the file, and loads nothing behind it.
    let Ok(mut reader) = source.open() else { return false };
    let mut has_more = true;
    while has_more {
        let mut batch = RecordBatch::new(pipeline, BATCH_SIZE);
        has_more = reader.fill(&mut batch).unwrap_or(false);
        for table in pipeline.roots.iter().map(|&root| &pipeline.tables[root]) {
            let nodes = batch.raw_records.iter().map(|raw| batch.tree.node(raw.node));
            if nodes
                .filter(|&node| table.takes(node))
                .any(|node| search_row(pipeline, table, node, is_chosen, &mut test))
            {
                return true;
            }
        }
    }
    false
}

fn search_row(
    pipeline: &Pipeline,
    table: &Table,
    row: Node<'_>,
    is_chosen: fn(&ValueSpec) -> bool,
    test: &mut impl FnMut(Node<'_>) -> bool,
) -> bool {
    let paths = table.specs().filter(|spec| is_chosen(spec)).flat_map(|spec| &spec.paths);
    let mut lists = table.children.iter().map(|&child| &pipeline.tables[child]);
    paths.flat_map(|path| path.select(row)).any(&mut *test)
        || lists
            .any(|list| list.rows_below(row).into_iter().any(|row| search_row(pipeline, list, row, is_chosen, test)))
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
        let pipeline = Descriptor::new("p", "p", descriptor).compile().unwrap();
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
            let delimiter = if text.contains(';') { b';' } else { b',' };
            with_source(format, text, |source| assert!(!has_likely_comma(source, Some(delimiter)).unwrap(), "{text}"));
        }
    }

    #[test]
    fn a_comma_is_found_in_any_amount() {
        for amount in ["12,50 kr.", "12,50 Fr.", "12,-", "12,–"] {
            let text = format!("k,n\nA,\"{amount}\"\nB,1.250\n");
            with_source(Format::Csv, &text, |source| assert!(source.may_group_with_dots(), "{amount}"));
        }
    }

    #[test]
    fn a_comma_is_found_at_the_end_of_a_block_and_progress_stays() {
        for padding in BLOCK_BYTES - 50..BLOCK_BYTES {
            let text = format!("k,n\n{},\"1,5{}\"", ".".repeat(padding), " ".repeat(30));
            with_source(Format::Csv, &text, |source| {
                assert!(source.may_group_with_dots(), "{padding}");
                assert_eq!(source.input.position.load(Relaxed), 0);
            });
        }
    }
}
