//! The HTTP client that models, tools, MCP servers and notifications are all reached through.

pub(crate) mod hosts;
pub(crate) mod public;

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use reqwest::{Client, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// A client for `url` that trusts the system's certificates and follows no redirect, so that a key
/// goes only where the operator sent it.
pub(crate) fn client(url: &Url) -> Result<Client, String> {
    // An error only means that a provider is installed already.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is far smaller to build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = || {
        let builder = Client::builder()
            .user_agent(concat!("gitcrew/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        if is_loopback(url.host_str().unwrap_or_default()) {
            builder.no_proxy()
        } else {
            builder
        }
    };
    builder()
        .build()
        // A bare container has no certificates, and plain HTTP needs none.
        .or_else(|error| match url.scheme() {
            "http" => builder().tls_certs_only([]).build(),
            _ => Err(error),
        })
        .map_err(|error| {
            format!(
                "can't set up HTTPS: {}. Install the system's CA certificates, or set SSL_CERT_FILE",
                cause(&error)
            )
        })
}

/// Parses an HTTP or HTTPS URL. An error names `source` instead of the URL, which may hold credentials.
pub(crate) fn parse_url(text: &str, source: &str) -> Result<Url, String> {
    Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host())
        .ok_or_else(|| format!("{source} must be a URL that starts with http:// or https://"))
}

/// The URL without credentials or query, for messages.
pub(crate) fn display(url: &Url) -> String {
    format!(
        "{}{}",
        url.origin().ascii_serialization(),
        url.path().trim_end_matches('/')
    )
}

/// The parts of a URL that may be credentials, as written and decoded.
pub(crate) fn credentials(url: &Url) -> Vec<String> {
    // With a password, the user name is only a name; alone, it is a token.
    let login = url.password().unwrap_or(url.username());
    let decoded = percent_encoding::percent_decode_str(login).decode_utf8_lossy();
    let mut found = vec![login.to_owned(), decoded.into_owned()];
    found.extend(url.query_pairs().filter_map(|(name, value)| {
        let name = name.to_ascii_lowercase();
        let secret = ["key", "token", "secret", "sig"]
            .iter()
            .any(|word| name.contains(word));
        secret.then(|| value.into_owned())
    }));
    found.retain(|secret| !secret.is_empty());
    found.dedup();
    found
}

/// The innermost cause: the outer ones say only "error sending request", and repeat the URL.
pub(crate) fn cause(error: &(dyn Error + 'static)) -> String {
    let mut inner = error;
    while let Some(source) = inner.source() {
        inner = source;
    }
    inner.to_string()
}

pub(crate) fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
