//! One place that notifications go to: its settings, checked, and one request to it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Response, Url};

use super::digest::{Digest, Origin};
use super::service::{SendError, Service};
use crate::config::notify::TargetConfig;
use crate::format::secrets::Secrets;
use crate::format::text;
use crate::http;
use crate::rules::report::notices::{Kind, Notice};

const TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_BYTES: usize = 16 << 10;
const REASON_BYTES: usize = 300;
const BOARD_BYTES: usize = 200;
/// A URL's path or query part of at least this length is treated as a secret token.
const TOKEN_BYTES: usize = 20;
const SIGNATURE: &str = "X-Gitcrew-Signature-256";

/// A checked target. It has no `Debug`, because its URL is a secret.
#[derive(Clone)]
pub(crate) struct Target {
    /// The name that messages and logs show instead of the URL.
    pub(crate) name: String,
    url: Url,
    pub(super) service: Service,
    secret: Option<String>,
    kinds: Vec<Kind>,
    /// The board's URL for links, with no trailing slash.
    board: Option<String>,
    secrets: Secrets,
}

impl Target {
    /// Checks the settings. Errors never quote a value, which may be a secret.
    pub(crate) fn new(
        name: &str,
        config: &TargetConfig,
        environment: &BTreeMap<String, String>,
    ) -> Result<Self, String> {
        let (written, source) = match (&config.url, &config.url_env) {
            (Some(url), None) => (url.as_str(), "`url`"),
            (None, Some(name)) => (variable("url_env", name, environment)?, name.as_str()),
            _ => return Err("give either `url` or `url_env`".to_owned()),
        };
        let url = web_url(written).ok_or_else(|| {
            format!("{source} must be one URL that starts with https:// or http://")
        })?;
        let service = match &config.service {
            Some(name) => Service::named(name)?,
            None => Service::at(url.host_str().unwrap_or_default()),
        };
        let secret = config
            .secret_env
            .as_ref()
            .map(|name| match service.can_sign() {
                true => variable("secret_env", name, environment),
                false => Err(format!(
                    "{} takes no signature, so remove `secret_env`",
                    service.as_str()
                )),
            });
        let secret = secret.transpose()?;

        let mut secrets = Secrets::default();
        secrets.add_url(written);
        let parts = url
            .path()
            .split('/')
            .chain(url.query().unwrap_or_default().split(['&', '=']));
        let tokens = parts.filter(|part| part.len() >= TOKEN_BYTES);
        for part in tokens.chain([written, url.as_str()]).chain(secret) {
            secrets.add(part);
        }
        Ok(Self {
            name: text::one_line(name),
            service,
            secret: secret.map(str::to_owned),
            kinds: config.on.clone().unwrap_or(Kind::ALL.to_vec()),
            board: config.board.as_deref().map(board).transpose()?,
            secrets,
            url,
        })
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub(crate) fn has_url_of(&self, other: &Self) -> bool {
        self.url == other.url
    }

    pub(crate) fn wants(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }

    /// `team (slack, on waiting, failed)`
    pub(crate) fn describe(&self) -> String {
        let kinds = match Vec::from_iter(self.kinds.iter().map(|kind| kind.as_str())) {
            kinds if kinds.is_empty() => "nothing".to_owned(),
            kinds => kinds.join(", "),
        };
        format!("{} ({}, on {kinds})", self.name, self.service.as_str())
    }

    /// Sends a message that says it is a test, in one try.
    pub(crate) async fn test(&self, origin: Origin) -> Result<(), String> {
        let words = format!("This is a test of the target {}.", self.describe());
        let digest = Digest::new(origin, vec![Notice::new(Kind::Message, words)]);
        self.post(&digest).await.map_err(|fault| fault.why)
    }

    pub(super) fn takes(&self, notice: &Notice) -> bool {
        self.wants(notice.kind) || (notice.is_for_budget && self.wants(Kind::Budget))
    }

    /// How many of the digest's notices its text would list.
    pub(super) fn listed(&self, digest: &Digest) -> usize {
        digest.text(self.service, self.board.as_deref()).1
    }

    /// Sends the digest once. An error's reason is redacted and shortened, so it is safe to log.
    pub(super) async fn post(&self, digest: &Digest) -> Result<(), SendError> {
        self.exchange(digest).await.map_err(|mut fault| {
            // Servers echo the URL's path, so it is redacted first: truncating could leave half of it.
            let mut secrets = self.secrets.clone();
            secrets.add(self.url.path());
            secrets.add(self.url.query().unwrap_or_default());
            fault.why = text::one_line(text::head(&secrets.scrub(&fault.why), REASON_BYTES));
            fault
        })
    }

    async fn exchange(&self, digest: &Digest) -> Result<(), SendError> {
        let board = self.board.as_deref();
        let (text, _) = digest.text(self.service, board);
        let (data, now) = (|| digest.json(&text, board), jiff::Timestamp::now());
        let (body, signature) = self
            .service
            .request(&text, data, self.secret.as_deref(), now);
        let client = http::client(&self.url).map_err(|why| SendError::new(why, false))?;
        let mut request = client.post(self.url.clone()).timeout(TIMEOUT).body(body);
        request = request.header(CONTENT_TYPE, "application/json; charset=utf-8");
        if let Some(signature) = signature {
            request = request.header(SIGNATURE, signature);
        }
        let mut response = request.send().await.map_err(unreachable)?;
        let mut reply = Vec::new();
        while reply.len() < REPLY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            reply.extend_from_slice(&chunk);
        }
        let judged = self
            .service
            .judge(response.status(), &String::from_utf8_lossy(&reply));
        judged.map_err(|fault| SendError {
            retry_after: retry_after(&response),
            ..fault
        })
    }
}

