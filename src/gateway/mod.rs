//! A sandbox's only way out: a server in the worker that takes its calls to a model, and passes other
//! traffic on to the hosts that the operator lists.

mod carried;
mod proxy;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};

use crate::format::sync::lock;
use crate::format::text;
use crate::http::hosts::Hosts;
pub(crate) use carried::Carried;
pub(crate) use proxy::{forward_port, without_hop_headers};

/// The headers in which model APIs take a key.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// How many refused hosts are remembered until someone takes them.
const MOST_REFUSALS: usize = 20;

/// Serves one sandbox. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Gateway {
    pub(crate) api: Option<Api>,
    pub(crate) hosts: Arc<Hosts>,
    pub(crate) refusals: Refusals,
    /// Where the program was told to call its model. One that ignores `NO_PROXY` asks the proxy for this.
    pub(crate) address: Option<SocketAddr>,
}

/// The model's side of a gateway. Its token is worth nothing once the receiver of its calls is dropped.
#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) token: String,
    calls: mpsc::UnboundedSender<Call>,
}

pub(crate) type Calls = mpsc::UnboundedReceiver<Call>;

/// A request that came with the token. Dropping it closes the caller's connection.
pub(crate) struct Call {
    /// Without any of the [`KEY_HEADERS`]. Its body hasn't been read.
    pub(crate) request: Request<Body>,
    /// The headers that held the token.
    pub(crate) key_headers: Vec<HeaderName>,
    pub(crate) reply: oneshot::Sender<Response<Body>>,
}

/// The hosts that a sandbox was refused.
#[derive(Clone, Default)]
pub(crate) struct Refusals(Arc<Mutex<BTreeSet<String>>>);

enum Tunnel {
    ToGateway(hyper::upgrade::OnUpgrade),
    ToHost(Box<proxy::Tunnel>),
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Api {
    pub(crate) fn new() -> (Self, Calls) {
        let (calls, received) = mpsc::unbounded_channel();
        let token = format!("gitcrew-{}", uuid::Uuid::new_v4().simple());
        (Self { token, calls }, received)
    }

    async fn call(&self, mut request: Request<Body>) -> Option<Response<Body>> {
        let mut key_headers = Vec::new();
        for name in KEY_HEADERS {
            let value = request.headers_mut().remove(name);
            let value = value.as_ref().and_then(|value| value.to_str().ok());
            if value.is_some_and(|it| it.strip_prefix("Bearer ").unwrap_or(it) == self.token) {
                key_headers.push(HeaderName::from_static(name));
            }
        }
        if key_headers.is_empty() {
            let why = "send the key that the sandbox was given";
            return Some(refusal(StatusCode::UNAUTHORIZED, why));
        }
        let (reply, replied) = oneshot::channel();
        let call = Call {
            request,
            key_headers,
            reply,
        };
        self.calls.send(call).ok()?;
        replied.await.ok()
    }
}

impl Gateway {
    /// Answers the requests on one connection. Dropping the future closes the connection, and any tunnel.
    pub(crate) async fn serve(
        mut self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) {
        let mut tunnel = self.answer(Box::new(stream)).await;
        if let Some(Tunnel::ToGateway(inside)) = tunnel {
            let Ok(inside) = inside.await else { return };
            // So that tunnels can't be nested.
            self.address = None;
            tunnel = self.answer(Box::new(TokioIo::new(inside))).await;
        }
        if let Some(Tunnel::ToHost(tunnel)) = tunnel {
            let _ = tunnel.carry(&self.refusals).await;
        }
    }

    /// Speaks HTTP until the connection ends, or becomes a tunnel.
    async fn answer(&self, stream: Box<dyn Stream>) -> Option<Tunnel> {
        let tunnel = Mutex::new(None);
        let answer = async |request: Request<Incoming>| {
            let mut request = request.map(Body::new);
            let named = request
                .uri()
                .authority()
                .map(|named| named.as_str().parse().ok());
            let is_elsewhere = named.is_some_and(|named| named.is_none() || named != self.address);
            let reply = match &self.api {
                _ if is_elsewhere => {
                    let (reply, granted) = proxy::answer(self, request).await;
                    *lock(&tunnel) = granted.map(Tunnel::ToHost);
                    Some(reply)
                }
                Some(_) if request.method() == Method::CONNECT => {
                    *lock(&tunnel) = Some(Tunnel::ToGateway(hyper::upgrade::on(&mut request)));
                    Some(Response::default())
                }
                Some(api) => api.call(request).await,
                None => Some(refusal(StatusCode::NOT_FOUND, "this is only a proxy")),
            };
            reply.ok_or("the call was dropped")
        };
        let connection =
            http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer));
        // A caller that hangs up, or doesn't speak HTTP, has harmed only itself.
        let _ = connection.with_upgrades().await;
        lock(&tunnel).take()
    }
}

impl Call {
    /// Reads a request's body as JSON, or says why it can't be.
    pub(crate) async fn json(body: Body, most_bytes: usize) -> Result<Value, String> {
        let bytes = axum::body::to_bytes(body, most_bytes).await;
        let bytes: Bytes =
            bytes.map_err(|_| format!("a request may have {} KiB", most_bytes >> 10))?;
        serde_json::from_slice(&bytes)
            .map_err(|error| format!("a request must be uncompressed JSON: {error}"))
    }
}

impl Refusals {
    fn add(&self, host: &str) {
        let refused = &mut lock(&self.0);
        if refused.len() < MOST_REFUSALS {
            refused.insert(text::one_line(text::head(host, 260)));
        }
    }

    /// The hosts that were refused since the last call.
    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut *lock(&self.0)).into_iter().collect()
    }

    /// [`Self::take`], as a sentence that says how to allow the hosts.
    pub(crate) fn take_notice(&self) -> Option<String> {
        Self::notice(&self.take())
    }

    pub(crate) fn notice(hosts: &[String]) -> Option<String> {
        (!hosts.is_empty()).then(|| {
            format!(
                "the sandbox was refused {}, which `allow_hosts` under [computer] in worker.toml doesn't list",
                hosts.join(", ")
            )
        })
    }
}

pub(crate) fn json_reply(status: StatusCode, body: &Value) -> Response<Body> {
    let mut response = Response::new(Body::from(body.to_string()));
    *response.status_mut() = status;
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(CONTENT_TYPE, json);
    response
}

/// An error in a form that the clients of every model API can show.
pub(crate) fn refusal(status: StatusCode, why: &str) -> Response<Body> {
    let message = format!("gitcrew's gateway: {why}");
    let error = json!({"type": "gateway_error", "code": status.as_u16(), "message": message});
    json_reply(status, &json!({"type": "error", "error": error}))
}
