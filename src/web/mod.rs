//! The web board: a JSON API, the page that is built on it, and incoming webhooks.

mod api;
mod assets;
mod guard;
mod markdown;
mod pages;
mod reply;
mod spool;
mod webhook;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::format::ids::Revision;
use crate::format::limits;
use crate::ops::Repos;
use crate::ops::catalogue::{self, Catalogue};
use crate::ops::merged_elsewhere::Lookout;
use crate::queue::Queue;
pub(crate) use guard::Access;

/// A remote that hangs fails only after minutes, so the page is told after this long.
const SLOW_REMOTE: Duration = Duration::from_secs(8);
/// How often a repository with unmerged work is asked whether a pull request has merged it.
const MERGES_POLL: Duration = Duration::from_secs(60);

/// The web server of one queue.
#[derive(Clone)]
pub(crate) struct WebServer(Arc<AppState>);

struct AppState {
    queue: Queue,
    repos: Repos,
    access: Access,
    news: watch::Sender<News>,
    catalogue: catalogue::Cache,
    searcher: catalogue::Searcher,
    waits: std::sync::Mutex<crate::ops::metrics::Waits>,
    deliveries: webhook::Deliveries,
}

/// The state whose changes the page's long poll waits for.
#[derive(Clone, Default, PartialEq)]
struct News {
    revision: Option<Revision>,
    /// Why the last poll of the remote failed.
    trouble: Option<String>,
}

type State = axum::extract::State<Arc<AppState>>;

impl WebServer {
    pub(crate) fn new(queue: &Queue, repos: Repos, access: Access) -> Self {
        Self(Arc::new(AppState {
            queue: queue.clone(),
            repos,
            access,
            news: watch::Sender::new(News {
                revision: queue.snapshot().revision.clone(),
                trouble: None,
            }),
            catalogue: Default::default(),
            searcher: Default::default(),
            waits: Default::default(),
            deliveries: Default::default(),
        }))
    }

    /// Answers requests, and polls the remote every `poll`. Returns only on a failure, with the reason.
    pub(crate) async fn run(&self, listener: TcpListener, poll: Duration) -> String {
        tokio::spawn(webhook::resume(self.0.queue.clone()));
        let app = || self.0.clone();
        let behind_token = api::routes()
            .nest("/ui", pages::routes())
            .route_layer(middleware::from_fn_with_state(app(), guard::check_token))
            .layer(DefaultBodyLimit::max(limits::TASK_BYTES as usize));
        // `/webhook` and `/healthz` skip the token and Host checks. A webhook is authenticated by
        // its signature, and a tunnel or a health probe may use any host name.
        let router = Router::new()
            .merge(behind_token)
            .merge(assets::routes())
            .layer(middleware::from_fn_with_state(app(), guard::check_place))
            .route("/webhook", post(webhook::receive))
            .route("/healthz", get(async || "ok\n"))
            .layer(middleware::map_response(reply::finish))
            .with_state(app());
        tokio::select! {
            served = axum::serve(listener, router).into_future() => format!("{served:?}"),
            stopped = self.0.follow(poll) => stopped.to_string(),
            never = Box::pin(self.0.notice_merges()) => match never {},
            never = Box::pin(self.0.notice_edits()) => match never {},
        }
    }

    /// Waits a limited time for acknowledged webhook deliveries to be pushed.
    pub(crate) async fn close(&self) {
        self.0.deliveries.settle().await;
    }
}

impl AppState {
    async fn catalogue(&self) -> Result<Arc<Catalogue>, crate::queue::Error> {
        self.catalogue.get(&self.queue).await
    }

    /// Keeps `news` up to date. Returns only if the queue's writer has stopped.
    async fn follow(&self, poll: Duration) -> crate::queue::Error {
        let mut seen = self.queue.snapshot();
        loop {
            if let Err(stopped) = self.queue.check_alive() {
                return stopped;
            }
            let moved = self.queue.until(Duration::MAX, |latest| {
                Ok((latest.revision != seen.revision).then_some(()))
            });
            // `until` hides an outage, but the page must say that it is out of date, so `refresh`
            // gets the error.
            let looked = match tokio::time::timeout(poll, moved).await {
                Ok(Ok(())) => Ok(()),
                _ => self.refresh().await,
            };
            seen = self.queue.snapshot();
            self.tell(News {
                revision: seen.revision.clone(),
                trouble: looked.err().map(|error| error.to_string()),
            });
        }
    }

    async fn refresh(&self) -> Result<(), crate::queue::Error> {
        let mut refreshed = std::pin::pin!(self.queue.refresh());
        if let Ok(in_time) = tokio::time::timeout(SLOW_REMOTE, &mut refreshed).await {
            return in_time.map(drop);
        }
        let mut news = self.news.borrow().clone();
        news.trouble
            .get_or_insert_with(|| "the remote isn't answering".to_owned());
        self.tell(news);
        refreshed.await.map(drop)
    }

    fn tell(&self, news: News) {
        self.news.send_if_modified(|old| {
            if let Some(trouble) = news.trouble.as_ref().filter(|_| old.trouble.is_none()) {
                tracing::warn!("{trouble}; the board shows what it last saw");
            }
            std::mem::replace(old, news.clone()) != news
        });
    }

    /// Records what plain git has made stale, or with no worker the board would show it as current.
    async fn notice_edits(&self) -> Infallible {
        let mut news = self.news.subscribe();
        loop {
            if let Err(error) = crate::ops::steer::catch_up(&self.queue).await {
                tracing::warn!(
                    "an edit with plain git has made tasks stale, which can't be recorded: {error}"
                );
            }
            // The sender lives as long as `self`.
            let _ = news.changed().await;
        }
    }

    /// Records what pull requests have merged, or that work would await a review for ever.
    async fn notice_merges(&self) -> Infallible {
        let mut lookout = Lookout::default();
        loop {
            lookout.look(&self.queue, &self.repos, |_| true).await;
            tokio::time::sleep(MERGES_POLL).await;
        }
    }
}
