//! Any agent that speaks the Agent Client Protocol: one session with one prompt, in JSON-RPC on its stdio.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1 as acp;
use serde::Serialize;
use serde_json::{Value, from_value, json};

use super::catalogue::{Invocation, Keys, Occasion, Preset};
use super::grant::Grant;
use super::report::{Ending, Exit, Opening, Reader, Report, event, text};
use super::route::{Credential, Provider, Route, Unrouted};
use crate::format::transcript::Kind;
use crate::rules::policy::route::Cure;

pub(super) const PRESET: Preset = Preset {
    name: "acp",
    keys: Keys::Named {
        routed: &[],
        others: &[],
    },
    login: None,
    settings: SETTINGS,
    logs: None,
    litter: &[],
    caps_itself: false,
    route,
    invoke,
    reader: || Box::new(Client::default()),
};

pub(super) const MODEL: &str = "{model}";
const SETTINGS: &str = "settings.json";
const AGENT: acp::AgentMethodNames = acp::AGENT_METHOD_NAMES;
const CLIENT: acp::ClientMethodNames = acp::CLIENT_METHOD_NAMES;

fn route(grant: &Grant) -> Result<Route, Unrouted> {
    let base = grant.base(None, &[""; 0])?.ok_or_else(|| Unrouted::Unable {
        why: "the gateway doesn't know where this agent's model is, unless you set `base_url` and `key_env`".to_owned(),
        hosts: "",
    })?;
    let variable = grant.key_env.as_deref().unwrap_or("OPENAI_API_KEY");
    let provider = variable.trim_end_matches("_API_KEY").to_lowercase();
    Ok(Route {
        base,
        credential: grant
            .key(&[variable])
            .map_or(Credential::None, |(_, key)| key),
        variable: variable.to_owned(),
        listed_as: Provider::named(&provider).map_or("", |known| known.listed_as),
        provider,
    })
}

fn invoke(occasion: &Occasion<'_>) -> Invocation {
    let mut run = Invocation {
        settings: "{}".to_owned(),
        ..Invocation::default()
    };
    run.fills.push(("{settings}", occasion.path(SETTINGS)));
    run.fills
        .extend(occasion.model.map(|model| (MODEL, model.to_owned())));
    if let Some(gate) = &occasion.gate {
        run.fills.push(("{base_url}", gate.url.clone()));
        if let Some(stem) = gate.route.variable.strip_suffix("_API_KEY") {
            // Gemini's programs don't follow the pattern.
            let stem = if stem == "GEMINI" {
                "GOOGLE_GEMINI"
            } else {
                stem
            };
            run.set(&format!("{stem}_BASE_URL"), &gate.url);
        }
    }
    run
}

#[derive(Default)]
struct Client {
    prompt: String,
    folder: PathBuf,
    model: Option<String>,
    is_sandboxed: bool,
    /// The method of the request that awaits its answer, and that request's id.
    asked: (&'static str, u64),
    session: Option<acp::SessionId>,
    /// What the agent has said since it last called a tool, and the id of that message.
    said: String,
    message: Option<acp::MessageId>,
    thought: String,
    /// The tool calls that haven't ended, as far as they are known.
    tools: HashMap<acp::ToolCallId, acp::ToolCall>,
    ending: Option<Ending>,
}

impl Reader for Client {
    fn begin(&mut self, opening: &Opening<'_>, report: &mut Report) {
        self.prompt = opening.prompt.to_owned();
        self.folder = opening.folder.into();
        self.model = opening.model.map(str::to_owned);
        self.is_sandboxed = opening.is_sandboxed;
        // No file or terminal is offered, so the agent works in the sandbox itself.
        let us = acp::Implementation::new("gitcrew", env!("CARGO_PKG_VERSION"));
        let request = acp::InitializeRequest::new(ProtocolVersion::V1).client_info(us);
        self.ask(AGENT.initialize, request, report);
    }

