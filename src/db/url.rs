//! A server's URL as people may see it.

/// The host and the database alone.
pub fn display(scheme: &str, url: &str) -> String {
    let after_user = without_scheme(url).rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{}", hide_passwords(url, after_user.split('?').next().unwrap_or_default()))
}

/// A client may quote the parts of a URL that it cannot read, and take what follows an unescaped `@` for the host.
pub fn hide_passwords(url: &str, message: &str) -> String {
    let rest = without_scheme(url);
    let in_authority = rest.rsplit_once('@').and_then(|(user, _)| user.split_once(':')).map(|(_, password)| password);
    let in_query = rest.split(['?', '&']).filter_map(|pair| Some(pair.split_once("password=")?.1));
    let parts = in_authority.into_iter().chain(in_query).flat_map(|password| password.split(['@', '/', '?', ':']));
    parts.filter(|part| !part.is_empty()).fold(message.into(), |message, part| hide_word(&message, part))
}

pub fn without_scheme(url: &str) -> &str {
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
    use crate::db::Address;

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
