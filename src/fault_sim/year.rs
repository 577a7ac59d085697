//! Runs a schedule through both daylight saving changes, on five workers whose clocks disagree.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::civil::{Weekday, date};
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use super::machine::{EPOCH, Machine};
use super::{Mutation, Weather, World, people};

/// 02:30 in Berlin on three days a week, worked out without the time zone database.
fn due_times() -> Vec<Timestamp> {
    let (spring, autumn) = (date(2027, 3, 28), date(2027, 10, 31));
    let days = std::iter::successors(Some(date(2027, 3, 21)), |day| day.tomorrow().ok());
    let worked = [Weekday::Sunday, Weekday::Tuesday, Weekday::Thursday];
    let days = days.filter(|day| worked.contains(&day.weekday()));
    let times = days.take(100).map(|day| match day {
        // 02:30 doesn't exist, and the run comes as the clocks jump.
        _ if day == spring => format!("{day}T01:00Z"),
        // In autumn it exists twice, and the first counts.
        _ if day > spring && day <= autumn => format!("{day}T00:30Z"),
        _ => format!("{day}T01:30Z"),
    });
    times.map(|time| time.parse().unwrap()).collect()
}

async fn at(world: &Arc<World>, time: Timestamp) {
    let leap = time.as_second() - EPOCH - world.now().as_secs() as i64;
    world.leap.store(leap, Ordering::Relaxed);
    sleep(Duration::from_secs(45)).await;
}

/// The fourth due time is on the day when the clocks go forward.
#[tokio::test(start_paused = true)]
async fn five_workers_with_clocks_minutes_apart_fire_each_of_6_due_times_once() {
    fire_each_once(&due_times()[..6]).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "full size"]
async fn five_workers_with_clocks_minutes_apart_fire_each_of_100_due_times_once() {
    fire_each_once(&due_times()).await;
}

async fn fire_each_once(due: &[Timestamp]) {
    let weather = Weather {
        lost_replies: 0.2,
        late_pushes: 0.1,
        ..Weather::default()
    };
    let world = World::new(fastrand::Rng::with_seed(1), weather, Mutation::None);
    let schedule = "cron: 30 2 * * sun,tue,thu\ntimezone: Europe/Berlin\nstart: 2027-03-21T00:00Z\ntask: {type: job, input: '{{ id }}'}";
    let file = (people::SCHEDULE.to_owned(), Some(schedule.to_owned()));
    people::push(&world, vec![file]);
    // Two clocks agree, so that their workers race.
    for (number, minutes) in [-7, -2, 0, 4, 4].into_iter().enumerate() {
        Machine::boot_skewed(&world, number, minutes * 60, false);
    }
    for time in due {
        // First only the fast clocks reach the due time, then all do. An hour later, in
        // autumn, it comes again.
        for minutes in [-4, 8, 68] {
            at(&world, *time + SignedDuration::from_mins(minutes)).await;
        }
    }
    let state = world.state();
    let tally = state.checker.conclude().unwrap();
    assert_eq!(state.checker.diary.runs, due);
    assert_eq!(
        (tally.scheduled_runs, tally.results),
        (due.len(), due.len())
    );
}
