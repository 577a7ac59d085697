//! A `hire`: has the agent's own executor write a role, until the rules take it.

use serde_json::json;

use super::model::check::Check;
use super::router::Routes;
use super::{Failure, planner};
use crate::attempt::Attempt;
use crate::model::agenda::Deed;
use crate::model::checkpoint::Act;
use crate::model::hire::Candidate;
use crate::model::transcript::{Entry, Kind};
use crate::model::{limits, role, text};
use crate::rules::hiring;

const PROMPT: &str = include_str!("prompts/hire.md");
const MOST_DRAFTS: u32 = 3;

pub(super) async fn run(routes: &Routes, attempt: &Attempt) -> Result<String, Failure> {
    hiring::check_room(&attempt.view()).map_err(|why| Failure::permanent(why.message))?;
    let fits = Check::schema(&Candidate::schema()).map_err(Failure::permanent)?;
    let (mut problem, mut reply) = (String::new(), String::new());
    for _ in 0..MOST_DRAFTS {
        reply = routes.perform(&request(attempt, &problem, &reply)).await?;
        match fits.accept(&reply).and_then(|json| stage(attempt, json)) {
            Ok(profile) => return Ok(profile),
            Err(why) => problem = why,
        }
        attempt.note(Entry::new(
            Kind::Note,
            format!("the role was sent back: {problem}"),
        ));
        planner::restart(attempt, None).await?;
    }
    Err(Failure::new(format!(
        "asked {MOST_DRAFTS} times for a role, and {problem}"
    )))
}

/// The role lands with the result, which this returns.
fn stage(attempt: &Attempt, candidate: String) -> Result<String, String> {
    let Candidate {
        name, alias, role, ..
    } = Candidate::parse(&candidate)?;
    attempt.act(Act::Do(Deed::Hire { candidate }))?;
    let file = format!("{}/{name}.yaml", role::FOLDER);
    Ok(json!({"name": name, "alias": alias, "role": role, "file": file}).to_string())
}

fn request(attempt: &Attempt, problem: &str, refused: &str) -> Attempt {
    let view = attempt.view();
    let team = view
        .team
        .all_roles()
        .map(|role| format!("- {}", role.introduction()));
    let values = [
        ("need", &*attempt.task().input()),
        ("team", &Vec::from_iter(team).join("\n")),
        ("problem", problem),
        ("refused", &text::abridge(refused, 4 * limits::ERROR_BYTES)),
    ];
    attempt.put_as(planner::asking_for(
        attempt,
        &text::fill(PROMPT, &values),
        &Candidate::schema(),
        &[],
    ))
}
