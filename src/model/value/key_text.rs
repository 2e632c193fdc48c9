//! What spreadsheets and editors do to the text of a key.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

/// So many digits behind an apostrophe are a code, and fewer may be a year, as in '90.
const MIN_CODE_DIGITS: usize = 3;

/// Without invisible characters, and without the apostrophe that keeps a spreadsheet from reading a number.
pub fn visible(text: &str) -> Cow<'_, str> {
    let is_code = |digits: &&str| digits.len() >= MIN_CODE_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit());
    let text = text.strip_prefix('\'').filter(is_code).unwrap_or(text);
    if text.is_ascii() {
        return text.into();
    }
    // Within a word, a joiner belongs to Persian, Indic and emoji spellings.
    let text =
        text.trim_matches(|c: char| c.is_whitespace() || is_invisible(c) || matches!(c, '\u{200c}' | '\u{200d}'));
    if text.contains(is_invisible) { text.replace(is_invisible, "").into() } else { text.into() }
}

/// The spelling in which a new key is stored: visible, and with composed accents.
pub fn clean(text: &str) -> Cow<'_, str> {
    let text = visible(text);
    if text.is_ascii() || is_nfc(&text) { text } else { text.nfc().collect::<String>().into() }
}

/// The spelling that macOS tends to write.
pub fn decomposed(text: &str) -> String {
    text.nfd().collect()
}

/// Whether a text is a long number as a spreadsheet shows it, such as 4.00638E+12.
#[inline]
pub fn is_rounded(text: &str) -> bool {
    let [mantissa @ .., b'E' | b'e', b'+', b'0'..=b'9', b'0'..=b'9'] = text.as_bytes() else { return false };
    match mantissa {
        [b'1'..=b'9'] => true,
        [b'1'..=b'9', b'.' | b',', decimals @ ..] => decimals.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

/// The soft hyphen, spaces of no width, the byte order mark, and the marks of writing direction.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}')
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cleaning_keeps_all_that_can_be_seen() {
        let cases = [
            ("CAFE\u{301}-1", "CAF\u{c9}-1"),
            ("\u{feff}A\u{ad}-1 \u{200b}", "A-1"),
            ("\u{202a}0301\u{202c}", "0301"),
            ("'00742", "00742"),
            ("'90", "'90"),
            ("👩\u{200d}🔧", "👩\u{200d}🔧"),
        ];
        for (text, expected) in cases {
            assert_eq!(clean(text), expected);
        }
    }

    #[test]
    fn only_a_spreadsheets_exponent_counts_as_rounded() {
        assert!(["4.00638E+12", "4,00638E+12", "1E+11"].into_iter().all(is_rounded));
        assert!(!["603E709", "4E12", "AE+12", "12E+12"].into_iter().any(is_rounded));
    }
}
