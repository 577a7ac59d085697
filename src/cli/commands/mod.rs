//! One module per command, with its arguments and a function that translates them for `ops`.

mod add;
mod agents;
mod architect;
mod archive;
mod ask;
mod budget;
mod check;
mod clean;
mod code;
mod completions;
mod computers;
mod diff;
mod doctor;
mod emit;
mod export;
mod flow;
mod follow;
mod gate;
mod graph;
mod import;
mod init;
mod list;
mod log;
mod manual;
mod mcp;
mod memory;
mod merge;
mod messages;
mod options;
mod pause;
mod play;
mod report;
mod schedule;
mod schema;
mod serve;
mod show;
mod simulate;
mod staff;
mod status;
mod steer;
mod usage;
mod verify;
mod wait;
mod work;

use std::process::ExitCode;

use anyhow::Result;

use super::context::Context;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Watch three workers play a game on a scratch queue
    Play(play::Args),
    /// Start a queue
    Init(init::Args),
    /// Add a task, a file of tasks, or a task for each row of a table
    Add(add::Args),
    /// Import a backlog from another tracker or a Markdown checklist
    Import(import::Args),
    /// Claim tasks and run them
    Work(work::Work),
    /// Open the web board, with its JSON API and webhooks
    #[command(after_help = serve::HELP)]
    Serve(serve::Args),
    /// Offer the queue to an agent host, as an MCP server over stdio
    Mcp(mcp::Args),
    /// Have the team's assistant plan a request, see it done, and report
    Ask(ask::Args),
    /// Run workflows, and steer their runs
    Flow(flow::Args),
    /// Send an agent a message
    Send(messages::Send),
    /// Show an agent's messages, and the events that didn't wake it
    Inbox(messages::Inbox),
    /// Send an event, which wakes the roles that it concerns
    Emit(emit::Args),
    /// List the next due times of schedules, reminders and timed events
    Schedule(schedule::Args),
    /// Have a model write a new role, or put an inactive one to work
    Hire(staff::Hire),
    /// Take an agent off the team
    Dismiss(staff::Dismiss),
    /// Run the team for some days on a scratch copy, skipping the idle time
    Simulate(simulate::Args),
    /// Build a Python agent from an idea, test it, and add it to the team
    Architect(architect::Args),
    /// List tasks, and why each isn't running
    List(list::Args),
    /// Show one task, its result or one of its files
    Show(show::Args),
    /// Show what is running, and why the rest isn't
    Status(status::Args),
    /// Sum up what happened, what it cost and what needs you
    Report(report::Args),
    /// Draw the dependencies, as text or Mermaid
    Graph(graph::Args),
    /// List the registered agents
    Agents(agents::Args),
    /// List the agents' computers on this machine
    Computers(computers::Args),
    /// Show the history of the queue or of one task
    Log(log::Args),
    /// Wait until tasks have finished
    Wait(wait::Args),
    /// Write the results of a group as one table: CSV, xlsx or JSON Lines
    Export(export::Args),
    /// Show what was spent, by day, agent, model or task
    Usage(usage::Args),
    /// Show or set what may be spent in a day and on a task
    Budget(budget::Args),
    /// Stop new work in the queue or in a group
    Pause(pause::Pause),
    /// Let paused work go on
    Resume(pause::Resume),
    /// Search the history, and see or correct what agents have learnt
    Memory(memory::Args),
    /// Answer the question of a task that waits for a person
    Answer(gate::Answer),
    /// Accept a result that waits for a person, or let a task start
    Approve(gate::Approve),
    /// Send a waiting result back, with a note
    Reject(gate::Reject),
    /// Change fields of tasks
    Edit(steer::Edit),
    /// Stop tasks, running or not, or dismiss failed ones
    Cancel(steer::Cancel),
    /// Give finished tasks one more attempt
    Retry(steer::Retry),
    /// Take tasks back from their workers, or lift an import's hold
    Release(steer::Release),
    /// Start tasks over, with no attempts or results
    Reset(steer::Reset),
    /// Delete tasks that aren't running
    Rm(steer::Remove),
    /// Queue the merge of a completed task's changes
    Merge(merge::Args),
    /// Move finished tasks to done/
    Archive(archive::Args),
    /// Remove spent work branches, checkpoints, clones and folders
    Clean(clean::Args),
    /// Claim a task by hand, and print its token
    Claim(manual::Claim),
    /// Complete a task that was claimed by hand
    Complete(manual::Complete),
    /// Fail an attempt that was claimed by hand
    Fail(manual::Fail),
    /// Validate the queue's files, or local ones
    Check(check::Args),
    /// Replay the history, and report any broken guarantee
    Verify(verify::Args),
    /// Test this machine's set-up, and say how to fix what fails
    Doctor(doctor::Args),
    /// Print the JSON Schema of a file that people write
    Schema(schema::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> Result<ExitCode> {
        let done = match self {
            Self::Play(args) => return play::run(args, context).await,
            Self::Wait(args) => return wait::run(args, context).await,
            Self::Ask(args) => return ask::run(args, context).await,
            Self::Flow(args) => return flow::run(args, context).await,
            Self::Check(args) => return check::run(args, context).await,
            Self::Verify(_) => return verify::run(context).await,
            Self::Doctor(args) => return doctor::run(args, context).await,
            Self::Hire(args) => return staff::hire(args, context).await,
            Self::Simulate(args) => return simulate::run(args, context).await,
            Self::Architect(args) => return architect::run(args, context).await,
            Self::Claim(args) => return manual::claim(args, context).await,
            Self::Send(args) => messages::send(args, context).await,
            Self::Inbox(args) => messages::inbox(args, context).await,
            Self::Emit(args) => emit::run(args, context).await,
            Self::Schedule(args) => schedule::run(args, context).await,
            Self::Dismiss(args) => staff::dismiss(args, context).await,
            Self::Init(args) => init::run(args, context).await,
            Self::Add(args) => add::run(args, context).await,
            Self::Import(args) => import::run(args, context).await,
            Self::Work(args) => work::run(args, context).await,
            Self::Serve(args) => serve::run(args, context).await,
            Self::Mcp(args) => mcp::run(args, context).await,
            Self::Schema(args) => schema::run(args, context),
            Self::Completions(args) => completions::run(args),
            Self::List(args) => list::run(args, context).await,
            Self::Export(args) => export::run(args, context).await,
            Self::Show(args) => show::run(args, context).await,
            Self::Status(args) => status::run(args, context).await,
            Self::Report(args) => report::run(args, context).await,
            Self::Clean(args) => clean::run(args, context).await,
            Self::Graph(args) => graph::run(args, context).await,
            Self::Agents(_) => agents::run(context).await,
            Self::Computers(args) => computers::run(args, context).await,
            Self::Log(args) => log::run(args, context).await,
            Self::Memory(args) => memory::run(args, context).await,
            Self::Usage(args) => usage::run(args, context).await,
            Self::Answer(args) => gate::answer(args, context).await,
            Self::Approve(args) => gate::approve(args, context).await,
            Self::Reject(args) => gate::reject(args, context).await,
            Self::Edit(args) => steer::edit(args, context).await,
            Self::Cancel(args) => steer::cancel(args, context).await,
            Self::Retry(args) => steer::retry(args, context).await,
            Self::Release(args) => steer::release(args, context).await,
            Self::Reset(args) => steer::reset(args, context).await,
            Self::Merge(args) => merge::run(args, context).await,
            Self::Archive(args) => archive::run(args, context).await,
            Self::Rm(args) => steer::remove(args, context).await,
            Self::Budget(args) => budget::run(args, context).await,
            Self::Pause(args) => pause::pause(args, context).await,
            Self::Resume(args) => pause::resume(args, context).await,
            Self::Complete(args) => manual::complete(args, context).await,
            Self::Fail(args) => manual::fail(args, context).await,
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}
