//! The keys of `[source]` as a form has them.

use super::{ApiResult, Options};
use crate::descriptor::SourceOptions;

/// Before a heading, it names the option that says what the heading is read as.
pub const RENAME_PREFIX: &str = "rename.";
/// Its value for a heading that is not to be read.
const NOT_READ: &str = "-";

impl Options {
    /// With these source options in place of its own. Each renamed heading becomes an option, as a form has it.
    pub fn with_source(mut self, source: &[(String, String)]) -> Self {
        self.given.retain(|(name, _)| !name.starts_with("source.") && !name.starts_with(RENAME_PREFIX));
        for (key, text) in source {
            match SourceOptions::to_toml(key, text) {
                toml::Value::Table(renamed) => self.given.extend(renamed.iter().map(|(heading, name)| {
                    let name = name.as_str().filter(|name| !name.is_empty()).unwrap_or(NOT_READ);
                    (format!("{RENAME_PREFIX}{heading}"), name.to_owned())
                })),
                _ if text.is_empty() => self.given.push(("source".into(), format!("{key}="))),
                _ => self.given.push((format!("source.{key}"), text.clone())),
            }
        }
        self
    }

    /// Takes out the keys of `[source]`, with the renamed headings as one of them.
    pub(super) fn source(&mut self) -> ApiResult<Vec<(String, String)>> {
        let mut source = self.pairs("source")?;
        // An empty value comes from a form's hidden input, so a control's choice beats it.
        source.sort_by_key(|(_, value)| !value.is_empty());
        let target = |name: String| if name == NOT_READ { String::new() } else { name };
        let renamed: toml::Table =
            self.pairs("rename")?.into_iter().map(|(from, to)| (from, target(to).into())).collect();
        source.extend((!renamed.is_empty()).then(|| ("rename".into(), toml::Value::Table(renamed).to_string())));
        Ok(source)
    }
}
