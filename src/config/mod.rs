//! What the operator says: each pass's settings, the home's `impex.toml`, and the log that they configure.

mod assets;
mod file;
mod limits;
mod log;
mod settings;

pub use assets::{AssetSettings, AssetSource, SftpServer};
pub use file::{Configuration, Mail, Webhook};
pub use limits::InputLimits;
pub use log::{FILE_ONLY, Log};
pub use settings::{DefaultMode, Effective, Overrides, PassSettings, SettingKey, Settings};
