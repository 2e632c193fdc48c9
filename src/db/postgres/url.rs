//! A `postgres://` URL as libpq gets it, and as people may see it.

use crate::db::backend::Address;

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

/// The host and the database alone.
pub fn display(url: &str) -> String {
    let after_user = without_scheme(url).rsplit('@').next().unwrap_or_default();
    format!("postgres://{}", hide_passwords(url, after_user.split('?').next().unwrap_or_default()))
}

/// libpq quotes the parts of a URL that it cannot read, and takes what follows an unescaped `@` for the host.
pub fn hide_passwords(url: &str, message: &str) -> String {
    let rest = without_scheme(url);
    let in_authority = rest.rsplit_once('@').and_then(|(user, _)| user.split_once(':')).map(|(_, password)| password);
    let in_query = rest.split(['?', '&']).filter_map(|pair| Some(pair.split_once("password=")?.1));
    let parts = in_authority.into_iter().chain(in_query).flat_map(|password| password.split(['@', '/', '?', ':']));
    parts.filter(|part| !part.is_empty()).fold(message.into(), |message, part| hide_word(&message, part))
}

fn without_scheme(url: &str) -> &str {
    url.split_once("://").map_or("", |(_, rest)| rest)
}

fn hide_word(text: &str, word: &str) -> String {
    let mut hidden = String::new();
    let mut from = 0;
    for (at, _) in text.match_indices(word) {
        let end = at + word.len();
        if !text[..at].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
            hidden.extend([&text[from..at], "***"]);
            from = end;
        }
    }
    hidden + &text[from..]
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
    fn a_password_is_never_shown() {
        for url in
            ["postgres://ann:s3cret@db/shop", "postgres://ann:p@s3cret@db/shop", "postgresql://db/shop?password=s3cret"]
        {
            assert_eq!(Address::parse(url).unwrap().to_string(), "postgres://db/shop");
            assert!(!hide_passwords(url, &format!("cannot read \"{url}\" at \"s3cret@db\"")).contains("s3cret"));
        }
    }
}
