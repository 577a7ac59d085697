//! Gemini CLI: its command line, its `stream-json` events, and the session files that count tokens as it goes.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::catalogue::{Invocation, Keys, LoginFile, Occasion, Preset};
use super::grant::Grant;
use super::report::{Ending, Exit, Reader, Report, count, event, sum, text};
use super::route::{Route, Unrouted, usual};
use crate::format::transcript::Kind;
use crate::format::usage::Tokens;
use crate::rules::policy::route::Cure;

pub(super) const PRESET: Preset = Preset {
    name: "gemini",
    keys: Keys::Named {
        routed: &["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"],
        others: &[
            "GOOGLE_CLOUD_LOCATION",
            "GOOGLE_CLOUD_PROJECT",
            "GOOGLE_GENAI_USE_VERTEXAI",
        ],
    },
    login: Some(LoginFile {
        variable: "GEMINI_CLI_HOME",
        folder: "",
        file: ".gemini/oauth_creds.json",
        entry: None,
    }),
    settings: ".gemini/settings.json",
    logs: Some(".gemini/tmp"),
    litter: &[],
    caps_itself: false,
    route,
    invoke,
    reader: || Box::new(Events::default()),
};

const NO_LOGIN: i32 = 41;
/// Prefixes of errors that aren't the task's fault, and that come with no HTTP status.
const WORKERS_TROUBLE: [&str; 3] = [
    "exception TypeError: fetch failed",
    "fetch failed",
    "You have exhausted your",
];

fn route(grant: &Grant) -> Result<Route, Unrouted> {
    let unable = |why: &str, hosts| Unrouted::Unable {
        why: why.to_owned(),
        hosts,
    };
    if grant
        .env
        .get("GOOGLE_GENAI_USE_VERTEXAI")
        .is_some_and(|it| it == "true")
    {
        return Err(unable(
            "the gateway can't stand in for Vertex AI's credentials",
            "*.googleapis.com",
        ));
    }
    let Some((_, credential)) = grant.key(&["GEMINI_API_KEY", "GOOGLE_API_KEY"]) else {
        return Err(match grant.login.as_ref().and_then(|login| login.read()) {
            None => Unrouted::NoKey("set GEMINI_API_KEY".to_owned()),
            Some(_) => unable(
                "set GEMINI_API_KEY, since a personal Google login no longer works with Gemini CLI, and the gateway can't stand in for a paid licence's login",
                "cloudcode-pa.googleapis.com, oauth2.googleapis.com and www.googleapis.com",
            ),
        });
    };
    let base = grant.base(None, &["GOOGLE_GEMINI_BASE_URL"])?;
    Ok(Route {
        base: base.unwrap_or(usual("https://generativelanguage.googleapis.com")),
        credential,
        variable: "GEMINI_API_KEY".to_owned(),
        provider: "google".to_owned(),
        listed_as: "google",
    })
}

