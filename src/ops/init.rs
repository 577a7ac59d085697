//! Starts a queue. It only creates, so doing it again changes nothing.

use std::sync::Arc;

use super::submit;
use crate::format::task::Task;
use crate::format::task_file::TaskFile;
use crate::queue::{self, Error, Location, Queue};
use crate::rules::Operation;
use crate::rules::features::roles::Template;

pub(crate) struct Started {
    pub(crate) queue: Queue,
    /// The game's tasks that were added, without those that the queue already had.
    pub(crate) tasks: Vec<Arc<Task>>,
    /// The names of the roles that were added, without those that the queue already had.
    pub(crate) roles: Vec<String>,
}

pub(crate) async fn init(
    location: &Location,
    game: TaskFile,
    team: Option<Template>,
) -> Result<Started, Error> {
    let (queue, outcome) = queue::init::init(location, game).await?;
    let before = queue.snapshot();
    if let Some(template) = team {
        submit(&queue, |by| Operation::AddRoles { template, by }).await?;
    }
    let after = queue.snapshot();
    let new = after
        .team
        .names()
        .filter(|name| before.team.name(name).is_none());
    Ok(Started {
        roles: new.map(str::to_owned).collect(),
        tasks: outcome.tasks,
        queue,
    })
}
