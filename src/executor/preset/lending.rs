//! Decides whether a coding agent goes through the gateway, and refuses to let a secret into its sandbox.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::grant::{Grant, is_secret};
use super::route::{Credential, Route, Unrouted};

const RISK: &str = "though whoever can write a task could then read it";

impl Grant {
    /// The route for the next run, or `None` if the program is lent its credentials. It is worked out for each
    /// run, since the operator may log in meanwhile.
    pub(super) fn route(&self) -> Result<Option<Route>, Unrouted> {
        // A plain folder hides nothing, so its program goes to its provider as it would for the operator.
        if !self.is_sandboxed && self.base_url.is_none() && self.key_env.is_none() {
            return Ok(None);
        }
        let name = self.preset.name;
        match (self.preset.route)(self) {
            Ok(route) if self.lends => Ok(Some(route)),
            Ok(route) => match self
                .shown_secret
                .clone()
                .or_else(|| self.secret_inside(&route))
            {
                None => Ok(Some(route)),
                Some(what) => Err(Unrouted::Invalid(format!(
                    "{what} holds a secret, and would be in {name}'s sandbox. If it is the model's key, put it in a variable that `key_env` names. If it is for a `setup` or a check, move it to that table's `env`. Otherwise remove it, or set `lend_secrets = true` under [cli], {RISK}"
                ))),
            },
            Err(Unrouted::Unable { why, hosts }) if !self.lends || !self.has_hosts => {
                let hosts = if hosts.is_empty() {
                    "its provider's hosts"
                } else {
                    hosts
                };
                Err(Unrouted::Invalid(match self.lends {
                    true => format!(
                        "{why}, so {name} must reach its provider itself: list {hosts} in `allow_hosts` under [computer]"
                    ),
                    false => format!(
                        "{why}. To give {name} the real secret instead, set `lend_secrets = true` under [cli], {RISK}, and list {hosts} in `allow_hosts` under [computer]"
                    ),
                }))
            }
            Err(Unrouted::Unable { .. }) => Ok(None),
            Err(Unrouted::NoKey(_)) if self.lends && self.has_hosts => Ok(None),
            Err(unrouted) => Err(unrouted),
        }
    }

    /// The operator's variables that the program gets: on a route, all but its provider's keys and addresses.
    pub(super) fn variables(&self, route: Option<&Route>) -> BTreeMap<String, String> {
        let mut env = self.env.clone();
        if let Some(route) = route {
            let is_the_key = |value: &str| matches!(&route.credential, Credential::Key(key) if key == value.trim());
            env.retain(|name, value| {
                !self.routed.contains(name) && *name != route.variable && !is_the_key(value)
            });
        }
        env
    }

    /// Names a setting that would show the program a secret although it is on `route`.
    fn secret_inside(&self, route: &Route) -> Option<String> {
        let holds_one = |text: &str| {
            let has_key = matches!(&route.credential, Credential::Key(key) if key.len() >= 8 && text.contains(key));
            has_key || spells_secret(text)
        };
        let variables = self.variables(Some(route));
        let variable = variables
            .iter()
            .find(|(name, value)| is_secret(name, value) || holds_one(value));
        match variable {
            Some((name, _)) => Some(name.clone()),
            None if holds_one(&self.args.join("=")) => Some("`args` under [cli]".to_owned()),
            None => holds_one(&self.settings_text()).then(|| "`settings` under [cli]".to_owned()),
        }
    }
}

/// Whether `text` gives a value such as a key has to a name such as `apiKey`. A reference to a variable isn't one.
fn spells_secret(text: &str) -> bool {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        let name = r#"(?:key|token|secret|password|authorization)["']?"#;
        let pattern =
            format!(r#"(?i-u){name}\s*[:=]\s*["']?(?:bearer |basic |[a-z]+=)?([\w.+/=~-]{{12,}})"#);
        Regex::new(&pattern).expect("the pattern is valid")
    });
    NAMED.captures_iter(text).any(|found| {
        let value = &found[1];
        let is_variable = !value.contains(|c: char| c.is_ascii_lowercase());
        !is_variable
            && !value.starts_with(['/', '~'])
            && value.contains(|c: char| c.is_ascii_digit())
    })
}
