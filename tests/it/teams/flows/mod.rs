//! Flows and their runs.
