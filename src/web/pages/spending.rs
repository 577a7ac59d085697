//! What was spent, today's budgets, and the work that waits for money.

use axum::extract::Query;
use indexmap::IndexMap;
use jiff::civil::Date;
use serde::Deserialize;
use serde_json::json;

use crate::format::record::State as TaskState;
use crate::ops::Phase;
use crate::ops::view::budgets;
use crate::ops::view::usage::{Cut, Report};
use crate::web::State;
use crate::web::reply::{self, Reply};

const MOST_REASONS: usize = 5;

#[derive(Deserialize)]
pub(super) struct Period {
    since: Date,
}

pub(super) async fn page(app: State, Query(period): Query<Period>) -> Reply {
    let catalogue = app.catalogue().await?;
    let (snapshot, now) = (&catalogue.snapshot, catalogue.now());
    let cut = Cut {
        by_day: true,
        by_agent: true,
        by_model: true,
        since: Some(period.since),
        ..Cut::default()
    };
    let (usage, budgets) = (
        Report::of(snapshot, &cut, now),
        budgets::checked(snapshot, now),
    );

    let unready = catalogue
        .those(|entry| entry.state == TaskState::Pending && entry.standing != Phase::Ready);
    let (explainer, mut waiting) = (catalogue.explainer(), IndexMap::<_, (usize, _)>::new());
    tokio::task::block_in_place(|| {
        for task in catalogue.tasks(&unready, usize::MAX) {
            if let Some(why) = explainer.lack_of_money(task) {
                waiting.entry(why).or_insert((0, task)).0 += 1;
            }
        }
    });
    let reasons = waiting.iter().take(MOST_REASONS).map(|(why, (count, first))| {
        json!({"why": why, "count": count, "first": catalogue.card(first, &explainer)})
    });
    reply::json(&json!({
        "rows": usage.as_ref().ok().map(|usage| usage.to_json()["rows"].take()),
        "usage_flaw": usage.as_ref().err(),
        "budgets": budgets.as_ref().ok(),
        "budgets_flaw": budgets.as_ref().err().map(ToString::to_string),
        "task": snapshot.settings().budget,
        "waiting": waiting.values().map(|(count, _)| count).sum::<usize>(),
        "reasons": Vec::from_iter(reasons),
    }))
}
