//! The tools that claim a task, hand it over, and end the attempt.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::reply::{self, ROOM_BYTES};
use super::specs::Arguments;
use super::{Answer, Server};
use crate::attempt;
use crate::model::document::Document;
use crate::model::finished::{Product, Verdict};
use crate::model::ids::Token;
use crate::model::path::QueuePath;
use crate::model::task::Task;
use crate::model::{registry, text};
use crate::queue::Error;
use crate::rules::memory::preferences;
use crate::rules::readiness::Taker;
use crate::rules::snapshot::Snapshot;
use crate::rules::{finish, graph};
use crate::worker::by_hand;
use crate::worker::holder::{Delivered, Held};

/// How many dependencies, and how many files, a claim hands over.
const HANDED: usize = 20;
const PERSONA_BYTES: usize = 6 * 1024;

/// An agent that the queue doesn't know, and whose operator named no types, takes any.
pub(super) fn taker(snapshot: &Snapshot, agent: &str, can: &[String]) -> Result<Taker, Error> {
    let is_known =
        snapshot.team.name(agent).is_some() || snapshot.registry().get(agent.trim()).is_some();
    match can {
        [] if !is_known => by_hand::taker(snapshot, agent, &[registry::ANY.to_owned()]),
        can => by_hand::taker(snapshot, agent, can),
    }
}

impl Server {
    pub(super) async fn claim_task(&self, args: &Arguments, cancel: &CancellationToken) -> Answer {
        let (snapshot, name) = (self.queue.refresh().await?, args.word("id"));
        // A model that has lost the reply, or its context, asks again.
        if let Some(held) = name.and_then(|name| self.holder.holding(&snapshot, name)) {
            return Ok(self.handover(&held).await);
        }
        let taker = self.narrowed(&snapshot, args)?;
        let types = taker.types().join(", ");
        let Some(held) = self.holder.claim(taker, name.map(str::to_owned)).await? else {
            let mut reply = reply::one("token", &());
            reply.set("task", &());
            let why = format!(
                "no task is ready for {}, which takes the types [{types}]; list_tasks says why for each",
                self.agent
            );
            reply.set("why", &why);
            return Ok(reply);
        };
        let reply = self.handover(&held).await;
        if cancel.is_cancelled() {
            self.holder.disown(&held.token);
        }
        Ok(reply)
    }

    pub(super) async fn complete_task(&self, args: &Arguments) -> Answer {
        let held = self.claimed(args).await?;
        by_hand::check_completable(&held.task)?;
        let product = self.product(&held, args).map_err(|why| {
            Error::invalid(match finish::holds(&held.task, &held.token) {
                true => format!(
                    "{why}; the claim still stands, so mend that and call complete_task again"
                ),
                false => format!(
                    "{why}; that attempt has ended, and {} is {}",
                    held.task.id, held.task.state
                ),
            })
        })?;
        self.end(held, Verdict::Completed(product)).await
    }

    pub(super) async fn fail_task(&self, args: &Arguments) -> Answer {
        let verdict = Verdict::Failed {
            error: self.holder.secrets.scrub(args.text("error")),
            retry: args.flag("retry").unwrap_or(true),
        };
        self.end(self.claimed(args).await?, verdict).await
    }

    pub(super) async fn release_task(&self, args: &Arguments) -> Answer {
        let verdict = Verdict::Released {
            reason: "its agent gave it back".to_owned(),
            interrupted: false,
        };
        self.end(self.claimed(args).await?, verdict).await
    }

    /// The agent, taking no more than the arguments ask for.
    fn narrowed(&self, snapshot: &Snapshot, args: &Arguments) -> Result<Taker, Error> {
        let agent = &self.agent;
        if snapshot.team.is_away(agent) {
            let why = format!("{agent} takes no tasks: its role is inactive, or can't be read");
            return Err(Error::invalid(why));
        }
        let mut taker = taker(snapshot, agent, &self.can)?;
        taker.group = args.word("group").map(str::to_owned);
        if let Some(kind) = args.word("type").map(str::to_lowercase) {
            let can = &taker.capabilities;
            if !can.iter().any(|can| *can == kind || can == registry::ANY) {
                let (kind, can) = (text::head(&kind, 80), can.join(", "));
                let why = format!("{agent} doesn't take the type {kind}, only [{can}]");
                return Err(Error::invalid(why));
            }
            taker.capabilities = vec![kind];
        }
        Ok(taker)
    }

