//! gitcrew turns any git repository into a work queue for AI agents.
//!
//! Tasks are JSON files on a branch. Workers on any number of machines claim them by racing to
//! push, run them, and push the results. Open a [`Queue`], [add](Queue::add) tasks, and run a
//! [`Worker`] with your own [`Executor`]:
//!
//! ```no_run
#![doc = include_str!("../examples/own_executor.rs")]
//! ```
//!
//! For workflows, whose steps are such tasks, begin at [`NewRun`].
//!
//! A program that only uses the library should set `default-features = false`. The default features
//! add nothing to the API, and only build the `gitcrew` binary.

// Without `cli`, the parts of the core that only the binary calls are left unused.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod attempt;
mod clock;
mod contain;
mod format;
mod git;
mod history;
mod process;
mod queue;
mod rules;
mod store;
mod worker;

#[cfg(test)]
mod fault_sim;

#[cfg(feature = "cli")]
mod backlog;
#[cfg(feature = "cli")]
mod builtin;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod code_repo;
#[cfg(feature = "cli")]
mod computer;
#[cfg(feature = "cli")]
mod config;
#[cfg(feature = "cli")]
mod doctor;
#[cfg(feature = "cli")]
mod documents;
#[cfg(feature = "cli")]
mod executor;
#[cfg(feature = "cli")]
mod gateway;
#[cfg(feature = "cli")]
mod http;
#[cfg(feature = "cli")]
mod json_schema;
#[cfg(feature = "cli")]
mod llm;
#[cfg(feature = "cli")]
mod mcp_client;
#[cfg(feature = "cli")]
mod mcp_server;
#[cfg(feature = "cli")]
mod notifier;
#[cfg(feature = "cli")]
mod ops;
#[cfg(feature = "cli")]
mod scenario;
#[cfg(feature = "cli")]
mod search;
#[cfg(feature = "cli")]
mod spreadsheet;
#[cfg(feature = "cli")]
mod tools;
#[cfg(feature = "cli")]
mod web;

pub use attempt::{Attempt, Executor, Failure};
pub use format::flow::run::RunState;
pub use format::record::State;
pub use format::task::Task;
pub use queue::{Error, ErrorKind, Location, NewRun, Queue, Run};
pub use worker::{StopHandle, Worker};

/// The `gitcrew` binary's entry point. It is not part of the library's API.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub fn __main() -> std::process::ExitCode {
    cli::main()
}
