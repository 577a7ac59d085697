//! A git host over HTTP that can demand a token, throttle, go down, and lose a reply.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::support::World;
use crate::support::git_backend::serve_git;
use crate::support::http::{Request, Response, Server};

/// The password of the user `crew`, and the `Authorization` header for that user and password.
pub(super) const PASSWORD: &str = "open-sesame-4711";
const AUTHORIZATION: &str = "Basic Y3JldzpvcGVuLXNlc2FtZS00NzEx";

pub(super) struct Host {
    server: Server,
    mood: Arc<Mutex<Mood>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Mood {
    pub(super) is_down: bool,
    pub(super) demands_token: bool,
    /// Answers every push with 429.
    pub(super) throttles: bool,
    /// Accepts every push, but then answers like a gateway that got no reply from the server.
    pub(super) loses_replies: bool,
}

impl Host {
    pub(super) fn start(world: &World) -> Self {
        let mood = Arc::<Mutex<Mood>>::default();
        let (shared, root) = (mood.clone(), world.path(""));
        let server = Server::start(move |request: &Request| {
            let mood = *shared.lock().unwrap();
            let is_push = request.method == "POST" && request.target.ends_with("receive-pack");
            let error = |status| Response::new(status, "Content-Type: text/plain", "");
            if mood.is_down {
                error(503)
            } else if mood.demands_token && request.header("authorization") != Some(AUTHORIZATION) {
                Response::new(401, "WWW-Authenticate: Basic realm=\"hub\"", "")
            } else if is_push && mood.throttles {
                error(429)
            } else if is_push && mood.loses_replies {
                serve_git(&root, request);
                error(502)
            } else {
                serve_git(&root, request)
            }
        });
        Self { server, mood }
    }

    pub(super) fn url(&self) -> String {
        self.server.url("/hub.git")
    }

    pub(super) fn url_with(&self, password: &str) -> String {
        self.url().replace("//", &format!("//crew:{password}@"))
    }

    pub(super) fn pushes(&self) -> usize {
        let is_push = |request: &&Request| {
            request.method == "POST" && request.target.ends_with("receive-pack")
        };
        self.server.requests().iter().filter(is_push).count()
    }

    pub(super) fn mood(&self) -> MutexGuard<'_, Mood> {
        self.mood.lock().unwrap()
    }
}
