//! Describes the query parameters that several routes share. `Options` is what reads them.

#![expect(dead_code, reason = "these types only describe")]

use utoipa::IntoParams;

pub const AS_IN_CLI: &str = "As on the command line";
pub const CURSOR: &str = "The `next` of the page before";
pub const KEY: &str = "A key, or each of its parts";
pub const PAIRS: &str = "KEY=VALUE, as on the command line";
pub const PIPELINE: &str = "A pipeline's name";

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Unit {
    /// By default the token's own, or else `default`; in lists, all that the token sees
    unit: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Limit {
    /// The size of a page
    #[param(default = 50, maximum = 1000)]
    limit: Option<u32>,
}
