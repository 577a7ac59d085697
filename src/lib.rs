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

mod attempt;
mod builtin;
mod cli;
mod clock;
mod code_repo;
mod computer;
mod config;
mod doctor;
mod executor;
#[cfg(test)]
mod fault_sim;
mod format;
mod git;
mod history;
mod http;
mod json_schema;
mod llm;
mod mcp_client;
mod mcp_server;
mod notifier;
mod ops;
mod process;
mod queue;
mod rules;
mod scenario;
mod search;
mod spreadsheet;
mod store;
mod tools;
mod web;
mod worker;

pub use attempt::Attempt;
pub use attempt::{Executor, Failure};
pub use format::flow::run::RunState;
pub use format::record::State;
pub use format::task::Task;
pub use queue::{Error, ErrorKind, Location, NewRun, Queue, Run};
pub use worker::{StopHandle, Worker};

/// The `gitcrew` binary's entry point. It is not part of the library's API.
#[doc(hidden)]
pub fn __main() -> std::process::ExitCode {
    cli::main()
}
