//! `gitcrew mcp`, as a real process that is spoken to in lines of JSON-RPC.

mod claims;
mod flows;
mod guide;
pub(crate) mod host;
mod leases;
mod protocol;
mod tasks;
