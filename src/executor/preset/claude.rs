//! Claude Code: its command line, and its `stream-json` events.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::catalogue::{Invocation, Keys, LoginFile, Occasion, Preset};
use super::grant::Grant;
use super::report::{Ending, Exit, Reader, Report, beside_cache, dollars, each, event, sum, text};
use super::route::{Credential, Route, Unrouted, usual};
use super::upstream::Issuer;
use crate::format::transcript::Kind;
use crate::format::usage::Tokens;
use crate::rules::policy::route::Cure;

pub(super) const PRESET: Preset = Preset {
    name: "claude",
    keys: Keys::Named {
        routed: &[
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_BASE_URL",
            SUBSCRIPTION_TOKEN,
        ],
        others: &["ANTHROPIC_CUSTOM_HEADERS"],
    },
    login: Some(LoginFile {
        variable: "CLAUDE_CONFIG_DIR",
        folder: ".claude",
        file: ".credentials.json",
        entry: Some("claudeAiOauth"),
    }),
    settings: "settings.json",
    logs: None,
    litter: &[],
    caps_itself: true,
    route,
    invoke,
    reader: || Box::new(Events::default()),
};

pub(super) const SUBSCRIPTION_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const ISSUER: Issuer = Issuer {
    token_url: "https://platform.claude.com/v1/oauth/token",
    client_id: "9d1c250a-e61b-44d9-88ed-5944d1962f5e",
    entry: "claudeAiOauth",
    access: "accessToken",
    refresh: "refreshToken",
};
/// How many denials in a row stop the run. Claude Code would retry for three minutes, but the first tries may
/// still refresh a token.
const DENIALS: u32 = 3;
/// The values of an event's `error` that aren't the task's fault. The first two don't clear up by themselves.
const WORKERS_TROUBLE: [(&str, Cure); 9] = [
    ("authentication_failed", Cure::Settings),
    ("billing_error", Cure::Payment),
    ("account_on_hold", Cure::Payment),
    ("cloud_credential_error", Cure::Settings),
    ("model_not_found", Cure::Settings),
    ("oauth_org_not_allowed", Cure::Settings),
    ("overloaded", Cure::Time),
    ("rate_limit", Cure::Time),
    ("server_error", Cure::Time),
];

fn route(grant: &Grant) -> Result<Route, Unrouted> {
    let is_cloud = |name: &&String| {
        ["BEDROCK", "VERTEX", "FOUNDRY"]
            .map(|it| format!("CLAUDE_CODE_USE_{it}"))
            .contains(name)
    };
    if let Some(name) = grant.env.keys().find(is_cloud) {
        let why =
            format!("the gateway can't stand in for a cloud's credentials, which {name} asks for");
        return Err(Unrouted::Unable { why, hosts: "" });
    }
    let mut names = [
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_API_KEY",
        SUBSCRIPTION_TOKEN,
    ];
    if grant.key_env.is_some() {
        names.swap(0, 1);
    }
    let login = grant.login.as_ref().filter(|login| ISSUER.is_in(login));
    let login = login.map(|_| (SUBSCRIPTION_TOKEN, Credential::Login(&ISSUER)));
    let (variable, credential) = grant.key(&names).or(login).ok_or_else(|| {
        Unrouted::NoKey("run `claude` to log in, or set ANTHROPIC_API_KEY".to_owned())
    })?;
    let base = grant.base(None, &["ANTHROPIC_BASE_URL"])?;
    Ok(Route {
        base: base.unwrap_or(usual("https://api.anthropic.com")),
        credential,
        variable: variable.to_owned(),
        provider: "anthropic".to_owned(),
        listed_as: "anthropic",
    })
}

fn invoke(occasion: &Occasion<'_>) -> Invocation {
    // Only the partial messages count a reply's output while the run goes on.
    let mut run = Invocation::new(
        "--print --output-format=stream-json --verbose --include-partial-messages \
         --no-session-persistence --permission-mode=acceptEdits",
        occasion,
    );
    run.words(if occasion.is_sandboxed {
        "--allowedTools=Bash,Read,Edit,Write,WebFetch,WebSearch"
    } else {
        // A checkout's settings can name hooks and servers, which are commands.
        "--setting-sources=user --strict-mcp-config"
    });
    if occasion.bare {
        run.words("--bare");
    }
    if let Some(gate) = &occasion.gate {
        run.set("ANTHROPIC_BASE_URL", &gate.url);
        if !gate.provider_tools {
            run.words("--disallowedTools=WebSearch");
        }
    }
    let cap = occasion.cap.map(f64::from);
    run.args
        .extend(cap.map(|dollars| format!("--max-budget-usd={dollars}")));
    run.set("CLAUDE_CONFIG_DIR", occasion.path(""));
    run.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    // Otherwise it asks its maker about each host before it reads a page there, which a sandbox can't.
    run.settings =
        serde_json::json!({"skipWebFetchPreflight": occasion.gate.is_some()}).to_string();
    run
}

#[derive(Default)]
struct Events {
    /// Usage by message id, because each block of a message repeats that message's counts.
    calls: BTreeMap<String, Tokens>,
    /// The message that is streaming, for the agent and for each of its subagents.
    streaming: BTreeMap<String, String>,
    tools: BTreeMap<String, String>,
    /// The `error` of the last reply, if that reply was an error.
    error: String,
    resets: Option<Timestamp>,
    /// How many times in a row the login or the account was refused.
    denials: u32,
    result: Option<Value>,
}

