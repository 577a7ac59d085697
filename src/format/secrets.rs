//! Removes the keys that a worker knows from anything that it commits or logs.

use std::borrow::Cow;
use std::fmt;

const MASK: &str = "[redacted]";
/// Shorter values, such as the placeholder key `ollama`, are likelier to be ordinary words.
const MIN_LENGTH: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.len() >= MIN_LENGTH && !self.0.iter().any(|known| known == secret) {
            self.0.push(secret.to_owned());
            // Longest first, so that a secret inside another leaves nothing of the longer one.
            self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    /// Adds the password or token in a URL.
    pub(crate) fn add_url(&mut self, url: &str) {
        if let Some(secret) = url_secret(url) {
            self.add(&url[secret.clone()]);
            // Also mask the password with its context (`://user:pw@`), which catches even a short password.
            self.add(&url[url.find("://").unwrap_or(0)..=secret.end]);
        }
    }

    /// Adds the values of the variables whose names say that they are credentials.
    pub(crate) fn add_variables<'a>(
        &mut self,
        variables: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) {
        for (name, value) in variables {
            let name = name.to_uppercase();
            let is_secret = ["_KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD"]
                .iter()
                .any(|end| name.ends_with(end));
            if is_secret && !value.starts_with('/') {
                self.add(value);
            }
        }
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        other.0.iter().for_each(|secret| self.add(secret));
    }

    pub(crate) fn scrub(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| {
            if text.contains(secret) {
                text.replace(secret, MASK)
            } else {
                text
            }
        })
    }

    pub(crate) fn scrub_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(bytes);
        for secret in &self.0 {
            let (mut clean, mut from) = (Vec::new(), 0);
            for at in memchr::memmem::find_iter(&bytes, secret) {
                clean.extend_from_slice(&bytes[from..at]);
                clean.extend_from_slice(MASK.as_bytes());
                from = at + secret.len();
            }
            if from > 0 {
                clean.extend_from_slice(&bytes[from..]);
                bytes = Cow::Owned(clean);
            }
        }
        bytes
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secrets({})", self.0.len())
    }
}

/// `url` without its user and password, if either could be a credential.
pub(crate) fn public_url(url: &str) -> String {
    match (url.find("://"), url_secret(url)) {
        (Some(scheme), Some(secret)) => format!("{}{}", &url[..scheme + 3], &url[secret.end + 1..]),
        _ => url.to_owned(),
    }
}

/// Where the password stands in a URL. Over HTTP, a lone user name is usually a token.
fn url_secret(url: &str) -> Option<std::ops::Range<usize>> {
    let start = url.find("://")? + 3;
    let end = start + url[start..].split('/').next()?.rfind('@')?;
    match url[start..end].find(':') {
        Some(colon) if colon >= 20 => Some(start..end),
        Some(colon) => Some(start + colon + 1..end),
        None => (url.starts_with("http") && end - start >= 20).then_some(start..end),
    }
}
