//! A `postgres://` URL as libpq gets it, and as people may see it.

use crate::db::backend::Address;

/// Without these, a server that stops answering would hold a run for hours. The URL's own values win.
const TIMEOUTS: &str = "connect_timeout=10&keepalives_idle=30&keepalives_interval=10&keepalives_count=3";

pub fn with_defaults(address: &Address) -> String {
    let url = address.location.to_string_lossy();
    let defaults = format!("fallback_application_name=impex%20{:08x}&{TIMEOUTS}", address.session_tag);
    match url.split_once('?') {
        Some((base, query)) => format!("{base}?{defaults}&{query}"),
        None => format!("{url}?{defaults}"),
    }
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
    fn a_password_is_never_shown() {
        for url in
            ["postgres://ann:s3cret@db/shop", "postgres://ann:p@s3cret@db/shop", "postgresql://db/shop?password=s3cret"]
        {
            assert_eq!(Address::parse(url).unwrap().to_string(), "postgres://db/shop");
            assert!(!hide_passwords(url, &format!("cannot read \"{url}\" at \"s3cret@db\"")).contains("s3cret"));
        }
    }
}
