//! The kinds of file that steer a queue. A snapshot holds their content, and only the names of other files.

use jiff::civil::Date;

use super::{agenda, flow, ledger, memory, path, role};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind<'a> {
    /// `agents.json`
    Registry,
    /// `gitcrew.json`
    Settings,
    /// Under `tasks/` or `done/`.
    Task,
    /// What was spent on one day.
    Ledger(Date),
    Role,
    Flow,
    /// One run of a flow.
    Run,
    /// Preferences and patterns.
    Memory(memory::Kind<'a>),
    /// Schedules, messages, reminders and notes.
    Agenda(agenda::Kind<'a>),
}

impl<'a> FileKind<'a> {
    /// `None` for any other file, such as a task's output.
    pub(crate) fn of(file: &'a str) -> Option<Self> {
        Some(match file {
            path::REGISTRY => Self::Registry,
            path::SETTINGS => Self::Settings,
            _ if path::is_task_file(file) => Self::Task,
            _ if role::is_file(file) => Self::Role,
            _ if flow::name_of(file).is_some() => Self::Flow,
            _ if flow::run::is_file(file) => Self::Run,
            _ => {
                return (ledger::day_of(file).map(Self::Ledger))
                    .or_else(|| agenda::Kind::of(file).map(Self::Agenda))
                    .or_else(|| memory::Kind::of(file).map(Self::Memory));
            }
        })
    }
}
