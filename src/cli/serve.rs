use std::net::TcpListener;

use clap::Args;

use super::args::GlobalArgs;
use super::foreground::cancel_on_signals;
use crate::common::Error;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

/// Works on the queue and the inbox, and serves the API and the console
#[derive(Args)]
#[command(after_help = "Example: impex serve --db postgres://localhost/shop")]
pub struct Serve {
    /// The address for HTTP [default: 127.0.0.1:8080; with --drain, none]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Exits once nothing is left to do
    #[arg(long)]
    drain: bool,
}

impl Serve {
    pub fn execute(self, global: &GlobalArgs) -> Result<(), Error> {
        let bind = |address: &str| {
            TcpListener::bind(address).map_err(|error| {
                Error::Precondition(format!("cannot listen on {address}: {error}; choose another with --listen"))
            })
        };
        let listener = self.listen.as_deref().or((!self.drain).then_some(DEFAULT_ADDRESS)).map(bind).transpose()?;
        crate::service::serve(global.engine()?, listener, self.drain, &cancel_on_signals()?)
    }
}
