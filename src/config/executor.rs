//! Which of an executor's settings go together.

use super::ExecutorConfig;

impl ExecutorConfig {
    pub(crate) fn is_chosen(&self) -> bool {
        self.stdio || self.exec.is_some() || self.model.is_some() || self.preset.is_some()
    }

    /// Refuses a safeguard or a grant that the chosen executor would ignore.
    pub(crate) fn check(&self) -> Result<(), String> {
        let unset = Self::default();
        let is_model = self.model.is_some() && self.preset.is_none();
        let has_tools = is_model && !self.tools.is_empty();
        let (for_model, for_tools) = ("a `model` with no `preset`", "a model with `tools`");
        let is_preset = self.preset.is_some();
        let needs = [
            ("tools", !self.tools.is_empty(), is_model, for_model),
            ("api", self.api.is_some(), is_model, for_model),
            (
                "extra_body",
                !self.extra_body.is_empty(),
                is_model,
                for_model,
            ),
            (
                "idle_timeout",
                self.idle_timeout.is_some(),
                is_model,
                for_model,
            ),
            (
                "call_timeout",
                self.call_timeout.is_some(),
                is_model,
                for_model,
            ),
            ("headers", !self.headers.is_empty(), is_model, for_model),
            (
                "header_env",
                !self.header_env.is_empty(),
                is_model,
                for_model,
            ),
            (
                "fallback",
                !self.fallback.is_empty(),
                self.exec.is_none(),
                "a `model` or a `preset`",
            ),
            (
                "max_tokens",
                self.max_tokens.is_some(),
                !is_preset,
                for_model,
            ),
            ("china", self.china, !is_preset, for_model),
            (
                "web_hosts",
                !self.web_hosts.is_empty(),
                has_tools,
                for_tools,
            ),
            ("limits", self.limits != unset.limits, has_tools, for_tools),
            (
                "subtasks",
                self.subtasks != unset.subtasks,
                has_tools,
                for_tools,
            ),
            ("cli", self.cli != unset.cli, is_preset, "a `preset`"),
            ("paid", self.paid, self.exec.is_some(), "`exec`"),
            (
                "price",
                self.price.is_some(),
                self.exec.is_none(),
                "a `model` or a `preset`",
            ),
        ];
        match needs
            .into_iter()
            .find(|(_, is_set, fits, _)| self.is_chosen() && *is_set && !fits)
        {
            Some((key, .., what)) => Err(format!(
                "`{key}` is a setting of {what}, and would do nothing here"
            )),
            None => Ok(()),
        }
    }
}
