//! What the operator says: each pass's settings, the home's `impex.toml`, and the log that they configure.

mod assets;
mod file;
mod limits;
mod log;
mod settings;

pub use assets::{AssetSettings, Origin, PASSWORD_VARIABLE, Server};
pub use file::{Configuration, Mail, Webhook};
pub use limits::Limits;
pub use log::{FILE_ONLY, Log};
pub use settings::{DefaultMode, Effective, Key, Overrides, PassSettings, Settings};
