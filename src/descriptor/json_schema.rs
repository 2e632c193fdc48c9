//! The descriptor's JSON Schema, for editors. Its words come from the types, and a test holds its keys to the reader's.

use serde_json::{Map, Value as Json, json};

use super::guards::{HOLD, IGNORE};
use super::service::STAGES;
use super::{Format, IfNew, OnMissing, Rule, UpdatePolicy};
use crate::common::Keyword;
use crate::model::Kind;

/// A key, what it takes, and what it means.
type Member = (&'static str, Json, &'static str);

pub fn json_schema(settings: &[impl Keyword]) -> Json {
    let mut schema = root(settings.iter().map(|key| (key.as_str().to_owned(), scalar())).collect());
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "impex descriptor".into();
    schema
}

fn root(settings: Map<String, Json>) -> Json {
    let param = object([
        ("default", scalar(), "Its value unless the run gives one"),
        ("type", keywords(Kind::ALL), "By default that of `default`"),
        ("required", flag(), "A run has to give it"),
        ("description", text(), "Shown when it is missing"),
    ]);
    let passes = object([("data", text(), "The data pass's id"), ("relations", text(), "The relation pass's id")]);
    let priority = json!({"type": "integer", "minimum": 0, "maximum": 100});
    object([
        ("description", text(), "What `impex pipelines` shows"),
        ("extends", text(), "The descriptor that this one adds to"),
        ("table", map(any_of([table(), removal()])), "The tables, by name"),
        ("source", source(), "How the files are written"),
        ("params", map(any_of([scalar(), param])), "What `--param` can give"),
        ("passes", passes, "Ids by which settings address one pass"),
        ("settings", json!({"type": "object", "properties": settings}), "Defaults for this pipeline's settings"),
        ("locks", locks(), "What a run holds beside its tables"),
        ("guards", guards(), "What a run must not do without an approval"),
        ("priority", priority, "Above 6 its jobs take the priority pool"),
        ("execution", one_of(["queue", "async"]), "Whether its jobs run one at a time"),
        ("chunked", flag(), "Workers share a large file"),
        ("entries", entries(), "How the inbox treats its entries"),
        ("stages", object(STAGES.map(|key| (key, text(), "The name of an extension"))), "Your own code"),
        ("export", export(), "How it runs backwards"),
    ])
}

fn table() -> Json {
    let rule = object([
        ("check", text(), "An expression that has to hold"),
        ("message", text(), "The cause and the remedy"),
        ("level", keywords(Rule::LEVELS), "What happens if it does not"),
        ("code", keywords(Rule::CODES), "Its code in the errors file"),
    ]);
    let changes = object([
        ("field", text(), "The field whose updates count"),
        ("from", scalar(), "Only from this value"),
        ("to", scalar(), "Only to this value"),
    ]);
    let scorecard = object([
        ("counters", map(any_of([text(), changes])), "Rows for which an expression holds, or updates of a field"),
        ("distributions", texts(), "Fields whose values are counted"),
        ("duplicates", texts(), "Fields whose values should be in one row only"),
    ]);
    let export = any_of([flag(), map(scalar())]);
    let soft_delete = object([
        ("column", text(), "The column that marks a deleted row"),
        ("deleted", scalar(), "An expression for its value in a deleted row; by default params.now"),
        ("live", scalar(), "A constant expression for its value in any other"),
        ("type", keywords(Kind::ALL), "The column's type, if impex creates it"),
    ]);
    object([
        ("description", text(), "The comment on a table that impex creates"),
        ("new_id", text(), "An expression for the id of a new row, as in uuid()"),
        ("if_new", keywords(IfNew::ALL), "What becomes of a row that is not stored"),
        ("soft_delete", any_of([text(), soft_delete]), "Marks rows instead of deleting them"),
        ("at", text(), "The path of the matches"),
        ("parent", text(), "The table within which this one is a list"),
        ("key", texts(), "The fields that identify a record, or a row within its parent"),
        ("fields", map(any_of([texts(), field(), removal()])), "The columns, and where their values come from"),
        ("into", text(), "The table in the database, as name or schema.name"),
        ("id", any_of([text(), flag()]), "The generated column; false makes the key the identity"),
        ("parent_column", texts(), "The column that points at the parent"),
        ("mode", spec(), "Where a match names its mode"),
        ("list_mode", spec(), "Where the list names its mode"),
        ("absent", one_of(["keep", "remove"]), "What REPLACE does to a list that is not given"),
        ("when", text(), "An expression; a match for which it is false is left out"),
        ("rules", list(rule), "Checks of each row"),
        ("count", text(), "Where the file says how many records it has"),
        ("once_per", texts(), "Of consecutive rows that agree under these headings, only the first is a record"),
        ("group_by", texts(), "Records that share these fields are written in file order"),
        ("prune_scope", any_of([texts(), flag()]), "The fields that bound a full sync"),
        ("independent", flag(), "Allows several bulkers where impex would use one"),
        ("scorecard", scorecard, "What the report counts"),
        ("export", export, "Constants for each exported row, by path; false leaves the table out"),
    ])
}

