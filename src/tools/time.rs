//! The date and time, where in its shift the agent is, and resting.

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::kit::{Kit, ToolError, parse};
use super::specs;
use crate::attempt::Attempt;
use crate::format::agenda::hours::TICK;
use crate::format::agenda::zone;
use crate::llm::ToolSpec;
use crate::rules::features::agenda::shifts;

const LONGEST_REST_MINUTES: f64 = 24.0 * 60.0;

pub(super) struct TimeKit<'a>(pub(super) &'a Attempt);

/// Put this task aside for a while, then go on with it. Resting costs nothing, but programs that you
/// left running are stopped.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rest {
    /// From 1 to 1440.
    minutes: f64,
}

/// Get the date and time.
#[derive(JsonSchema)]
pub(super) struct GetTime {}

#[async_trait]
impl Kit for TimeKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        specs::of("time")
    }

    async fn call(&mut self, _tool: &str, _arguments: Value) -> Result<String, ToolError> {
        let (now, snapshot) = (self.0.queue.clock().calendar(), self.0.queue.snapshot());
        let utc = now.strftime("%Y-%m-%dT%H:%M:%SZ (%A, in UTC)").to_string();
        let role = snapshot.team.role(self.0.agent());
        let Some((hours, shift)) = role.and_then(|it| Some((&it.hours, it.hours.shift(now)?)))
        else {
            return Ok(utc);
        };
        let show = |time| zone::show(time, &hours.zone());
        let ticks = |time| shift.start.duration_until(time).as_secs() / TICK.as_secs();
        let tick = format!(
            "tick {} of {}, of ten minutes each",
            ticks(now),
            ticks(shift.end)
        );
        let day = shifts::day_number(&snapshot, hours.today(now));
        let state = match (hours.are_kept(), shift.start <= now) {
            (false, _) => tick,
            (true, true) => format!("day {day}, {tick}. Your shift ends at {}", show(shift.end)),
            (true, false) => format!("day {day}. You are off duty until {}", show(shift.start)),
        };
        Ok(format!("{utc}\nFor you it is {}: {state}.", show(now)))
    }
}

/// When a rest that begins now ends.
pub(super) fn rest(attempt: &Attempt, arguments: Value) -> Result<Timestamp, ToolError> {
    let Rest { minutes } = parse(arguments)?;
    if !(1.0..=LONGEST_REST_MINUTES).contains(&minutes) {
        let why = format!(
            "a rest takes from 1 to {LONGEST_REST_MINUTES} minutes; for later, set a reminder"
        );
        return Err(ToolError::Model(why));
    }
    let now = attempt.queue.clock().calendar();
    let whole = Timestamp::from_second(now.as_second()).unwrap_or(now);
    Ok(whole + SignedDuration::from_secs((minutes * 60.0) as i64))
}
