//! What a model may call, behind one permission check.

mod kit;
pub(crate) mod mcp;
pub(crate) mod web;
