//! What may run, and who must agree: budgets, gates, conditions, and what a worker or a model is allowed.

pub(crate) mod budget;
pub(crate) mod conditions;
pub(crate) mod configure;
pub(crate) mod gate;
pub(crate) mod grant;
pub(in crate::rules) mod merge_turns;
pub(crate) mod places;
pub(crate) mod reach;
pub(crate) mod review;
pub(crate) mod route;
pub(in crate::rules) mod skipping;
pub(crate) mod upgrade;