    fn line(&mut self, line: &str, report: &mut Report) {
        let Some(message) = event(line).filter(|_| self.ending.is_none()) else {
            return;
        };
        let (id, params) = (message.get("id"), || message["params"].clone());
        match (message["method"].as_str(), id) {
            (Some(method), None) if method == CLIENT.session_update => {
                // A kind of update that this version doesn't know is no fault.
                if let Ok(notice) = from_value::<acp::SessionNotification>(params())
                    && self.session.as_ref() == Some(&notice.session_id)
                    && self.asked.0 == AGENT.session_prompt
                {
                    self.update(notice.update, report);
                }
            }
            (Some(method), Some(id)) => {
                let reply = match from_value(params()) {
                    Ok(request) if method == CLIENT.session_request_permission => {
                        json!({"jsonrpc": "2.0", "id": id, "result": self.permit(request)})
                    }
                    _ => {
                        json!({"jsonrpc": "2.0", "id": id, "error": acp::Error::method_not_found()})
                    }
                };
                report.input.push(format!("{reply}\n"));
            }
            (None, Some(id)) if *id == self.asked.1 => {
                self.ending = match message.get("error").filter(|error| !error.is_null()) {
                    Some(error) => Some(self.refused(error)),
                    None => self
                        .answered(message["result"].clone(), report)
                        .unwrap_or_else(|error| {
                            Some(Ending::Failed(format!(
                                "its answer to {} can't be read: {error}",
                                self.asked.0
                            )))
                        }),
                };
                report.is_over = self.ending.is_some();
            }
            _ => {}
        }
    }

    fn end(&mut self, _exit: &Exit<'_>, report: &mut Report) -> Option<Ending> {
        self.flush(report);
        report.is_whole = self.ending.is_some();
        self.ending.take()
    }
}

impl Client {
    fn ask(&mut self, method: &'static str, params: impl Serialize, report: &mut Report) {
        self.asked = (method, self.asked.1 + 1);
        let request =
            json!({"jsonrpc": "2.0", "id": self.asked.1, "method": method, "params": params});
        report.input.push(format!("{request}\n"));
    }

    /// Takes the answer to the last request, and asks the next. Returns the ending, if this is the end.
    fn answered(
        &mut self,
        result: Value,
        report: &mut Report,
    ) -> serde_json::Result<Option<Ending>> {
        let denied = |why: String| Ok(Some(Ending::Denied(why, Cure::Settings)));
        if self.asked.0 == AGENT.initialize {
            let version = &result["protocolVersion"];
            if *version != json!(ProtocolVersion::V1) {
                return denied(format!(
                    "it speaks version {version} of the protocol, and gitcrew speaks version 1"
                ));
            }
            self.ask(
                AGENT.session_new,
                acp::NewSessionRequest::new(&self.folder),
                report,
            );
            return Ok(None);
        } else if self.asked.0 == AGENT.session_prompt {
            let stop = from_value::<acp::PromptResponse>(result)?.stop_reason;
            let answer = self.said.trim().to_owned();
            return Ok(Some(match stop {
                acp::StopReason::EndTurn if !report.has_replied => {
                    Ending::Failed("it ended its turn with no word and no work".to_owned())
                }
                acp::StopReason::EndTurn => Ending::Answer(answer),
                _ => Ending::Failed(format!(
                    "it stopped before it had finished, with the reason {}",
                    json!(stop)
                )),
            }));
        } else if self.asked.0 == AGENT.session_new {
            let session: acp::NewSessionResponse = from_value(result)?;
            self.session = Some(session.session_id.clone());
            if let Some(model) = self.model.clone() {
                let mut options = session.config_options.into_iter().flatten();
                let is_model = Some(acp::SessionConfigOptionCategory::Model);
                let Some(option) = options.find(|option| option.category == is_model) else {
                    return denied(format!(
                        "it offers no choice of model: write {MODEL} where its `args` or `env` under [cli] name one"
                    ));
                };
                let choice = acp::SessionConfigValueId::new(model);
                let request =
                    acp::SetSessionConfigOptionRequest::new(session.session_id, option.id, choice);
                self.ask(AGENT.session_set_config_option, request, report);
                return Ok(None);
            }
        }
        if let Some(session) = self.session.clone() {
            let prompt = acp::TextContent::new(std::mem::take(&mut self.prompt));
            let request = acp::PromptRequest::new(session, vec![acp::ContentBlock::Text(prompt)]);
            self.ask(AGENT.session_prompt, request, report);
            report.has_started = true;
        }
        Ok(None)
    }

    fn refused(&self, error: &Value) -> Ending {
        let detail = error.get("data").filter(|data| !data.is_null());
        let detail = detail.map_or(String::new(), |data| format!(" {data}"));
        let why = format!("{}{detail}", text(&error["message"]));
        if error["code"] == json!(acp::ErrorCode::AuthRequired) {
            Ending::Denied(
                format!("it has no key or login that works: {why}"),
                Cure::Settings,
            )
        } else if self.asked.0 == AGENT.session_set_config_option {
            Ending::Denied(
                format!(
                    "it refused the model: {why}; if its `args` or `env` under [cli] can name one, write {MODEL} there"
                ),
                Cure::Settings,
            )
        } else if self.asked.0 == AGENT.session_prompt {
            Ending::Failed(why)
        } else {
            Ending::Refused(format!("it refused {}: {why}", self.asked.0))
        }
    }

