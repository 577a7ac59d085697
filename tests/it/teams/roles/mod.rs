//! Roles, and workers that host several agents.
