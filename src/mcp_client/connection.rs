//! One run of a stdio server, or one session with an HTTP server, through rmcp.

use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientCapabilities, ClientConfig, Implementation,
    JsonObject, PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService,
    ServiceError,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransport, StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{DynamicTransportError, IntoTransport};

use super::server::{Server, Transport};
use super::session::McpError;
use super::tool::Tool;
use crate::computer::{Guard, WorkDir};
use crate::format::text;
use crate::http;

const MAX_MESSAGE_BYTES: usize = 8 * 1024 * 1024;
const MAX_PAGES: usize = 64;
const MAX_TOOLS: usize = 1000;
const STDERR_BYTES: usize = 2000;
/// The minimum timeout for a server to start and list its tools.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a server has to end by itself once its stdin is closed.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long to wait for stderr after a failure. It is a separate pipe, so it may lag behind stdout's closing.
const LAST_WORDS: Duration = Duration::from_millis(200);

type Service = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    service: Service,
    guard: Option<Guard>,
}

pub(super) enum Failed {
    /// The server answered, and can be called again.
    Refused(String),
    /// There is no telling what state the server is in.
    Lost(String),
}

impl Connection {
    /// Starts or reaches the server, and lists the tools that the operator allows.
    pub(super) async fn open(
        server: &Server,
        work_dir: &WorkDir,
    ) -> Result<(Self, Vec<Tool>), McpError> {
        let mut guard = None;
        let opening = async {
            let service = match &server.transport {
                Transport::Stdio(program) => {
                    // A worker with no sandbox can still use the catalogue's other servers.
                    work_dir.can_run().map_err(|why| McpError::Server(why.0))?;
                    let piped = work_dir.spawn(program.at(work_dir)).await?;
                    guard = Some(piped.guard);
                    let pipes = AsyncRwTransport::new_client(piped.stdout, piped.stdin);
                    greet(server, pipes.with_max_line_length(MAX_MESSAGE_BYTES)).await?
                }
                Transport::Http(endpoint) => {
                    let client = http::client(&endpoint.url);
                    let client = client.map_err(|error| McpError::Server(error.to_string()))?;
                    let config =
                        StreamableHttpClientTransportConfig::with_uri(endpoint.url.as_str())
                            .custom_headers(endpoint.headers.clone())
                            .max_json_response_size(MAX_MESSAGE_BYTES)
                            .max_sse_event_size(MAX_MESSAGE_BYTES)
                            // Reinitialising would send a call again, which is for the model to decide.
                            .reinit_on_expired_session(false);
                    let transport = StreamableHttpClientTransport::with_client(client, config);
                    greet(server, transport).await?
                }
            };
            let tools = list(&service, server).await.map_err(McpError::Server)?;
            Ok((service, tools))
        };
        let timeout = server.timeout.max(START_TIMEOUT);
        let why = match tokio::time::timeout(timeout, opening).await {
            Ok(Ok((service, tools))) => return Ok((Self { service, guard }, tools)),
            Ok(Err(McpError::Server(why))) => why,
            Ok(Err(broken)) => return Err(broken),
            Err(_) => silence(timeout),
        };
        let what = format!("can't be used: {}", shorten(server, &why));
        Err(McpError::Server(
            report(server, &what, guard.as_ref()).await,
        ))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.service.is_transport_closed()
    }

    /// Sends the call once, and never retries it.
    pub(super) async fn call(
        &self,
        server: &Server,
        tool: &str,
        arguments: JsonObject,
    ) -> Result<CallToolResponse, Failed> {
        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let answer = tokio::time::timeout(server.timeout, self.service.call_tool_once(call));
        let why = match answer.await {
            Ok(Ok(response)) => return Ok(response),
            Ok(Err(
                error @ (ServiceError::McpError(_) | ServiceError::ResponseTooLarge { .. }),
            )) => {
                return Err(Failed::Refused(shorten(server, &explain(error))));
            }
            Ok(Err(error)) => shorten(server, &explain(error)),
            Err(_) => silence(server.timeout),
        };
        let what = format!(
            "failed: {why}. The call may or may not have taken effect, and was not repeated. \
             The next call starts afresh."
        );
        let report = report(server, &what, self.guard.as_ref()).await;
        Err(Failed::Lost(report))
    }
}

