//! How a model browses the MCP catalogue: the specs of the four `mcp_*` tools, searching and listing.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{McpKit, Names};
use crate::format::text;
use crate::llm::ToolSpec;
use crate::mcp_client::{Catalogue, Pick, Tool};
use crate::tools::kit::{ToolError, parse};
use crate::tools::specs::tool;

const MAX_FOUND: usize = 20;
const MAX_WORDS: usize = 32;
const SUMMARY_BYTES: usize = 240;

/// Search a catalogue of further tools by keywords, in every server or in one.
#[derive(Deserialize, JsonSchema)]
struct Search {
    query: String,
    server: Option<String>,
}

/// List the catalogue's servers and groups and which tools are yours, or one server's tools.
#[derive(Deserialize, JsonSchema)]
struct List {
    server: Option<String>,
}

pub(super) fn specs(catalogue: &Catalogue) -> impl Iterator<Item = ToolSpec> {
    let servers: Vec<_> = catalogue.servers().map(|server| &*server.name).collect();
    let with_servers = |mut spec: ToolSpec| {
        spec.parameters["properties"]["server"]["description"] =
            format!("One of: {}", servers.join(", ")).into();
        spec
    };
    [
        with_servers(tool::<Search>("mcp_search")),
        with_servers(tool::<List>("mcp_list")),
        tool::<Names>("mcp_add"),
        ToolSpec {
            description: "Give back catalogue tools that you no longer need.".to_owned(),
            ..tool::<Names>("mcp_remove")
        },
    ]
    .into_iter()
}

impl McpKit<'_> {
    pub(super) async fn search(&mut self, arguments: Value) -> Result<String, ToolError> {
        let Search { query, server } = parse(arguments)?;
        let query = query.to_lowercase();
        let words = query.split(|c: char| !c.is_alphanumeric());
        let words: Vec<_> = words.filter(|w| !w.is_empty()).take(MAX_WORDS).collect();
        if words.is_empty() {
            let why = "give a word to search for, or use mcp_list";
            return Err(ToolError::Model(why.to_owned()));
        }
        let servers = match self.named(server)? {
            Some(server) => BTreeSet::from([server]),
            None => self.sessions.keys().cloned().collect(),
        };
        self.list(&servers).await?;
        let mut found = Vec::new();
        for session in servers.iter().map(|name| &self.sessions[name]) {
            let about = &session.server().description;
            let tools = session.tools().iter();
            found.extend(tools.map(|tool| (score(&words, tool, about), tool)));
        }
        found.retain(|(score, _)| *score > 0);
        found.sort_by_key(|(score, _)| Reverse(*score));
        let best = found.iter().take(MAX_FOUND);
        let mut lines: Vec<_> = best.map(|(_, tool)| self.line(tool)).collect();
        lines.push(match found.len() {
            0 => "No tool matches. mcp_list shows what there is.".to_owned(),
            1..=MAX_FOUND => "Take what you need with mcp_add.".to_owned(),
            all => format!("These are the best of {all}. Take what you need with mcp_add."),
        });
        let faults = servers.iter().filter_map(|name| self.faults.get(name));
        lines.extend(faults.map(|why| format!("Not searched: {why}")));
        Ok(lines.join("\n"))
    }

    pub(super) async fn show(&mut self, arguments: Value) -> Result<String, ToolError> {
        let Some(server) = self.named(parse::<List>(arguments)?.server)? else {
            return Ok(self.overview());
        };
        self.list(&BTreeSet::from([server.clone()])).await?;
        if let Some(why) = self.faults.get(&server) {
            return Err(ToolError::Model(why.clone()));
        }
        let tools = self.sessions[&server].tools();
        let mut lines = vec![format!("{server}: {}", text::count(tools.len(), "tool"))];
        lines.extend(tools.iter().map(|tool| self.line(tool)));
        Ok(lines.join("\n"))
    }

    /// Lists the servers, the groups and the agent's tools, without starting any server.
    fn overview(&self) -> String {
        let mut lines = vec!["Servers:".to_owned()];
        for (name, session) in &self.sessions {
            let mut line = format!("- {name}");
            if session.is_listed() {
                line += &format!(" ({})", text::count(session.tools().len(), "tool"));
            } else if self.faults.contains_key(name) {
                line += " (failed when last tried)";
            }
            if !session.server().description.is_empty() {
                line += &format!(": {}", session.server().description);
            }
            lines.push(line);
        }
        let groups = self.catalogue.groups();
        lines.extend((!groups.is_empty()).then(|| "Groups:".to_owned()));
        for (name, members) in groups {
            let members: Vec<_> = members.iter().map(Pick::to_string).collect();
            lines.push(format!("- {name}: {}", members.join(", ")));
        }
        lines.push(format!(
            "You have {}.",
            text::count(self.mine.len(), "tool")
        ));
        lines.extend(self.tools().map(|tool| self.line(tool)));
        lines.join("\n")
    }

    /// Resolves a `server` argument. Blank means none, since some models fill in every optional argument.
    fn named(&self, server: Option<String>) -> Result<Option<String>, ToolError> {
        let server = server.filter(|name| !name.trim().is_empty());
        let pick = server.map(|name| self.catalogue.pick(name.trim()));
        let pick = pick.transpose().map_err(ToolError::Model)?;
        Ok(pick.map(|pick| pick.server))
    }

    fn line(&self, tool: &Tool) -> String {
        let mark = if self.mine.contains(&tool.pick) {
            format!(" (yours, as {})", tool.spec.name)
        } else {
            String::new()
        };
        let summary = text::one_line(text::head(&tool.spec.description, SUMMARY_BYTES));
        format!("- {}{mark}: {summary}", tool.pick)
    }
}

/// Ranks a tool for a search. A word counts most in the tool's name, and least in its server's description.
fn score(words: &[&str], tool: &Tool, about: &str) -> usize {
    let places = [
        (4, tool.pick.to_string().to_lowercase()),
        (2, tool.spec.description.to_lowercase()),
        (1, about.to_lowercase()),
    ];
    let hits = |place: &str| words.iter().filter(|word| place.contains(**word)).count();
    let scores = places.iter().map(|(weight, place)| weight * hits(place));
    scores.sum()
}
