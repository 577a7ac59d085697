//! Sorts a server's errors by what can be done about them.

use std::time::{Duration, SystemTime};

use reqwest::Response;
use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::time::timeout;

const MAX_BODY_BYTES: usize = 64 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DETAIL_BYTES: usize = 400;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

// Statuses don't tell these apart: an empty balance comes as 400, 402, 403 or 429.
const BALANCE: &[&str] = &[
    "insufficient_quota",
    "insufficient balance",
    "insufficient credit",
    "credit balance",
    "credit_balance",
    "exceeded_current_quota",
    "spend_limit",
    "usage_limit_exceeded",
    "余额不足",
];
const OVERFLOW: &[&str] = &[
    "context_length",
    "context length",
    "context size",
    "context_size",
    "context window",
    "prompt is too long",
    "exceeded model token limit",
];
const MODERATION: &[&str] = &[
    "moderation",
    "flagged",
    "content_filter",
    "content_policy",
    "content exists risk",
];
const KEY: &[&str] = &[
    "invalid_api_key",
    "authentication_error",
    "invalid api key",
    "api key not valid",
];
const NO_MODEL: &[&str] = &[
    "model_not_found",
    "model not found",
    "model not exist",
    "not a valid model",
    "unknown model",
    "invalid model",
    "supported api model names",
];
const SETTING: &[&str] = &["max_tokens", "max_completion_tokens"];

/// One call's failure.
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) kind: Kind,
    pub(super) detail: String,
    pub(super) retry_after: Option<Duration>,
    /// False when the server says not to.
    pub(super) may_retry: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Key,
    Balance,
    NotFound,
    /// The operator's token limit, which every task would be sent with.
    Setting,
    Unreachable,
    Outage,
    Silent,
    Overflow,
    BadRequest,
    /// The model answered, but was cut off, refused or said nothing.
    Unusable,
}

impl Kind {
    /// Whether waiting may cure it.
    pub(super) fn passes(self) -> bool {
        matches!(self, Kind::Unreachable | Kind::Outage | Kind::Silent)
    }
}

impl Fault {
    pub(super) fn new(kind: Kind, detail: impl Into<String>) -> Fault {
        Fault {
            kind,
            detail: detail.into(),
            retry_after: None,
            may_retry: true,
        }
    }

    pub(super) fn silent(idle: Duration) -> Fault {
        Fault::new(Kind::Silent, format!("nothing arrived for {idle:?}"))
    }

    pub(super) async fn from_response(mut response: Response) -> Fault {
        let status = response.status().as_u16();
        let mut bytes = Vec::new();
        // The status says enough if the body never comes.
        let _ = timeout(BODY_TIMEOUT, async {
            while bytes.len() < MAX_BODY_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                bytes.extend_from_slice(&chunk);
            }
        })
        .await;
        let body = String::from_utf8_lossy(&bytes);
        let json = serde_json::from_str(&body).unwrap_or(Value::Null);
        let detail = format!("HTTP {status} {}", message(&json).unwrap_or(&body));
        let headers = response.headers();
        Fault {
            retry_after: retry_after(headers),
            may_retry: headers
                .get("x-should-retry")
                .is_none_or(|value| value != "false"),
            ..Fault::new(classify(Some(status), &body), detail)
        }
    }

    /// The error that an HTTP 200 body or a stream's event carries, if any.
    pub(super) fn inside(value: &Value) -> Option<Fault> {
        let minimax = &value["base_resp"];
        if let Some(code) = minimax["status_code"].as_u64().filter(|code| *code != 0) {
            let text = minimax["status_msg"].as_str().unwrap_or_default();
            let status = match code {
                1004 | 2049 => 401,
                1008 => 402,
                1026 | 1027 | 1039 | 2013 => 400,
                _ => 503,
            };
            return Some(Fault::new(
                classify(Some(status), text),
                format!("error {code} {text}"),
            ));
        }
        let error = [&value["error"], &value["choices"][0]["error"]]
            .into_iter()
            .find(|error| error.is_object() || error.as_str().is_some_and(|text| !text.is_empty()))
            .or((value["object"] == "error").then_some(value))?;
        let code = &error["code"];
        let status = code.as_u64().or_else(|| code.as_str()?.parse().ok());
        let status = status
            .filter(|status| (400..600).contains(status))
            .map(|status| status as u16);
        let whole = error.to_string();
        Some(Fault::new(
            classify(status, &whole),
            message(error).unwrap_or(&whole),
        ))
    }

    /// Makes the detail one short line. Servers echo keys, and cutting first could leave half of one.
    pub(super) fn scrub(&mut self, secrets: &[String]) {
        for secret in secrets {
            self.detail = self.detail.replace(secret, "***");
        }
        let words = self
            .detail
            .split(|c: char| c.is_whitespace() || c.is_control());
        self.detail = words
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
        if self.detail.len() > MAX_DETAIL_BYTES {
            self.detail
                .truncate(self.detail.floor_char_boundary(MAX_DETAIL_BYTES));
            self.detail.push('…');
        }
    }
}

fn message(value: &Value) -> Option<&str> {
    [
        &value["error"]["message"],
        &value["error"],
        &value["message"],
        &value["detail"],
        value,
    ]
    .into_iter()
    .find_map(Value::as_str)
}

fn classify(status: Option<u16>, body: &str) -> Kind {
    let body = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    match status {
        Some(401 | 407) => Kind::Key,
        Some(402) => Kind::Balance,
        _ if says(BALANCE) => Kind::Balance,
        Some(408 | 409 | 425 | 429) => Kind::Outage,
        Some(413) => Kind::Overflow,
        _ if says(OVERFLOW) => Kind::Overflow,
        Some(451) => Kind::Unusable,
        None | Some(400..500) if says(MODERATION) => Kind::Unusable,
        Some(403) => Kind::Key,
        Some(300..400 | 404 | 405 | 410) => Kind::NotFound,
        Some(500..) => Kind::Outage,
        _ if says(KEY) => Kind::Key,
        _ if says(NO_MODEL) => Kind::NotFound,
        _ if says(SETTING) => Kind::Setting,
        None if !says(&["invalid_request"]) => Kind::Outage,
        _ => Kind::BadRequest,
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let wait = header("retry-after-ms")
        .and_then(seconds)
        .map(|wait| wait / 1000)
        .or_else(|| {
            let text = header("retry-after")?;
            seconds(text).or_else(|| {
                // The server's own date, where it gives one, keeps our clock out of it.
                let now = header("date").and_then(|date| httpdate::parse_http_date(date).ok());
                let then = httpdate::parse_http_date(text).ok()?;
                then.duration_since(now.unwrap_or_else(SystemTime::now))
                    .ok()
            })
        })?;
    Some(wait.min(MAX_RETRY_AFTER))
}