    /// All that the task needs, nearest first, as far as one reply has room.
    async fn handover(&self, held: &Held) -> Document {
        let Held { task, snapshot, .. } = held;
        let explainer = self.explainer(snapshot);
        let mut reply = reply::one("token", &held.token);
        let shown = reply::task(snapshot, &explainer, task, ROOM_BYTES * 2 / 3);
        reply.set("task", &shown);
        reply.set("persona", &self.persona(snapshot));

        let upstream = Vec::from_iter(graph::upstream(snapshot, task));
        let left = |reply: &Document| ROOM_BYTES.saturating_sub(reply::size(reply));
        let mut paths = Vec::from_iter(task.inputs.iter().map(|path| path.to_string()));
        paths.extend(upstream.iter().flat_map(|task| {
            let outputs = task.outputs.iter().map(ToString::to_string);
            task.text("result_file").into_iter().chain(outputs)
        }));
        let shares = upstream.len().min(HANDED) + usize::from(!paths.is_empty());
        let share = (left(&reply) / shares.max(1)).max(100);
        let dependencies = upstream.iter().take(HANDED).map(|task| {
            let mut shown = reply::one("id", &task.id);
            let result = reply::pick(&task.document, &["result"], share);
            shown.set("result", &result.get("result"));
            shown
        });
        reply.set("dependencies", &Vec::from_iter(dependencies));

        let (mut files, mut room) = (Vec::new(), left(&reply));
        for (at, path) in paths.iter().enumerate().take(HANDED) {
            let share = room / (paths.len().min(HANDED) - at);
            // What can't be read here is named all the same, and read_file says why.
            let file = match self.queue.read_at(snapshot, path).await {
                Ok(Some(bytes)) => reply::file(path, &bytes, 0, share),
                _ => reply::one("path", text::head(path, 1024)),
            };
            room = room.saturating_sub(reply::size(&file));
            files.push(file);
        }
        reply.set("files", &files);
        let left_out = upstream.len().saturating_sub(HANDED) + paths.len().saturating_sub(HANDED);
        reply.set("left_out", &left_out);
        reply
    }

    /// What the agent's role says of it, and what it has learnt.
    fn persona(&self, snapshot: &Snapshot) -> Option<String> {
        let role = snapshot.team.role(&self.agent).into_iter();
        let said = role.flat_map(|role| role.role.iter().chain(&role.system_prompt));
        let learnt = preferences::for_prompt(snapshot, &self.agent, self.queue.clock().calendar());
        let all = Vec::from_iter(said.chain([&learnt]).map(|part| part.trim())).join("\n\n");
        let all = reply::clip(all.trim(), PERSONA_BYTES);
        (!all.is_empty()).then(|| all.to_owned())
    }

    /// The claim that `token` names. One that this process holds needs no remote.
    async fn claimed(&self, args: &Arguments) -> Result<Held, Error> {
        let token = Token(args.text("token").trim().to_owned());
        if let Some(held) = self.holder.held(&token) {
            return Ok(held);
        }
        let snapshot = self.queue.refresh().await?;
        let task = finish::claimed_task(&snapshot, None, &token).map_err(|why| {
            Error::invalid(format!(
                "{why}; if the task is pending, claim_task with its `id` gives a new token"
            ))
        })?;
        // Anyone can read a token in its task's file.
        let owner = claimant(&task, &token).unwrap_or("another agent");
        if !registry::same_agent(owner, &self.agent) {
            let (id, agent) = (&task.id, &self.agent);
            let why = format!("that is {owner}'s claim on {id}, and you are {agent}");
            return Err(Error::invalid(why));
        }
        Ok(Held {
            token,
            task,
            snapshot,
        })
    }

    fn product(&self, held: &Held, args: &Arguments) -> Result<Product, String> {
        let (task, secrets) = (&held.task, &self.holder.secrets);
        let mut product = Product {
            result: secrets.scrub(args.text("result")),
            ..Product::default()
        };
        for output in args.list("outputs") {
            let path = QueuePath::parse_output(output["path"].as_str().unwrap_or_default())?;
            if !task.outputs.contains(&path) {
                let declared = Vec::from_iter(task.outputs.iter().map(QueuePath::as_str));
                let declared = text::abridge(&declared.join(", "), 500);
                return Err(format!("{path} isn't among its `outputs` [{declared}]"));
            }
            if product.outputs.contains_key(&path) {
                return Err(format!("{path} is given twice"));
            }
            let content = content(output).map_err(|why| format!("the output {path} {why}"))?;
            let content = secrets.scrub_bytes(&content).into_owned();
            attempt::stage_output(&mut product.outputs, &held.snapshot, path, content)?;
        }
        finish::check_product(task, &mut product).map(|()| product)
    }

    async fn end(&self, held: Held, verdict: Verdict) -> Answer {
        let Held { token, task, .. } = held;
        let finished = by_hand::finished(&self.queue, &task, token, verdict).await?;
        let Delivered::Pushed(ended) = self.holder.report(finished).await? else {
            let mut reply = reply::one("pushed", &false);
            let why = "the remote hasn't taken it yet. It is saved on this machine, and is pushed as soon as that can be done; don't do the task again";
            reply.set("why", why);
            return Ok(reply);
        };
        let (snapshot, mut reply) = (self.queue.snapshot(), reply::one("pushed", &true));
        let task = ended.or_else(|| snapshot.task(&task.file).cloned());
        let task = task.map(|task| reply::brief(&snapshot, &self.explainer(&snapshot), &task));
        reply.set("task", &task);
        Ok(reply)
    }
}

fn claimant<'a>(task: &'a Task, token: &Token) -> Option<&'a str> {
    let mut attempts = task.attempts.iter();
    match attempts.find(|attempt| attempt.token.as_ref() == Some(token)) {
        Some(attempt) => attempt.agent.as_deref(),
        None => task.assigned_to.as_deref(),
    }
}

fn content(output: &Value) -> Result<Vec<u8>, String> {
    match (output["text"].as_str(), output["base64"].as_str()) {
        (Some(text), None | Some("")) => Ok(text.into()),
        (None | Some(""), Some(coded)) => STANDARD
            .decode(String::from_iter(coded.split_whitespace()))
            .map_err(|error| format!("isn't base64: {error}")),
        _ => Err("needs either `text` or `base64`".to_owned()),
    }
}
