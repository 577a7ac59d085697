//! Removes the keys that a worker knows from anything that it commits or logs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

const MASK: &str = "[redacted]";
/// Shorter values, such as the placeholder key `ollama`, are likelier to be ordinary words.
const MIN_LENGTH: usize = 8;

/// A shorter line of a key gives little away, and may be the same in every key.
const KEY_LINE_LENGTH: usize = 32;
/// No service issues a key this short that has only letters, or only digits.
const LONGEST_WORD: usize = 19;
/// The endings of the names of variables that hold credentials.
const NAME_ENDINGS: [&str; 10] = [
    "_KEY",
    "APIKEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "_PASS",
    "_PWD",
    "_PAT",
];

#[derive(Clone, Default)]
pub(crate) struct Secrets {
    /// Longest first, so that a secret inside another leaves nothing of the longer one.
    keys: Vec<String>,
    /// Credentials that are ordinary words, as in `POSTGRES_PASSWORD=postgres`, each with the name of
    /// its variable. Masking those would damage honest work, so they
    /// count only for what has seen the worker's variables.
    words: BTreeMap<String, String>,
}

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        // A key of several lines may be printed with other line ends.
        let lines = secret.lines().map(str::trim);
        let lines = lines.filter(|line| line.len() >= KEY_LINE_LENGTH && !line.contains(' '));
        for part in lines
            .chain([secret])
            .filter(|part| part.len() >= MIN_LENGTH)
        {
            for form in spellings(part) {
                if !self.keys.contains(&form) {
                    self.keys.push(form);
                }
            }
        }
        self.keys
            .sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    /// Adds the password or token in a URL.
    pub(crate) fn add_url(&mut self, url: &str) {
        if let Some((password, in_context)) = url_password(url) {
            self.add(password);
            self.add(in_context);
        }
    }

    /// Adds the values of the variables whose names say that they are credentials.
    pub(crate) fn add_variables<'a>(
        &mut self,
        variables: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) {
        for (name, value) in variables {
            if is_credential(name, value) {
                self.add(value);
            }
        }
    }

    /// Adds the credentials among the worker's own variables, and the passwords in any URLs and
    /// connection strings among them.
    pub(crate) fn add_environment<'a>(
        &mut self,
        variables: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) {
        for (name, value) in variables {
            let whole = value.trim();
            if is_credential(name, value) && !is_word(whole) {
                self.add(whole);
            } else if is_credential(name, value) && whole.len() >= MIN_LENGTH {
                self.words.insert(whole.to_owned(), name.clone());
            }
            for (password, in_context) in passwords(value) {
                // A word such as `postgres` is a password only where it stands as one.
                if is_word(password) {
                    self.words.insert(in_context.to_owned(), name.clone());
                } else {
                    self.add(in_context);
                    self.add(password);
                    self.add(&percent_decode_str(password).decode_utf8_lossy());
                }
            }
        }
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        other.keys.iter().for_each(|secret| self.add(secret));
        self.words.extend(other.words.clone());
    }

    /// These secrets with the ordinary words counted as keys, for text from a program that has seen the
    /// worker's variables.
    pub(crate) fn with_words(&self) -> Self {
        let mut all = self.clone();
        self.words.keys().for_each(|word| all.add(word));
        all
    }

    /// The credentials among `variables` that aren't ordinary words, as a test database's password is.
    pub(crate) fn keys_among<'a>(
        variables: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Self {
        let mut found = Self::default();
        found.add_environment(variables);
        found.words.clear();
        found
    }

    pub(crate) fn has_words(&self) -> bool {
        !self.words.is_empty()
    }

    /// The name of a variable whose value, an ordinary word, is in `bytes`.
    pub(crate) fn word_in(&self, bytes: &[u8]) -> Option<&str> {
        // The word may be part of something that is masked anyway, such as a URL.
        let bytes = self.scrub_bytes(bytes);
        let is_in = |(word, _): &(&String, &String)| {
            memchr::memmem::find(&bytes, word.as_bytes()).is_some()
        };
        self.words.iter().find(is_in).map(|(_, name)| name.as_str())
    }

    pub(crate) fn scrub(&self, text: &str) -> String {
        self.keys.iter().fold(text.to_owned(), |text, secret| {
            if text.contains(secret) {
                text.replace(secret, MASK)
            } else {
                text
            }
        })
    }

    pub(crate) fn scrub_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(bytes);
        for secret in &self.keys {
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
        write!(f, "Secrets({})", self.keys.len())
    }
}

/// `secret` itself, and as it stands in JSON, in JSON within JSON, and in a quoted string of a traceback.
fn spellings(secret: &str) -> [String; 5] {
    let in_json = |text: &str| {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let once = in_json(secret);
    let ascii = once.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    [
        ascii.collect(),
        in_json(&once),
        once.replace("\\\"", "\""),
        once,
        secret.to_owned(),
    ]
}

fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    NAME_ENDINGS.iter().any(|end| name.ends_with(end)) && !value.starts_with('/')
}

fn is_word(value: &str) -> bool {
    let is_in_word = |c: char| c.is_alphabetic() || "_-. ".contains(c);
    value.len() <= LONGEST_WORD
        && (value.chars().all(is_in_word) || value.bytes().all(|it| it.is_ascii_digit()))
}

