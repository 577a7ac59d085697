//! `agents/NAME.yaml`: who an agent is.

#[derive(Clone, Debug, Default)]
pub(crate) struct Role {
    /// The agent's id.
    pub(crate) name: String,
    pub(crate) alias: Option<String>,
    /// What it is for, in a line.
    pub(crate) role: Option<String>,
    pub(crate) can_delegate: bool,
    /// In lower case.
    pub(crate) capabilities: Vec<String>,
}

pub(crate) fn is_file(path: &str) -> bool {
    path.starts_with("agents/") && super::yaml::is_file(path)
}
