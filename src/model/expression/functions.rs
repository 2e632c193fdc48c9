//! The functions that make new ids.

use minijinja::{Environment, Error};
use uuid::Uuid;

use super::operand::fault;

/// `rewrite` calls each with an underscore in front, since a field may have its name.
pub const RANDOM: [&str; 2] = ["uuid", "ulid"];

pub fn add_to(environment: &mut Environment<'static>) {
    environment.add_function("_uuid", || Uuid::new_v4().to_string());
    environment.add_function("_ulid", ulid);
}

/// 48 bits of milliseconds and 80 random ones, in Crockford's base 32.
fn ulid() -> Result<String, Error> {
    const DIGITS: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes[6..]).map_err(|error| fault(error.to_string()))?;
    bytes[..6].copy_from_slice(&jiff::Timestamp::now().as_millisecond().to_be_bytes()[2..]);
    let bits = u128::from_be_bytes(bytes);
    Ok((0..26).rev().map(|place| char::from(DIGITS[(bits >> (5 * place)) as usize % 32])).collect())
}
