//! The part of a request that is never dropped: the role, the task, and what it builds on.

use std::borrow::Cow;

use super::result_store;
use crate::attempt::{Attempt, Failure};
use crate::executor::brief::{self, Brief, Document};
use crate::executor::single_shot::prompt::{Background, TASK};
use crate::executor::workspace::Workspace;
use crate::format::prompt::render;
use crate::format::text;

const ROLE: &str = include_str!("prompts/role.md");
const GOAL: &str = include_str!("prompts/goal.md");
/// The least room that a dependency's result gets, while there is any room left.
const MIN_SHARE_BYTES: usize = 400;

/// Rebuilt from the queue by each attempt, so no checkpoint holds it.
pub(super) struct Pinned<'a> {
    attempt: &'a Attempt,
    workspace: &'a Workspace,
    pub(super) brief: Brief,
    /// A cache of the last message built, with its `room`. Attachments may be large, and the
    /// room seldom changes.
    built: Option<(usize, String)>,
}

/// A document that the model is shown, or can ask for by its id.
struct Source<'a> {
    id: String,
    label: String,
    text: Option<Cow<'a, str>>,
    /// Whether it is the result of a task that this one names in `depends_on`.
    is_direct: bool,
}

impl<'a> Pinned<'a> {
    pub(super) async fn read(
        attempt: &'a Attempt,
        workspace: &'a Workspace,
    ) -> Result<Self, Failure> {
        Ok(Self {
            attempt,
            workspace,
            brief: brief::of(attempt).await?,
            built: None,
        })
    }

    pub(super) fn role(&self, has_files: bool) -> String {
        let values = [
            ("agent", self.brief.agent.as_str()),
            ("capabilities", &self.brief.capabilities.join(", ")),
            ("persona", &self.brief.persona),
            ("files", if has_files { "yes" } else { "" }),
        ];
        render(ROLE, &values)
    }

    /// The first message, with about `room` bytes of the task and its documents.
    pub(super) fn message(&mut self, room: usize) -> String {
        let known = self
            .built
            .take()
            .filter(|(built_for, _)| *built_for == room);
        let built = known.unwrap_or_else(|| (room, self.build(room)));
        self.built.insert(built).1.clone()
    }

    fn build(&self, room: usize) -> String {
        let brief = &self.brief;
        let sources = self.sources();
        let excerpt = |id, whole: Option<&str>, room: usize| {
            let page = result_store::page(id, whole.filter(|whole| !whole.is_empty())?, 0, room);
            page.ok()
        };
        let input_room = if sources.is_empty() { room } else { room / 2 };
        let input = excerpt("task", Some(&brief.input), input_room).unwrap_or_default();
        let context = excerpt("context", brief.context.as_deref(), room / 8).unwrap_or_default();
        let background = background(sources, room.saturating_sub(input.len() + context.len()));
        let json = |value: &Option<serde_json::Value>| value.as_ref().map(ToString::to_string);
        let title = brief.title.as_deref().filter(|title| *title != brief.input);
        let values = [
            ("background", background.text.trim_end()),
            ("left_out", &background.left_out()),
            ("title", text::head(title.unwrap_or_default(), 1_000)),
            ("input", &input),
            ("context", &context),
            (
                "rejected",
                &text::abridge(brief.rejected.as_deref().unwrap_or_default(), room / 4),
            ),
            ("briefing", &self.workspace.briefing),
            ("outputs", &brief.outputs.join(", ")),
            (
                "output_shape",
                &json(&brief.output_shape).unwrap_or_default(),
            ),
            ("schema", &json(&brief.schema).unwrap_or_default()),
        ];
        let message = format!("{}\n\n{}", render(TASK, &values), render(GOAL, &values));
        message.trim_end().to_owned()
    }

    /// The whole of a document that [`Self::message`] may have cut.
    pub(super) async fn whole(&self, id: &str) -> Result<Option<String>, Failure> {
        let (queue, snapshot) = (&self.attempt.queue, &self.attempt.snapshot);
        let sources = self.sources();
        let source = sources.iter().find(|source| source.id == id);
        // Read a result from the queue, because the brief limits the total size of the results that it holds.
        if let Some(task) = source
            .and(id.strip_prefix("result:"))
            .and_then(|id| snapshot.dependency(id))
        {
            return queue
                .whole_result(snapshot, task)
                .await
                .map_err(Failure::reading);
        }
        Ok(match id {
            "task" => Some(self.brief.input.clone()),
            "context" => self.brief.context.clone(),
            "index" => {
                let lines = sources
                    .iter()
                    .map(|source| format!("{}\t{}\n", source.id, source.label));
                Some(lines.collect())
            }
            _ => source.map(|source| source.text.as_deref().unwrap_or("[binary]").to_owned()),
        })
    }

    /// The documents that the task builds on, most important first.
    fn sources(&self) -> Vec<Source<'_>> {
        let depends_on = &self.attempt.task().depends_on;
        let attached = self.brief.attachments.iter();
        let mut sources: Vec<_> = attached
            .map(|file| Source::file(file, format!("Attached file {}", file.path)))
            .collect();
        for ancestor in &self.brief.ancestors {
            let mut task = format!("earlier task {}", ancestor.id);
            if let Some(title) = &ancestor.title {
                task += &format!(" ({})", text::head(title, 200));
            }
            let id = format!("result:{}", ancestor.id);
            let stored = self.attempt.snapshot.dependency(&ancestor.id);
            let is_preview = stored.is_some_and(|task| {
                task.text("result_file").is_some()
                    && task.result().as_ref() == Some(&ancestor.result)
            });
            sources.push(Source {
                label: if is_preview {
                    format!("Start of the result of {task}, which read_result has whole as {id:?}")
                } else {
                    format!("Result of {task}")
                },
                id,
                text: Some(ancestor.result.as_str().into()),
                is_direct: depends_on.contains(&ancestor.id),
            });
            let files = ancestor.outputs.iter();
            sources.extend(
                files.map(|file| Source::file(file, format!("File {} from {task}", file.path))),
            );
        }
        sources.sort_by_key(|source| !source.is_direct);
        sources
    }
}

impl<'a> Source<'a> {
    fn file(file: &'a Document, label: String) -> Self {
        Self {
            id: format!("file:{}", file.path),
            label,
            text: text::decode(&file.bytes),
            is_direct: false,
        }
    }

    fn size(&self) -> usize {
        self.label.len() + self.text.as_ref().map_or(0, |text| text.len())
    }
}

/// The dependencies' results share the room evenly, so that a long one hides no other. The other
/// documents get what is left.
fn background(sources: Vec<Source<'_>>, mut room: usize) -> Background {
    let direct = sources.iter().filter(|source| source.is_direct);
    let share = even_share(direct.map(Source::size).collect(), room).max(MIN_SHARE_BYTES);
    let mut background = Background::default();
    for source in sources {
        background.room_bytes = if source.is_direct {
            share.min(room)
        } else {
            room
        };
        let before = background.text.len();
        background.add_with(&source.label, source.text, |shown, more| {
            result_store::cut(&source.id, shown, more)
        });
        room = room.saturating_sub(background.text.len() - before);
    }
    background
}

/// The largest share of `room` that one document may take, when smaller ones leave their surplus to the rest.
fn even_share(mut sizes: Vec<usize>, mut room: usize) -> usize {
    /// The quotes around a document, and the line that says where it was cut.
    const FRAME_BYTES: usize = 120;
    sizes.sort_unstable();
    room = room.saturating_sub(sizes.len() * FRAME_BYTES);
    for (done, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - done);
        if *size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}
