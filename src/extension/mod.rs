//! Your own code in a pipeline.
//!
//! Implement a trait, give it a name in [`Extensions`], and use that name in a descriptor's `[stages]` or `[entries]`.
//! [`crate::cli::main_with`] makes a whole `impex` binary that has them.

mod record;
mod traits;
mod transaction;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::common::{Diagnostic, Diagnostics, suggest};
use crate::descriptor::{ExtensionRef, Pipeline};

pub use record::{Draft, Entry, Row, Written};
pub use traits::{Bulker, Parser, Preprocessor, Processor, Service, Validator};
pub(crate) use transaction::Cause;
pub use transaction::{Refusal, Transaction};

macro_rules! extensions {
    ($($kind:ident: $trait:ident),+) => {
        /// Implementations of the traits, each under the name that descriptors know it by.
        #[derive(Clone, Default)]
        pub struct Extensions { $($kind: BTreeMap<String, Arc<dyn $trait>>,)+ }

        /// The extensions that one pipeline names.
        #[derive(Clone, Default)]
        pub(crate) struct ResolvedExtensions { $(pub $kind: Option<Arc<dyn $trait>>,)+ }

        impl Extensions {
            $(
                #[doc = concat!("Adds a [`", stringify!($trait), "`].")]
                #[must_use]
                pub fn $kind(mut self, name: &str, extension: impl $trait + 'static) -> Self {
                    self.$kind.insert(name.into(), Arc::new(extension));
                    self
                }
            )+

            pub(crate) fn resolve(&self, pipeline: &Pipeline) -> Result<ResolvedExtensions, Diagnostics> {
                let mut diagnostics = Vec::new();
                $(let $kind = find(&self.$kind, pipeline.extension(stringify!($kind)), &mut diagnostics);)+
                Diagnostics::check(&pipeline.origin, diagnostics)?;
                Ok(ResolvedExtensions { $($kind),+ })
            }
        }
    };
}

extensions!(
    parser: Parser,
    validator: Validator,
    bulker: Bulker,
    service: Service,
    processor: Processor,
    preprocessor: Preprocessor
);

fn find<T: ?Sized>(
    known: &BTreeMap<String, Arc<T>>,
    wanted: Option<&ExtensionRef>,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Arc<T>> {
    let ExtensionRef { kind, name, line } = wanted?;
    if !known.contains_key(name) {
        let remedy = if known.is_empty() {
            "run the pipeline with the program that registers it".into()
        } else {
            suggest(name, known.keys().map(String::as_str))
        };
        diagnostics.push(Diagnostic::new(*line, format!("this program has no {kind} `{name}`"), remedy));
    }
    known.get(name).cloned()
}
