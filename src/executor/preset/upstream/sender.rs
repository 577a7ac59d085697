//! Sends a request to the provider with the real key, or with the login's current token.

use hyper::Method;
use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;

use crate::executor::preset::login::Login;
use crate::executor::preset::report::Ending;
use crate::executor::preset::route::Credential;
use crate::format::secrets::Secrets;
use crate::http;
use crate::rules::policy::route::Cure;

/// A request on its way to the provider.
pub(super) struct Onward {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    /// The headers in which the program put its token, and which get the real key.
    pub(super) key_headers: Vec<HeaderName>,
    pub(super) body: Vec<u8>,
}

pub(super) struct Sender<'a> {
    pub(super) credential: &'a Credential,
    pub(super) login: Option<&'a Login>,
    pub(super) client: Option<reqwest::Client>,
}

/// The real key or access token, and the account that goes with it.
#[derive(Default)]
pub(super) struct Key {
    secret: Option<String>,
    account: Option<String>,
}

pub(super) enum Unsent {
    /// No call can work, for this reason.
    Ending(Ending),
    Error(reqwest::Error),
}

impl Sender<'_> {
    pub(super) async fn key(&self, rejected: Option<&str>) -> Result<Key, Ending> {
        Ok(match (self.credential, self.login) {
            (Credential::Key(key), _) => Key {
                secret: Some(key.clone()),
                account: None,
            },
            (Credential::Login(issuer), Some(login)) => {
                let access = issuer.access(login, rejected).await?;
                Key {
                    secret: Some(access.token),
                    account: access.account,
                }
            }
            _ => Key::default(),
        })
    }

    /// Sends the request, and once more if a login's token turns out to have ended. Also returns the secrets
    /// that were sent.
    pub(super) async fn send(
        &mut self,
        onward: &Onward,
        mut key: Key,
    ) -> Result<(reqwest::Response, Secrets), Unsent> {
        let denied = |why: String| Unsent::Ending(Ending::Denied(why, Cure::Settings));
        let client = match self.client.take() {
            Some(client) => client,
            None => http::client(&onward.url).map_err(denied)?,
        };
        self.client = Some(client.clone());
        let mut secrets = Secrets::default();
        for secret in http::credentials(&onward.url) {
            secrets.add(&secret);
        }
        let mut may_refresh = matches!(self.credential, Credential::Login(_));
        loop {
            let mut headers = onward.headers.clone();
            if let Some(secret) = &key.secret {
                secrets.add(secret);
                for name in &onward.key_headers {
                    let scheme = if name == AUTHORIZATION { "Bearer " } else { "" };
                    let value = HeaderValue::try_from(format!("{scheme}{secret}"));
                    let unfit = |_| {
                        denied("its key has a character that no key has: copy it again".to_owned())
                    };
                    headers.insert(name, value.map_err(unfit)?);
                }
            }
            if let Some(account) = key.account.as_ref().and_then(|it| it.parse().ok()) {
                headers.insert("chatgpt-account-id", account);
            }
            let request = client.request(onward.method.clone(), onward.url.clone());
            let sent = request
                .headers(headers)
                .body(onward.body.clone())
                .send()
                .await;
            let response = sent.map_err(Unsent::Error)?;
            if response.status() != StatusCode::UNAUTHORIZED || !std::mem::take(&mut may_refresh) {
                return Ok((response, secrets));
            }
            key = self
                .key(key.secret.as_deref())
                .await
                .map_err(Unsent::Ending)?;
        }
    }
}
