//! The MCP server: the queue as tools for any agent host.

mod arguments;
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

use crate::format::document::{Document, raw};
use crate::format::prompt::render;
use crate::format::{limits, text};
use crate::ops::Snapshot;
use crate::ops::session::{Session, Settings};
use crate::queue::{Error, ErrorKind, Queue};
use specs::Call;

const INSTRUCTIONS: &str = include_str!("instructions.md");

/// Replacements for advice in error messages: the queue words it for the command line, which a host
/// can't use.
const ADVICE: [(&str, &str); 2] = [
    ("with --set NAME=VALUE", "in `parameters`"),
    ("the path of a local file", "a `definition`"),
];

struct Server {
    queue: Queue,
    session: Arc<Session>,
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
    let session = Arc::new(Session::open(&queue, settings).await?);
    let server = Server {
        queue,
        session: session.clone(),
    };
    let serving = async {
        let broken = |why: String| Error::new(ErrorKind::Local, format!("the MCP session: {why}"));
        match server.serve((input, output)).await {
            Ok(running) => (running.waiting().await.map(drop)).map_err(|it| broken(it.to_string())),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(broken(text::abridge(&error.to_string(), 300))),
        }
    };
    let served = tokio::select! {
        served = serving => served,
        () = stop => Ok(()),
    };
    session.close().await.and(served)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("gitcrew", env!("CARGO_PKG_VERSION")))
            .with_instructions(render(INSTRUCTIONS, &[("agent", &self.session.agent)]))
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
        let answer = match specs::read(tool, request.arguments.unwrap_or_default()) {
            Ok(call) => self.call(call, &context.ct).await,
            Err(why) => Err(Error::invalid(why)),
        };
        let result = match answer {
            Ok(reply) => CallToolResult::success(vec![ContentBlock::text(raw(&reply).get())]),
            Err(error) => {
                let why = self.session.secrets().scrub(&error.to_string());
                let why = (ADVICE.iter()).fold(why, |why, (usual, ours)| why.replace(usual, ours));
                let why = text::abridge(&why, limits::ERROR_BYTES);
                CallToolResult::error(vec![ContentBlock::text(why)])
            }
        };
        Ok(result.into())
    }
}

impl Server {
    async fn call(&self, call: Call, cancel: &CancellationToken) -> Answer {
        match call {
            Call::ListTasks(args) => self.list_tasks(args).await,
            Call::GetTask(args) => self.get_task(args, cancel).await,
            Call::AddTask(args) => self.add_task(args).await,
            Call::ReadFile(args) => self.read_file(args).await,
            Call::ClaimTask(args) => self.claim_task(args, cancel).await,
            Call::CompleteTask(args) => self.complete_task(args).await,
            Call::FailTask(args) => self.fail_task(args).await,
            Call::ReleaseTask(args) => self.release_task(args).await,
            Call::ListFlows(args) => self.list_flows(args).await,
            Call::RunFlow(args) => self.run_flow(args).await,
            Call::ListRuns(args) => self.list_runs(args).await,
            Call::GetRun(args) => self.get_run(args, cancel).await,
            Call::SteerRun(args) => self.steer_run(args).await,
            Call::ListAgents(args) => self.list_agents(args).await,
            Call::SendMessage(args) => self.send_message(args).await,
            Call::SearchMemory(args) => self.search_memory(args).await,
        }
    }

    /// Returns the latest snapshot once `waiting` resolves, `seconds` have passed or the call is cancelled.
    async fn wait(
        &self,
        seconds: Option<usize>,
        cancel: &CancellationToken,
        waiting: impl Future<Output = Result<(), Error>>,
    ) -> Result<Arc<Snapshot>, Error> {
        let patience = tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(0) as u64));
        self.queue.refresh().await?;
        tokio::select! {
            biased;
            waited = waiting => waited?,
            () = patience => {}
            () = cancel.cancelled() => {}
        }
        self.queue.check_archive()?;
        Ok(crate::ops::read::current(&self.queue))
    }
}

/// A list of keywords, each read by `parse`.
fn keywords<T>(
    key: &str,
    words: &[String],
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let parsed: Result<_, _> = words.iter().map(|word| parse(word)).collect();
    parsed.map_err(|why| Error::invalid(format!("`{key}`: {why}")))
}
