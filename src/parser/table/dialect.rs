//! How a file delimits and quotes its cells. The csv crate reads any row somehow, so its quotes are checked here.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memchr2};

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    Regular,
    /// A space stands before some opening quote, which the csv crate then takes for text.
    Indented,
    /// At this position a quote opens a cell that no quote closes.
    Stray(usize),
}

impl Dialect {
    /// A quote in the middle of a cell that does not start with one is plain text, as in `3.5" disk`.
    #[inline]
    pub fn quoting(self, row: &[u8]) -> Quoting {
        let Some(quote) = self.quote else { return Quoting::Regular };
        let mut indented = None;
        let mut next = 0;
        while let Some(opening) = memchr(quote, &row[next..]).map(|found| next + found) {
            let indent = row[..opening].iter().rev().take_while(|&&byte| self.is_indent(byte)).count();
            let starts_cell = row[..opening - indent].last().is_none_or(|&byte| byte == self.delimiter);
            let closing = if starts_cell { self.closing_quote(row, opening) } else { None };
            match closing {
                None if starts_cell && (indent == 0 || !row[opening + 1..].contains(&quote)) => {
                    return Quoting::Stray(opening);
                }
                Some(_) if indent > 0 => indented = indented.or(Some(opening)),
                _ => {}
            }
            next = closing.unwrap_or(opening) + 1;
        }
        match indented {
            // The csv crate may have taken a closing quote for an opening one, and read on.
            Some(opening) if row[opening..].trim_ascii_end().iter().any(|&byte| is_line_end(byte)) => {
                Quoting::Stray(opening)
            }
            Some(_) => Quoting::Indented,
            None => Quoting::Regular,
        }
    }

    /// Whether a stray quote opens a cell of several lines that does end, but whose inner quotes are not doubled.
    pub fn has_undoubled_quotes(self, from_stray: &[u8]) -> bool {
        let Some(quote) = self.quote else { return false };
        let quotes: Vec<usize> = memchr_iter(quote, from_stray).collect();
        let [_, inner @ .., last] = &*quotes else { return false };
        let is_boundary = |byte: Option<&u8>| byte.is_none_or(|&byte| byte == self.delimiter || is_line_end(byte));
        let starts_cell = |&at: &usize| is_boundary(from_stray.get(at - 1));
        quotes.len().is_multiple_of(2) && !inner.iter().any(starts_cell) && is_boundary(from_stray.get(last + 1))
    }

    /// The cells as written, quotes and all.
    pub fn split(self, mut row: &[u8]) -> Vec<&[u8]> {
        let mut cells = Vec::new();
        loop {
            let quoted = self.quotes_of(row).map_or(0, |(_, closing)| closing);
            let Some(end) = memchr(self.delimiter, &row[quoted..]).map(|found| quoted + found) else { break };
            cells.push(&row[..end]);
            row = &row[end + 1..];
        }
        cells.push(row);
        cells
    }

    pub fn unquote(self, cell: &[u8]) -> Cow<'_, [u8]> {
        let Some((opening, closing)) = self.quotes_of(cell) else { return cell.into() };
        let mut bytes = cell[opening + 1..closing].iter().copied();
        let mut text = Vec::new();
        while let Some(byte) = bytes.next() {
            text.extend(if [self.quote, self.escape].contains(&Some(byte)) { bytes.next() } else { Some(byte) });
        }
        text.into()
    }

    pub fn enquote(self, text: &str) -> Vec<u8> {
        let Some(quote) = self.quote else { return text.into() };
        let is_doubled = |byte: u8| byte == quote || Some(byte) == self.escape;
        let content = text.bytes().flat_map(|byte| std::iter::repeat_n(byte, 1 + usize::from(is_doubled(byte))));
        [quote].into_iter().chain(content).chain([quote]).collect()
    }

    /// The positions of those around the first cell of a text.
    fn quotes_of(self, text: &[u8]) -> Option<(usize, usize)> {
        let opening = text.iter().position(|&byte| !self.is_indent(byte)).filter(|&at| Some(text[at]) == self.quote)?;
        Some((opening, self.closing_quote(text, opening)?))
    }

    /// None unless the cell ends with it.
    #[inline]
    fn closing_quote(self, row: &[u8], opening: usize) -> Option<usize> {
        let quote = row[opening];
        let mut next = opening + 1;
        loop {
            let found = next + memchr2(quote, self.escape.unwrap_or(quote), row.get(next..)?)?;
            let rest = &row[found + 1..];
            if row[found] == quote && rest.first() != Some(&quote) {
                let follower = rest.iter().find(|&&byte| !self.is_indent(byte));
                return follower.is_none_or(|&byte| byte == self.delimiter || is_line_end(byte)).then_some(found);
            }
            next = found + 2;
        }
    }

    fn is_indent(self, byte: u8) -> bool {
        byte == b' ' && self.delimiter != b' '
    }
}

pub fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
