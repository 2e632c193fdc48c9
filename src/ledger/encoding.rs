//! Lets the ledger keep any text in a database whose encoding lacks some characters.

/// Starts a text that is stored as a JSON string.
const ESCAPED: char = '\u{1}';

/// The same JSON, with every other character as an escape. Those can only stand in its strings.
pub fn ascii_json(json: String) -> String {
    if json.is_ascii() {
        return json;
    }
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii
}

pub fn escape(text: &mut String) {
    if !text.is_ascii() {
        *text = format!("{ESCAPED}{}", ascii_json(serde_json::Value::from(text.as_str()).to_string()));
    }
}

pub fn unescape(text: &mut String) {
    if let Some(Ok(original)) = text.strip_prefix(ESCAPED).map(serde_json::from_str) {
        *text = original;
    }
}
