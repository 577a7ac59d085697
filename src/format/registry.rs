//! `agents.json`: who the agents are and what they can do.

use jiff::Timestamp;

use super::document::{self, Document, ParseError, Source};
use super::fields;

/// The capability that stands for every type.
pub(crate) const ANY: &str = "*";

#[derive(Clone, Debug, Default)]
pub(crate) struct Registry {
    pub(crate) agents: Vec<Agent>,
}

#[derive(Clone, Debug)]
pub(crate) struct Agent {
    pub(crate) id: String,
    /// In lower case.
    pub(crate) capabilities: Vec<String>,
    pub(crate) document: Document,
}

impl Registry {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        let source = Source::from_bytes(bytes)?;
        let entries: Vec<Document> = serde_json::from_str(source.text())
            .map_err(|_| ParseError::new("expected a list of agents, as in [{\"id\": \"kimi\", \"capabilities\": [\"chat\"]}]"))?;
        Self::from_entries(entries)
    }

    pub(crate) fn from_entries(entries: Vec<Document>) -> Result<Self, ParseError> {
        let mut registry = Self::default();
        let mut ids = std::collections::HashSet::new();
        for (index, document) in entries.into_iter().enumerate() {
            let agent = Agent::read(document)
                .map_err(|why| ParseError::new(format!("agent {}: {why}", index + 1)))?;
            if !ids.insert(agent.id.to_lowercase()) {
                return Err(ParseError::new(format!(
                    "the agent \"{}\" is listed twice; keep one",
                    agent.id
                )));
            }
            registry.agents.push(agent);
        }
        Ok(registry)
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| same_agent(&agent.id, id))
    }

    pub(crate) fn get_mut(&mut self, id: &str) -> Option<&mut Agent> {
        self.agents
            .iter_mut()
            .find(|agent| same_agent(&agent.id, id))
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        document::file_bytes(
            &self
                .agents
                .iter()
                .map(|agent| &agent.document)
                .collect::<Vec<_>>(),
        )
    }
}

impl Agent {
    pub(crate) fn new(id: &str, capabilities: &[String]) -> Self {
        let mut document = Document::default();
        document.set("id", id);
        document.set("name", id);
        document.set("capabilities", capabilities);
        document.set("status", "idle");
        Self {
            id: id.to_owned(),
            capabilities: capabilities.to_vec(),
            document,
        }
    }

    fn read(document: Document) -> Result<Self, String> {
        let id = document
            .get("id")
            .and_then(|raw| fields::name(raw).ok())
            .filter(|id| !id.is_empty())
            .ok_or("it has no `id`")?;
        let capabilities = match document.get("capabilities") {
            Some(raw) => {
                capabilities(fields::names(raw).map_err(|why| format!("`capabilities`: {why}"))?)
            }
            None => {
                let keys = document.entries().map(|(key, _)| key);
                if let Some(key) =
                    super::text::closest("capabilities", keys).filter(|key| *key != "capabilities")
                {
                    return Err(format!(
                        "unknown field `{key}`: did you mean `capabilities`?"
                    ));
                }
                Vec::new()
            }
        };
        Ok(Self {
            id,
            capabilities,
            document,
        })
    }

    pub(crate) fn text(&self, key: &str) -> Option<String> {
        self.document
            .get(key)
            .and_then(|raw| fields::name(raw).ok())
    }

    pub(crate) fn status(&self) -> Option<String> {
        self.text("status").map(|status| status.to_lowercase())
    }

    pub(crate) fn last_seen(&self) -> Option<Timestamp> {
        self.document.get("last_seen").and_then(fields::loose_time)
    }
}

/// Capabilities as they are compared: in lower case, with `"a, b"` as two.
pub(crate) fn capabilities(typed: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let mut all = indexmap::IndexSet::new();
    for item in typed {
        all.extend(
            item.as_ref()
                .split([',', '，'])
                .map(|word| word.trim().to_lowercase()),
        );
    }
    all.into_iter().filter(|word| !word.is_empty()).collect()
}

pub(crate) fn same_agent(a: &str, b: &str) -> bool {
    a == b || a.to_lowercase() == b.to_lowercase()
}

/// Agent ids name folders and start commit subjects, so those that we register are plain words.
pub(crate) fn check_agent_id(id: &str) -> Result<(), String> {
    let plain = id.starts_with(char::is_alphanumeric)
        && id
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.@".contains(c));
    if plain && id.len() <= 64 {
        Ok(())
    } else {
        Err(format!(
            "\"{}\" can't be an agent's id: use up to 64 bytes of letters, digits and - _ . @",
            super::text::one_line(id)
        ))
    }
}
