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
mod checkout;
mod cli;
mod clock;
mod computer;
mod config;
mod doctor;
mod executor;
mod git;
mod history;
mod llm;
mod mcp;
mod mcp_client;
mod model;
mod notifier;
mod ops;
mod process;
mod queue;
mod rules;
mod scenario;
#[cfg(test)]
mod simulation;
mod store;
mod tools;
mod web;
mod worker;

pub use attempt::Attempt;
pub use executor::{Executor, Failure};
pub use model::flow::run::RunState;
pub use model::record::State;
pub use model::task::Task;
pub use queue::{Error, ErrorKind, Location, NewRun, Queue, Run};
pub use worker::{StopHandle, Worker};

/// The `gitcrew` binary's entry point. It is not part of the library's API.
#[doc(hidden)]
pub fn __main() -> std::process::ExitCode {
    cli::main()
}
