//! The gateway as an HTTP proxy, for the hosts in `allow_hosts` and no others.

use std::io;

use std::time::Duration;

use axum::body::Body;
use hyper::header::{HOST, HeaderMap};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::legacy::connect::{HttpConnector, proxy};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tower_service::Service;

use super::{Gateway, Refusals, refusal};

use crate::http::hosts::Reach;
use crate::http::{self, public};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Headers that describe one connection, and aren't passed on to the next.
const HOP_HEADERS: [&str; 9] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// A `CONNECT` that was granted. It carries bytes once HTTP has let go of the connection.
pub(super) struct Tunnel {
    inside: OnUpgrade,
    outside: TcpStream,
    url: Url,
}

/// Answers a request that names its host, and returns the tunnel if one is granted.
pub(super) async fn answer(
    gateway: &Gateway,
    mut request: Request<Body>,
) -> (Response<Body>, Option<Box<Tunnel>>) {
    let is_tunnel = request.method() == Method::CONNECT;
    let scheme = if is_tunnel { "https://" } else { "" };
    let Ok(url) = Url::parse(&format!("{scheme}{}", request.uri())) else {
        return (refusal(StatusCode::BAD_REQUEST, "that is no URL"), None);
    };
    let host = url.host_str().unwrap_or_default();
    let name = url
        .port()
        .map_or(host.to_owned(), |port| format!("{host}:{port}"));
    let answered = match gateway.hosts.reach(&url) {
        Err(_) => Err(io::ErrorKind::PermissionDenied.into()),
        Ok(reach) if is_tunnel => {
            let connected = tokio::time::timeout(CONNECT_TIMEOUT, connect(&url, reach)).await;
            connected
                .unwrap_or_else(|late| Err(late.into()))
                .map(|outside| {
                    let inside = hyper::upgrade::on(&mut request);
                    (
                        Response::default(),
                        Some(Box::new(Tunnel {
                            inside,
                            outside,
                            url,
                        })),
                    )
                })
        }
        Ok(reach) => fetch(request, &url, reach).await.map(|reply| (reply, None)),
    };
    answered.unwrap_or_else(|error| {
        if error.kind() != io::ErrorKind::PermissionDenied {
            let why = format!("can't reach {name}: {}", http::cause(&error));
            return (refusal(StatusCode::BAD_GATEWAY, &why), None);
        }
        gateway.refusals.add(&name);
        (
            refusal(
                StatusCode::FORBIDDEN,
                &format!("{name} is not in `allow_hosts`"),
            ),
            None,
        )
    })
}

/// Connects to a host that is listed by name through the worker's own proxy, if it has one. Any other host
/// is resolved here, so that it can't lead to a private address.
async fn connect(url: &Url, reach: Reach) -> io::Result<TcpStream> {
    let (host, port) = address(url);
    if reach == Reach::Public {
        return TcpStream::connect(&*public::addresses(host, port).await?).await;
    }
    let uri: Uri = url.as_str().parse().map_err(io::Error::other)?;
    let Some(onward) = Matcher::from_env()
        .intercept(&uri)
        .filter(|_| !http::is_loopback(host))
    else {
        return TcpStream::connect((host, port)).await;
    };
    let mut tunnel = proxy::Tunnel::new(onward.uri().clone(), HttpConnector::new());
    if let Some(login) = onward.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    tunnel
        .call(uri)
        .await
        .map(TokioIo::into_inner)
        .map_err(io::Error::other)
}

async fn fetch(request: Request<Body>, url: &Url, reach: Reach) -> io::Result<Response<Body>> {
    let client = match reach {
        Reach::Anywhere => http::client(url),
        Reach::Public => {
            let (host, port) = address(url);
            public::addresses(host, port).await?;
            public::client(url)
        }
    };
    let (head, body) = request.into_parts();
    let has_body = !hyper::body::Body::is_end_stream(&body);
    let mut headers = without_hop_headers(head.headers);
    // Another name here would reach another site on the same server.
    headers.remove(HOST);
    let mut onward = client
        .map_err(io::Error::other)?
        .request(head.method, url.clone());
    if has_body {
        onward = onward.body(reqwest::Body::wrap_stream(body.into_data_stream()));
    }
    let response = onward
        .headers(headers)
        .send()
        .await
        .map_err(io::Error::other)?;
    let (mut head, body) = Response::<reqwest::Body>::from(response).into_parts();
    head.headers = without_hop_headers(head.headers);
    Ok(Response::from_parts(head, Body::new(body)))
}

fn address(url: &Url) -> (&str, u16) {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    (host, url.port_or_known_default().unwrap_or_default())
}

pub(crate) fn without_hop_headers(mut headers: HeaderMap) -> HeaderMap {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
    headers
}

/// Joins a connection to a port in the sandbox with the same service on this machine's loopback.
pub(crate) async fn forward_port(mut inside: TcpStream, host: String, port: u16) {
    if let Ok(mut outside) = TcpStream::connect((host.trim_matches(['[', ']']), port)).await {
        let _ = tokio::io::copy_bidirectional(&mut inside, &mut outside).await;
    }
}

impl Tunnel {
    pub(super) async fn carry(mut self, refusals: &Refusals) -> io::Result<()> {
        let mut inside = TokioIo::new(self.inside.await.map_err(io::Error::other)?);
        // Registries share their addresses with other sites, which are told apart by the name in the TLS
        // greeting. So on the port of HTTPS, that must be the name that was allowed.
        if let (Some(domain), None) = (self.url.domain(), self.url.port()) {
            let (name, greeting) = greeting(&mut inside).await?;
            if name.as_deref() != Some(domain.trim_end_matches('.')) {
                refusals.add(&name.unwrap_or(format!("a connection to {domain} that isn't HTTPS")));
                return Ok(());
            }
            self.outside.write_all(&greeting).await?;
        }
        tokio::io::copy_bidirectional(&mut inside, &mut self.outside)
            .await
            .map(drop)
    }
}

/// Reads a TLS client's first message. Returns the server's name in it, if any, and the bytes that were read.
pub(super) async fn greeting(
    client: &mut (impl AsyncReadExt + Unpin),
) -> io::Result<(Option<String>, Vec<u8>)> {
    let (mut acceptor, mut bytes, mut parsed) =
        (rustls::server::Acceptor::default(), Vec::new(), 0);
    loop {
        if parsed == bytes.len() && client.read_buf(&mut bytes).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        parsed += acceptor.read_tls(&mut &bytes[parsed..])?;
        match acceptor.accept() {
            Ok(None) => {}
            Ok(Some(accepted)) => {
                let name = accepted.client_hello().server_name().map(str::to_owned);
                return Ok((name, bytes));
            }
            Err(_) => return Ok((None, bytes)),
        }
    }
}
