//! Choosing tasks and claiming them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::quarantine::{self, Load};
use super::readiness::{self, Claimant, Obstacle};
use super::{plain_git, steer};
use crate::format::commit::CommitAction;
use crate::format::condition::Failure;
use crate::format::fields;
use crate::format::ids::{Instance, Token};
use crate::format::record::{Claim, State};
use crate::format::settings::FORMAT_VERSION;
use crate::format::task::Task;
use crate::format::text;
use crate::rules::draft::Draft;
use crate::rules::features::agenda::shifts;
use crate::rules::features::plans;
use crate::rules::policy::budget::{self, Metering, Shortfall, charges};
use crate::rules::policy::route::{Access, Health};
use crate::rules::policy::{conditions, gate, merge_turns, places};
use crate::rules::snapshot::{Lane, Rank, Snapshot};
use crate::rules::{Cause, Refusal};

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) claimant: Claimant,
    pub(crate) instance: Instance,
    /// A claim with no lease never expires.
    pub(crate) lease: Option<Duration>,
    pub(crate) wanted: Wanted,
}

#[derive(Clone, Debug)]
pub(crate) enum Wanted {
    /// Up to `count` of the best ready tasks, and `ahead` more that will wait for a slot, leaving
    /// out the files in `except`.
    Next {
        count: usize,
        ahead: usize,
        except: BTreeSet<String>,
    },
    /// One task, by id or file.
    Named(String),
}

pub(in crate::rules) fn claim(draft: &mut Draft<'_>, request: &Request) -> Result<(), Refusal> {
    match &request.wanted {
        Wanted::Next {
            count,
            ahead,
            except,
        } => {
            let load = quarantine::load(&draft.snapshot, &request.instance);
            let mut tasks = best(
                &draft.snapshot,
                &request.claimant,
                load,
                draft.now,
                count + ahead,
                except,
            );
            let is_suspect =
                |task: &&Arc<Task>| runs_alone(&draft.snapshot, &request.claimant, task);
            if let Some(suspect) = tasks.iter().find(is_suspect).cloned() {
                tasks = Vec::from_iter((load == Load::Nothing).then_some(suspect));
            }
            // A takeover costs every claim an attempt, so a task on its last attempt isn't claimed ahead: it
            // could fail without having started. Nor is a task that would keep a scarce place
            // from another worker while it waited for a slot.
            let can_wait = |task: &&Arc<Task>| {
                task.spent_attempts() < draft.snapshot.max_retries(task)
                    && places::may_wait(&draft.snapshot, task)
            };
            tasks.truncate(count + tasks.iter().skip(*count).take_while(can_wait).count());
            // A task that can't be rewritten must not keep the others from starting.
            let (at_once, ahead) = tasks.split_at(tasks.len().min(*count));
            draft.each(at_once, |draft, task| take(draft, request, task));
            draft.each(ahead, |draft, task| {
                if !places::may_wait(&draft.snapshot, task) {
                    return Ok(());
                }
                take(draft, request, task)?;
                let is_modest = budget::is_modest(
                    &draft.snapshot,
                    &request.instance,
                    &request.claimant.agent,
                    draft.now,
                );
                is_modest.then_some(()).ok_or_else(|| {
                    Refusal::new("it would hold too much of the day's budget".to_owned())
                })
            });
            Ok(())
        }
        Wanted::Named(name) => {
            let task = draft.snapshot.find(name)?;
            let agent = &request.claimant.agent;
            let duty = shifts::duty(&draft.snapshot, agent, draft.now);
            let (why, will_pass) = if task.state != State::Pending {
                let lease = task.claim.as_ref().and_then(|claim| claim.lease());
                let takeover = lease.map_or_else(String::new, |lease| {
                    format!(
                        "; if its holder stays silent, the same claim takes it over in {}",
                        text::span(lease)
                    )
                });
                (
                    format!("it is {}{takeover}", task.state),
                    !task.state.is_finished(),
                )
            } else if let Some(obstacle) = readiness::obstacle(&draft.snapshot, &task, draft.now) {
                (
                    obstacle.to_string(),
                    !matches!(
                        obstacle,
                        Obstacle::Held(_) | Obstacle::Skip(_) | Obstacle::Gathered
                    ),
                )
            } else if !duty.allows(&task) {
                (
                    format!("{agent} is {}", duty.describe(&draft.snapshot, agent)),
                    true,
                )
            } else if task.needs_worker() {
                (
                    "only a worker can enforce its `check` or `code`".to_owned(),
                    false,
                )
            } else if let Err(shortfall) =
                request.claimant.charge(&draft.snapshot, &task, draft.now)
            {
                (
                    shortfall.to_string(),
                    !matches!(shortfall, Shortfall::Spent(_)),
                )
            } else if !request.claimant.serves(&Lane::of(&task)) {
                (
                    format!("it is for another agent or needs a capability that {agent} lacks"),
                    false,
                )
            } else {
                return take(draft, request, &task);
            };
            let refusal = Refusal::new(format!("{} can't be claimed: {why}", task.id));
            Err(refusal.because(if will_pass {
                Cause::NotReady
            } else {
                Cause::Rule
            }))
        }
    }
}

