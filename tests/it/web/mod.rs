//! `gitcrew serve`: its guards, its API, its webhooks, and its page in a real browser.

mod api;
mod browser;
pub(crate) mod client;
mod guards;
mod metrics;
mod operations;
mod pages;
mod webhooks;
