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
    match query_of(&url) {
        Some(query) => format!("{}{defaults}&{query}", &url[..url.len() - query.len()]),
        None => format!("{url}?{defaults}"),
    }
}

/// To libpq, all before an `@` that no `/` precedes is the user and the password, even a `?`.
fn after_user(url: &str) -> &str {
    let rest = without_scheme(url);
    rest.split_once('@').filter(|(user, _)| !user.contains('/')).map_or(rest, |(_, after)| after)
}

fn query_of(url: &str) -> Option<&str> {
    Some(after_user(url).split_once('?')?.1)
}

fn names_host(url: &str) -> bool {
    let (base, query) = after_user(url).split_once('?').unwrap_or((after_user(url), ""));
    let is_in_query = query.split('&').any(|pair| pair.starts_with("host") || pair.starts_with("service="));
    is_in_query || !(base.is_empty() || base.starts_with(['/', ':']))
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

    #[test]
    fn a_password_may_hold_a_question_mark() {
        let urls = ["postgres://u:a?b@db/shop", "postgres://u:a?b@db/shop?x=1", "postgres://db/shop?user=a@b"];
        assert_eq!(urls.map(query_of), [None, Some("x=1"), Some("user=a@b")]);
    }
}
