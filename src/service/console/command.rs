//! The command that does what a form does.

use crate::common::{DEFAULT_UNIT, Keyword};
use crate::engine::ImportRequest;

pub fn command_line(request: &ImportRequest, files: &[String]) -> String {
    let mut words = vec!["impex".into(), "run".into(), request.pipeline.clone()];
    // A file's name must not pass for an option.
    words.extend(files.iter().map(|file| if file.starts_with('-') { format!("./{file}") } else { file.clone() }));
    let texts = [
        ("--unit", Some(request.unit.clone()).filter(|unit| unit != DEFAULT_UNIT)),
        ("--mode", request.overrides.mode.map(|mode| mode.to_string())),
        ("--pass", request.pass.map(|pass| pass.as_str().into())),
        ("--only", (!request.only.is_empty()).then(|| request.only.join(","))),
        ("--max-prune", request.prune.map(|limit| limit.to_string())),
    ];
    words.extend(texts.into_iter().filter_map(|(flag, text)| Some([flag.into(), text?])).flatten());
    let flags = [
        ("--prune", request.prune.is_some()),
        ("--atomic", request.is_atomic),
        ("--allow-empty", request.allow_empty),
        ("--overwrite", request.overwrites),
    ];
    words.extend(flags.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.into()));
    let params = Vec::from_iter(request.params.clone());
    let lists = [
        ("--param", &params),
        ("--source", &request.source),
        ("--guard", &request.guards),
        ("--set", &request.overrides.set),
    ];
    for (flag, pairs) in lists {
        words.extend(pairs.iter().flat_map(|(key, value)| [flag.into(), format!("{key}={value}")]));
    }
    // Only a NUL cannot be quoted.
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}
