//! Wires the three stages together for one pass.

use super::stages::Stages;
use crate::bulker::{self, Fetcher};
use crate::common::{Error, Home};
use crate::config::Log;
use crate::context::{KeyLog, Parsed, PassContext, PassKind, RoundRobinSender, Validated};
use crate::parser::{self, Sources};
use crate::plan::Record;
use crate::validator;

/// Writes the records that `parse` sends.
pub fn write<'a>(
    context: &PassContext<'_>,
    stages: &Stages,
    home: &Home,
    log: &Log,
    parse: impl FnOnce(RoundRobinSender<Parsed<'a>>) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    let fetcher = Fetcher::new(&context.settings.assets, home.assets());
    let refused = context.refused();
    let key_log = matches!(context.kind, PassKind::Data).then(|| KeyLog::new(home.temp()));
    let result = stages.run(
        parse,
        |input, bulkers| validator::run(context, input, &bulkers, key_log.as_ref()),
        |input| bulker::run(context, fetcher.as_ref(), input, refused, log),
    );
    let repeats = key_log.map(KeyLog::into_repeats).transpose();
    let merged = repeats.map(|repeats| context.summary.lock().repeated_keys.merge(repeats.unwrap_or_default()));
    result.and(merged)
}

/// Gives each batch's records to a function instead of a bulker.
pub fn read(
    context: &PassContext<'_>,
    sources: &Sources<'_>,
    log: &Log,
    each: impl Fn(Vec<Record>) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    Stages::of(context).run(
        |output| parser::run(context, sources, output),
        |input, bulkers| validator::run(context, input, &bulkers, None),
        |input| {
            for Validated { records, advance, permit: _permit, .. } in input {
                each(records)?;
                log.advance(advance.records, advance.bytes);
            }
            Ok(())
        },
    )
}
