//! A list of hosts from the operator, as in `web_hosts` and `allow_hosts`, and which URLs it allows.

use reqwest::Url;

use super::public;
use crate::format::secrets::public_url;
use crate::format::text;

const REGISTRIES: &str = "registries";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Hosts(Vec<Rule>);

/// Which addresses a URL's host may turn out to have.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The operator named this very host.
    Anywhere,
    Public,
}

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Any,
    Exact(Place),
    /// The subdomains of this host, but not the host itself.
    Under(Place),
}

#[derive(Clone, Debug, PartialEq)]
struct Place {
    host: String,
    /// Without one, 80 for http and 443 for https.
    port: Option<u16>,
}

impl Hosts {
    /// `setting` names the list in an error.
    pub(crate) fn parse(setting: &str, entries: &[impl AsRef<str>]) -> Result<Self, String> {
        let rules = entries.iter().map(AsRef::as_ref).map(|entry| {
            Rule::parse(entry.trim()).ok_or_else(|| {
                format!(
                    "{setting}: can't read {:?}. Write one host an entry, with no login, \
                     as example.com, *.example.com, example.com:8080 or *",
                    public_url(entry)
                )
            })
        });
        rules.collect::<Result<_, _>>().map(Self)
    }

    /// Reads `allow_hosts`, in which a registry's name stands for its hosts, and `registries` for them all.
    pub(crate) fn allowed(entries: &[String]) -> Result<Self, String> {
        let mut hosts = Vec::new();
        for entry in entries.iter().map(|entry| entry.trim()) {
            let is_named = |name: &str| {
                [name, REGISTRIES]
                    .iter()
                    .any(|it| it.eq_ignore_ascii_case(entry))
            };
            let named = registries().filter(|(name, _)| is_named(name));
            let named = Vec::from_iter(named.flat_map(|(_, hosts)| hosts.split(' ')));
            let is_word = entry.chars().all(|c| c.is_ascii_alphabetic());
            if !named.is_empty() {
                hosts.extend(named);
            } else if is_word && !super::is_loopback(entry) {
                let names = Vec::from_iter(registries().map(|(name, _)| name)).join(", ");
                return Err(format!(
                    "allow_hosts: {entry:?} is not a registry's name ({names}, or {REGISTRIES} for all). For a host of that name, add its port, as in {entry}:443"
                ));
            } else {
                hosts.push(entry);
            }
        }
        Self::parse("allow_hosts", &hosts)
    }

    pub(crate) fn registries() -> Self {
        Self::allowed(&[REGISTRIES.to_owned()]).expect("the built-in hosts are valid")
    }

    pub(crate) fn and(&self, more: &Self) -> Self {
        let new = more.0.iter().filter(|rule| !self.0.contains(rule));
        Self(self.0.iter().chain(new).cloned().collect())
    }

    /// The services on this machine's loopback that are named, each as its host and port.
    pub(crate) fn on_loopback(&self) -> Vec<(String, u16)> {
        let mut services = Vec::new();
        for rule in &self.0 {
            if let Rule::Exact(Place { host, port }) = rule
                && super::is_loopback(host)
            {
                let ports = port.map_or(vec![80, 443], |port| vec![port]);
                services.extend(ports.into_iter().map(|port| (host.clone(), port)));
            }
        }
        services
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The allowed hosts, listed for a model to read.
    pub(crate) fn summary(&self) -> String {
        let rules: Vec<_> = self.0.iter().map(Rule::describe).collect();
        text::abridge(&rules.join(", "), 800)
    }

    pub(crate) fn reach(&self, url: &Url) -> Result<Reach, String> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err("only http and https URLs can be read".to_owned());
        }
        if has_login(url) {
            return Err("a URL may not hold a user name or password".to_owned());
        }
        let host = host(url);
        let names =
            |rule: &Rule| matches!(rule, Rule::Exact(p) if p.host == host && p.has_port(url));
        let covers = |rule: &Rule| match rule {
            Rule::Any => true,
            Rule::Exact(_) => false,
            Rule::Under(place) => {
                place.has_port(url) && host.ends_with(&format!(".{}", place.host))
            }
        };
        if self.0.iter().any(names) {
            Ok(Reach::Anywhere)
        } else if self.0.iter().any(covers) {
            // An IP address bypasses the resolver that guards names, so check it here.
            if let Ok(address) = host.trim_matches(['[', ']']).parse() {
                public::check(host, address)?;
            }
            Ok(Reach::Public)
        } else {
            Err(format!(
                "{} is not allowed. The operator allows: {}",
                url.origin().ascii_serialization(),
                self.summary()
            ))
        }
    }
}

impl Rule {
    fn parse(entry: &str) -> Option<Self> {
        if entry == "*" {
            return Some(Self::Any);
        }
        let (scheme, rest) = entry.split_once("://").unwrap_or(("https", entry));
        let under = rest.strip_prefix("*.");
        let read = |scheme: &str| Url::parse(&format!("{scheme}://{}", under.unwrap_or(rest))).ok();
        // `Url` drops a scheme's default port, so parse with both schemes to see an explicit 80 or 443.
        let port = read("http")?.port().or(read("https")?.port());
        let url = read(scheme).filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let host = host(&url).to_owned();
        let is_label = |label: &str| {
            let is_part = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
            !label.is_empty() && label.chars().all(is_part)
        };
        let is_sound = match url.domain() {
            Some(_) => host.split('.').all(is_label),
            // `10.0.0.0/8` would read as one address and a path.
            None => under.is_none() && (entry.contains("://") || url.path() == "/"),
        };
        let rule = under.map_or(Self::Exact as fn(Place) -> Self, |_| Self::Under);
        (is_sound && !has_login(&url)).then(|| rule(Place { host, port }))
    }

    fn describe(&self) -> String {
        let (prefix, place) = match self {
            Self::Any => return "any public host".to_owned(),
            Self::Exact(place) => ("", place),
            Self::Under(place) => ("*.", place),
        };
        let port = place.port.map(|port| format!(":{port}"));
        format!("{prefix}{}{}", place.host, port.unwrap_or_default())
    }
}

impl Place {
    fn has_port(&self, url: &Url) -> bool {
        match self.port {
            Some(_) => url.port_or_known_default() == self.port,
            None => url.port().is_none(),
        }
    }
}

/// Each registry's name, and its hosts with spaces between them.
fn registries() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("registries.txt").lines();
    lines
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(' '))
}

/// The URL's host, in lower-case ASCII as the parser leaves it, and without a trailing dot.
fn host(url: &Url) -> &str {
    let host = url.host_str().unwrap_or_default();
    host.strip_suffix('.').unwrap_or(host)
}

fn has_login(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}
