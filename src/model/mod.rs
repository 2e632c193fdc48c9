//! What a record is made of, whatever its file and its table: values, modes, problems, and the tree with its paths.

pub mod expression;
mod limit;
mod mode;
pub mod notice;
pub mod path;
mod problem;
mod status;
pub mod tree;
pub mod unread;
mod value;

pub use limit::RecordLimit;
pub use mode::{Mode, Outcome};
pub use problem::{Code, Level, Problem, refusal};
pub use status::Status;
pub use value::{
    Amount, ColumnLimits, Float, Json, Key, Kind, NULL, Notation, NumberDoubts, NumberStyle, Repertoire, Value,
    ValueError, ValueFormat, digest, exact_float, iso_date, key_text, packed, proven_decimal_mark, raw_members,
    short_decimal,
};
