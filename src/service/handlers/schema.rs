//! OpenAPI schemas for the types of lower layers, which do not depend on utoipa.

#![expect(dead_code, reason = "these types only describe")]

use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::common::Keyword;
use crate::{descriptor, ledger, model};

macro_rules! keyword_schemas {
    ($($name:ident = $keyword:ty),+ $(,)?) => {$(
        pub struct $name;

        impl ToSchema for $name {}

        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                let keywords = <$keyword>::ALL.iter().map(|keyword| keyword.as_str());
                ObjectBuilder::new().schema_type(Type::String).enum_values(Some(keywords)).into()
            }
        }
    )+};
}

keyword_schemas!(
    EntryStatus = ledger::entries::EntryStatus,
    Format = descriptor::Format,
    Mode = model::Mode,
    Role = ledger::FileRole,
    RunKind = ledger::RunKind,
    Status = model::Status,
);

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
pub enum Passes {
    Data,
    Relations,
    All,
}

/// The main keys of what `impex run --json` prints
#[derive(ToSchema)]
pub struct Report {
    run: i64,
    pipeline: String,
    unit: String,
    user: String,
    kind: RunKind,
    status: Status,
    dry_run: bool,
    error: Option<String>,
    #[schema(schema_with = record_counts)]
    records: ledger::Records,
}

#[derive(ToSchema)]
pub struct Progress {
    pass: String,
    records: u64,
    fraction: f64,
}

#[derive(ToSchema)]
#[schema(format = Binary)]
pub struct File(String);

#[derive(ToSchema)]
pub struct FileForm {
    file: File,
}

fn record_counts() -> ObjectBuilder {
    let read = ObjectBuilder::new().property("read", i64::schema());
    model::Outcome::ALL.iter().fold(read, |counts, outcome| counts.property(outcome.as_str(), i64::schema()))
}
