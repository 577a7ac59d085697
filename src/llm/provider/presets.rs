//! The providers that are known by name, and how their servers differ.

use super::{Api, OLLAMA_HOST};

/// The ways in which compatible servers differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::llm) struct Dialect {
    /// The limit is `max_completion_tokens`, not `max_tokens`.
    pub(in crate::llm) completion_tokens: bool,
    /// `response_format: json_schema` is worth trying.
    pub(in crate::llm) json_schema: bool,
    /// Each assistant turn of a tool loop must have `reasoning_content`.
    pub(in crate::llm) needs_reasoning: bool,
    /// The first call of each turn must have a thought signature.
    pub(in crate::llm) needs_signature: bool,
    /// Over Messages, the key also goes in `Authorization`.
    pub(in crate::llm) bearer: bool,
    /// The API to use unless another is chosen.
    pub(super) api: Api,
}

pub(super) const COMMON: Dialect = Dialect {
    completion_tokens: false,
    json_schema: true,
    needs_reasoning: false,
    needs_signature: false,
    bearer: true,
    api: Api::Chat,
};

pub(super) struct Preset {
    pub(super) names: &'static [&'static str],
    pub(super) url: &'static str,
    pub(super) china_url: Option<&'static str>,
    /// The first variable that is set wins, here and in `url_vars`.
    pub(super) key_vars: &'static [&'static str],
    pub(super) needs_key: bool,
    pub(super) url_vars: &'static [&'static str],
    pub(super) dialect: Dialect,
}

pub(super) const PRESETS: &[Preset] = &[
    Preset {
        names: &["openai"],
        url: "https://api.openai.com/v1",
        china_url: None,
        key_vars: &["OPENAI_API_KEY"],
        needs_key: true,
        url_vars: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        dialect: Dialect {
            completion_tokens: true,
            ..COMMON
        },
    },
    Preset {
        names: &["deepseek"],
        url: "https://api.deepseek.com/v1",
        china_url: None,
        key_vars: &["DEEPSEEK_API_KEY"],
        needs_key: true,
        url_vars: &["DEEPSEEK_BASE_URL", "DEEPSEEK_API_BASE"],
        dialect: Dialect {
            json_schema: false,
            needs_reasoning: true,
            ..COMMON
        },
    },
    Preset {
        names: &["kimi", "moonshot"],
        url: "https://api.moonshot.ai/v1",
        china_url: Some("https://api.moonshot.cn/v1"),
        key_vars: &["MOONSHOT_API_KEY", "KIMI_API_KEY"],
        needs_key: true,
        url_vars: &["MOONSHOT_BASE_URL", "MOONSHOT_API_BASE", "KIMI_BASE_URL"],
        dialect: Dialect {
            needs_reasoning: true,
            ..COMMON
        },
    },
    Preset {
        names: &["stepfun", "step"],
        url: "https://api.stepfun.ai/v1",
        china_url: Some("https://api.stepfun.com/v1"),
        key_vars: &["STEPFUN_API_KEY", "STEP_API_KEY"],
        needs_key: true,
        url_vars: &["STEPFUN_BASE_URL", "STEP_BASE_URL"],
        dialect: COMMON,
    },
    Preset {
        names: &["minimax"],
        url: "https://api.minimax.io/v1",
        china_url: Some("https://api.minimaxi.com/v1"),
        key_vars: &["MINIMAX_API_KEY"],
        needs_key: true,
        url_vars: &["MINIMAX_BASE_URL", "MINIMAX_API_BASE"],
        dialect: COMMON,
    },
    Preset {
        names: &["openrouter"],
        url: "https://openrouter.ai/api/v1",
        china_url: None,
        key_vars: &["OPENROUTER_API_KEY"],
        needs_key: true,
        url_vars: &["OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"],
        dialect: COMMON,
    },
    Preset {
        names: &["ollama"],
        url: "http://127.0.0.1:11434/v1",
        china_url: None,
        key_vars: &["OLLAMA_API_KEY"],
        needs_key: false,
        url_vars: &["OLLAMA_BASE_URL", OLLAMA_HOST],
        dialect: COMMON,
    },
    Preset {
        names: &["anthropic"],
        url: "https://api.anthropic.com/v1",
        china_url: None,
        key_vars: &["ANTHROPIC_API_KEY"],
        needs_key: true,
        url_vars: &["ANTHROPIC_BASE_URL"],
        dialect: Dialect {
            bearer: false,
            api: Api::Messages,
            ..COMMON
        },
    },
    Preset {
        names: &["gemini"],
        url: "https://generativelanguage.googleapis.com/v1beta/openai",
        china_url: None,
        key_vars: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        needs_key: true,
        url_vars: &["GEMINI_BASE_URL"],
        dialect: Dialect {
            needs_signature: true,
            ..COMMON
        },
    },
];
