//! Why a value cannot be stored.

use serde::{Deserialize, Serialize};

use super::Kind;

/// Each message ends with the remedy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum ValueError {
    #[error("not {}; correct it, or change the field's `type`", .0.example())]
    Not(Kind),
    #[error("the text holds a NUL character, which databases cannot store; remove it")]
    Nul,
    #[error("a change of the clocks skips or repeats this time in `source.timezone`; add its offset, as in +01:00")]
    UnclearTime,
    #[error(
        "its last three digits may be decimals or a group; name the decimal mark in `source.decimal`, as with --source decimal=,"
    )]
    UnclearNumber,
    #[error(
        "the order of day, month and year is unclear; give it in `source.date_format`, as with --source date_format=%d/%m/%Y"
    )]
    UnclearDate,
    #[error(
        "the century is unclear; write the year with four digits, or use %y in `source.date_format` for 1969 to 2068"
    )]
    UnclearYear,
    #[error("this may stand for no value; if so, list it in `source.null`, as with --source null=NULL,N/A")]
    MaybeNull,
    #[error("the field has amounts in different currencies; convert them, or take the currency off in an expression")]
    MixedCurrencies,
    #[error("{length} characters, but at most {limit} fit; shorten it, or raise the limit")]
    TooLong { length: usize, limit: usize },
    #[error("more than {0} decimal places, which the column would round; round it in the file or in an expression")]
    TooManyPlaces(u32),
    #[error("out of the column's range; correct it, or widen the column")]
    OutOfRange,
    #[error("more digits than can be stored exactly; round it, or store it as text")]
    Inexact,
    #[error(
        "the column would turn this text into a number that reads differently; make it a text column, or give the field a `type`"
    )]
    Retyped,
    #[error("an object has the member `{0}` twice; remove one")]
    RepeatedMember(String),
    #[error("the JSON is nested more than {0} deep; store it as text")]
    TooDeep(usize),
    #[error("{length} bytes, but at most {limit} fit; shorten it, or widen the column")]
    TooManyBytes { length: usize, limit: usize },
    #[error("the column's character set lacks `{0}`; remove it, or convert the column to utf8mb4")]
    LackingCharacter(char),
}

impl ValueError {
    /// Its message without the remedy.
    pub fn cause(&self) -> String {
        self.to_string().split(';').next().unwrap_or_default().into()
    }
}

impl Kind {
    fn example(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Integer => "a whole number",
            Self::Decimal | Self::Float => "a number such as 1234.56",
            Self::Boolean => "true/false, 1/0, Y/N or yes/no",
            Self::Date => "a date such as 2025-03-31",
            Self::Timestamp => "a timestamp such as 2025-03-31T14:30:00+02:00",
            Self::Json => r#"JSON such as {"size": "M"}"#,
            Self::Uuid => "a UUID such as 67e55044-10b1-426f-9247-bb680e5fe0c8",
        }
    }
}
