//! The operator's login file. A run that can't use the gateway is lent a copy, from which refreshed tokens
//! and nothing else are taken back.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::own::Own;
use crate::format::secrets::Secrets;
use crate::format::sync::lock;

/// The fields that a token refresh changes, in any of the programs' login files.
const REFRESHED: [&str; 11] = [
    "access",
    "access_token",
    "accessToken",
    "expires",
    "expiresAt",
    "expiry_date",
    "id_token",
    "last_refresh",
    "refresh",
    "refresh_token",
    "refreshToken",
];

/// Held from reading a login to replacing it, since several slots share one.
static TURN: Mutex<()> = Mutex::new(());

#[derive(Clone)]
pub(super) struct Login {
    pub(super) original: PathBuf,
    /// The copy's place in a run's own folder.
    pub(super) copy: &'static str,
    /// The only entry of the file that is lent.
    pub(super) entry: Option<String>,
    /// Where the operator has the login refreshed, if not at its usual server.
    pub(super) token_url: Option<String>,
}

/// One run's copy of a login. A refresh token works only once, so the copy and the original are
/// kept in sync throughout the run.
pub(super) struct Loan<'a> {
    login: &'a Login,
    /// What the original held when the two were last in sync.
    lent: Option<Value>,
}

impl Login {
    pub(super) fn secrets(&self) -> Vec<String> {
        let lent = self.read().and_then(|whole| self.share(&whole));
        lent.as_ref().map(secrets_in).unwrap_or_default()
    }

    /// Whether the login is an account's, with a refresh token, and holds no API key.
    pub(super) fn is_subscription(&self) -> bool {
        let lent = self.read().and_then(|whole| self.share(&whole));
        lent.is_some_and(|lent| {
            has_text(&lent, &["refresh", "refresh_token", "refreshToken"])
                && !has_text(&lent, &["OPENAI_API_KEY", "key"])
        })
    }

    pub(super) fn loan(&self) -> Loan<'_> {
        Loan {
            login: self,
            lent: None,
        }
    }

    pub(super) fn read(&self) -> Option<Value> {
        serde_json::from_slice(&std::fs::read(&self.original).ok()?).ok()
    }

    fn share(&self, whole: &Value) -> Option<Value> {
        match &self.entry {
            Some(entry) => Some(json!({entry: whole.get(entry)?})),
            None => Some(whole.clone()),
        }
    }

    pub(super) fn replace(&self, whole: &Value) -> io::Result<()> {
        // Follow links, since the original may be a symlink into the operator's dotfiles.
        let file = self.original.canonicalize()?;
        let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
        new.write_all(format!("{whole:#}\n").as_bytes())?;
        new.as_file().sync_all()?;
        new.persist(&file).map(drop).map_err(|error| error.error)
    }
}

impl Loan<'_> {
    pub(super) fn is_lent(&self) -> bool {
        self.lent.is_some()
    }

    /// Syncs a change in the original or the copy to the other, and adds every token that it
    /// sees to `secrets`.
    pub(super) fn level(&mut self, own: &Own, secrets: &mut Secrets) -> io::Result<()> {
        let (login, _turn) = (self.login, lock(&TURN));
        let Some(mut whole) = login.read() else {
            return Ok(());
        };
        let Some(before) = login.share(&whole) else {
            return Ok(());
        };
        if self.lent.as_ref() != Some(&before) {
            secrets_in(&before).iter().for_each(|key| secrets.add(key));
            own.write(login.copy, before.to_string().as_bytes())?;
            self.lent = Some(before);
            return Ok(());
        }
        let copy = own.read(login.copy).ok();
        let copy = copy.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        if let Some(copy) = copy.and_then(|copy| login.share(&copy)) {
            take_tokens(&mut whole, &copy);
        }
        if let Some(after) = login.share(&whole).filter(|after| *after != before) {
            secrets_in(&after).iter().for_each(|key| secrets.add(key));
            login.replace(&whole)?;
            self.lent = Some(after);
        }
        Ok(())
    }
}

/// Copies only the `REFRESHED` fields into `original`. A model can write to the copy, and other fields can
/// name a server from which settings are loaded.
fn take_tokens(original: &mut Value, copy: &Value) {
    for (name, old) in original.as_object_mut().into_iter().flatten() {
        let new = &copy[name];
        let fits = match (&*old, new) {
            (Value::String(_), Value::String(new)) => !new.is_empty(),
            (Value::Number(_), Value::Number(_)) => true,
            _ => false,
        };
        if fits && REFRESHED.contains(&name.as_str()) {
            *old = new.clone();
        } else {
            take_tokens(old, new);
        }
    }
}

/// Whether one of `keys` holds text, at any depth.
fn has_text(value: &Value, keys: &[&str]) -> bool {
    let mut entries = value.as_object().into_iter().flatten();
    entries.any(|(key, value)| {
        (keys.contains(&key.as_str()) && value.is_string()) || has_text(value, keys)
    })
}

fn secrets_in(login: &Value) -> Vec<String> {
    let fields = login.as_object().into_iter().flatten();
    let secrets = fields.flat_map(|(name, value)| {
        let name = name.to_lowercase();
        let is_secret = matches!(name.as_str(), "access" | "refresh")
            || ["token", "key", "secret"]
                .iter()
                .any(|end| name.ends_with(end));
        match value.as_str() {
            Some(secret) if is_secret => vec![secret.to_owned()],
            _ => secrets_in(value),
        }
    });
    secrets.collect()
}
