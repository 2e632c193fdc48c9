//! Chooses the proxy for a URL from the environment, as curl does.

use std::net::IpAddr;

use ureq::http::Uri;

/// `variable` reads the environment.
pub fn for_url(url: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let first_of = |names: &[&str]| names.iter().find_map(|name| variable(name).filter(|value| !value.is_empty()));
    let host = url.host()?.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    let exceptions = first_of(&["no_proxy", "NO_PROXY"]).unwrap_or_default().to_ascii_lowercase();
    if exceptions == "*" || exceptions.split([',', ' ']).any(|exception| covers(exception, &host)) {
        return None;
    }
    // HTTP_PROXY is left out, since a CGI program gets it from a request's header.
    let of_scheme: &[&str] =
        if url.scheme_str() == Some("https") { &["https_proxy", "HTTPS_PROXY"] } else { &["http_proxy"] };
    first_of(of_scheme).or_else(|| first_of(&["all_proxy", "ALL_PROXY"]))
}

/// An exception is a domain with all below it, or an address that may have a prefix length.
fn covers(exception: &str, host: &str) -> bool {
    let Ok(address) = host.parse::<IpAddr>() else {
        let domain = exception.trim_matches('.');
        return !domain.is_empty()
            && host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    };
    let (network, length) = exception.split_once('/').unwrap_or((exception, "128"));
    let differing = match (network.parse(), address) {
        (Ok(IpAddr::V4(network)), IpAddr::V4(address)) => u128::from(network.to_bits() ^ address.to_bits()) << 96,
        (Ok(IpAddr::V6(network)), IpAddr::V6(address)) => network.to_bits() ^ address.to_bits(),
        _ => return false,
    };
    length.parse().is_ok_and(|length: u32| differing.leading_zeros() >= length)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_scheme_chooses_the_proxy_unless_the_host_is_excepted() {
        let cases = [
            ("https://a.example", "ALL_PROXY=all HTTPS_PROXY=s http_proxy=h", Some("s")),
            ("http://a.example", "ALL_PROXY=all HTTPS_PROXY=s http_proxy=h", Some("h")),
            ("http://a.example", "HTTPS_PROXY=s HTTP_PROXY=h", None),
            ("https://a.example", "all_proxy=all https_proxy=", Some("all")),
            ("https://x.A.example:8443", "all_proxy=all NO_PROXY=b.example,.a.example", None),
            ("https://xa.example", "all_proxy=all no_proxy=a.example", Some("all")),
            ("https://10.1.2.3", "all_proxy=all no_proxy=10.0.0.0/8", None),
            ("https://11.1.2.3", "all_proxy=all no_proxy=10.0.0.0/8,11.1.2.4", Some("all")),
            ("https://[::1]", "all_proxy=all no_proxy=::1", None),
            ("https://a.example", "all_proxy=all no_proxy=*", None),
        ];
        for (url, environment, expected) in cases {
            let variable = |name: &str| {
                environment.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
            };
            assert_eq!(super::for_url(&url.parse().unwrap(), variable).as_deref(), expected, "{url} {environment}");
        }
    }
}
