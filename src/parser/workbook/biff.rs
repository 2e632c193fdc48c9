//! The records of an .xls, as [MS-XLS] describes them.

pub const FORMULA: u16 = 0x0006;
const EOF: u16 = 0x000a;
const CONTINUE: u16 = 0x003c;
const BOUND_SHEET: u16 = 0x0085;
pub const MUL_RK: u16 = 0x00bd;
pub const XF: u16 = 0x00e0;
const SHARED_TEXTS: u16 = 0x00fc;
const SHARED_TEXT_CELL: u16 = 0x00fd;
pub const NUMBER: u16 = 0x0203;
pub const RK: u16 = 0x027e;
pub const FORMAT: u16 = 0x041e;

/// The flags of a text.
const IS_WIDE: u8 = 1;
const HAS_PHONETICS: u8 = 4;
const HAS_RUNS: u8 = 8;

/// Those of one substream, each as its kind and its body.
pub fn records(mut stream: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (kind, length) = (word(stream, 0), usize::from(word(stream, 2)));
        let body;
        (body, stream) = stream.get(4..)?.split_at_checked(length)?;
        (kind != EOF).then_some((kind, body))
    })
}

/// 0 beyond the end.
pub fn word(bytes: &[u8], at: usize) -> u16 {
    bytes.get(at..).and_then(|rest| rest.first_chunk()).map_or(0, |&pair| u16::from_le_bytes(pair))
}

/// In their order.
pub fn sheets(stream: &[u8]) -> impl Iterator<Item = &[u8]> {
    let starts = records(stream).filter(|(kind, _)| *kind == BOUND_SHEET).map(|(_, body)| double_word(body, 0));
    starts.map(|start| stream.get(start..).unwrap_or_default())
}

/// Whether its cells take more than so many bytes, once each has its own copy of a shared text.
pub fn expands_beyond(stream: &[u8], limit: u64) -> bool {
    let sizes = shared_text_sizes(stream);
    let mut total = 0;
    sheets(stream).flat_map(records).any(|(kind, body)| {
        let size = if kind == SHARED_TEXT_CELL { sizes.get(double_word(body, 6)).copied() } else { None };
        total += size.unwrap_or(0).max(body.len()).max(1) as u64;
        total > limit
    })
}

fn shared_text_sizes(stream: &[u8]) -> Vec<usize> {
    let mut table = records(stream).skip_while(|(kind, _)| *kind != SHARED_TEXTS);
    let Some((_, first)) = table.next() else { return Vec::new() };
    let later = table.take_while(|(kind, _)| *kind == CONTINUE).map(|(_, body)| body);
    let mut reader = TextReader { rest: first.get(8..).unwrap_or_default(), later };
    std::iter::from_fn(|| reader.next_size()).collect()
}

/// Passes over texts that run on from one record into the next.
struct TextReader<'a, Later> {
    rest: &'a [u8],
    later: Later,
}

impl<'a, Later: Iterator<Item = &'a [u8]>> TextReader<'a, Later> {
    fn next_size(&mut self) -> Option<usize> {
        let mut characters = self.number(2)?;
        let flags = self.number(1)? as u8;
        let runs = if flags & HAS_RUNS != 0 { self.number(2)? } else { 0 };
        let phonetics = if flags & HAS_PHONETICS != 0 { self.number(4)? } else { 0 };
        let mut width = 1 + usize::from(flags & IS_WIDE);
        let mut size = 0;
        loop {
            let here = characters.min(self.rest.len() / width);
            self.rest = &self.rest[here * width..];
            size += here * width;
            characters -= here;
            if characters == 0 {
                break;
            }
            // Each further part of the characters has flags of its own.
            self.rest = self.later.next()?;
            width = 1 + usize::from(self.number(1)? as u8 & IS_WIDE);
        }
        (0..4 * runs + phonetics).try_for_each(|_| self.number(1).map(drop))?;
        Some(size)
    }

    /// Of so many bytes, the lowest first.
    fn number(&mut self, bytes: usize) -> Option<usize> {
        (0..bytes).try_fold(0, |number, position| {
            while self.rest.is_empty() {
                self.rest = self.later.next()?;
            }
            Some(number | usize::from(*self.rest.split_off_first()?) << (8 * position))
        })
    }
}

fn double_word(bytes: &[u8], at: usize) -> usize {
    usize::from(word(bytes, at)) | usize::from(word(bytes, at + 2)) << 16
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u16, body: &[u8]) -> Vec<u8> {
        [&kind.to_le_bytes(), &(body.len() as u16).to_le_bytes(), body].concat()
    }

    #[test]
    fn a_shared_text_counts_for_each_cell_that_has_it() {
        // A text of one character with a run, then one of 100 narrow and 50 wide characters.
        let first = [&[0; 8][..], &[1, 0, HAS_RUNS, 1, 0, b'a', 0, 0, 0, 0], &[150, 0, 0], &[b'x'; 100]].concat();
        let texts = [record(SHARED_TEXTS, &first), record(CONTINUE, &[&[IS_WIDE][..], &[0; 100]].concat())].concat();
        let start = texts.len() as u32 + 12;
        let cells = record(SHARED_TEXT_CELL, &[0, 0, 0, 0, 0, 0, 1, 0, 0, 0]).repeat(10);
        let stream = [record(BOUND_SHEET, &start.to_le_bytes()), texts, record(EOF, &[]), cells].concat();
        assert_eq!(shared_text_sizes(&stream), [1, 200]);
        assert_eq!([1999, 2000].map(|limit| expands_beyond(&stream, limit)), [true, false]);
    }
}
