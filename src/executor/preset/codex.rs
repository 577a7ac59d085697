//! Codex: its command line, its JSON events, and the session files that count tokens as it goes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::catalogue::{Invocation, Keys, LoginFile, Occasion, Preset};
use super::grant::Grant;
use super::report::{Ending, Exit, Reader, Report, count, event, sum, text};
use super::route::{Credential, Route, Unrouted, usual};
use super::upstream::Issuer;
use crate::format::transcript::Kind;
use crate::format::usage::Tokens;
use crate::rules::policy::route::Cure;

pub(super) const PRESET: Preset = Preset {
    name: "codex",
    keys: Keys::Named {
        routed: &[KEY],
        others: &[],
    },
    login: Some(LoginFile {
        variable: "CODEX_HOME",
        folder: ".codex",
        file: "auth.json",
        entry: None,
    }),
    settings: "config.toml",
    logs: Some("sessions"),
    litter: &[],
    caps_itself: false,
    route,
    invoke,
    reader: || Box::new(Events::default()),
};

const KEY: &str = "CODEX_API_KEY";
/// Codex's own provider can't be changed, so the gateway is a provider of this name.
const OWN_PROVIDER: &str = "gitcrew";
const ISSUER: Issuer = Issuer {
    token_url: "https://auth.openai.com/oauth/token",
    client_id: "app_EMoamEEZ73f0CkXaXp7hrann",
    entry: "tokens",
    access: "access_token",
    refresh: "refresh_token",
};
/// Prefixes of Codex's own messages for errors that aren't the task's fault. A failed turn has
/// only a message.
const WORKERS_TROUBLE: [&str; 7] = [
    "You've hit your",
    "exceeded retry limit",
    "rate limit exceeded",
    "We're currently experiencing high demand",
    "Selected model is at capacity",
    "Connection failed",
    "stream disconnected before completion: error sending request",
];
/// Like `WORKERS_TROUBLE`, but only a person can end these.
const UNPAID: [&str; 4] = [
    "You hit your spend cap",
    "Your workspace is out of credits",
    "Quota exceeded",
    "To use Codex with your ChatGPT plan",
];
const NO_LOGIN: [&str; 3] = [
    "Your access token could not be refreshed",
    "Your authentication session",
    "Missing environment variable",
];
/// Like `WORKERS_TROUBLE`, but for a call that may have been billed.
const CUT_OFF: [&str; 3] = [
    "stream disconnected before completion",
    "Error while reading the server response",
    "request timed out",
];
const OFFLINE: &str = "Reconnecting... waiting for network";
/// Codex never stops reconnecting by itself. This many tries take half a minute, and later ones far longer.
const OFFLINE_TRIES: u32 = 3;

fn route(grant: &Grant) -> Result<Route, Unrouted> {
    let settings: Value = toml::from_str(&grant.settings_text()).map_err(|error| {
        Unrouted::Invalid(format!(
            "`settings` under [cli] isn't TOML: {}",
            error.message()
        ))
    })?;
    let profile = &settings["profiles"][text(&settings["profile"])];
    let name = profile["model_provider"]
        .as_str()
        .or(settings["model_provider"].as_str());
    let name = name.filter(|name| *name != "openai");
    let provider = name.map_or(&Value::Null, |name| &settings["model_providers"][name]);
    let url = name.map_or(&settings["openai_base_url"], |_| &provider["base_url"]);
    let base = grant.base(url.as_str(), &[""; 0])?;
    if let (Some(name), None) = (name, &base) {
        let why = format!("the gateway doesn't know where `{name}` is, unless you set `base_url`");
        return Err(Unrouted::Unable { why, hosts: "" });
    }

    let variable = provider["env_key"].as_str().unwrap_or(KEY);
    let uses_login =
        name.is_none() || (provider["requires_openai_auth"] == true && variable == KEY);
    let login = grant.login.as_ref().filter(|_| uses_login);
    let saved = login.and_then(|login| login.read()).unwrap_or_default();
    let saved = saved["OPENAI_API_KEY"]
        .as_str()
        .filter(|_| saved["auth_mode"] != "chatgpt");
    let key = grant.key(&[variable]).map(|(_, key)| key);
    let credential = match key.or(saved.map(|key| Credential::Key(key.to_owned()))) {
        Some(key) => key,
        // A ChatGPT login goes to no server that only `base_url` names.
        None if login.is_some_and(|login| ISSUER.is_in(login)) && grant.base_url.is_none() => {
            Credential::Login(&ISSUER)
        }
        None if variable != KEY => {
            return Err(Unrouted::NoKey(format!(
                "set {variable}, and name it in `pass` under [cli]"
            )));
        }
        None if base.is_some() => Credential::None,
        None => return Err(Unrouted::NoKey(format!("run `codex login`, or set {KEY}"))),
    };
    Ok(Route {
        base: base.unwrap_or(usual(match credential {
            Credential::Login(_) => "https://chatgpt.com/backend-api/codex",
            _ => "https://api.openai.com/v1",
        })),
        credential,
        variable: variable.to_owned(),
        provider: name
            .filter(|_| provider.is_object())
            .unwrap_or(OWN_PROVIDER)
            .to_owned(),
        listed_as: "openai",
    })
}