impl Drop for Connection {
    /// Dropping the service closes the server's stdin, and dropping the guard ends what is left.
    fn drop(&mut self) {
        if let (Some(guard), Ok(runtime)) =
            (self.guard.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                tokio::time::sleep(EXIT_GRACE).await;
                drop(guard);
            });
        }
    }
}

async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
    server: &Server,
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<Service, McpError> {
    let lifecycle = if server.is_legacy {
        ClientLifecycleMode::Initialize
    } else {
        ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        }
    };
    let us = Implementation::new("gitcrew", env!("CARGO_PKG_VERSION"));
    let mut client = ClientConfig::new(ClientCapabilities::default(), us);
    client.protocol_version = ProtocolVersion::V_2025_11_25;
    let greeted = client.serve_with_lifecycle(transport, lifecycle).await;
    greeted.map_err(|error| McpError::Server(explain_greeting(error)))
}

/// Pages by hand, so that what is kept of each page is bounded before the next is read.
async fn list(service: &Service, server: &Server) -> Result<Vec<Tool>, String> {
    let mut tools: Vec<Tool> = Vec::new();
    let mut cursor = None;
    for _ in 0..MAX_PAGES {
        let request = PaginatedRequestParams::default().with_cursor(cursor);
        let page = service.list_tools(Some(request)).await.map_err(explain)?;
        let allowed = page.tools.iter().filter(|tool| server.allows(&tool.name));
        for tool in allowed.filter_map(|tool| Tool::new(server, tool)) {
            if tools.iter().all(|known| known.spec.name != tool.spec.name) {
                tools.push(tool);
            }
            if tools.len() > MAX_TOOLS {
                return Err(format!(
                    "it has over {MAX_TOOLS} tools; the operator can choose some with `tools`"
                ));
            }
        }
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(format!("its list of tools runs past {MAX_PAGES} pages"))
}

async fn report(server: &Server, what: &str, guard: Option<&Guard>) -> String {
    let mut report = format!("the MCP server {} {what}", server.name);
    if let Some(guard) = guard {
        tokio::time::sleep(LAST_WORDS).await;
        let stderr = server.scrub(guard.stderr().trim());
        let tail = text::tail(&stderr, STDERR_BYTES);
        if !tail.is_empty() {
            report += &format!("\nThe end of its stderr:\n{}", text::inert(tail));
        }
    }
    report
}

/// Redacts keys before shortening, since half a key would not be recognised.
fn shorten(server: &Server, why: &str) -> String {
    text::abridge(&server.scrub(why), 2000)
}

fn silence(timeout: Duration) -> String {
    format!("it gave no answer in {}", text::span(timeout))
}

fn explain(error: ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => format!("{} (error {})", error.message, error.code.0),
        ServiceError::TransportClosed => "it exited or hung up".to_owned(),
        ServiceError::TransportSend(error) => explain_transport(&error),
        ServiceError::ResponseTooLarge { .. } => {
            format!("the answer is over {} MiB", MAX_MESSAGE_BYTES >> 20)
        }
        other => other.to_string(),
    }
}

fn explain_greeting(error: ClientInitializeError) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => explain_greeting(*fallback),
        ClientInitializeError::ConnectionClosed(_) => explain(ServiceError::TransportClosed),
        ClientInitializeError::TransportError { error, .. } => explain_transport(&error),
        other => other.to_string(),
    }
}

/// rmcp's own wording names Rust types, and repeats the URL, whose path may be a key.
fn explain_transport(error: &DynamicTransportError) -> String {
    let error = &*error.error;
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => match error.status() {
            Some(status) => format!("HTTP {status}"),
            None => http::cause(error),
        },
        Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
            "it refused the key, which the operator gives with key_env or header_env".to_owned()
        }
        _ if error.is::<std::io::Error>() => explain(ServiceError::TransportClosed),
        _ => error.to_string(),
    }
}
