//! A new role, as a model writes it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::builtin::Builtin;
use super::{registry, text};

const MOST_CAPABILITIES: usize = 5;
/// Names that already have a meaning in places where an agent's name can appear.
const RESERVED: [&str; 4] = ["base", "team", "patterns", "gitcrew"];

/// A proposed role. It can't set tools, models or hours: those come from `base.yaml` and the operator.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Candidate {
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) alias: Option<String>,
    pub(crate) role: String,
    #[serde(default)]
    pub(crate) capabilities: Vec<String>,
    #[serde(default)]
    pub(crate) keywords: Vec<String>,
    pub(crate) system_prompt: String,
}

impl Candidate {
    pub(crate) fn schema() -> Value {
        let list = json!({"type": "array", "items": {"type": "string"}});
        json!({
            "type": "object",
            "properties": {
                "name": {"type": "string"},
                "alias": {"type": "string"},
                "role": {"type": "string"},
                "capabilities": list,
                "keywords": list,
                "system_prompt": {"type": "string"},
            },
            "required": ["name", "role", "system_prompt"],
            "additionalProperties": false,
        })
    }

    pub(crate) fn parse(json: &str) -> Result<Self, String> {
        let mut read: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        read.name = read.name.trim().to_lowercase();
        read.alias = read
            .alias
            .map(|it| text::one_line(&it))
            .filter(|it| !it.is_empty());
        read.role = text::one_line(&read.role);
        read.system_prompt = text::inert(read.system_prompt.trim());
        read.capabilities = registry::capabilities(&read.capabilities);
        registry::check_agent_id(&read.name)?;
        let is_greedy = |can: &String| can == registry::ANY || Builtin::is_reserved(can);
        if RESERVED.contains(&read.name.as_str()) {
            Err(format!("the name \"{}\" is reserved", read.name))
        } else if read.role.is_empty() || read.system_prompt.is_empty() {
            Err("neither `role` nor `system_prompt` may be empty".to_owned())
        } else if read.capabilities.len() > MOST_CAPABILITIES
            || read.capabilities.iter().any(is_greedy)
        {
            Err(format!(
                "`capabilities` takes up to {MOST_CAPABILITIES} names of ordinary task types"
            ))
        } else {
            Ok(read)
        }
    }

    /// The role's file. Whatever `base.yaml` says, a hired agent can neither hire nor delegate.
    pub(crate) fn to_yaml(&self, by: &str, at: Timestamp) -> Result<String, String> {
        let mut keys = json!(self);
        keys["can_delegate"] = false.into();
        keys["can_hire"] = false.into();
        keys["active"] = true.into();
        keys["hired_by"] = by.into();
        keys["hired_at"] = format!("{at:.0}").into();
        serde_saphyr::to_string(&keys).map_err(|error| error.to_string())
    }
}
