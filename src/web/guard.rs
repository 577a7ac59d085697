//! Access control: the token, and the Host and Origin checks that keep other sites' pages out.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use sha2::{Digest, Sha256};

use super::State;
use super::reply::{Refused, Reply};
use crate::format::text;

/// The operator's settings.
pub(crate) struct Access {
    pub(crate) token: String,
    pub(crate) webhook_secret: Option<String>,
    /// Names besides `localhost` under which the board is reached, in lower case and with no port.
    pub(crate) hosts: Vec<String>,
    /// Whether the server listens on more than loopback.
    pub(crate) is_exposed: bool,
}

impl Access {
    /// Whether the board answers to this Host. Against DNS rebinding, a name must be `localhost` or listed.
    /// An IP address can't be rebound, so it only needs to be loopback, unless the server is exposed.
    fn is_ours(&self, host: &str) -> bool {
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) if address.is_loopback() || self.is_exposed => true,
            _ => host.eq_ignore_ascii_case("localhost") || self.is_listed(host),
        }
    }

    fn is_listed(&self, host: &str) -> bool {
        self.hosts.contains(&host.to_lowercase())
    }
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let value = headers.get(name)?.to_str().ok()?.trim();
    (!value.is_empty()).then_some(value)
}

pub(super) async fn check_place(app: State, request: Request, next: Next) -> Reply {
    let headers = request.headers();
    let host = header(headers, "host").and_then(|host| host.parse::<Authority>().ok());
    let host = host.ok_or_else(|| Refused::bad("the request has no Host"))?;
    if !app.access.is_ours(host.host()) {
        return Err(Refused::forbidden(format!(
            "the board doesn't answer to the Host {}; if that name is yours, give it with --allow-host",
            text::head(host.host(), 255)
        )));
    }
    if headers.contains_key(header::ORIGIN) {
        let origin = header(headers, "origin").and_then(|origin| origin.split_once("://"));
        let origin = origin.and_then(|(_, origin)| origin.parse::<Authority>().ok());
        // A proxy may have rewritten Host, so an Origin with a listed name is accepted too.
        if !origin.is_some_and(|origin| origin == host || app.access.is_listed(origin.host())) {
            return Err(Refused::forbidden(
                "the request's Origin is another site; behind a proxy, give its name with --allow-host",
            ));
        }
    }
    Ok(next.run(request).await)
}

pub(super) async fn check_token(app: State, request: Request, next: Next) -> Reply {
    let given = header(request.headers(), "authorization")
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    // Digests are compared, so that the comparison's timing reveals nothing about the token.
    let why = match given {
        Some((_, token)) if Sha256::digest(token.trim()) == Sha256::digest(&app.access.token) => {
            return Ok(next.run(request).await);
        }
        Some(_) => "that isn't this board's token",
        None => "send the board's token as `Authorization: Bearer TOKEN`",
    };
    let refusal = Refused(StatusCode::UNAUTHORIZED, why.to_owned());
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
    Ok(axum::response::IntoResponse::into_response((
        challenge, refusal,
    )))
}