fn variable<'a>(
    key: &str,
    name: &str,
    environment: &'a BTreeMap<String, String>,
) -> Result<&'a str, String> {
    let value = environment.get(name).map(|value| value.trim());
    value.filter(|value| !value.is_empty()).ok_or_else(|| {
        // Text that doesn't look like a variable's name may be the secret itself, so it isn't quoted.
        let is_part = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
        match !name.is_empty() && name.chars().all(is_part) {
            true => format!("set {name} in the environment or in an env file"),
            false => format!("`{key}` takes the name of a variable that is set, not its value"),
        }
    })
}

fn web_url(text: &str) -> Option<Url> {
    let text = text.trim();
    let is_one = !text.contains(char::is_whitespace) && !text.contains(",http");
    http::parse_url(text, "it").ok().filter(|_| is_one)
}

/// Checks the board's URL. Everyone in the chat sees its links, so it may hold nothing that could be a token.
fn board(written: &str) -> Result<String, String> {
    let bare = |url: Url| {
        let bare = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let is_plain = bare == url.as_str() && !bare.contains(['@', '&']);
        (is_plain && bare.len() <= BOARD_BYTES).then(|| bare.trim_end_matches('/').to_owned())
    };
    web_url(written).and_then(bare).ok_or_else(|| {
        format!(
            "`board` must be an address such as https://crew.example.com, of up to {BOARD_BYTES} bytes, with no token, `?` or `#`"
        )
    })
}

/// Reports the root cause, since reqwest's outer errors say only "error sending request" and repeat the URL.
fn unreachable(error: reqwest::Error) -> SendError {
    if error.is_timeout() {
        return SendError::new(format!("it didn't answer in {}", text::span(TIMEOUT)), true);
    }
    let cause = http::cause(&error.without_url());
    SendError::new(format!("it can't be reached: {cause}"), true)
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    text::parse_span(text).ok().or_else(|| {
        let then = httpdate::parse_http_date(text).ok()?;
        then.duration_since(SystemTime::now()).ok()
    })
}
