//! Flows and their runs, as files.

/// Whether a snapshot needs the content of this flow or run.
pub(crate) fn is_file(path: &str) -> bool {
    (path.starts_with("flows/") || path.starts_with("runs/")) && super::yaml::is_file(path)
}
