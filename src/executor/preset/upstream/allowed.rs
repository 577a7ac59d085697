//! Which of a coding agent's requests the gateway passes on to its provider.

use std::sync::LazyLock;

use hyper::{HeaderMap, Method, Uri};
use regex::Regex;
use reqwest::Url;
use serde_json::Value;

use crate::gateway::without_hop_headers;
use crate::llm::Wire;

/// The parameters of a query that are passed on.
const PARAMETERS: [&str; 4] = ["alt", "api-version", "beta", "client_version"];
/// Parts of the names of headers that the gateway sets itself, or that ask for another method or path.
const DROPPED_HEADERS: [&str; 9] = [
    "-encoding",
    "chatgpt-account-id",
    "content-length",
    "cookie",
    "host",
    "override",
    "x-forwarded-",
    "x-original-",
    "x-rewrite-",
];
/// Fields of a request that have the provider reach out, or work where the gateway can't count it.
const OUTSIDE_FIELDS: [&str; 10] = [
    "background",
    "container",
    "data_sources",
    "enable_search",
    "mcp_servers",
    "plugins",
    "search_parameters",
    "web_search_options",
    "webhook",
    "webhook_config",
];
/// Parts of the names of models that go to the web by themselves.
const SEARCHING_MODELS: [&str; 4] = [":online", "compound", "search", "sonar"];
/// The kinds of tool that the program runs itself, or that only search the list of tools.
const OWN_TOOLS: [&str; 10] = [
    "apply_patch",
    "bash_",
    "computer",
    "custom",
    "function",
    "local_shell",
    "memory_",
    "namespace",
    "text_editor_",
    "tool_search",
];
/// Fields that hold a model's own data, in which a URL is only text.
const DATA_FIELDS: [&str; 8] = [
    "args",
    "input_schema",
    "metadata",
    "parameters",
    "parametersJsonSchema",
    "response",
    "responseJsonSchema",
    "schema",
];

/// A request's place at the provider.
#[derive(Debug, PartialEq)]
pub(super) struct Endpoint {
    pub(super) url: Url,
    /// `None` for a request that is free.
    pub(super) wire: Option<Wire>,
    /// The model, if the path names it.
    pub(super) model: Option<String>,
}

/// `uri` has `base`'s path, and then one of the few that call a model, count tokens or list models.
pub(super) fn endpoint(base: &Url, method: &Method, uri: &Uri) -> Option<Endpoint> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        let name = "[A-Za-z0-9][A-Za-z0-9_.-]*";
        let pattern = format!(
            "^(?:/openai)?(?:/v1(?:alpha|beta)?)?(?:/deployments/{name}/|/models/({name}):|/)([A-Za-z_/]+)$"
        );
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let root = base.path().trim_end_matches('/');
    // Programs differ on whether Azure's base has the version.
    let rest = uri.path().strip_prefix(root).or(uri
        .path()
        .strip_prefix(root.strip_suffix("/v1").unwrap_or(root)))?;
    let found = PATH.captures(rest)?;
    let model = found.get(1).map(|model| model.as_str().to_owned());
    let wire = match (method.as_str(), &found[2], &model) {
        ("POST", "messages", None) => Some(Wire::Messages),
        ("POST", "responses" | "responses/compact", None) => Some(Wire::Responses),
        ("POST", "chat/completions", None) => Some(Wire::Chat),
        ("POST", "api/chat" | "api/generate", None) => Some(Wire::Ollama),
        ("POST", "generateContent" | "streamGenerateContent", Some(_)) => Some(Wire::Gemini),
        ("POST", "messages/count_tokens" | "api/show", None)
        | ("POST", "countTokens", Some(_))
        | ("GET", "models", None) => None,
        _ => return None,
    };
    let mut url = base.clone();
    url.set_path(uri.path());
    let given = uri.query().unwrap_or_default().split('&');
    let given =
        given.filter(|pair| PARAMETERS.contains(&pair.split('=').next().unwrap_or_default()));
    let query = Vec::from_iter(base.query().into_iter().chain(given)).join("&");
    url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    Some(Endpoint { url, wire, model })
}

pub(super) fn headers(given: HeaderMap) -> HeaderMap {
    let given = without_hop_headers(given);
    let kept = given.iter().filter(|(name, _)| {
        !DROPPED_HEADERS
            .iter()
            .any(|part| name.as_str().contains(part))
    });
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// Names the part of a request that would have the provider fetch something or call a server, if there is one.
pub(super) fn reaches_out(body: &Value) -> Option<String> {
    let is_on = |value: &Value| {
        !(value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty))
    };
    if let Some(field) = OUTSIDE_FIELDS.iter().find(|field| is_on(&body[field])) {
        return Some(format!("`{field}`"));
    }
    if body["model"]
        .as_str()
        .is_some_and(|model| SEARCHING_MODELS.iter().any(|part| model.contains(part)))
    {
        return Some("a model that searches the web".to_owned());
    }
    within(body)
}

/// Looks at any depth, since tools can also be given inside a conversation or a group of tools.
fn within(value: &Value) -> Option<String> {
    let Some(fields) = value.as_object() else {
        return value.as_array()?.iter().find_map(within);
    };
    let is_call = value["type"] == "tool_use";
    fields.iter().find_map(|(name, inner)| {
        let link = match name.as_str() {
            "source" | "image_url" | "video_url" | "audio_url" if inner.is_object() => {
                &inner["url"]
            }
            "image_url" | "file_url" | "document_url" | "fileUri" | "file_uri" => inner,
            "file_data" if inner.as_str().is_some_and(|it| it.contains("://")) => inner,
            "tools" if !inner.is_string() => {
                let tools = inner
                    .as_array()
                    .map_or(std::slice::from_ref(inner), Vec::as_slice);
                return tools
                    .iter()
                    .find_map(foreign_tool)
                    .or_else(|| within(inner));
            }
            "input" if is_call => return None,
            name if DATA_FIELDS.contains(&name) => return None,
            _ => return within(inner),
        };
        let is_link = link.as_str().is_some_and(|link| !link.starts_with("data:"));
        is_link.then(|| "a file that is given by its URL".to_owned())
    })
}

fn foreign_tool(tool: &Value) -> Option<String> {
    let foreign = match tool["type"].as_str() {
        Some("shell")
            if tool["environment"].is_null() || tool["environment"]["type"] == "local" =>
        {
            None
        }
        Some(kind) => Some(kind).filter(|kind| !OWN_TOOLS.iter().any(|own| kind.starts_with(own))),
        None if tool["input_schema"].is_object() => None,
        // Gemini names each kind of tool by a key.
        None => {
            let mut kinds = tool.as_object()?.keys().map(String::as_str);
            kinds.find(|kind| !["functionDeclarations", "function_declarations"].contains(kind))
        }
    };
    foreign.map(|kind| format!("the tool `{}`", crate::format::text::head(kind, 60)))
}
