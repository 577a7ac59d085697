//! A `hire` task: has the agent's own executor write a role, and asks again until the rules accept it.

use serde_json::json;

use super::own_executor;
use crate::attempt::{Attempt, Failure};
use crate::executor::correction::Rejected;
use crate::executor::router::Routes;
use crate::format::agenda::AgendaEffect;
use crate::format::checkpoint::Effect;
use crate::format::hire::Candidate;
use crate::format::prompt::render;
use crate::format::{limits, role, text};
use crate::rules::features::hiring;

const PROMPT: &str = include_str!("prompts/hire.md");

pub(crate) async fn run(routes: &Routes, attempt: &Attempt) -> Result<String, Failure> {
    hiring::check_room(&attempt.view()).map_err(|why| Failure::permanent(why.message))?;
    let wanted = ("a role", &Candidate::schema());
    let request = |rejected: &Rejected| request(attempt, rejected);
    own_executor::ask(routes, attempt, wanted, request, |json| {
        stage(attempt, json)
    })
    .await
}

/// Stages the role, to be committed together with the task's result, and returns that result.
fn stage(attempt: &Attempt, candidate: String) -> Result<String, String> {
    let Candidate {
        name, alias, role, ..
    } = Candidate::parse(&candidate)?;
    attempt.act(Effect::Do(AgendaEffect::Hire { candidate }))?;
    let file = format!("{}/{name}.yaml", role::FOLDER);
    Ok(json!({"name": name, "alias": alias, "role": role, "file": file}).to_string())
}

fn request(attempt: &Attempt, rejected: &Rejected) -> Attempt {
    let view = attempt.view();
    let team = view
        .team
        .all_roles()
        .map(|role| format!("- {}", role.introduction()));
    let values = [
        ("need", &*attempt.task().input()),
        ("team", &Vec::from_iter(team).join("\n")),
        ("problem", &rejected.problem),
        (
            "refused",
            &text::abridge(&rejected.reply, 4 * limits::ERROR_BYTES),
        ),
    ];
    attempt.put_as(own_executor::asking_for(
        attempt,
        &render(PROMPT, &values),
        &Candidate::schema(),
        &[],
    ))
}