fn spec_members() -> [Member; 6] {
    [
        ("from", texts(), "Paths, of which the first with a value counts"),
        ("param", text(), "A parameter"),
        ("value", scalar(), "An expression"),
        ("type", keywords(Kind::ALL), "By default text"),
        ("default", scalar(), "For a value that is absent or empty"),
        ("empty", one_of(["keep", "clear"]), "What an empty value does to the stored one"),
    ]
}

fn spec() -> Json {
    any_of([texts(), object(spec_members())])
}

fn field() -> Json {
    let export =
        object([("to", text(), "The path to write it at"), ("value", text(), "An expression over the stored fields")]);
    let members = object([("name", spec(), "Where a match has its name"), ("value", spec(), "And its value")]);
    let tree = object([
        ("separator", text(), "What parts the levels"),
        ("parent_column", text(), "The column that points at the level above; by default parent_id"),
        ("column", text(), "The column of `match` whose value is the path"),
    ]);
    object(spec_members().into_iter().chain([
        ("description", text(), "The comment on a column that impex creates"),
        ("update", keywords(UpdatePolicy::ALL), "When a stored value is written"),
        ("all", flag(), "Takes every match, as an array"),
        ("members", members, "Takes every match, as the members of an object"),
        ("merge", flag(), "A stored object's other members stay"),
        ("create", map(any_of([spec(), removal()])), "Further columns of a row that the lookup creates"),
        ("tree", tree, "The value is a path of rows"),
        ("required", flag(), "The stored record has to have it"),
        ("max_length", json!({"type": "integer", "minimum": 1}), "In characters"),
        ("store", flag(), "False if it only feeds expressions"),
        ("stamp", flag(), "Written only along with another change"),
        ("fetch", flag(), "It names an asset"),
        ("label", text(), "Its name in the scorecard"),
        ("lookup", text(), "A table whose row is found in the data pass"),
        ("ref", text(), "A table whose row is found in the relation pass"),
        ("match", map(any_of([spec(), removal()])), "The target's columns, and their values"),
        ("missing", keywords(OnMissing::ALL), "What happens if no row matches"),
        ("on_delete", one_of(["cascade", "reject"]), "What happens when a lookup's target is deleted"),
        ("exclusive", flag(), "Only one link may point at a target"),
        ("export", any_of([flag(), text(), export]), "How it is written: as stored, not at all, or by an expression"),
    ]))
}

fn source() -> Json {
    let split = object([
        ("at", texts(), "What a cell is cut at, the outermost first"),
        ("pairs", text(), "What stands between a name and its value in the innermost parts"),
        ("escape", text(), "Before a separator, it makes that plain text"),
        ("loose", flag(), "Whether a separator belongs to a pair's value unless a name follows it"),
    ]);
    let pattern = object([
        ("name", text(), "Of the nodes that it makes"),
        ("matching", text(), "A regular expression, whose named groups become attributes"),
    ]);
    object([
        ("format", keywords(Format::ALL), "By default that of the file's extension"),
        ("encoding", text(), "As in windows-1252"),
        ("delimiter", text(), "One character, or tab"),
        ("quote", text(), "One character, or none"),
        ("escape", text(), "Within quotes, it makes the next character plain text"),
        ("guarded", flag(), "Whether cells that a spreadsheet would run have an apostrophe before them"),
        ("sheet", texts(), "The sheets of a workbook, or * for all that fit"),
        ("headings", texts(), "For files that have none"),
        ("heading_rows", json!({"type": "integer", "minimum": 1}), "How many rows the headings take"),
        ("skip_last", json!({"type": "integer", "minimum": 0}), "The rows at the end that are no records"),
        ("rename", map(text()), "The file's headings, and what they are read as"),
        ("null", texts(), "The texts that stand for an empty value"),
        ("optional", texts(), "The headings that a file may lack without a notice, or * for all"),
        ("decimal", one_of([".", ","]), "The decimal mark"),
        ("date_format", text(), "As in %d/%m/%Y"),
        ("timezone", text(), "Of timestamps that name none"),
        ("empty", one_of(["keep", "clear"]), "What an empty value does to the stored one"),
        ("fold", texts(), "Headings under which consecutive rows of one record agree"),
        ("split", map(any_of([texts(), split])), "Headings, and what their cells are cut at"),
        ("columns", any_of([text(), list(any_of([text(), pattern]))]), "Patterns of headings, as in name-{locale}"),
        ("ignore", texts(), "What is not to be listed as unread"),
        ("schema", text(), "An XML Schema to validate against, by its path from this file's folder"),
        ("rows", text(), "The pipeline that takes CSV and xlsx files instead"),
    ])
}