/// A person or an outside agent runs no task inside a worker, so nothing needs keeping apart.
fn runs_alone(snapshot: &Snapshot, claimant: &Claimant, task: &Task) -> bool {
    !claimant.grant.is_by_hand && quarantine::is_suspect(snapshot, task)
}

fn best(
    snapshot: &Snapshot,
    claimant: &Claimant,
    load: Load,
    now: Timestamp,
    count: usize,
    except: &BTreeSet<String>,
) -> Vec<Arc<Task>> {
    if snapshot.settings().hold.is_some() || load == Load::Suspect {
        return Vec::new();
    }
    let is_ready = |task: &&Arc<Task>| {
        let is_affordable = || match claimant.payer(snapshot, task).metering {
            Metering::Free => claimant.charge(snapshot, task, now).is_ok(),
            _ => budget::task_allows(snapshot, task).is_ok(),
        };
        let is_passed_over = load == Load::Tasks
            && runs_alone(snapshot, claimant, task)
            && !quarantine::is_overdue(task, now);
        !except.contains(&task.file)
            && !is_passed_over
            && (claimant.health.parts.is_empty() || claimant.route(snapshot, task).is_ok())
            && readiness::obstacle(snapshot, task, now).is_none()
            && is_affordable()
    };
    // A paid lane stops at the first task that the day's budget can't cover. So cheap tasks don't
    // starve an expensive one, and no lane is scanned once the budget is spent.
    let is_covered = |task: &&Arc<Task>| claimant.charge(snapshot, task, now).is_ok();
    let lanes = snapshot.lanes().filter(|(lane, _)| {
        claimant.serves(lane)
            && !snapshot.settings().is_paused(lane.group.as_deref())
            && !claimant.is_paused_for(snapshot, lane)
    });
    let deferred = &claimant.health.deferred;
    // A lane is in order of priority, so an off-duty agent's scan also stops at the first task it can't take.
    let duty = shifts::duty(snapshot, &claimant.agent, now);
    let mut tasks: Vec<_> = lanes
        .flat_map(|(lane, tasks)| {
            let room = places::room(snapshot, lane);
            let most = count.min(room.unwrap_or(count));
            let most = most + if most > 0 { deferred.len() } else { 0 };
            let tasks = tasks.take_while(|task| duty.allows(task));
            tasks.filter(is_ready).take_while(is_covered).take(most)
        })
        .cloned()
        .collect();
    tasks.sort_by_cached_key(|task| (deferred.get(&task.file), Rank::of(task)));
    places::share_out(snapshot, &mut tasks);
    tasks.truncate(count);
    tasks
}