    fn update(&mut self, update: acp::SessionUpdate, report: &mut Report) {
        match update {
            acp::SessionUpdate::AgentMessageChunk(chunk) => {
                let is_new = chunk.message_id.is_some() && chunk.message_id != self.message;
                if is_new && !self.said.is_empty() {
                    self.said += "\n\n";
                }
                self.said += words(&chunk.content);
                (self.message, report.has_replied) = (chunk.message_id, true);
            }
            acp::SessionUpdate::AgentThoughtChunk(chunk) => self.thought += words(&chunk.content),
            acp::SessionUpdate::ToolCall(call) => self.tool(call.into(), report),
            acp::SessionUpdate::ToolCallUpdate(update) => self.tool(update, report),
            acp::SessionUpdate::UsageUpdate(usage) => {
                if let Some(cost) = usage.cost.filter(|cost| cost.currency == "USD") {
                    report.usd = report.usd.max(cost.amount.into());
                }
            }
            _ => {}
        }
    }

    /// A call goes in the transcript when it ends, since agents give its arguments bit by bit.
    fn tool(&mut self, update: acp::ToolCallUpdate, report: &mut Report) {
        let id = update.tool_call_id;
        if !self.tools.contains_key(&id) {
            self.flush(report);
            report.has_replied = true;
        }
        let call = self
            .tools
            .entry(id.clone())
            .or_insert(acp::ToolCall::new(id.clone(), ""));
        call.update(update.fields);
        // Some agents give a tool's name only among their own data.
        let own_name = update
            .meta
            .as_ref()
            .and_then(|meta| meta.get("toolName")?.as_str());
        call.name = call.name.take().or(own_name.map(str::to_owned));
        if !matches!(
            call.status,
            acp::ToolCallStatus::Completed | acp::ToolCallStatus::Failed
        ) {
            return;
        }
        let name = call
            .name
            .clone()
            .unwrap_or(text(&json!(call.kind)).to_owned());
        report.call(
            &name,
            &call
                .raw_input
                .take()
                .unwrap_or(json!({"title": call.title})),
        );
        let said = call.content.iter().map(|part| match part {
            acp::ToolCallContent::Content(part) => words(&part.content).to_owned(),
            acp::ToolCallContent::Diff(diff) => format!("changed {}", diff.path.display()),
            _ => String::new(),
        });
        let failed = call.status == acp::ToolCallStatus::Failed;
        report.outcome(&name, failed, &Vec::from_iter(said).join("\n"));
        self.tools.remove(&id);
    }

    fn flush(&mut self, report: &mut Report) {
        report.say(Kind::Thought, &std::mem::take(&mut self.thought));
        report.say(Kind::Said, &std::mem::take(&mut self.said));
    }

    /// Allows anything in a sandbox. In a plain folder, allows only reading and editing that folder's files.
    fn permit(&self, request: acp::RequestPermissionRequest) -> acp::RequestPermissionResponse {
        use acp::PermissionOptionKind::{AllowAlways, AllowOnce, RejectAlways, RejectOnce};
        use acp::ToolKind::{Edit, Read, Search};
        let (id, fields) = (request.tool_call.tool_call_id, request.tool_call.fields);
        let mut call = self
            .tools
            .get(&id)
            .cloned()
            .unwrap_or(acp::ToolCall::new(id, ""));
        call.update(fields);
        let is_inside = |path: &Path| {
            path.starts_with(&self.folder)
                && !path.components().any(|it| it == Component::ParentDir)
        };
        let is_harmless = matches!(call.kind, Edit | Read | Search)
            && !call.locations.is_empty()
            && call.locations.iter().all(|place| is_inside(&place.path));
        let wanted = match (self.is_sandboxed, is_harmless) {
            (true, _) => &[AllowOnce, AllowAlways][..],
            (false, true) => &[AllowOnce],
            (false, false) => &[RejectOnce, RejectAlways],
        };
        let offered = |kind| request.options.iter().find(|option| option.kind == kind);
        acp::RequestPermissionResponse::new(match wanted.iter().copied().find_map(offered) {
            Some(option) => acp::RequestPermissionOutcome::Selected(
                acp::SelectedPermissionOutcome::new(option.option_id.clone()),
            ),
            None => acp::RequestPermissionOutcome::Cancelled,
        })
    }
}

fn words(block: &acp::ContentBlock) -> &str {
    match block {
        acp::ContentBlock::Text(block) => &block.text,
        _ => "",
    }
}
