//! A `postgres://` URL as libpq gets it.

use crate::db::backend::Address;
use crate::db::url::without_scheme;

/// Without these, a server that stops answering would hold a run for hours. The URL's own values win.
const TIMEOUTS: &str = "connect_timeout=10&keepalives_idle=30&keepalives_interval=10&keepalives_count=3";

/// Where Debian's and Red Hat's servers have their socket, and where others do. The bundled libpq knows only the last.
const SOCKET_FOLDERS: &str = "&host=/var/run/postgresql,/tmp";
const HOST_VARIABLES: [&str; 3] = ["PGHOST", "PGHOSTADDR", "PGSERVICE"];

pub fn with_defaults(address: &Address) -> String {
    let url = address.location.to_string_lossy();
    let mut defaults = format!("fallback_application_name=impex%20{:08x}&{TIMEOUTS}", address.session_tag);
    if !names_host(&url) && HOST_VARIABLES.iter().all(|name| std::env::var_os(name).is_none()) {
        defaults += SOCKET_FOLDERS;
    }
    match url.split_once('?') {
        Some((base, query)) => format!("{base}?{defaults}&{query}"),
        None => format!("{url}?{defaults}"),
    }
}

fn names_host(url: &str) -> bool {
    let (base, query) = without_scheme(url).split_once('?').unwrap_or((without_scheme(url), ""));
    let after_user = base.rsplit('@').next().unwrap_or_default();
    let is_in_query = query.split('&').any(|pair| pair.starts_with("host") || pair.starts_with("service="));
    is_in_query || !(after_user.is_empty() || after_user.starts_with(['/', ':']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_url_without_a_host_looks_for_a_socket() {
        let urls =
            ["postgres:///shop", "postgres://ann@:5433/shop", "postgres://db/shop", "postgres:///shop?host=/run"];
        assert_eq!(urls.map(names_host), [false, false, true, true]);
    }
}
