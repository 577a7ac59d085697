//! What every response has in common: errors as JSON, and headers that keep content from running as script.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::format::limits;
use crate::ops::Cause;
use crate::queue::{Error, ErrorKind};

/// The Content-Security-Policy. It requires Trusted Types and allows no policy for them, so the
/// browser refuses to parse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
require-trusted-types-for 'script'; trusted-types 'none'";

pub(super) type Reply<T = Response> = Result<T, Refused>;

#[derive(Debug)]
pub(super) struct Refused(pub(super) StatusCode, pub(super) String);

impl Refused {
    pub(super) fn bad(why: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, why.to_string())
    }

    pub(super) fn missing(why: impl ToString) -> Self {
        Self(StatusCode::NOT_FOUND, why.to_string())
    }

    pub(super) fn forbidden(why: impl ToString) -> Self {
        Self(StatusCode::FORBIDDEN, why.to_string())
    }

    /// Converts the error of a request that creates a task. Status 409 then only ever means that
    /// the id is taken, so a client that repeats its request can treat 409 as success.
    pub(super) fn of_creation(error: Error) -> Self {
        match error.cause {
            Some(Cause::Rule | Cause::NotFound) => Self::bad(error),
            _ => error.into(),
        }
    }

    pub(super) fn conflict(why: impl ToString) -> Self {
        Self(StatusCode::CONFLICT, why.to_string())
    }
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => match error.cause {
                Some(Cause::BadRequest) => StatusCode::BAD_REQUEST,
                Some(Cause::NotFound) => StatusCode::NOT_FOUND,
                Some(Cause::Outdated) => StatusCode::PRECONDITION_FAILED,
                Some(Cause::IdTaken | Cause::NotReady | Cause::Rule) | None => StatusCode::CONFLICT,
            },
            ErrorKind::NoQueue | ErrorKind::Remote => StatusCode::BAD_GATEWAY,
            ErrorKind::Unconfirmed => StatusCode::GATEWAY_TIMEOUT,
            ErrorKind::Local => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

pub(super) fn json(value: &impl serde::Serialize) -> Reply {
    Ok(Json(value).into_response())
}

/// A file is always a download: a model may have written a page with a script in it.
pub(super) fn download(content: Vec<u8>) -> Reply {
    Ok(([(header::CONTENT_DISPOSITION, "attachment")], content).into_response())
}

pub(super) async fn finish(mut response: Response) -> Response {
    let (status, kind) = (
        response.status(),
        response.headers().get(header::CONTENT_TYPE),
    );
    // axum's own errors are plain text or empty, so they are converted to JSON.
    if status.is_client_error() && kind.is_none_or(|kind| kind != "application/json") {
        let (head, body) = response.into_parts();
        let said = axum::body::to_bytes(body, limits::ERROR_BYTES).await;
        let why = match (status, said.unwrap_or_default()) {
            (StatusCode::PAYLOAD_TOO_LARGE, _) => {
                limits::too_large("the request", limits::TASK_BYTES)
            }
            (StatusCode::NOT_FOUND, _) => {
                "there is no such route; the manual's page on the HTTP API lists them".to_owned()
            }
            (StatusCode::METHOD_NOT_ALLOWED, _) => {
                "the route takes another method, which the header Allow names".to_owned()
            }
            (_, said) => String::from_utf8_lossy(&said).replace(
                "Failed to deserialize query string",
                "the query can't be read",
            ),
        };
        response = Refused(status, why).into_response();
        let allowed = head.headers.get(header::ALLOW).cloned();
        response
            .headers_mut()
            .extend(allowed.map(|methods| (header::ALLOW, methods)));
    }
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // `no-referrer` would turn the page's own Origin into `null`.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
