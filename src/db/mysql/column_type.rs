//! The servers' types: what each holds, and how values go into it and come back without a change.

use std::borrow::Cow;
use std::sync::LazyLock;

use compact_str::{CompactString, ToCompactString, format_compact};
use regex::Regex;
use uuid::Uuid;

use crate::db::table_info::Column;
use crate::model::{ColumnLimits, Json, Kind, Value};

/// What a decimal of impex has at most.
const MAX_DIGITS: usize = 28;

pub enum ColumnType<'c> {
    Integer,
    /// Its values may be above those of a signed one.
    Unsigned,
    Bits,
    Decimal,
    /// `places` are those of `float(7,2)`, to which the server rounds.
    Float {
        is_single: bool,
        places: Option<i32>,
    },
    Date,
    DateTime,
    Time {
        places: usize,
    },
    Text,
    /// The server drops the spaces at its end.
    Char,
    Enum(Vec<Cow<'c, str>>),
    Set(Vec<Cow<'c, str>>),
    Json,
    /// `binary(16)` is taken for one, with its bytes in their written order.
    Uuid {
        is_binary: bool,
    },
    /// One of a fixed length is padded with zeros.
    Bytes {
        length: Option<usize>,
    },
    /// The server reads and respells its texts.
    Other,
}

/// A value as a statement has it.
pub enum Cell<'v> {
    Null,
    Number(CompactString),
    Text(Cow<'v, str>),
    Bytes(Cow<'v, [u8]>),
}

/// A column of a type as the catalogue spells it, such as `int(10) unsigned`.
pub fn column(name: &str, type_name: &str) -> Column {
    let mut column = Column::new(name, type_name, storage);
    column.base_type = type_name.split(['(', ' ']).next().unwrap_or_default().to_ascii_lowercase();
    let arguments = arguments(type_name);
    let limits = &mut column.limits;
    if type_name.contains("unsigned") && column.storage == Some(Kind::Integer) {
        limits.range = limits.integer_bits.take().map(|bits| (0, highest(bits)));
    }
    match (&*column.base_type, &*arguments) {
        ("tinyint", [1]) => column.kind = Kind::Boolean,
        ("bit", &[bits]) => {
            limits.range = Some((0, highest(bits as u32)));
            column.kind = if bits == 1 { Kind::Boolean } else { Kind::Integer };
        }
        ("float" | "double", &[_, places]) => limits.scale = Some(places as i32),
        ("datetime" | "timestamp", []) => limits.second_digits = Some(0),
        _ => {}
    }
    column.is_opaque = matches!(
        ColumnType::of(&column),
        ColumnType::Enum(_) | ColumnType::Set(_) | ColumnType::Time { .. } | ColumnType::Uuid { .. }
    );
    column
}

fn storage(type_name: &str) -> (Option<Kind>, ColumnLimits) {
    let none = ColumnLimits::default;
    let integer = |bits| (Kind::Integer, ColumnLimits { integer_bits: Some(bits), ..none() });
    let float = |bits| (Kind::Float, ColumnLimits { float_bits: Some(bits), ..none() });
    let (kind, limits) = match type_name.split(' ').next().unwrap_or_default() {
        "tinyint" => (Kind::Integer, ColumnLimits { range: Some((-128, 127)), ..integer(8).1 }),
        "smallint" => integer(16),
        "mediumint" => integer(24),
        "int" => integer(32),
        "bigint" => integer(64),
        "bit" => (Kind::Integer, none()),
        // The server would take 25 for 2025.
        "year" => (Kind::Integer, ColumnLimits { range: Some((1901, 2155)), ..none() }),
        "float" => float(32),
        "double" => float(64),
        "decimal" => (Kind::Decimal, none()),
        "date" => (Kind::Date, none()),
        "datetime" | "timestamp" => (Kind::Timestamp, none()),
        "json" => (Kind::Json, none()),
        _ => (Kind::Text, none()),
    };
    (Some(kind), limits)
}

fn highest(unsigned_bits: u32) -> i64 {
    i64::try_from((1_i128 << unsigned_bits) - 1).unwrap_or(i64::MAX)
}

fn arguments(type_name: &str) -> Vec<usize> {
    let inner = type_name.split(['(', ')']).nth(1).unwrap_or_default();
    inner.split(',').map_while(|number| number.parse().ok()).collect()
}

/// Those of `enum('a','b')`.
fn members(type_name: &str) -> Vec<Cow<'_, str>> {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| Regex::new("'(?:[^']|'')*'").expect("the pattern is valid"));
    let inner = QUOTED.find_iter(type_name).map(|found| &type_name[found.start() + 1..found.end() - 1]);
    let unescape = |member: &str| member.replace("''", "'").replace(r"\\", r"\");
    inner.map(|member| if member.contains(['\'', '\\']) { unescape(member).into() } else { member.into() }).collect()
}

impl<'c> ColumnType<'c> {
    pub fn of(Column { base_type, type_name, limits, .. }: &'c Column) -> Self {
        let first_argument = || arguments(type_name).first().copied();
        match &**base_type {
            "bigint" if type_name.contains("unsigned") => Self::Unsigned,
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" => Self::Integer,
            "bit" => Self::Bits,
            "decimal" => Self::Decimal,
            "float" | "double" => Self::Float { is_single: base_type == "float", places: limits.scale },
            "date" => Self::Date,
            "datetime" | "timestamp" => Self::DateTime,
            "time" => Self::Time { places: first_argument().unwrap_or(0) },
            "char" => Self::Char,
            "enum" => Self::Enum(members(type_name)),
            "set" => Self::Set(members(type_name)),
            "json" => Self::Json,
            "uuid" => Self::Uuid { is_binary: false },
            "binary" if first_argument() == Some(16) => Self::Uuid { is_binary: true },
            "binary" => Self::Bytes { length: first_argument() },
            "inet4" | "inet6" => Self::Other,
            name if name == "varchar" || name.ends_with("text") => Self::Text,
            // The types for geometry and vectors among them.
            _ => Self::Bytes { length: None },
        }
    }

    /// A text of a batch in this type. Bytes come in hexadecimal.
    pub fn cast(&self, text: &str) -> String {
        let type_name = match self {
            Self::Integer => "SIGNED",
            Self::Unsigned | Self::Bits => "UNSIGNED",
            Self::Decimal => "DECIMAL(65,30)",
            Self::Float { is_single: true, places: None } => "FLOAT",
            Self::Float { .. } => "DOUBLE",
            Self::Date => "DATE",
            Self::DateTime => "DATETIME(6)",
            Self::Time { .. } => "TIME(6)",
            Self::Bytes { .. } | Self::Uuid { is_binary: true } => return format!("UNHEX({text})"),
            _ => return text.into(),
        };
        format!("CAST({text} AS {type_name})")
    }

    pub fn selected(&self, expression: &str) -> String {
        match self {
            Self::Bits => format!("({expression} + 0)"),
            // Its own text has only six digits.
            Self::Float { is_single: true, .. } => format!("CAST({expression} AS DOUBLE)"),
            _ => expression.into(),
        }
    }

    /// Reads what [`Self::selected`] gives.
    #[inline]
    pub fn read(&self, bytes: &[u8], kind: Kind) -> Value {
        if let (Self::Uuid { is_binary: true }, Ok(uuid)) = (self, Uuid::from_slice(bytes)) {
            return Value::Text(uuid.to_compact_string());
        }
        let Ok(text) = str::from_utf8(bytes) else { return Value::Blob(bytes.into()) };
        match self {
            Self::Decimal if text.contains('.') && (kind != Kind::Decimal || text.len() > MAX_DIGITS) => {
                kind.read_stored(text.trim_end_matches('0').trim_end_matches('.'))
            }
            Self::Float { is_single, .. } => match text.parse::<f64>() {
                Ok(number) if *is_single => kind.read_stored(&(number as f32).to_compact_string()),
                Ok(number) => kind.read_stored(&number.to_compact_string()),
                Err(_) => text.into(),
            },
            _ => kind.read_stored(text),
        }
    }

    /// Fails with the cause where the server would store something else without a word.
    #[inline]
    pub fn encode<'v>(&self, value: &'v Value) -> Result<Cell<'v>, String> {
        let is_numeric =
            matches!(self, Self::Integer | Self::Unsigned | Self::Bits | Self::Decimal | Self::Float { .. });
        Ok(match (self, value) {
            (_, Value::Null) => Cell::Null,
            (Self::Text, Value::Text(text)) => Cell::Text(text.as_str().into()),
            (_, Value::Integer(number)) if is_numeric => Cell::Number(number.to_compact_string()),
            (_, Value::Decimal(number)) if is_numeric => Cell::Number(number.to_compact_string()),
            (_, Value::Boolean(flag)) if is_numeric => Cell::Number(u8::from(*flag).to_compact_string()),
            (Self::Float { places, .. }, Value::Float(number)) => {
                let own_places = || number.get().to_string().split_once('.').map_or(0, |(_, places)| places.len());
                match places {
                    Some(places) if own_places() as i32 > *places => {
                        return Err(format!("it has {places} decimal places"));
                    }
                    _ => Cell::Number(format_compact!("{:e}", number.get())),
                }
            }
            (Self::Date | Self::DateTime, Value::Date(date)) => Cell::Text(date.to_string().into()),
            (Self::Date | Self::DateTime, Value::Timestamp(time)) => Cell::Text(time.to_string().into()),
            // Such as a zero date, which an undo puts back. The server would take any other text for zero.
            (_, _) if is_numeric || matches!(self, Self::Date | Self::DateTime) => {
                let text = value.to_text();
                let is_plain = !text.is_empty() && text.bytes().all(|byte| b"0123456789+-.: ".contains(&byte));
                match (is_plain, self) {
                    (false, _) => return Err("it is not of that type".into()),
                    (true, Self::Bits) => {
                        Cell::Number(text.parse::<u64>().map_err(|error| error.to_string())?.to_compact_string())
                    }
                    (true, _) => Cell::Text(text),
                }
            }
            (_, Value::Blob(bytes)) => self.encode_bytes((**bytes).into())?,
            (_, Value::Boolean(flag)) => self.encode_text(if *flag { "1" } else { "0" }.into())?,
            _ => self.encode_text(value.to_text())?,
        })
    }

    fn encode_text<'v>(&self, text: Cow<'v, str>) -> Result<Cell<'v>, String> {
        match self {
            Self::Char if text.ends_with(' ') => Err("it drops spaces at the end".into()),
            Self::Json if Json::parse(&text).is_ok_and(|json| !has_exact_numbers(&json)) => {
                Err("it would round one of the numbers".into())
            }
            Self::Bytes { .. } => self.encode_bytes(text.as_bytes().to_vec().into()),
            Self::Uuid { is_binary: true } => Ok(Cell::Bytes(parse_uuid(&text)?.as_bytes().to_vec().into())),
            _ => Ok(Cell::Text(self.respell(text)?)),
        }
    }

    fn encode_bytes<'v>(&self, bytes: Cow<'v, [u8]>) -> Result<Cell<'v>, String> {
        match self {
            Self::Bytes { length: Some(length) } if *length != bytes.len() => {
                Err(format!("it takes exactly {length} bytes"))
            }
            Self::Bytes { .. } => Ok(Cell::Bytes(bytes)),
            _ => Err("it is not text".into()),
        }
    }

    /// A text as the column gives it back.
    pub fn respell<'v>(&self, text: Cow<'v, str>) -> Result<Cow<'v, str>, String> {
        Ok(match self {
            Self::Enum(members) => members[find_member(members, &text)?].to_string().into(),
            Self::Set(members) => {
                let find = |name: &str| find_member(members, name).or_else(|_| find_member(members, name.trim()));
                let named = text.split(',').filter(|_| !text.is_empty()).map(find);
                let mut positions = named.collect::<Result<Vec<_>, _>>()?;
                positions.sort_unstable();
                positions.dedup();
                positions.iter().map(|&position| &*members[position]).collect::<Vec<_>>().join(",").into()
            }
            Self::Time { places } => respell_time(&text, *places)?.into(),
            Self::Uuid { .. } => parse_uuid(&text)?.to_string().into(),
            _ => text,
        })
    }
}

