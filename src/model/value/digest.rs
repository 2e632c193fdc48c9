//! A hash of values that may be stored: it is the same in every release and on every machine.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{POWERS_OF_TEN, Value};

/// Equal for equal values.
pub fn digest<'a>(seed: u64, values: impl IntoIterator<Item = &'a Value>) -> u64 {
    let word = |value: &Value| match value {
        Value::Null => 0x6e75_6c6c_6e75_6c6c,
        Value::Text(text) => xxh3_64(text.as_bytes()),
        Value::Json(text) => xxh3_64(text.as_bytes()),
        Value::Blob(bytes) => xxh3_64(bytes),
        Value::Integer(number) => *number as u64,
        // 1.5 equals 1.50, so all numbers are brought to the largest scale.
        Value::Decimal(number) => {
            let scaled = number.mantissa().wrapping_mul(POWERS_OF_TEN[28 - number.scale() as usize]);
            xxh3_64(&scaled.to_le_bytes())
        }
        Value::Float(number) => number.get().to_bits(),
        Value::Boolean(flag) => u64::from(*flag),
        Value::Date(date) => date.year() as u64 * 10_000 + date.month() as u64 * 100 + date.day() as u64,
        Value::Timestamp(_) => xxh3_64(value.to_string().as_bytes()),
    };
    values.into_iter().fold(seed, |sum, value| xxh3_64_with_seed(&word(value).to_le_bytes(), sum))
}
