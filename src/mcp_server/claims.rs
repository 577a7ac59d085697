//! The tools that claim a task, hand it over, and end the attempt.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio_util::sync::CancellationToken;

use super::arguments::{ClaimTask, CompleteTask, FailTask, Output, ReleaseTask, word};
use super::reply::{self, ROOM_BYTES};
use super::{Answer, Server};
use crate::format::document::Document;
use crate::format::text;
use crate::ops::session::{Claim, Claimed, Delivered, Held};
use crate::ops::{self, by_hand};
use crate::queue::Error;

/// The most dependencies, and the most files, that the reply to a claim includes.
const HANDED: usize = 20;
const PERSONA_BYTES: usize = 6 * 1024;

impl Server {
    pub(super) async fn claim_task(&self, args: ClaimTask, cancel: &CancellationToken) -> Answer {
        let claim = Claim {
            name: word(&args.id),
            kind: word(&args.kind),
            group: word(&args.group),
        };
        Ok(match self.session.claim(claim).await? {
            Claimed::Again(held) => self.handover(&held).await,
            Claimed::New(held) => {
                let reply = self.handover(&held).await;
                if cancel.is_cancelled() {
                    self.session.disown(&held.token);
                }
                reply
            }
            Claimed::Nothing { types } => {
                let mut reply = reply::one("token", &());
                reply.set("task", &());
                let why = format!(
                    "no task is ready for {}, which takes the types [{}]; list_tasks says why for each",
                    self.session.agent,
                    types.join(", ")
                );
                reply.set("why", &why);
                reply
            }
        })
    }

    pub(super) async fn complete_task(&self, args: CompleteTask) -> Answer {
        let answer = by_hand::Answer {
            result: args.result,
            outputs: args
                .outputs
                .into_iter()
                .map(decoded)
                .collect::<Result<_, _>>()?,
        };
        Ok(self.ended(self.session.complete(&args.token, answer).await?))
    }

    pub(super) async fn fail_task(&self, args: FailTask) -> Answer {
        let retry = args.retry.unwrap_or(true);
        Ok(self.ended(self.session.fail(&args.token, &args.error, retry).await?))
    }

    pub(super) async fn release_task(&self, args: ReleaseTask) -> Answer {
        Ok(self.ended(self.session.release(&args.token).await?))
    }

    /// The reply to a claim: the task, then its dependencies' results, then its files, as far as
    /// there is room.
    async fn handover(&self, held: &Held) -> Document {
        let Held { task, snapshot, .. } = held;
        let task = &ops::read::shown(&self.queue, snapshot, task.clone()).await;
        let explainer = self.explainer(snapshot);
        let mut reply = reply::one("token", &held.token);
        let shown = reply::task(snapshot, &explainer, task, ROOM_BYTES * 2 / 3);
        reply.set("task", &shown);
        let persona = self.session.persona(snapshot);
        reply.set(
            "persona",
            &(!persona.is_empty()).then(|| reply::clip(&persona, PERSONA_BYTES)),
        );

        let upstream = Vec::from_iter(ops::read::upstream(snapshot, task));
        let left = |reply: &Document| ROOM_BYTES.saturating_sub(reply::size(reply));
        let mut paths = Vec::from_iter(task.inputs.iter().map(|path| (task, path.to_string())));
        paths.extend(upstream.iter().flat_map(|author| {
            let outputs = author.produced().iter().map(ToString::to_string);
            let all = author.text("result_file").into_iter().chain(outputs);
            all.map(move |path| (*author, path))
        }));
        let shares = upstream.len().min(HANDED) + usize::from(!paths.is_empty());
        let share = (left(&reply) / shares.max(1)).max(100);
        let dependencies = upstream.iter().take(HANDED).map(|task| {
            let mut shown = reply::one("id", &task.id);
            shown.set("input", &reply::clip(&task.input(), share / 4));
            let result = reply::pick(&task.document, &["result"], share - share / 4);
            shown.set("result", &result.get("result"));
            shown
        });
        reply.set("dependencies", &Vec::from_iter(dependencies));

        let (mut files, mut room) = (Vec::new(), left(&reply));
        for (at, (author, path)) in paths.iter().enumerate().take(HANDED) {
            let share = room / (paths.len().min(HANDED) - at);
            // A file that can't be read is still listed by its path; `read_file` gives the reason.
            let file = match self.queue.read_output(snapshot, author, path).await {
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

    fn ended(&self, delivered: Delivered) -> Document {
        let Delivered::Pushed(task) = delivered else {
            let mut reply = reply::one("pushed", &false);
            let why = "the remote hasn't taken it yet. It is saved on this machine, and is pushed as soon as that can be done; don't do the task again";
            reply.set("why", why);
            return reply;
        };
        let (snapshot, mut reply) = (self.queue.snapshot(), reply::one("pushed", &true));
        let task = task.map(|task| reply::brief(&snapshot, &self.explainer(&snapshot), &task));
        reply.set("task", &task);
        reply
    }
}

/// An output's path and its content.
fn decoded(output: Output) -> Result<(String, Vec<u8>), Error> {
    let content = match (output.text.as_deref(), output.base64.as_deref()) {
        (Some(text), None | Some("")) => Ok(text.into()),
        (None | Some(""), Some(coded)) => STANDARD
            .decode(String::from_iter(coded.split_whitespace()))
            .map_err(|error| format!("isn't base64: {error}")),
        _ => Err("needs either `text` or `base64`".to_owned()),
    };
    let path = text::head(&output.path, 200);
    let content = content.map_err(|why| {
        Error::invalid(format!("the output {path} {why}; the claim still stands, so mend that and complete the task again"))
    })?;
    Ok((output.path, content))
}
