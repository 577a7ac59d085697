//! opencode: its command line, and its JSON events.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::catalogue::{Invocation, Keys, LoginFile, Occasion, Preset};
use super::grant::Grant;
use super::report::{Ending, Exit, Reader, Report, beside_cache, count, event, text};
use super::route::{Route, Unrouted};
use crate::format::transcript::Kind;
use crate::rules::policy::route::Cure;

pub(super) const PRESET: Preset = Preset {
    name: "opencode",
    keys: Keys::OfProvider,
    login: Some(LoginFile {
        variable: "XDG_DATA_HOME",
        folder: ".local/share",
        file: "opencode/auth.json",
        entry: None,
    }),
    settings: "config/opencode/opencode.json",
    logs: None,
    litter: &[],
    caps_itself: false,
    route,
    invoke,
    reader: || Box::new(Events::default()),
};

/// What opencode logs when it has no key for the provider. The error event itself names no cause.
const NO_MODEL: &str = "ProviderModelNotFoundError";

fn route(grant: &Grant) -> Result<Route, Unrouted> {
    let name = grant.provider.as_deref().unwrap_or_default();
    let settings = grant.settings_json()?;
    let provider = &settings["provider"][name];
    let given = |value: &Value| {
        let written = value.as_str()?;
        match written
            .strip_prefix("{env:")
            .and_then(|it| it.strip_suffix('}'))
        {
            Some(variable) => grant.env.get(variable).cloned(),
            None => Some(written.to_owned()),
        }
    };
    let url = given(&provider["options"]["baseURL"]).or(given(&provider["api"]));
    let login = grant
        .login
        .as_ref()
        .and_then(|login| login.read())
        .unwrap_or_default();
    let key = given(&provider["options"]["apiKey"]).or(given(&login[name]["key"]));
    match grant.route_to_provider(url.as_deref(), key) {
        Err(Unrouted::NoKey(how)) if login[name].is_object() => Err(Unrouted::Unable {
            why: format!("{how}, since the gateway can't stand in for opencode's login to {name}"),
            hosts: "",
        }),
        routed => routed,
    }
}

fn invoke(occasion: &Occasion<'_>) -> Invocation {
    // Without `--title`, opencode pays a model to write one, and doesn't report that call.
    let mut run = Invocation::new(
        "run --format=json --thinking --title=gitcrew --print-logs --log-level=ERROR",
        occasion,
    );
    if occasion.is_sandboxed {
        run.words("--auto");
    } else {
        // By default opencode allows commands, and a checkout's settings and plugins can run more.
        let denied = json!({"bash": "deny", "external_directory": "deny"});
        run.words("--pure");
        run.set("OPENCODE_PERMISSION", denied.to_string());
        run.set("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
    }
    if let Some(gate) = &occasion.gate {
        // The list of models is on the web, so a model that is newer than opencode's own list must be declared.
        let model = occasion
            .model
            .and_then(|model| model.split_once('/'))
            .unwrap_or_default()
            .1;
        let provider =
            json!({"options": {"baseURL": gate.url, "apiKey": gate.token}, "models": {model: {}}});
        run.set(
            "OPENCODE_CONFIG_CONTENT",
            json!({"provider": {&gate.route.provider: provider}}).to_string(),
        );
        run.set("OPENCODE_DISABLE_MODELS_FETCH", "1");
    }
    run.set("XDG_DATA_HOME", occasion.path(""));
    run.set("XDG_CONFIG_HOME", occasion.path("config"));
    run.set("XDG_STATE_HOME", occasion.path("state"));
    run.settings = json!({"autoupdate": false, "share": "disabled", "snapshot": false}).to_string();
    run
}

#[derive(Default)]
struct Events {
    /// What the model said in the last step.
    said: Vec<String>,
    /// Why that step ended, once it has.
    reason: Option<String>,
    /// Whether a subagent ran. opencode doesn't report subagents' steps, so the usage is then incomplete.
    has_delegated: bool,
    error: Option<Value>,
}

impl Reader for Events {
    fn line(&mut self, line: &str, report: &mut Report) {
        let Some(event) = event(line) else { return };
        let part = &event["part"];
        match text(&event["type"]) {
            "step_start" => {
                report.has_started = true;
                (self.said, self.reason, self.error) = (Vec::new(), None, None);
            }
            "reasoning" => report.say(Kind::Thought, text(&part["text"])),
            "text" => {
                report.say(Kind::Said, text(&part["text"]));
                self.said.push(text(&part["text"]).to_owned());
            }
            "tool_use" => {
                let (tool, state) = (text(&part["tool"]), &part["state"]);
                self.has_delegated |= tool == "task";
                report.call(tool, &state["input"]);
                let said = state.get("error").unwrap_or(&state["output"]);
                report.outcome(tool, state["status"] == "error", text(said));
            }
            "step_finish" => {
                let (used, cache) = (&part["tokens"], &part["tokens"]["cache"]);
                let figures = [
                    &used["input"],
                    &cache["read"],
                    &cache["write"],
                    &used["output"],
                ];
                let mut tokens = beside_cache(figures);
                tokens.output = tokens.output.saturating_add(count(&used["reasoning"]));
                report.add(tokens, &part["cost"]);
                self.reason = Some(text(&part["reason"]).to_owned());
            }
            "error" => self.error = Some(event),
            _ => {}
        }
    }

    fn end(&mut self, exit: &Exit<'_>, report: &mut Report) -> Option<Ending> {
        let is_between_steps = self.reason.is_some() || !report.has_started;
        report.is_whole = exit.code.is_some() && is_between_steps && !self.has_delegated;
        let Some(event) = self.error.take() else {
            return match self.reason.as_deref()? {
                "stop" => Some(Ending::Answer(self.said.join("\n\n"))),
                // opencode ends this way, with exit code 0, when it is refused a permission.
                reason if exit.code == Some(0) => Some(Ending::Failed(format!(
                    "it stopped with no answer, after a step that ended with `{reason}`"
                ))),
                _ => None,
            };
        };
        let (name, data) = (text(&event["error"]["name"]), &event["error"]["data"]);
        let message = data["message"].as_str().unwrap_or(name);
        let wait = text(&data["responseHeaders"]["retry-after"]).parse::<u32>();
        let until = wait.ok().and_then(|seconds| {
            let sent = event["timestamp"].as_i64()?;
            Timestamp::from_millisecond(sent.checked_add(i64::from(seconds) * 1000)?).ok()
        });
        Some(match name {
            "ProviderAuthError" => Ending::Denied(message.to_owned(), Cure::Settings),
            "APIError" if data["isRetryable"] == true => Ending::Paused(message.to_owned(), until),
            "APIError" => Ending::of_status(data["statusCode"].as_u64(), message, until),
            "UnknownError" if !report.has_started && exit.stderr.contains(NO_MODEL) => {
                let why = "it doesn't know the model, or has no login for its provider";
                Ending::Denied(why.to_owned(), Cure::Settings)
            }
            "UnknownError" if !report.has_started => {
                Ending::Refused(format!("{message} {}", exit.stderr.trim()))
            }
            _ => Ending::Failed(message.to_owned()),
        })
    }
}
