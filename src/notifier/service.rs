//! Each service's wire format and limits, and how it says that a message failed.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::StatusCode;
use serde_json::{Value, json};
use sha2::Sha256;

const CUT: char = '…';
const FEISHU_THROTTLED: i64 = 11232;
const WECOM_THROTTLED: i64 = 45009;
const WECOM_BUSY: i64 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Service {
    Slack,
    Feishu,
    WeCom,
    /// Any other URL.
    Json,
}

/// Why a request didn't deliver its message.
pub(super) struct SendError {
    pub(super) why: String,
    /// Whether the error is transient, so that a retry may succeed.
    pub(super) passes: bool,
    pub(super) retry_after: Option<Duration>,
}

impl Service {
    pub(super) fn named(name: &str) -> Result<Self, String> {
        match name.trim().to_lowercase().as_str() {
            "slack" => Ok(Self::Slack),
            "feishu" | "lark" => Ok(Self::Feishu),
            "wecom" => Ok(Self::WeCom),
            "json" => Ok(Self::Json),
            _ => Err("`service` must be slack, feishu, wecom or json".to_owned()),
        }
    }

    pub(super) fn at(host: &str) -> Self {
        match host.trim_end_matches('.') {
            "hooks.slack.com" | "hooks.slack-gov.com" => Self::Slack,
            "open.feishu.cn" | "open.larksuite.com" | "open.larkoffice.com" => Self::Feishu,
            "qyapi.weixin.qq.com" => Self::WeCom,
            _ => Self::Json,
        }
    }

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Slack => "slack",
            Self::Feishu => "feishu",
            Self::WeCom => "wecom",
            Self::Json => "json",
        }
    }

    pub(super) fn can_sign(self) -> bool {
        matches!(self, Self::Feishu | Self::Json)
    }

    /// The least time between two requests.
    pub(super) fn gap(self) -> Duration {
        Duration::from_millis(match self {
            Self::Slack => 1_000,
            // 100 a minute.
            Self::Feishu => 600,
            // 20 a minute.
            Self::WeCom => 3_000,
            Self::Json => 200,
        })
    }

    pub(super) fn text_bytes(self) -> usize {
        match self {
            Self::Slack | Self::Json => 4_000,
            // The limit is 20 KB for the body, and JSON at most doubles text with no control characters.
            Self::Feishu => 9_000,
            Self::WeCom => 2_048,
        }
    }

    /// `text` in at most `max_bytes`, with nothing that could mention anyone or open a tag. Only
    /// Slack has escapes, so the others get look-alikes. Many chats that take Slack's format or
    /// plain JSON act on a bare `@channel`.
    pub(super) fn escape(self, text: &str, max_bytes: usize) -> String {
        let (mut escaped, mut cut_at) = (String::new(), 0);
        for c in text.chars() {
            match (self, c) {
                (Self::Slack, '&') => escaped.push_str("&amp;"),
                (Self::Slack, '<') => escaped.push_str("&lt;"),
                (Self::Slack, '>') => escaped.push_str("&gt;"),
                (_, '<') => escaped.push('＜'),
                (_, '@') => escaped.push('＠'),
                _ => escaped.push(c),
            }
            if escaped.len() + CUT.len_utf8() <= max_bytes {
                cut_at = escaped.len();
            }
        }
        if escaped.len() > max_bytes {
            escaped.truncate(cut_at);
            escaped.push(CUT);
        }
        escaped
    }

    /// The body for `text`, and the signature header's value if there is one. `data` builds the
    /// body for [`Self::Json`].
    pub(super) fn request(
        self,
        text: &str,
        data: impl FnOnce() -> Value,
        secret: Option<&str>,
        now: jiff::Timestamp,
    ) -> (String, Option<String>) {
        let mut body = match self {
            // With no previews, Slack fetches no address that a model wrote.
            Self::Slack => {
                json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
            }
            Self::Feishu => json!({"msg_type": "text", "content": {"text": text}}),
            Self::WeCom => json!({"msgtype": "text", "text": {"content": text}}),
            Self::Json => data(),
        };
        if let (Self::Feishu, Some(secret)) = (self, secret) {
            let timestamp = now.as_second().to_string();
            // Feishu's signature is the HMAC of an empty message, keyed with the timestamp and the secret.
            body["sign"] = STANDARD
                .encode(hmac(&format!("{timestamp}\n{secret}"), ""))
                .into();
            body["timestamp"] = timestamp.into();
        }
        let body = body.to_string();
        let signature = secret.filter(|_| self == Self::Json).map(|secret| {
            let digits = hmac(secret, &body)
                .into_iter()
                .map(|byte| format!("{byte:02x}"));
            format!("sha256={}", String::from_iter(digits))
        });
        (body, signature)
    }

    /// Feishu and WeCom put their errors inside HTTP 200.
    pub(super) fn judge(self, status: StatusCode, body: &str) -> Result<(), SendError> {
        let reply: Value = serde_json::from_str(body).unwrap_or_default();
        let (code, words) = match self {
            Self::Feishu => (
                reply["code"].as_i64().or(reply["StatusCode"].as_i64()),
                reply["msg"].as_str(),
            ),
            Self::WeCom => (reply["errcode"].as_i64(), reply["errmsg"].as_str()),
            Self::Slack | Self::Json => (Some(0), None),
        };
        let advice = match (self, code) {
            (Self::Feishu, Some(19021)) => "check `secret_env` and this machine's clock; ",
            (Self::Feishu, Some(19022)) => "allow this machine's address in the bot's settings; ",
            (Self::Feishu, Some(19024)) => "make gitcrew one of the bot's keywords; ",
            _ => "",
        };
        let why = match code {
            Some(0) if status.is_success() => return Ok(()),
            Some(code) if code != 0 => {
                format!(
                    "{advice}it answered error {code} {}",
                    words.unwrap_or_default()
                )
            }
            _ if status.is_success() => {
                format!(
                    "check `service`; it didn't answer as {} does: {body}",
                    self.as_str()
                )
            }
            _ if status.is_redirection() => {
                format!(
                    "it answered HTTP {}, and no redirect is followed",
                    status.as_u16()
                )
            }
            _ => format!("it answered HTTP {} {body}", status.as_u16()),
        };
        let is_busy = matches!(
            (self, code),
            (Self::Feishu, Some(FEISHU_THROTTLED))
                | (Self::WeCom, Some(WECOM_THROTTLED | WECOM_BUSY))
        );
        let passes = is_busy || status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        Err(SendError::new(why, passes))
    }
}

impl SendError {
    pub(super) fn new(why: String, passes: bool) -> Self {
        Self {
            why,
            passes,
            retry_after: None,
        }
    }
}

fn hmac(key: &str, message: &str) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes any key");
    mac.update(message.as_bytes());
    mac.finalize().into_bytes().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_known_by_its_whole_host() {
        for (host, service) in [
            ("hooks.slack.com", Service::Slack),
            ("open.feishu.cn", Service::Feishu),
            ("open.larksuite.com", Service::Feishu),
            ("qyapi.weixin.qq.com", Service::WeCom),
            ("hooks.slack.com.example.invalid", Service::Json),
        ] {
            assert_eq!(Service::at(host), service, "{host}");
        }
    }

    #[test]
    fn a_cut_splits_neither_a_character_nor_an_escape() {
        assert_eq!(Service::WeCom.escape("汉字汉字", 12), "汉字汉字");
        assert_eq!(Service::WeCom.escape("汉字汉字", 11), "汉字…");
        assert_eq!(Service::Slack.escape("a&&", 10), "a&amp;…");
        assert_eq!(Service::Slack.escape("a&&", 8), "a…");
    }
}