fn invoke(occasion: &Occasion<'_>) -> Invocation {
    let mut run = Invocation::new("exec --json --skip-git-repo-check", occasion);
    // Codex's own sandbox needs privileges that ours has dropped.
    run.words(if occasion.is_sandboxed {
        "--sandbox=danger-full-access"
    } else {
        "--sandbox=workspace-write"
    });
    if let Some(gate) = &occasion.gate {
        let name = &gate.route.provider;
        let mut set = |key: &str, value: Value| run.args.push(format!("--config={key}={value}"));
        set("model_provider", json!(name));
        let table = format!("model_providers.{name}");
        if name == OWN_PROVIDER {
            // Under this name, Codex has the server shorten a long conversation.
            set(&format!("{table}.name"), json!("OpenAI"));
        }
        set(&format!("{table}.base_url"), json!(gate.url));
        set(&format!("{table}.env_key"), json!(gate.route.variable));
        set(&format!("{table}.requires_openai_auth"), json!(false));
        set(&format!("{table}.supports_websockets"), json!(false));
        if !gate.provider_tools {
            set("web_search", json!("disabled"));
        }
    }
    run.set("CODEX_HOME", occasion.path(""));
    // Codex prints the time at which a usage limit resets without a time zone.
    run.set("TZ", "UTC");
    run.settings = include_str!("codex.toml").to_owned();
    run
}

#[derive(Default)]
struct Events {
    /// Usage by session file, because each subagent has a session of its own.
    sessions: BTreeMap<PathBuf, Tokens>,
    said: String,
    is_complete: bool,
    failure: Option<String>,
    offline_tries: u32,
}

impl Reader for Events {
    fn line(&mut self, line: &str, report: &mut Report) {
        let Some(event) = event(line) else { return };
        report.has_started = true;
        let (item, message) = (&event["item"], text(&event["message"]));
        let is_offline = message.starts_with(OFFLINE);
        self.offline_tries = if is_offline {
            self.offline_tries + 1
        } else {
            0
        };
        match text(&event["type"]) {
            "item.started" if item["type"] == "command_execution" => {
                report.call("shell", &json!({"command": item["command"]}));
            }
            "item.completed" => self.item(item, report),
            "turn.completed" => {
                report.reach(tokens(&event["usage"]));
                (self.is_complete, self.failure) = (true, None);
            }
            "turn.failed" => self.failure = Some(text(&event["error"]["message"]).to_owned()),
            // Most errors announce a retry. Only `turn.failed` means that Codex has given up.
            "error" => report.say(Kind::Error, message),
            _ => {}
        }
        if self.offline_tries >= OFFLINE_TRIES {
            report.is_over = true;
            self.failure = Some("Connection failed: its service can't be reached".to_owned());
        }
    }

    fn log(&mut self, file: &Path, line: &str, report: &mut Report) {
        let Some(event) = event(line) else { return };
        let total = &event["payload"]["info"]["total_token_usage"];
        if event["payload"]["type"] == "token_count" && total.is_object() {
            self.sessions.insert(file.to_owned(), tokens(total));
            report.reach(sum(self.sessions.values().copied()));
        }
    }

    fn end(&mut self, exit: &Exit<'_>, report: &mut Report) -> Option<Ending> {
        let Some(message) = self.failure.take() else {
            report.is_whole = self.is_complete;
            let answer = Ending::Answer(std::mem::take(&mut self.said));
            return self.is_complete.then_some(answer);
        };
        let message = message.replace('’', "'");
        let begins = |starts: &[&str]| starts.iter().any(|start| message.starts_with(start));
        report.is_whole = begins(&WORKERS_TROUBLE) || !begins(&CUT_OFF);
        // A 400 comes as the provider's own body.
        let body = event(&message).unwrap_or_default();
        let is_model = body["error"]["param"] == "model"
            || body["error"]["code"] == "model_not_found"
            || text(&body["detail"]).contains("model is not supported when using Codex");
        Some(if is_model || begins(&NO_LOGIN) {
            Ending::Denied(message, Cure::Settings)
        } else if begins(&UNPAID) {
            Ending::Denied(message, Cure::Payment)
        } else if begins(&WORKERS_TROUBLE) || begins(&CUT_OFF) {
            let resets = resets(&message, exit.now);
            Ending::Paused(message, resets)
        } else {
            let status = message.strip_prefix("unexpected status ");
            let status = status.and_then(|rest| rest.get(..3)?.parse().ok());
            Ending::of_status(status, &message, None)
        })
    }
}

impl Events {
    fn item(&mut self, item: &Value, report: &mut Report) {
        let failed = item["status"] == "failed" || item["status"] == "declined";
        match text(&item["type"]) {
            "agent_message" => {
                self.said = text(&item["text"]).to_owned();
                report.say(Kind::Said, &self.said);
            }
            "reasoning" => report.say(Kind::Thought, text(&item["text"])),
            "command_execution" => {
                report.outcome("shell", failed, text(&item["aggregated_output"]));
            }
            // Only a warning: successful runs have these too.
            "error" => report.say(Kind::Error, text(&item["message"])),
            tool => report.call(tool, item),
        }
    }
}

fn tokens(usage: &Value) -> Tokens {
    Tokens {
        input: count(&usage["input_tokens"]),
        cache_read: count(&usage["cached_input_tokens"]),
        cache_write: count(&usage["cache_write_input_tokens"]),
        output: count(&usage["output_tokens"]),
    }
}

/// Reads "try again at 3:05 PM." or "Try again at Jan 2nd, 2027 3:05 PM.", rounding up.
fn resets(message: &str, now: Timestamp) -> Option<Timestamp> {
    let when = message.rsplit_once("ry again at ")?.1.trim_end_matches('.');
    let civil = match when.split_once(", ") {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?
        }
        None => {
            let time = Time::strptime("%I:%M %p", when).ok()?;
            TimeZone::UTC.to_datetime(now).date().to_datetime(time)
        }
    };
    let minute = TimeZone::UTC.to_timestamp(civil).ok()?;
    minute.checked_add(jiff::SignedDuration::from_mins(1)).ok()
}