fn locks() -> Json {
    object([
        ("unit", texts(), "Resources that are held in the run's unit"),
        ("system", texts(), "Resources that are held in all units"),
        ("tables", one_of(["exclusive", "shared"]), "How its tables are held"),
    ])
}

fn guards() -> Json {
    let limit =
        || any_of([json!({"type": "integer", "minimum": 0}), json!({"type": "string", "pattern": "^[0-9. ]+%?$"})]);
    let limits = || any_of([limit(), list(limit())]);
    object([
        ("min_records", limits(), "Records in the files; a share is of those of the last applied run"),
        ("max_changes", limits(), "Records that are updated, deleted or pruned; a share is of the stored ones"),
        ("max_rejects", limits(), "Refused records; a share is of those read"),
        ("missing_fields", one_of([HOLD, IGNORE]), "Mapped headings and paths that the last applied run had"),
    ])
}

fn entries() -> Json {
    let rule = object([
        ("check", text(), "An expression over id, key, unit, mode and data"),
        ("message", text(), "The cause and the remedy"),
    ]);
    object([
        ("after_error", one_of(["wait", "continue"]), "What later entries of the same key do"),
        ("rules", list(rule), "Checks before an entry is stored"),
        ("processor", text(), "An extension that applies entries"),
        ("preprocessor", text(), "An extension that sees entries before they are stored"),
    ])
}

fn export() -> Json {
    object([
        ("root", text(), "The name of the XML root"),
        ("unwrap_single", flag(), "Whether a single record is the XML root itself"),
        (
            "constants",
            map(any_of([scalar(), object([("value", text(), "An expression over the parameters")])])),
            "Values by their paths from the root",
        ),
        ("namespaces", map(text()), "XML namespaces by prefix; the empty one is the default"),
        ("prefixes", map(text()), "Namespace prefixes, by name or @name"),
        ("order", map(texts()), "By an element's name, the order of its children"),
        ("booleans", texts(), "The words for true and false"),
    ])
}

fn object(members: impl IntoIterator<Item = Member>) -> Json {
    let describe = |(key, mut schema, meaning): Member| {
        schema["description"] = meaning.into();
        (key.to_owned(), schema)
    };
    let properties: Map<_, _> = members.into_iter().map(describe).collect();
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

fn map(values: Json) -> Json {
    json!({"type": "object", "additionalProperties": values})
}

fn list(items: Json) -> Json {
    json!({"type": "array", "items": items})
}

fn any_of(options: impl IntoIterator<Item = Json>) -> Json {
    json!({"anyOf": Vec::from_iter(options)})
}

fn one_of<'a>(words: impl IntoIterator<Item = &'a str>) -> Json {
    json!({"enum": Vec::from_iter(words)})
}

fn keywords(all: &[impl Keyword]) -> Json {
    one_of(all.iter().map(|word| word.as_str()))
}

fn text() -> Json {
    json!({"type": "string"})
}

fn texts() -> Json {
    json!({"type": ["string", "array"], "items": text()})
}

fn flag() -> Json {
    json!({"type": "boolean"})
}

/// What takes something of an extended descriptor away.
fn removal() -> Json {
    json!({"const": false})
}

fn scalar() -> Json {
    json!({"type": ["string", "number", "boolean"]})
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::descriptor::Descriptor;

    /// The keys that the reader offers in place of an unknown one.
    fn offered(text: &str) -> BTreeSet<String> {
        let text = text.replace('?', "no_such_key_at_all = 1");
        let descriptor = Descriptor::new("p", "p", &text);
        let diagnostics = descriptor.compile_with(|_| Vec::new()).unwrap_err().all;
        let unknown = diagnostics.iter().filter(|diagnostic| diagnostic.message.contains("no_such_key_at_all"));
        unknown.flat_map(|diagnostic| diagnostic.remedy["use one of: ".len()..].split(", ")).map(String::from).collect()
    }

    #[test]
    fn the_schema_has_the_readers_keys() {
        let cases = [
            ("?", root(Map::new())),
            ("source = { ? }", source()),
            ("locks = { ? }", locks()),
            ("guards = { ? }", guards()),
            ("entries = { ? }", entries()),
            ("export = { ? }", export()),
            ("table.t = { ? }", table()),
            ("table.t.fields = { a = { lookup = 't', ? }, b = { ref = 't', ? } }", field()),
        ];
        for (text, schema) in cases {
            assert_eq!(offered(text), schema["properties"].as_object().unwrap().keys().cloned().collect(), "{text}");
        }
    }
}