/// The passwords in a URL or a connection string, each alone and in its context.
fn passwords(value: &str) -> Vec<(&str, &str)> {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        let named = r#"(?:^|[?&; ])(?i-u:password|pwd)=(?:'([^']+)'|([^&;' ]+))"#;
        // Generated passwords often hold a `/`. A port and a path with an `@` is no password.
        let with_slash = r"://[^:/@ ]*:([0-9]*[^0-9/@ ][^/@ ]*/[^@ ]*)@";
        Regex::new(&format!("{named}|{with_slash}")).expect("the pattern is valid")
    });
    let mut found =
        Vec::from_iter(url_password(value).filter(|(password, _)| !password.is_empty()));
    // Most workers have no such variable, and needn't compile the pattern.
    let lower = value.to_ascii_lowercase();
    if lower.contains("password=")
        || lower.contains("pwd=")
        || (value.contains("://") && value.contains('@'))
    {
        found.extend(PASSWORD.captures_iter(value).filter_map(|found| {
            let password = found.iter().skip(1).flatten().next()?.as_str();
            let in_context = found
                .get(0)?
                .as_str()
                .trim_start_matches(['?', '&', ';', ' ']);
            (!password.starts_with('/')).then_some((password, in_context))
        }));
    }
    found
}

/// A URL's password, alone and in its context (`://user:pw@`), where even a short one can be masked.
fn url_password(url: &str) -> Option<(&str, &str)> {
    let secret = url_secret(url)?;
    Some((&url[secret.clone()], &url[url.find("://")?..=secret.end]))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(variables: &[(&str, &str)]) -> Secrets {
        let owned = variables
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()));
        let mut secrets = Secrets::default();
        secrets.add_environment(&BTreeMap::from_iter(owned));
        secrets
    }

    #[test]
    fn a_password_in_any_variables_url_is_masked() {
        let secrets = environment(&[
            ("DATABASE_URL", "postgres://app:s3cr3t-pw-91@db/shop"),
            ("TEST_URL", "postgres://postgres:postgres@db/test"),
            ("SMTP_PASS", "mail-pw-12345"),
        ]);
        let text = "s3cr3t-pw-91, mail-pw-12345, postgres://postgres:postgres@db/test";
        assert_eq!(
            secrets.scrub(text),
            "[redacted], [redacted], postgres://postgres:postgres@db/test"
        );
        assert_eq!(secrets.word_in(text.as_bytes()), Some("TEST_URL"));
        assert_eq!(secrets.word_in(b"we use postgres"), None);
    }

    #[test]
    fn a_password_is_found_however_its_variable_holds_it() {
        let line = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ";
        let key = format!(
            "-----BEGIN OPENSSH PRIVATE KEY-----\n{line}\n-----END OPENSSH PRIVATE KEY-----"
        );
        for (name, value, password) in [
            ("A", "postgres://u:Ab3/xY9+kkQ2@db/x", "Ab3/xY9+kkQ2"),
            ("A", "mysql://u:p%40ss%2Fw0rd99@db/x", "p@ss/w0rd99"),
            (
                "A",
                "jdbc:postgresql://db/app?user=a&password=Jdbc9Secret1",
                "Jdbc9Secret1",
            ),
            (
                "A",
                "host=db password='Dsn9 Secret1' user=a",
                "Dsn9 Secret1",
            ),
            ("A", "Server=db;Pwd=Odbc9Secret1;Uid=a", "Odbc9Secret1"),
            ("MYSQL_PWD", "my9secret1", "my9secret1"),
            ("SSH_PRIVATE_KEY", &key, line),
        ] {
            assert_eq!(
                environment(&[(name, value)]).scrub(password),
                MASK,
                "{value}"
            );
        }
        for value in [
            "http://cache:4873/npm/@scope/name",
            "TERM=xterm PWD=/home/user9/work",
        ] {
            assert_eq!(
                environment(&[("A", value)]).with_words().scrub(value),
                value
            );
        }
    }

    #[test]
    fn a_secret_is_masked_where_json_has_escaped_it() {
        let secret = "pä\"ss\\w0rd\n-12345";
        let secrets = environment(&[("DB_PASSWORD", secret)]);
        let once = serde_json::json!([secret]).to_string();
        assert_eq!(secrets.scrub(&once), r#"["[redacted]"]"#);
        let twice = serde_json::json!(once).to_string();
        assert_eq!(secrets.scrub(&twice), r#""[\"[redacted]\"]""#);
        for spelling in [r#"p\u00e4\"ss\\w0rd\n-12345"#, r#"pä"ss\\w0rd\n-12345"#] {
            assert_eq!(secrets.scrub(spelling), MASK);
        }
    }

    #[test]
    fn an_ordinary_word_is_masked_only_where_the_variables_were_seen() {
        let secrets = environment(&[("SORT_KEY", "created_at"), ("PIN_SECRET", "20270102")]);
        let text = "order by created_at since 20270102";
        assert_eq!(secrets.scrub(text), text);
        assert_eq!(
            secrets.with_words().scrub(text),
            "order by [redacted] since [redacted]"
        );
        assert_eq!(secrets.word_in(b"created_at"), Some("SORT_KEY"));
        assert_eq!(secrets.word_in(b"updated_at"), None);
    }
}
