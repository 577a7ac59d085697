//! The executor of a simulated worker: it takes turns, spends, delegates and sometimes fails.

use std::sync::Arc;

use tokio::time::sleep;

use super::Process;
use crate::attempt::{Attempt, Executor, Failure};
use crate::fault_sim::{LEASE, POISON, checks, code, flows};
use crate::format::agenda::AgendaEffect;
use crate::format::checkpoint::Effect;
use crate::format::ids::Token;
use crate::rules::lifecycle::suspension;

impl Executor for Arc<Process> {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let (world, task) = (&self.machine.world, attempt.task());
        let token = &task.claim.as_ref().unwrap().token;
        world.state().checker.started(token, world.now());
        self.step().await;
        let state = attempt.resumed();
        world.state().checker.resumed(token, state.as_deref());
        // The claim that started this chain of checkpoints, and how many turns are done.
        let (line, done): (Token, u64) = state.map_or((token.clone(), 0), |state| {
            serde_json::from_slice(&state).unwrap()
        });
        let turns = task
            .field("turns")
            .and_then(|turns| turns.as_u64())
            .unwrap_or(1);
        // Some executors never check for cancellation.
        let (takes, is_deaf) = (world.span(LEASE * 3 / 2), world.below(2) == 0);
        for turn in done + 1..=turns {
            attempt.afford().await?;
            tokio::select! {
                biased;
                () = sleep(takes / turns as u32) => {}
                () = attempt.cancelled(), if !is_deaf => return Err(Failure::new("stopped")),
            }
            if task.field("kills_its_worker").is_some() && !self.alive.is_cancelled() {
                self.machine.crash();
            }
            self.step().await;
            if !task.is_merge_or_hook() {
                world.state().checker.spend(token);
                attempt.report_cost(1, 0, 0.001);
            }
            if turn == 2 && task.field("delegates").is_some() {
                let task =
                    serde_json::json!({"type": "job", "input": format!("part-{line}")}).to_string();
                let _ = attempt.act(Effect::Create { task });
            }
            if let Some(to) = task.text("talks_to").filter(|_| turn == 2) {
                // Copies of a task's file go on from one checkpoint, and each sends its own message.
                let (text, priority) = (format!("word-{}-{line}", task.id), "normal".to_owned());
                let _ = attempt.act(Effect::Do(AgendaEffect::Send { to, text, priority }));
            }
            if turn < turns {
                let mut state = serde_json::to_vec(&(&line, turn))?;
                // A large checkpoint may have to wait for a renewal.
                state.resize(state.len() + usize::from(is_deaf) * 10_000, b' ');
                attempt.checkpoint(state)?;
                if turn == 2
                    && task
                        .field("delegates")
                        .is_some_and(|how| how == "and waits")
                {
                    let subtasks = suspension::awaitable(&attempt.view(), task);
                    let ids: Vec<_> = subtasks.iter().map(|task| task.id.clone()).collect();
                    if !ids.is_empty() {
                        return Err(Failure::suspension(attempt, ids));
                    }
                }
            }
        }
        if world.chance(|weather| weather.failures) {
            match world.below(6) {
                0 => return Err(Failure::not_now("no balance")),
                1 => return Ok(format!("{} {token} {POISON}", task.input())),
                _ => return Err(Failure::new("bad luck")),
            }
        }
        if task.is_review() {
            return Ok(checks::verdict(world, attempt));
        }
        code::deliver(world, attempt)?;
        let result =
            flows::list(world, task, token).unwrap_or_else(|| format!("{} {token}", task.input()));
        for output in &task.outputs {
            attempt.write(output.as_str(), result.clone())?;
        }
        if task.field("spawns").is_some() {
            attempt.add_task(serde_json::json!({"id": format!("child-{token}"), "type": "job", "input": "child"}))?;
        }
        Ok(result)
    }
}
