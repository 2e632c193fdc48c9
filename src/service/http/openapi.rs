//! Describes the routes as OpenAPI 3.1.

use serde_json::{Map, Value as Json, json};

use super::routes::Route;
use crate::common::Keyword;
use crate::descriptor::Format;
use crate::ledger::entries::EntryStatus;
use crate::ledger::{Role, RunKind};
use crate::model::{Mode, Outcome, Status};

#[derive(Clone, Copy, PartialEq)]
pub enum Body {
    /// JSON that needs no more description.
    Plain,
    Text,
    File,
    Run,
    Entries,
    Correction,
}

pub fn document(routes: &[Route]) -> Json {
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "impex", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": schemas()},
    })
}

fn operation(route @ Route { method, path, summary, takes, gives: (status, gives), .. }: &Route) -> Json {
    let in_path = path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": if name == "run" { "integer" } else { "string" }}}));
    let parameters: Vec<Json> =
        in_path.chain(route.options.split_whitespace().map(|name| option(name, path))).collect();
    let failure = json!({"description": "400 wrong request, 401 no valid token, 403 wrong role or unit, 404 unknown, 409 not now, 413 too large, 422 entry refused, 429 backlog full, 503 database busy",
        "content": {"application/json": {"schema": named("Failure")}}});
    let mut operation = json!({"summary": summary, "parameters": parameters,
        "operationId": format!("{}{}", method.as_str().to_lowercase(), path.replace("/api", "").replace(['{', '}'], "").replace(['/', '.'], "_")),
        "responses": {status.as_str(): {"description": status.canonical_reason(), "content": content(*gives)}, "default": failure}});
    if let Some(takes) = *takes {
        operation["requestBody"] = json!({"required": takes != Body::Correction, "content": content(takes)});
    }
    if *takes == Some(Body::File) {
        operation["requestBody"]["content"]["multipart/form-data"] =
            json!({"schema": {"type": "object", "properties": {"file": {"type": "string", "format": "binary"}}}});
    }
    if *path == "/healthz" {
        operation["security"] = json!([]);
    }
    operation
}

fn option(name: &str, path: &str) -> Json {
    let of = |kind: &str| json!({"type": kind});
    let pairs = json!({"type": "array", "items": of("string")});
    let (schema, meaning) = match name {
        "status" if path == "/api/entries" => (words::<EntryStatus>(), "Only those with this status"),
        "status" => (words::<Status>(), "Only those with this status"),
        "pipeline" | "type" => (of("string"), "A pipeline's name"),
        "unit" => (of("string"), "By default the token's own, or else `default`; in lists, all that the token sees"),
        "name" => (of("string"), "The name of a file that is the whole body. Its extension tells its format"),
        "mode" => (words::<Mode>(), "For records that name none"),
        "format" => (words::<Format>(), "By default what the pipeline reads"),
        "pass" => (json!({"enum": ["data", "relations", "all"]}), "The passes to run"),
        "from" | "to" => (json!({"type": "string", "format": "date"}), "The first, or the last, day in UTC"),
        "before" | "after" => (of("string"), "The `next` of the page before"),
        "limit" => (json!({"type": "integer", "default": 50, "maximum": 1000}), "The size of a page"),
        "key" => (pairs, "A key, or each of its parts"),
        "param" | "source" | "where" => (pairs, "KEY=VALUE, as on the command line"),
        "since" | "indent" => (of("integer"), "As on the command line"),
        "dry_run" | "allow_empty" | "atomic" | "prune" | "skip_conflicts" | "gzip" | "raw" => {
            (of("boolean"), "As on the command line")
        }
        "max_errors" => (of("string"), "The setting MaxErrors"),
        "template" => (of("string"), "The name of a shipped template"),
        _ => (of("string"), "As on the command line"),
    };
    json!({"name": name, "in": "query", "schema": schema, "description": meaning})
}

fn content(body: Body) -> Json {
    let (kind, schema) = match body {
        Body::Plain => ("application/json", json!({})),
        Body::Text => ("text/plain", json!({"type": "string"})),
        Body::File => ("application/octet-stream", json!({"type": "string", "format": "binary"})),
        Body::Run => ("application/json", named("Run")),
        Body::Entries => {
            ("application/json", json!({"oneOf": [named("Entry"), {"type": "array", "items": named("Entry")}]}))
        }
        Body::Correction => (
            "application/json",
            json!({"type": "object", "properties": {"mode": words::<Mode>(), "data": {"type": "object"}}}),
        ),
    };
    json!({kind: {"schema": schema}})
}

fn schemas() -> Json {
    let (text, number, name) =
        (json!({"type": "string"}), json!({"type": "integer"}), json!({"type": ["string", "integer"]}));
    let records: Map<_, _> = ["read"]
        .into_iter()
        .chain(Outcome::ALL.iter().map(|outcome| outcome.as_str()))
        .map(|name| (name.to_owned(), number.clone()))
        .collect();
    let content = json!({"type": "object", "properties": {"role": words::<Role>(), "name": text, "size": number, "file": text, "url": text}});
    json!({
        "Run": {"type": "object", "description": "What `impex run --json` prints, with URLs for its files", "properties": {
            "run": number, "pipeline": text, "unit": text, "user": text, "kind": words::<RunKind>(), "status": words::<Status>(),
            "dry_run": {"type": "boolean"}, "error": {"type": ["string", "null"]}, "waits_for": {"type": ["string", "null"]},
            "records": {"type": "object", "properties": records},
            "progress": {"type": ["object", "null"], "properties": {"pass": text, "records": number, "fraction": {"type": "number"}}},
            "parameters": {"type": "object", "additionalProperties": text},
            "contents": {"type": "array", "items": content},
            "actions": {"type": "array", "items": {"enum": ["cancel", "resume", "undo", "confirm"]}},
        }},
        "Entry": {"type": "object", "required": ["id", "type", "key", "data"], "additionalProperties": false,
            "properties": {"id": name, "type": text, "key": name, "unit": text, "mode": words::<Mode>(), "data": {"type": "object"}}},
        "Failure": {"type": "object", "required": ["error"], "properties": {"error": text, "refused": {"type": "array", "items": {"type": "object"}}}},
    })
}

fn named(schema: &str) -> Json {
    json!({"$ref": format!("#/components/schemas/{schema}")})
}

fn words<W: Keyword>() -> Json {
    json!({"enum": W::ALL.iter().map(|word| word.as_str()).collect::<Vec<_>>()})
}
