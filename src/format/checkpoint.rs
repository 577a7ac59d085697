//! An attempt's saved progress, and the `resume` field that points to it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::ids::Token;
use super::limits;
use super::tree::BlobId;

/// The part that `show` prints, and the only one that outlives the task.
pub(crate) const TRANSCRIPT: &str = "transcript.json";

/// Named parts, each of which becomes a file. Copies share their content.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// How many model replies the checkpoint holds.
    pub(crate) turn: u32,
    /// Keyed by name. A name has only lower-case letters, digits, `-`, `_` and `.`.
    pub(crate) parts: std::collections::BTreeMap<String, Part>,
}

#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) bytes: Arc<[u8]>,
    /// Computed in advance, because every commit compares the checkpoint with the branch's tip.
    pub(crate) blob: BlobId,
}

impl Checkpoint {
    pub(crate) fn get(&self, name: &str) -> Option<&[u8]> {
        self.parts.get(name).map(|part| &*part.bytes)
    }

    pub(crate) fn set(&mut self, name: &str, bytes: impl Into<Arc<[u8]>>) {
        self.parts.insert(name.to_owned(), Part::new(bytes.into()));
    }

    pub(crate) fn bytes(&self) -> usize {
        self.parts.values().map(|part| part.bytes.len()).sum()
    }

    pub(crate) fn check_size(&self) -> Result<(), String> {
        let counted = || self.parts.iter().filter(|(name, _)| *name != TRANSCRIPT);
        if counted().count() > limits::CHECKPOINT_PARTS {
            Err(format!(
                "the checkpoint has more than {} parts",
                limits::CHECKPOINT_PARTS
            ))
        } else if counted()
            .map(|(_, part)| part.bytes.len() as u64)
            .sum::<u64>()
            > limits::CHECKPOINT_BYTES
        {
            Err(limits::too_large(
                "the checkpoint",
                limits::CHECKPOINT_BYTES,
            ))
        } else {
            Ok(())
        }
    }
}

/// Where the checkpoint that a claim saved is kept, with the final slash.
pub(crate) fn folder(token: &Token) -> String {
    let name = token.file_name();
    format!("checkpoints/{}/{name}/", &name[..2])
}

/// The [`folder`] that holds `file`, if that is named as a checkpoint's part is.
pub(crate) fn folder_of(file: &str) -> Option<&str> {
    let ["checkpoints", shard, token, part] = Vec::from_iter(file.split('/'))[..] else {
        return None;
    };
    let is_token = token.len() >= 16 && token.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_token && shard == &token[..2] && is_part_name(part))
        .then(|| &file[..file.len() - part.len()])
}

pub(crate) fn is_part_name(name: &str) -> bool {
    let is_plain = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-_.".contains(&b);
    (1..=200).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(is_plain)
}

impl Part {
    pub(crate) fn new(bytes: Arc<[u8]>) -> Self {
        Self {
            blob: BlobId::of(&bytes),
            bytes,
        }
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        BASE64_STANDARD.encode(&self.bytes).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Part {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        Ok(Self::new(bytes.map_err(serde::de::Error::custom)?.into()))
    }
}

/// A task's `resume`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Resume {
    /// The claim that saved the checkpoint, and by which its folder is named.
    pub(crate) token: Token,
    /// The task's `spec` when the checkpoint was saved. An edit to the task makes the checkpoint useless.
    pub(crate) spec: String,
    pub(crate) turn: u32,
    /// How many of that attempt's changes to other tasks have landed.
    #[serde(default)]
    pub(crate) acts: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) question: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) answer: Option<String>,
    /// The ids of the subtasks that the suspended task waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) subtasks: Vec<String>,
}

/// Something that an attempt does to another task. It lands with a checkpoint or the attempt's end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "act", rename_all = "snake_case")]
pub(crate) enum Effect {
    /// Adds a subtask, given as the text of its file.
    Create { task: String },
    /// Sets fields of a descendant that hasn't started, given as the text of a JSON object.
    Edit { id: String, fields: String },
    /// Cancels a descendant.
    Cancel { id: String },
    /// Turns down the result of the attempt's parent, which goes back for another attempt if it has one left.
    Reopen { reason: String },
    /// Publishes the items of a step that fans out, each given as the text of its file.
    Spread { tasks: Vec<String> },
    /// Records feedback for or against one of an agent's preferences.
    Prefer(super::memory::Feedback),
    /// Sends a message, keeps a reminder or a note, or hires.
    Do(super::agenda::AgendaEffect),
}
