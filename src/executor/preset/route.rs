//! Where the gateway sends a coding agent's calls, and with which key or login.

use regex::Regex;
use reqwest::Url;
use serde_json::Value;

use super::grant::Grant;
use super::upstream::Issuer;
use crate::http;

pub(super) struct Route {
    pub(super) base: Url,
    pub(super) credential: Credential,
    /// The variable in which the program gets the gateway's token.
    pub(super) variable: String,
    /// The program's name for the provider.
    pub(super) provider: String,
    /// The provider's name in the table of prices.
    pub(super) listed_as: &'static str,
}

pub(super) enum Credential {
    /// The server takes calls with no key.
    None,
    Key(String),
    /// The operator's login file, which the gateway reads for each call and refreshes.
    Login(&'static Issuer),
}

/// Why there is no route.
#[derive(Debug)]
pub(super) enum Unrouted {
    /// The operator has yet to log in or to set a key. The text says how.
    NoKey(String),
    /// The program must hold this secret itself, and reach these hosts.
    Unable {
        why: String,
        hosts: &'static str,
    },
    Invalid(String),
}

/// A line of `providers.txt`.
pub(super) struct Provider {
    pub(super) listed_as: &'static str,
    url: &'static str,
    keys: &'static str,
}

impl Provider {
    pub(super) fn named(name: &str) -> Option<Self> {
        include_str!("providers.txt").lines().find_map(|line| {
            let [names, listed_as, url, keys] = *Vec::from_iter(line.split_whitespace()) else {
                return None;
            };
            names.split(',').any(|it| it == name).then_some(Self {
                listed_as,
                url,
                keys,
            })
        })
    }
}

/// The variables that hold a provider's key, and those that hold its address.
pub(super) fn variables_of(provider: &str) -> [Vec<String>; 2] {
    let mut keys = vec![format!(
        "{}_API_KEY",
        provider.to_uppercase().replace('-', "_")
    )];
    let known = Provider::named(provider).map(|known| known.keys.split(','));
    keys.splice(..0, known.into_iter().flatten().map(str::to_owned));
    let stems = keys.iter().filter_map(|key| key.strip_suffix("_API_KEY"));
    let urls = stems.flat_map(|stem| [format!("{stem}_API_BASE"), format!("{stem}_BASE_URL")]);
    let urls = urls.collect();
    [keys, urls]
}

impl Grant {
    /// The key under `key_env`, or else in the first of `names` that is set, with the name that it goes by.
    pub(super) fn key<'a>(&self, names: &'a [impl AsRef<str>]) -> Option<(&'a str, Credential)> {
        let mut names = names.iter().map(AsRef::as_ref);
        let (name, key) = match &self.key_env {
            Some(own) => (names.next()?, self.env.get(own)?),
            None => names.find_map(|name| Some((name, self.env.get(name)?)))?,
        };
        Some((name, Credential::Key(key.trim().to_owned())))
    }

    /// The address under `base_url`, or else `configured`, or else in the first of `names` that is set.
    pub(super) fn base(
        &self,
        configured: Option<&str>,
        names: &[impl AsRef<str>],
    ) -> Result<Option<Url>, Unrouted> {
        let mut names = names.iter().map(AsRef::as_ref);
        let found = (self.base_url.as_deref().map(|url| ("`base_url`", url)))
            .or(configured.map(|url| ("the server in `settings` under [cli]", url)))
            .or_else(|| names.find_map(|name| Some((name, self.env.get(name)?.as_str()))));
        let parsed = found.map(|(source, url)| http::parse_url(url, source));
        parsed.transpose().map_err(Unrouted::Invalid)
    }

    /// The operator's settings for a program that takes JSON, which may have comments and trailing commas.
    pub(super) fn settings_json(&self) -> Result<Value, Unrouted> {
        let mut json = self.settings_text();
        for pattern in [r"//.*|/\*(?s:.*?)\*/", r",\s*([\]}])"] {
            let beside_strings = Regex::new(&format!(r#"("(?:[^"\\]|\\.)*")|{pattern}"#));
            json = beside_strings
                .expect("the pattern is valid")
                .replace_all(&json, "$1$2")
                .into_owned();
        }
        if json.trim().is_empty() {
            return Ok(Value::Null);
        }
        let invalid =
            |error| Unrouted::Invalid(format!("`settings` under [cli] isn't JSON: {error}"));
        serde_json::from_str(&json).map_err(invalid)
    }

    /// The route to the provider in `PROVIDER/MODEL`. The program's settings may give its address and key.
    pub(super) fn route_to_provider(
        &self,
        url: Option<&str>,
        key: Option<String>,
    ) -> Result<Route, Unrouted> {
        let name = self.provider.clone().unwrap_or_default();
        let ([keys, urls], known) = (variables_of(&name), Provider::named(&name));
        let chosen = self.base(url, &urls)?;
        let resource = self
            .env
            .get("AZURE_RESOURCE_NAME")
            .map_or("?", String::as_str);
        let usual = known
            .as_ref()
            .map(|it| it.url.replace("{AZURE_RESOURCE_NAME}", resource));
        let usual = usual.and_then(|url| Url::parse(&url).ok());
        let base = chosen.clone().or(usual).ok_or_else(|| Unrouted::Unable {
            why: format!("the gateway doesn't know where `{name}` is, unless you set `base_url`"),
            hosts: "",
        })?;
        let is_own = chosen.is_some() || http::is_loopback(base.host_str().unwrap_or_default());
        let key = key.filter(|_| self.key_env.is_none()).map(Credential::Key);
        let credential = key
            .or(self.key(&keys).map(|(_, key)| key))
            .or(is_own.then_some(Credential::None));
        Ok(Route {
            credential: credential.ok_or_else(|| Unrouted::NoKey(format!("set {}", keys[0])))?,
            base,
            variable: keys[0].clone(),
            provider: name,
            listed_as: known.map_or("", |known| known.listed_as),
        })
    }
}

pub(super) fn usual(url: &'static str) -> Url {
    Url::parse(url).expect("a built-in address is valid")
}
