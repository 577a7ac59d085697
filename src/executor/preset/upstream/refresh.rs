//! Reads the access token from the operator's login, and refreshes it. No sandbox sees either token.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::executor::preset::login::Login;
use crate::executor::preset::report::Ending;
use crate::http;
use crate::rules::policy::route::Cure;

/// A token that ends within this many seconds is refreshed first.
const MARGIN_SECONDS: i64 = 300;
const TIMEOUT: Duration = Duration::from_secs(30);
/// A folder beside the login, which exists while someone refreshes it. Claude Code takes the same lock, and
/// also counts one that is a minute old as abandoned.
const LOCK: &str = ".oauth_refresh.lock";
const ABANDONED: Duration = Duration::from_secs(60);

/// Where a program's login is refreshed, and the names in its file.
pub(in crate::executor::preset) struct Issuer {
    pub(in crate::executor::preset) token_url: &'static str,
    pub(in crate::executor::preset) client_id: &'static str,
    pub(in crate::executor::preset) entry: &'static str,
    pub(in crate::executor::preset) access: &'static str,
    pub(in crate::executor::preset) refresh: &'static str,
}

pub(super) struct Access {
    pub(super) token: String,
    /// The ChatGPT account to bill.
    pub(super) account: Option<String>,
    is_due: bool,
}

struct Lock(PathBuf);

impl Issuer {
    pub(in crate::executor::preset) fn is_in(&self, login: &Login) -> bool {
        login
            .read()
            .and_then(|whole| self.access_in(&whole))
            .is_some()
    }

    /// A token that hasn't ended, and isn't the one that was `rejected`.
    pub(super) async fn access(
        &'static self,
        login: &Login,
        rejected: Option<&str>,
    ) -> Result<Access, Ending> {
        let rejected = rejected.map(str::to_owned);
        let is_good = move |it: &Access| !it.is_due && rejected.as_ref() != Some(&it.token);
        if let Some(access) = login
            .read()
            .and_then(|whole| self.access_in(&whole))
            .filter(&is_good)
        {
            return Ok(access);
        }
        // A refresh token works once, so the new one must be saved even if this attempt is stopped meanwhile.
        let login = login.clone();
        let refreshing = tokio::spawn(async move {
            let _lock = Lock::beside(&login)
                .await
                .map_err(|error| unsaved(&login, &error))?;
            // Another slot, worker or program may have refreshed it by now.
            let whole = login.read().unwrap_or_default();
            match self.access_in(&whole).filter(is_good) {
                Some(access) => Ok(access),
                None => self.refresh(&login, whole).await,
            }
        });
        refreshing
            .await
            .unwrap_or_else(|error| Err(Ending::Paused(error.to_string(), None)))
    }

    fn access_in(&self, whole: &Value) -> Option<Access> {
        let tokens = &whole[self.entry];
        let token = tokens[self.access]
            .as_str()
            .filter(|token| !token.is_empty())?;
        let in_token = || {
            let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
            serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()
        };
        let ends = tokens["expiresAt"]
            .as_i64()
            .map(|millis| millis / 1000)
            .or_else(in_token);
        Some(Access {
            token: token.to_owned(),
            account: tokens["account_id"].as_str().map(str::to_owned),
            is_due: ends.is_some_and(|ends| ends < Timestamp::now().as_second() + MARGIN_SECONDS),
        })
    }

    async fn refresh(&self, login: &Login, whole: Value) -> Result<Access, Ending> {
        let file = login.original.display();
        let ended = |why: &str| {
            Ending::Denied(
                format!("the login in {file} has ended ({why}): log in again"),
                Cure::Settings,
            )
        };
        let later = |why: String| {
            Ending::Paused(
                format!("its login can't be refreshed just now: {why}"),
                None,
            )
        };
        let old = whole[self.entry][self.refresh]
            .as_str()
            .ok_or_else(|| ended("it has no refresh token"))?;
        let url = login.token_url.as_deref().unwrap_or(self.token_url);
        let url = http::parse_url(url, "the server that refreshes it").map_err(later)?;
        let asked = json!({"grant_type": "refresh_token", "refresh_token": old, "client_id": self.client_id});
        let request = http::client(&url)
            .map_err(later)?
            .post(url)
            .timeout(TIMEOUT);
        let request = request
            .header("content-type", "application/json")
            .body(asked.to_string());
        let unreached = |error: reqwest::Error| later(http::cause(&error));
        let response = request.send().await.map_err(unreached)?;
        let status = response.status();
        let new: Value =
            serde_json::from_slice(&response.bytes().await.map_err(unreached)?).unwrap_or_default();
        if matches!(status.as_u16(), 400 | 401) {
            return Err(ended("its refresh was refused"));
        } else if !status.is_success() || !new["access_token"].is_string() {
            return Err(later(format!("the server answered {status}")));
        }

        // The file's other entries may have changed during the request.
        let mut whole = login
            .read()
            .filter(|now| now[self.entry].is_object())
            .unwrap_or(whole);
        let now = Timestamp::now();
        let lasts = new["expires_in"]
            .as_i64()
            .unwrap_or(3600)
            .saturating_mul(1000);
        for (name, value) in [
            (self.access, &new["access_token"]),
            (self.refresh, &new["refresh_token"]),
            ("id_token", &new["id_token"]),
            (
                "expiresAt",
                &json!(now.as_millisecond().saturating_add(lasts)),
            ),
        ] {
            if let Some(old) = whole[self.entry].get_mut(name).filter(|_| !value.is_null()) {
                *old = value.clone();
            }
        }
        if let Some(last) = whole.get_mut("last_refresh") {
            *last = json!(now);
        }
        login
            .replace(&whole)
            .map_err(|error| unsaved(login, &error))?;
        self.access_in(&whole)
            .ok_or_else(|| ended("its refresh gave no token"))
    }
}

impl Lock {
    /// Taking it also shows that the folder can be written, before the refresh token is used up.
    async fn beside(login: &Login) -> io::Result<Self> {
        let path = login.original.with_file_name(LOCK);
        let began = tokio::time::Instant::now();
        loop {
            match std::fs::create_dir(&path) {
                Ok(()) => return Ok(Self(path)),
                Err(error)
                    if error.kind() != io::ErrorKind::AlreadyExists
                        || began.elapsed() > 2 * ABANDONED =>
                {
                    return Err(error);
                }
                Err(_) => {}
            }
            let age = path
                .metadata()
                .and_then(|it| it.modified())
                .ok()
                .and_then(|it| it.elapsed().ok());
            if age > Some(ABANDONED) {
                let _ = std::fs::remove_dir(&path);
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(20..120))).await;
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(&self.0);
    }
}

fn unsaved(login: &Login, error: &io::Error) -> Ending {
    let file = login.original.display();
    Ending::Denied(
        format!("a refreshed login can't be written to {file}: {error}"),
        Cure::Settings,
    )
}