impl Reader for Events {
    fn line(&mut self, line: &str, report: &mut Report) {
        match event(line) {
            Some(Value::Array(events)) => events.into_iter().for_each(|e| self.read(e, report)),
            Some(event) => self.read(event, report),
            None => {}
        }
    }

    fn end(&mut self, _exit: &Exit<'_>, _report: &mut Report) -> Option<Ending> {
        let trouble = WORKERS_TROUBLE.iter().find(|(name, _)| *name == self.error);
        let cure = trouble.map(|(_, cure)| *cure);
        if self.denials >= DENIALS {
            let why = format!("its key or login was turned down ({})", self.error);
            return Some(Ending::Denied(why, cure.unwrap_or(Cure::Settings)));
        }
        let result = self.result.take()?;
        let (subtype, said) = (text(&result["subtype"]), text(&result["result"]));
        // A refused call comes with the subtype `success`.
        Some(match (subtype, result["is_error"] == true) {
            ("success", false) => Ending::Answer(said.to_owned()),
            ("error_max_budget_usd", _) => Ending::OverBudget,
            _ if cure == Some(Cure::Time) => Ending::Paused(said.to_owned(), self.resets),
            _ if let Some(cure) = cure => Ending::Denied(said.to_owned(), cure),
            ("success", true) => match result["api_error_status"].as_u64() {
                None => Ending::Failed(said.to_owned()),
                status => Ending::of_status(status, said, self.resets),
            },
            _ => {
                let errors = result["errors"].as_array().into_iter().flatten().map(text);
                let words: Vec<_> = [subtype].into_iter().chain(errors).collect();
                Ending::Failed(words.join(": "))
            }
        })
    }
}

impl Events {
    fn read(&mut self, event: Value, report: &mut Report) {
        report.has_started = true;
        let blocks = event["message"]["content"].as_array().into_iter().flatten();
        match text(&event["type"]) {
            // Claude Code wrote this message itself, in place of a model's reply.
            "assistant" if event["error"].is_string() => {
                self.error = text(&event["error"]).to_owned();
                blocks.for_each(|block| report.say(Kind::Error, text(&block["text"])));
            }
            "assistant" => {
                self.error.clear();
                self.denials = 0;
                let message = &event["message"];
                self.count(text(&message["id"]), &message["usage"], report);
                blocks.for_each(|block| self.block(block, report));
            }
            "user" => blocks
                .filter(|block| block["type"] == "tool_result")
                .for_each(|block| self.block(block, report)),
            "stream_event" => {
                let (agent, event) = (text(&event["parent_tool_use_id"]), &event["event"]);
                if event["type"] == "message_start" {
                    let id = text(&event["message"]["id"]);
                    self.streaming.insert(agent.to_owned(), id.to_owned());
                    self.count(id, &event["message"]["usage"], report);
                } else if event["type"] == "message_delta" {
                    let id = self.streaming.get(agent).cloned().unwrap_or_default();
                    self.count(&id, &event["usage"], report);
                }
            }
            "system"
                if event["subtype"] == "api_retry"
                    && WORKERS_TROUBLE[..2]
                        .iter()
                        .any(|(name, _)| event["error"] == *name) =>
            {
                self.error = text(&event["error"]).to_owned();
                self.denials += 1;
                report.is_over = self.denials >= DENIALS;
                report.is_whole |= report.is_over && self.calls.is_empty();
            }
            "rate_limit_event" => {
                let limit = &event["rate_limit_info"];
                let resets = limit["resetsAt"].as_i64();
                self.resets = resets
                    .filter(|_| limit["status"] == "rejected")
                    .and_then(|seconds| Timestamp::from_second(seconds).ok());
            }
            "result" => {
                // `usage` leaves out subagents, and the call that went over the cap.
                let models = event["modelUsage"].as_object().into_iter().flatten();
                report.reach(sum(models.map(|(_, used)| {
                    beside_cache([
                        &used["inputTokens"],
                        &used["cacheReadInputTokens"],
                        &used["cacheCreationInputTokens"],
                        &used["outputTokens"],
                    ])
                })));
                report.reach(tokens(&event["usage"]));
                report.usd = report.usd.max(dollars(&event["total_cost_usd"]));
                report.is_whole = true;
                self.result = Some(event);
            }
            _ => {}
        }
    }

    fn block(&mut self, block: &Value, report: &mut Report) {
        match text(&block["type"]) {
            "text" => report.say(Kind::Said, text(&block["text"])),
            "thinking" => report.say(Kind::Thought, text(&block["thinking"])),
            "tool_use" => {
                let name = text(&block["name"]);
                self.tools
                    .insert(text(&block["id"]).to_owned(), name.to_owned());
                report.call(name, &block["input"]);
            }
            "tool_result" => {
                let tool = self.tools.remove(text(&block["tool_use_id"]));
                let parts = block["content"].as_array().into_iter().flatten();
                let parts = parts.map(|part| text(&part["text"]));
                let said: String = parts.chain([text(&block["content"])]).collect();
                report.outcome(&tool.unwrap_or_default(), block["is_error"] == true, &said);
            }
            _ => {}
        }
    }

    fn count(&mut self, message: &str, usage: &Value, report: &mut Report) {
        let call = self.calls.entry(message.to_owned()).or_default();
        *call = each(*call, tokens(usage), u64::max);
        report.reach(sum(self.calls.values().copied()));
        // Claude Code may go on after a result, when something that it left in the background ends.
        report.is_whole = false;
    }
}

fn tokens(usage: &Value) -> Tokens {
    beside_cache([
        &usage["input_tokens"],
        &usage["cache_read_input_tokens"],
        &usage["cache_creation_input_tokens"],
        &usage["output_tokens"],
    ])
}
