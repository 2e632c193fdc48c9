//! What a field's name says about its values. The names are in snake case.

const KEY_WORDS: [&str; 10] = ["sku", "id", "aid", "pid", "code", "number", "no", "nr", "key", "handle"];
const BARCODE_WORDS: [&str; 5] = ["ean", "upc", "gtin", "isbn", "barcode"];
const CODE_WORDS: [&str; 4] = ["zip", "plz", "phone", "version"];
const PRODUCT_WORDS: [&str; 7] = ["product", "article", "artikel", "art", "item", "part", "material"];
/// What a record points at.
const OTHER_THINGS: [&str; 9] =
    ["parent", "master", "brand", "category", "group", "family", "manufacturer", "type", "related"];
const MEASURE_PARTS: [&str; 22] = [
    "price", "preis", "prix", "prijs", "precio", "prezzo", "cost", "amount", "betrag", "weight", "gewicht", "height",
    "width", "length", "depth", "volume", "discount", "rabatt", "msrp", "netto", "brutto", "percent",
];
const MEASURE_WORDS: [&str; 12] = ["net", "gross", "rrp", "uvp", "vk", "ek", "vat", "tax", "mwst", "rate", "fee", "kg"];
const COUNT_WORDS: [&str; 16] = [
    "qty",
    "quantity",
    "stock",
    "count",
    "inventory",
    "bestand",
    "menge",
    "anzahl",
    "position",
    "pos",
    "order",
    "rank",
    "level",
    "year",
    "days",
    "grams",
];
const PROSE_WORDS: [&str; 6] = ["name", "title", "description", "label", "bezeichnung", "beschreibung"];

/// How well a field suits as a key, going by its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyRank {
    /// It changes from file to file.
    Measure,
    Prose,
    Unknown,
    /// Such as `brand_id`.
    Reference,
    Barcode,
    Id,
    /// Such as `sku`.
    ProductNumber,
}

pub fn key_rank(name: &str) -> KeyRank {
    let joined = name.replace('_', "");
    let is_number = |rest: &str| rest == "nummer" || KEY_WORDS.contains(&rest);
    let numbers_product = PRODUCT_WORDS.iter().any(|word| joined.strip_prefix(word).is_some_and(is_number));
    match name.rsplit('_').next().filter(|last| KEY_WORDS.contains(last)) {
        Some(_) if has_word(name, &OTHER_THINGS) => KeyRank::Reference,
        Some("sku" | "aid" | "pid") => KeyRank::ProductNumber,
        _ if numbers_product => KeyRank::ProductNumber,
        _ if has_word(name, &BARCODE_WORDS) => KeyRank::Barcode,
        Some(_) if name.contains('_') => KeyRank::Reference,
        Some(_) => KeyRank::Id,
        None if is_measure(name) => KeyRank::Measure,
        None if has_word(name, &PROSE_WORDS) => KeyRank::Prose,
        None => KeyRank::Unknown,
    }
}

/// A code stays text even if it has only digits.
pub fn is_code(name: &str) -> bool {
    key_rank(name) >= KeyRank::Reference || has_word(name, &CODE_WORDS)
}

pub fn is_measure(name: &str) -> bool {
    MEASURE_PARTS.iter().any(|part| name.contains(part)) || has_word(name, &MEASURE_WORDS)
}

pub fn is_count(name: &str) -> bool {
    has_word(name, &COUNT_WORDS)
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split('_').any(|word| words.contains(&word))
}