/// The claimant's health, with each trial taken that the instance has claimed a task for.
fn health<'a>(snapshot: &Snapshot, request: &'a Request) -> Cow<'a, Health> {
    let Claimant { health, grant, .. } = &request.claimant;
    let mut left = Cow::Borrowed(health);
    if health
        .parts
        .values()
        .any(|access| matches!(access, Access::Trial(_)))
    {
        let is_own = |task: &&Arc<Task>| {
            task.claim
                .as_ref()
                .is_some_and(|it| it.instance == request.instance)
        };
        for task in snapshot.assigned().filter(is_own) {
            left.to_mut().occupy(&grant.claimed_route(snapshot, task));
        }
    }
    left
}

fn take(draft: &mut Draft<'_>, request: &Request, task: &Task) -> Result<(), Refusal> {
    let Claimant { agent, grant, .. } = &request.claimant;
    let health = health(&draft.snapshot, request);
    let route = grant.route(&draft.snapshot, agent, task, &health);
    let route = route.map_err(|_| Refusal::new("its executor is paused".to_owned()))?;
    let in_run = places::held_back(&draft.snapshot, task);
    // An earlier claim in this commit may have taken the last place, or the turn.
    let turn = || {
        merge_turns::waits_for(&draft.snapshot, task, draft.now)
            .map(|id| Obstacle::MergeTurn(id).to_string())
    };
    if let Some(why) = in_run
        .or_else(|| places::at_limit(&draft.snapshot, task))
        .or_else(turn)
    {
        return Err(
            Refusal::new(format!("{} can't be claimed: {why}", task.id)).because(Cause::NotReady)
        );
    }
    let claimant = match health {
        Cow::Borrowed(_) => &request.claimant,
        Cow::Owned(health) => &Claimant {
            health,
            ..request.claimant.clone()
        },
    };
    let charge = claimant.charge(&draft.snapshot, task, draft.now);
    let charge = charge.map_err(|shortfall| Refusal::new(shortfall.to_string()))?;
    let alone = runs_alone(&draft.snapshot, &request.claimant, task);
    let task = shifts::begin(draft, task, agent);
    let mut claim = Claim {
        alone,
        model: route.service.map(|it| it.tariff.model.clone()),
        fallback: route.fallback.map(str::to_owned),
        ..new_claim(draft, agent, &request.instance)
    };
    if let Some(lease) = request.lease {
        claim.set_lease(lease);
    }
    let task = assign(draft, &task, &claim)?;
    draft.record(CommitAction::Claimed, Some(&task), agent, None);
    charge.map_or(Ok(()), |opening| {
        charges::open(draft, &task, &claim, opening)
    })
}

/// A claim that never expires.
pub(in crate::rules) fn new_claim(
    draft: &mut Draft<'_>,
    agent: &str,
    instance: &Instance,
) -> Claim {
    Claim {
        token: Token(draft.random.id()),
        instance: instance.clone(),
        lease_seconds: None,
        agent: Some(agent.to_owned()),
        started_at: Some(fields::stamp(draft.now)),
        format_version: Some(FORMAT_VERSION),
        alone: false,
        model: None,
        fallback: None,
    }
}

/// Writes a new claim into the task's file.
pub(in crate::rules) fn assign(
    draft: &mut Draft<'_>,
    task: &Task,
    claim: &Claim,
) -> Result<Arc<Task>, Refusal> {
    let mut document = task.document.clone();
    gate::notice_rejection(draft, task, &mut document);
    plans::keep_answer(task, &mut document);
    if !task.after_failure.is_empty() {
        document.set(Failure::KEY, &conditions::failures(&draft.snapshot, task));
    }
    plain_git::note_group_sizes(draft, task, &mut document)?;
    steer::clear_result(&mut document);
    document.set("assigned_to", &claim.agent);
    document.set("claim", claim);
    document.set("spec", &task.spec);
    draft.rewrite(task, document, State::Assigned)
}
