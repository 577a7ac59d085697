//! The page's files, which are compiled into the binary and hold nothing of the queue.

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::routing::get;

use super::AppState;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("assets/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "app.js",
    "base.css",
    "compose.js",
    "dialog.css",
    "dialog.js",
    "dom.js",
    "drafts.js",
    "edit.js",
    "format.js",
    "frame.css",
    "icon.svg",
    "icons.js",
    "index.html",
    "later.js",
    "layout.js",
    "once.js",
    "parts.js",
    "picker.js",
    "settle.js",
    "steer.js",
    "text.js",
    "theme.js",
    "verdict.js",
    "views/agents.js",
    "views/batches.css",
    "views/batches.js",
    "views/board.css",
    "views/board.js",
    "views/budgets.js",
    "views/chat.js",
    "views/diff.css",
    "views/diff.js",
    "views/files.js",
    "views/flows.js",
    "views/graph.js",
    "views/matter.js",
    "views/needs.js",
    "views/report.js",
    "views/rows.js",
    "views/search.js",
    "views/spending.css",
    "views/spending.js",
    "views/task.css",
    "views/task.js",
    "views/team.css",
    "views/upload.js",
    "wording.js",
];

pub(super) fn routes() -> Router<Arc<AppState>> {
    FILES
        .iter()
        .fold(Router::new(), |router, &(name, content)| {
            let kind = match name.rsplit('.').next() {
                Some("html") => "text/html; charset=utf-8",
                Some("css") => "text/css; charset=utf-8",
                Some("svg") => "image/svg+xml",
                _ => "text/javascript; charset=utf-8",
            };
            let path = if name == "index.html" {
                "/".to_owned()
            } else {
                format!("/assets/{name}")
            };
            router.route(
                &path,
                get(async move || ([(header::CONTENT_TYPE, kind)], content)),
            )
        })
}
