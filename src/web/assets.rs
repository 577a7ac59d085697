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
    "index.html",
    "icon.svg",
    "base.css",
    "frame.css",
    "views/board.css",
    "views/spending.css",
    "views/task.css",
    "views/team.css",
    "app.js",
    "api.js",
    "dom.js",
    "format.js",
    "icons.js",
    "layout.js",
    "parts.js",
    "compose.js",
    "steer.js",
    "theme.js",
    "views/agents.js",
    "views/board.js",
    "views/chat.js",
    "views/graph.js",
    "views/needs.js",
    "views/search.js",
    "views/spending.js",
    "views/task.js",
    "views/files.js",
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
