//! aider: its command line, its logs, and its plain text. It exits with 0 whatever happened.

use std::path::Path;

use super::catalogue::{Invocation, Keys, Occasion, Preset};
use super::grant::Grant;
use super::own::PROMPT;
use super::report::{Ending, Exit, Reader, Report, count, event, text};
use super::route::{Route, Unrouted, variables_of};
use crate::format::transcript::Kind;
use crate::format::usage::Tokens;
use crate::rules::policy::route::Cure;

pub(super) const PRESET: Preset = Preset {
    name: "aider",
    keys: Keys::OfProvider,
    login: None,
    settings: SETTINGS,
    logs: Some("logs"),
    litter: &[".aider.tags.cache.v3", ".aider.tags.cache.v4"],
    caps_itself: false,
    route,
    invoke,
    reader: || Box::new(Output::default()),
};

const SETTINGS: &str = "aider.yml";
/// aider's analytics log, which records each call with its tokens. Nothing is sent anywhere.
const EVENTS: &str = "logs/events.jsonl";
/// The conversation, with its speaker's name before each line.
const REPLIES: &str = "logs/replies.txt";
const WORKERS_TROUBLE: [&str; 9] = [
    "APIConnectionError",
    "APIError",
    "BadGatewayError",
    "BudgetExceededError",
    "InternalServerError",
    "PermissionDeniedError",
    "RateLimitError",
    "ServiceUnavailableError",
    "Timeout",
];

fn route(grant: &Grant) -> Result<Route, Unrouted> {
    grant.route_to_provider(None, None)
}

fn invoke(occasion: &Occasion<'_>) -> Invocation {
    let mut run = Invocation::new(
        "--yes-always --no-stream --no-pretty --no-fancy-input --no-auto-commits \
         --no-dirty-commits --no-gitignore --no-suggest-shell-commands --no-detect-urls \
         --disable-playwright --no-check-update --no-show-release-notes \
         --no-show-model-warnings --no-analytics",
        occasion,
    );
    for (flag, file) in [
        ("config", SETTINGS),
        ("message-file", PROMPT),
        ("analytics-log", EVENTS),
        ("llm-history-file", REPLIES),
        ("chat-history-file", "chat.md"),
        ("input-history-file", "input.txt"),
    ] {
        run.args.push(format!("--{flag}={}", occasion.path(file)));
    }
    if !occasion.is_checkout {
        run.words("--no-git");
    }
    if !occasion.is_sandboxed {
        run.words("--no-auto-lint --no-auto-test");
    }
    // aider has no tool for opening a file, so the attachments are passed up front.
    run.args
        .extend(occasion.inputs.map(|folder| format!("--read={folder}")));
    if let Some(gate) = &occasion.gate {
        let [keys, urls] = variables_of(&gate.route.provider);
        // For these, aider adds the rest of the path itself.
        let url = match gate.route.provider.as_str() {
            "anthropic" => gate.url.trim_end_matches("/v1"),
            "azure" => gate.url.trim_end_matches("/openai/v1"),
            _ => &gate.url,
        };
        keys.iter().for_each(|name| run.set(name, gate.token));
        urls.iter().for_each(|name| run.set(name, url));
        // This is the only variable from which aider takes Mistral's address.
        if gate.route.provider == "mistral" {
            run.set("MISTRAL_AZURE_API_BASE", url);
        }
    }
    // Otherwise aider wraps its error messages over several lines.
    run.set("COLUMNS", "10000");
    run.set("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    run.settings = "{}".to_owned();
    run
}

/// Stdout mixes aider's messages with the model's text, so it is trusted only where the logs confirm it.
#[derive(Default)]
struct Output {
    /// The last call has had no reply.
    is_asking: bool,
    has_ended: bool,
    reply: Option<String>,
    answer: String,
    /// The last error since aider's `Tokens:` line. The model's text all comes before that
    /// line, so it can't fake one.
    error: Option<String>,
    last_line: String,
}

impl Reader for Output {
    fn line(&mut self, line: &str, report: &mut Report) {
        let line = line.trim();
        if line.starts_with("Tokens: ") {
            self.error = None;
        } else if line.starts_with("litellm.") || line.ends_with(" has hit a token limit!") {
            self.error = Some(line.to_owned());
        } else if line.starts_with("Applied edit to ") {
            report.outcome("edit", false, line);
        }
        if !line.is_empty() {
            self.last_line = line.to_owned();
        }
    }

    fn log(&mut self, file: &Path, line: &str, report: &mut Report) {
        if file.ends_with(REPLIES) {
            match (line.strip_prefix("ASSISTANT "), &mut self.reply) {
                _ if line.starts_with("LLM RESPONSE ") => self.reply = Some(String::new()),
                (Some(said), Some(reply)) => *reply += &format!("{said}\n"),
                _ => self.take_reply(report),
            }
            return;
        }
        let Some(event) = event(line) else { return };
        let figures = &event["properties"];
        match text(&event["event"]) {
            "message_send_starting" => (report.has_started, self.is_asking) = (true, true),
            "message_send" => {
                let tokens = Tokens {
                    input: count(&figures["prompt_tokens"]),
                    output: count(&figures["completion_tokens"]),
                    ..Tokens::default()
                };
                report.add(tokens, &figures["cost"]);
                self.is_asking = false;
            }
            "exit" => self.has_ended = true,
            _ => {}
        }
    }

    fn end(&mut self, _exit: &Exit<'_>, report: &mut Report) -> Option<Ending> {
        self.take_reply(report);
        if !self.has_ended || !report.has_started {
            return None;
        }
        let (error, last) = (self.error.take(), &self.last_line);
        let kind = error.as_deref().and_then(|error| {
            let rest = error.strip_prefix("litellm.")?;
            Some(rest.split_once(':')?.0).filter(|_| self.is_asking)
        });
        report.is_whole = !self.is_asking || kind.is_some_and(|kind| kind != "Timeout");
        let is_workers = kind.is_some_and(|kind| WORKERS_TROUBLE.contains(&kind));
        Some(match error {
            Some(error) if matches!(kind, Some("AuthenticationError" | "NotFoundError")) => {
                Ending::Denied(error, Cure::Settings)
            }
            Some(error) if is_workers => Ending::Paused(error, None),
            Some(error) if self.is_asking => match provider_message(&error) {
                Some(message) => Ending::of_status(None, &message, None),
                None => Ending::Failed(error),
            },
            Some(error) if error.ends_with("token limit!") => Ending::Failed(error),
            _ if self.is_asking => Ending::Failed(format!("its call got no reply: {last}")),
            _ if last.ends_with(" reflections allowed, stopping.") => Ending::Failed(
                "it gave up on edits that didn't apply, or that its linter turned down".to_owned(),
            ),
            _ if self.answer.is_empty() => Ending::Failed("the model's reply was empty".to_owned()),
            _ => Ending::Answer(std::mem::take(&mut self.answer)),
        })
    }
}

impl Output {
    fn take_reply(&mut self, report: &mut Report) {
        if let Some(reply) = self.reply.take() {
            self.answer = reply.trim().to_owned();
            report.say(Kind::Said, &self.answer);
        }
    }
}

/// Extracts the message from `litellm.BadRequestError: AnthropicException - {"error": {"message": …}}`.
fn provider_message(error: &str) -> Option<String> {
    let said = error.split_once("Exception - ")?.1;
    let body = event(said).unwrap_or_default();
    Some(body["error"]["message"].as_str().unwrap_or(said).to_owned())
}
