//! The MCP server: the queue as tools for any agent host.

mod claims;
mod flows;
mod reply;
mod specs;
mod tasks;
mod team;

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use crate::model::document::{Document, raw};
use crate::model::{limits, text};
use crate::queue::{Error, ErrorKind, Queue};
use crate::rules::snapshot::Snapshot;
use crate::worker::holder::Holder;
use specs::Arguments;

const INSTRUCTIONS: &str = include_str!("instructions.md");
/// How often a call that waits asks the remote.
const WAIT_POLL: Duration = Duration::from_secs(3);

/// The queue's refusals advise someone at a command line, and a host has other means.
const ADVICE: [(&str, &str); 2] = [
    ("with --set NAME=VALUE", "in `parameters`"),
    ("the path of a local file", "a `definition`"),
];

/// What the operator chose, which no tool's arguments can widen.
pub(crate) struct Settings {
    pub(crate) agent: String,
    pub(crate) can: Vec<String>,
    pub(crate) lease: Duration,
}

struct Server {
    queue: Queue,
    holder: Arc<Holder>,
    agent: String,
    can: Vec<String>,
}

/// A tool's reply, or why it refused.
type Answer = Result<Document, Error>;

/// Serves one host until `input` ends or `stop` resolves, then gives its claims back.
pub(crate) async fn serve(
    queue: Queue,
    settings: Settings,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let Settings { agent, can, lease } = settings;
    let agent = claims::taker(&queue.snapshot(), &agent, &can)?.agent;
    let holder = Holder::open(&queue, &agent, lease).await?;
    let server = Server {
        queue,
        holder: holder.clone(),
        agent,
        can,
    };
    let session = async {
        let broken = |why: String| Error::new(ErrorKind::Local, format!("the MCP session: {why}"));
        match server.serve((input, output)).await {
            Ok(running) => (running.waiting().await.map(drop)).map_err(|it| broken(it.to_string())),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(broken(text::abridge(&error.to_string(), 300))),
        }
    };
    let served = tokio::select! {
        served = session => served,
        () = stop => Ok(()),
    };
    holder.close().await.and(served)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("gitcrew", env!("CARGO_PKG_VERSION")))
            .with_instructions(text::fill(INSTRUCTIONS, &[("agent", &self.agent)]))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(specs::TOOLS.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = specs::find(&request.name).map_err(|it| ErrorData::invalid_params(it, None))?;
        let answer = match Arguments::read(tool, request.arguments.unwrap_or_default()) {
            Ok(arguments) => self.call(&tool.name, &arguments, &context.ct).await,
            Err(why) => Err(Error::invalid(why)),
        };
        let result = match answer {
            Ok(reply) => CallToolResult::success(vec![ContentBlock::text(raw(&reply).get())]),
            Err(error) => {
                let why = self.holder.secrets.scrub(&error.to_string());
                let why = (ADVICE.iter()).fold(why, |why, (usual, ours)| why.replace(usual, ours));
                let why = text::abridge(&why, limits::ERROR_BYTES);
                CallToolResult::error(vec![ContentBlock::text(why)])
            }
        };
        Ok(result.into())
    }
}

impl Server {
    async fn call(&self, tool: &str, args: &Arguments, cancel: &CancellationToken) -> Answer {
        match tool {
            "list_tasks" => self.list_tasks(args).await,
            "get_task" => self.get_task(args, cancel).await,
            "add_task" => self.add_task(args).await,
            "read_file" => self.read_file(args).await,
            "claim_task" => self.claim_task(args, cancel).await,
            "complete_task" => self.complete_task(args).await,
            "fail_task" => self.fail_task(args).await,
            "release_task" => self.release_task(args).await,
            "list_flows" => self.list_flows(args).await,
            "run_flow" => self.run_flow(args).await,
            "list_runs" => self.list_runs(args).await,
            "get_run" => self.get_run(args, cancel).await,
            "steer_run" => self.steer_run(args).await,
            "list_agents" => self.list_agents(args).await,
            "send_message" => self.send_message(args).await,
            "search_memory" => self.search_memory(args).await,
            _ => Err(Error::invalid(format!("there is no tool {tool}"))),
        }
    }

    /// The queue once `has_ended` holds of it, or as it is when `wait_seconds` have passed.
    async fn wait(
        &self,
        args: &Arguments,
        cancel: &CancellationToken,
        has_ended: impl Fn(&Snapshot) -> Result<bool, Error>,
    ) -> Result<Arc<Snapshot>, Error> {
        let patience = Duration::from_secs(args.number("wait_seconds").unwrap_or(0) as u64);
        let deadline = tokio::time::Instant::now() + patience;
        let mut snapshot = self.queue.refresh().await?;
        while !has_ended(&snapshot)? && tokio::time::Instant::now() < deadline {
            snapshot = tokio::select! {
                next = self.queue.next(&snapshot, WAIT_POLL) => next?,
                () = tokio::time::sleep_until(deadline) => break,
                () = cancel.cancelled() => break,
            };
        }
        self.queue.check_archive().map(|()| snapshot)
    }
}