fn invoke(occasion: &Occasion<'_>) -> Invocation {
    let mut run = Invocation::new("--output-format=stream-json --skip-trust", occasion);
    run.words(if occasion.is_sandboxed {
        "--approval-mode=yolo"
    } else {
        "--approval-mode=auto_edit"
    });
    run.set("GEMINI_CLI_HOME", occasion.path(""));
    run.set("NO_BROWSER", "true");
    let mut settings = json!({
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "privacy": {"usageStatisticsEnabled": false},
    });
    // Gemini CLI must be told how to authenticate: otherwise it ignores a login, and misreads a key that
    // comes with a base URL.
    let login = if let Some(gate) = &occasion.gate {
        run.set("GOOGLE_GEMINI_BASE_URL", &gate.url);
        if let Some(theirs) = &gate.settings {
            (settings, run.has_their_settings) = (theirs.clone(), true);
        }
        Some("gemini-api-key")
    } else if (occasion.has_variable)("GOOGLE_GENAI_USE_VERTEXAI") {
        None
    } else if (occasion.has_variable)("GEMINI_API_KEY") {
        Some("gemini-api-key")
    } else {
        occasion.has_login.then_some("oauth-personal")
    };
    if let Some(login) = login {
        let mut security = settings["security"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        security.insert("auth".to_owned(), json!({"selectedType": login}));
        settings["security"] = security.into();
    }
    run.settings = settings.to_string();
    run
}

#[derive(Default)]
struct Events {
    /// Usage by message id, because a message is logged again each time that it changes.
    calls: BTreeMap<String, Tokens>,
    tools: BTreeMap<String, String>,
    /// The pieces of the reply so far.
    said: String,
    /// An error after which the model said no more. Gemini CLI stops a looping model this way,
    /// yet reports success.
    error: Option<String>,
    result: Option<Value>,
}

impl Reader for Events {
    fn line(&mut self, line: &str, report: &mut Report) {
        let Some(event) = event(line) else { return };
        report.has_started = true;
        match text(&event["type"]) {
            "message" if event["role"] == "assistant" => {
                self.said += text(&event["content"]);
                (report.has_replied, self.error) = (true, None);
            }
            "tool_use" => {
                self.error = None;
                report.say(Kind::Said, &std::mem::take(&mut self.said));
                let name = text(&event["tool_name"]);
                self.tools
                    .insert(text(&event["tool_id"]).to_owned(), name.to_owned());
                report.call(name, &event["parameters"]);
            }
            "tool_result" => {
                let tool = self.tools.remove(text(&event["tool_id"]));
                let said = event["error"].get("message").unwrap_or(&event["output"]);
                let failed = event["status"] == "error";
                report.outcome(&tool.unwrap_or_default(), failed, text(said));
            }
            "error" => {
                report.say(Kind::Error, text(&event["message"]));
                self.error = Some(text(&event["message"]).to_owned());
            }
            "result" => {
                let stats = &event["stats"];
                let models = stats["models"].as_object().into_iter().flatten();
                let keys = ["input_tokens", "cached", "output_tokens", "total_tokens"];
                report.reach(sum(models.map(|(_, used)| tokens(used, keys))));
                report.reach(tokens(stats, keys));
                report.is_whole = stats.is_object();
                self.result = Some(event);
            }
            _ => {}
        }
    }

    fn log(&mut self, _file: &Path, line: &str, report: &mut Report) {
        if let Some(message) = event(line).filter(|message| message["type"] == "gemini") {
            let used = tokens(&message["tokens"], ["input", "cached", "output", "total"]);
            self.calls.insert(text(&message["id"]).to_owned(), used);
            report.reach(sum(self.calls.values().copied()));
        }
    }

    fn end(&mut self, exit: &Exit<'_>, report: &mut Report) -> Option<Ending> {
        report.say(Kind::Said, &self.said);
        let Some(result) = self.result.take() else {
            // Gemini CLI's own advice names the run's copy of the settings, which is deleted with the run.
            let why = "it has no login that works: set GEMINI_API_KEY";
            if ["IneligibleTierError", "UNSUPPORTED_CLIENT"]
                .iter()
                .any(|it| exit.stderr.contains(it))
            {
                let why = "a personal Google login no longer works with it: set GEMINI_API_KEY, or use a paid licence";
                return Some(Ending::Denied(why.into(), Cure::Settings));
            }
            return (exit.code == Some(NO_LOGIN))
                .then_some(Ending::Denied(why.into(), Cure::Settings));
        };
        let error = result["error"]["message"].as_str();
        let Some(message) = error.or(self.error.as_deref()) else {
            let answer = Ending::Answer(std::mem::take(&mut self.said));
            return (result["status"] == "success").then_some(answer);
        };
        let inner = message.strip_prefix("[API Error: ");
        let message = inner.map_or(message.to_owned(), |rest| rest.replacen(']', "", 1));
        // Gemini CLI exits with the provider's HTTP status, cut to its lowest byte: 401 becomes 145.
        let status = exit
            .code
            .filter(|code| error.is_some() && *code >= 400 - 256);
        let is_named = WORKERS_TROUBLE
            .iter()
            .any(|start| message.starts_with(start));
        Some(
            if exit.code == Some(NO_LOGIN) || message.starts_with("invalid_grant") {
                Ending::Denied(message, Cure::Settings)
            } else if is_named {
                Ending::Paused(message, None)
            } else {
                Ending::of_status(status.map(|code| code as u64 + 256), &message, None)
            },
        )
    }
}

/// Gemini's output count leaves out thoughts, which are billed as output, so they are derived from the total.
fn tokens(used: &Value, keys: [&str; 4]) -> Tokens {
    let [input, cache_read, output, total] = keys.map(|key| count(&used[key]));
    Tokens {
        input,
        cache_read,
        cache_write: 0,
        output: output.max(total.saturating_sub(input)),
    }
}
