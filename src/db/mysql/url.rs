//! Connects to what a `mysql://` or `mariadb://` URL names.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mysql::{ClientIdentity, Conn, DriverError, Error, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;
use strum::{IntoStaticStr, VariantArray};
use url::{Host, Url};

use crate::common::Keyword;

/// Where Debian's and Red Hat's servers have their socket, and where others do.
const SOCKETS: [&str; 3] = ["/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock", "/tmp/mysql.sock"];
const OPTIONS: &str = "socket, ssl-mode, ssl-ca, ssl-identity and ssl-identity-password";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The protocol's own limit. The server's holds for what it receives, and a row that it sends may be larger.
const MAX_PACKET_BYTES: usize = 1 << 30;
const ACCESS_DENIED: u16 = 1045;
const INSECURE_TRANSPORT: u16 = 3159;

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum SslMode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

#[derive(Default)]
struct Query {
    socket: Option<String>,
    ssl_mode: Option<SslMode>,
    ssl_ca: Option<PathBuf>,
    ssl_identity: Option<PathBuf>,
    ssl_identity_password: String,
}

/// Fails with the cause.
pub fn connect(text: &str) -> Result<Conn, String> {
    let url = Url::parse(text).map_err(|error| format!("{error}; write it as mysql://user:password@host/database"))?;
    let query = Query::parse(&url)?;
    let plain = options(&url, &query)?;
    // The client trusts the system's authorities beside `ssl-ca`, so only the name tells this server from any other.
    let mode =
        query.ssl_mode.unwrap_or(if query.ssl_ca.is_some() { SslMode::VerifyIdentity } else { SslMode::Preferred });
    let secure = plain.clone().ssl_opts(query.ssl_options(mode));
    let connection = match mode {
        _ if query.socket.is_some() || url.host().is_none() => Conn::new(plain),
        SslMode::Disabled => Conn::new(plain),
        // Nobody can listen in on loopback, so there only the server's demand is worth the time of TLS.
        SslMode::Preferred if is_loopback(&url) => match Conn::new(plain) {
            Err(Error::MySqlError(error)) if matches!(error.code, ACCESS_DENIED | INSECURE_TRANSPORT) => {
                Conn::new(secure).map_err(|_| Error::MySqlError(error))
            }
            connection => connection,
        },
        SslMode::Preferred => match Conn::new(secure) {
            Err(Error::DriverError(DriverError::TlsNotSupported)) => Conn::new(plain),
            connection => connection,
        },
        _ => Conn::new(secure),
    };
    connection.map_err(|error| super::error::message(&error))
}

fn options(url: &Url, query: &Query) -> Result<OptsBuilder, String> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let database = Some(decode(url.path().trim_start_matches('/'))).filter(|name| !name.is_empty());
    let database = database.ok_or("it names no database; add one, as in mysql://user@host/shop")?;
    let user = Some(decode(url.username())).filter(|user| !user.is_empty()).unwrap_or_else(crate::common::host::user);
    let socket = query.socket.clone().or_else(|| url.host().is_none().then(default_socket));
    Ok(OptsBuilder::new()
        .ip_or_hostname(url.host_str())
        .tcp_port(url.port().unwrap_or(3306))
        .socket(socket)
        .prefer_socket(false)
        .user(Some(user))
        .pass(url.password().map(decode).or_else(|| env::var("MYSQL_PWD").ok()))
        .db_name(Some(database))
        .max_allowed_packet(Some(MAX_PACKET_BYTES))
        .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
        // Without these, a server that stops answering would hold a run for hours.
        .tcp_keepalive_time_ms(Some(30_000))
        .tcp_keepalive_probe_interval_secs(Some(10))
        .tcp_keepalive_probe_count(Some(3)))
}

fn default_socket() -> String {
    let found = || SOCKETS.into_iter().find(|path| Path::new(path).exists()).unwrap_or(SOCKETS[0]).into();
    env::var("MYSQL_UNIX_PORT").unwrap_or_else(|_| found())
}

fn is_loopback(url: &Url) -> bool {
    match url.host_str().map(Host::parse) {
        Some(Ok(Host::Domain(name))) => name == "localhost",
        Some(Ok(Host::Ipv4(address))) => address.is_loopback(),
        Some(Ok(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    }
}

impl Query {
    fn parse(url: &Url) -> Result<Self, String> {
        let mut query = Self::default();
        // A plus is no blank here, as it would be in a form.
        let text = url.query().unwrap_or_default().replace('+', "%2B");
        for (name, value) in url::form_urlencoded::parse(text.as_bytes()) {
            match &*name.replace('_', "-") {
                "socket" | "unix-socket" => query.socket = Some(value.into()),
                "ssl-mode" => {
                    let unknown = "ssl-mode is one of disabled, preferred, required, verify_ca and verify_identity";
                    query.ssl_mode = Some(SslMode::from_keyword(&value.to_lowercase()).ok_or(unknown)?);
                }
                "ssl-ca" => query.ssl_ca = Some(PathBuf::from(&*value)),
                "ssl-identity" => query.ssl_identity = Some(PathBuf::from(&*value)),
                "ssl-identity-password" => query.ssl_identity_password = value.into(),
                _ => return Err(format!("it has the option `{name}`, and impex knows {OPTIONS}")),
            }
        }
        Ok(query)
    }

    fn ssl_options(&self, mode: SslMode) -> SslOpts {
        let identity = |path| ClientIdentity::new(path).with_password(self.ssl_identity_password.clone());
        SslOpts::default()
            .with_root_cert_path(self.ssl_ca.clone())
            .with_client_identity(self.ssl_identity.clone().map(identity))
            .with_danger_accept_invalid_certs(!matches!(mode, SslMode::VerifyCa | SslMode::VerifyIdentity))
            .with_danger_skip_domain_validation(mode != SslMode::VerifyIdentity)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plus_in_an_option_stays() {
        let query = Query::parse(&Url::parse("mysql://db/shop?ssl-identity-password=a+b%26c").unwrap()).unwrap();
        assert_eq!(query.ssl_identity_password, "a+b&c");
    }
}