fn parse_uuid(text: &str) -> Result<Uuid, String> {
    Uuid::try_parse(text).map_err(|_| "it takes a UUID, with or without hyphens".into())
}

/// The server would take a number for a member's position.
fn find_member(members: &[Cow<'_, str>], text: &str) -> Result<usize, String> {
    let in_other_case = || members.iter().position(|member| member.to_lowercase() == text.to_lowercase());
    members.iter().position(|member| member == text).or_else(in_other_case).ok_or("it is none of those".into())
}

/// The server would take 1030 for ten and a half minutes, and round the seconds.
fn respell_time(text: &str, places: usize) -> Result<String, String> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(-?)([0-9]{1,3}):([0-5][0-9])(?::([0-5][0-9])(?:\.([0-9]*?)0*)?)?$")
            .expect("the pattern is valid")
    });
    let found = TIME.captures(text).ok_or("it takes a time such as 14:30:00")?;
    let [sign, hours, minutes, seconds, fraction] =
        [1, 2, 3, 4, 5].map(|group| found.get(group).map_or("", |it| it.as_str()));
    let whole = format!("{sign}{hours:0>2}:{minutes}:{seconds:0>2}");
    match places {
        _ if fraction.len() > places => Err("it would round the seconds".into()),
        0 => Ok(whole),
        _ => Ok(format!("{whole}.{fraction:0<places$}")),
    }
}

/// MySQL keeps a number of JSON as a whole number of 64 bits, or else as a float.
fn has_exact_numbers(json: &Json) -> bool {
    match json {
        Json::Number(text) => {
            let is_whole = text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok();
            is_whole || text.parse::<f64>().is_ok_and(|number| number.to_string() == *text)
        }
        Json::Array(items) => items.iter().all(has_exact_numbers),
        Json::Object(members) => members.values().all(has_exact_numbers),
        _ => true,
    }
}
