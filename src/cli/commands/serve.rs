//! `gitcrew serve`

use std::io::{ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::work;
use crate::cli::context::{self, Context};
use crate::cli::{output, usage};
use crate::config::WorkerConfig;
use crate::queue::Queue;
use crate::web::{Access, WebServer};

const TOKEN: &str = "GITCREW_TOKEN";
const SHORTEST_TOKEN: usize = 16;
pub(super) const PORT: u16 = 7700;
pub(super) const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The port; 0 takes any that is free
    #[arg(long, value_name = "N", default_value_t = PORT)]
    port: u16,
    /// The address to listen on. The board speaks plain HTTP, so put TLS in front of any other
    #[arg(long, value_name = "ADDRESS", default_value_t = LOOPBACK)]
    bind: IpAddr,
    /// A name besides localhost under which the board is reached, as through a proxy
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = host_name)]
    allow_host: Vec<String>,
    #[command(flatten, next_help_heading = "A worker in the same process")]
    worker: work::Args,
}

pub(super) const HELP: &str = "\
It prints a link that logs you in. The token is GITCREW_TOKEN, or else one that is made once and kept
in the state folder. GITCREW_WEBHOOK_SECRET turns on POST /webhook.

Examples:
  gitcrew serve
  gitcrew serve --team --model PROVIDER/NAME       The board, and workers behind it
  gitcrew serve --bind 0.0.0.0 --allow-host crew.example.com";

/// The board's listening socket and access settings. The port is bound early, so that a port in use
/// is reported before any work starts.
pub(super) struct Door {
    listener: TcpListener,
    access: Access,
    /// The URL for the user to open.
    pub(super) link: String,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let address = SocketAddr::new(args.bind, args.port);
    let door = Door::open(address, args.allow_host, &context::state_dir()?).await?;
    let config = args.worker.read_config()?;
    let poll = args.worker.poll(&config);
    let (opened, queue) = oneshot::channel();
    let until = async {
        if args.worker.asks_for_worker(&config) {
            return work::run_on(args.worker, None, context, opened)
                .await
                .map(drop);
        }
        let queue = context.open().await?;
        let stopped = until_stopped()?;
        let _ = opened.send(queue);
        stopped.await;
        Ok(())
    };
    let mut until = std::pin::pin!(until);
    let queue = tokio::select! {
        ended = &mut until => return ended,
        Ok(queue) = queue => queue,
    };
    if context.json {
        output::json(&json!({"url": door.link, "port": door.listener.local_addr()?.port()}));
    } else {
        output::note("The board is open. Ctrl-C closes it.");
        output::print(&door.link);
    }
    door.serve(&queue, &config, poll, until).await
}

impl Door {
    pub(super) async fn open(
        address: SocketAddr,
        hosts: Vec<String>,
        state_dir: &Path,
    ) -> Result<Self> {
        let given = variable(TOKEN);
        let is_usable = |token: &str| {
            token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic())
        };
        if given.as_deref().is_some_and(|token| !is_usable(token)) {
            return Err(usage(format!(
                "{TOKEN} needs {SHORTEST_TOKEN} or more ASCII characters and no spaces; `openssl rand -hex 16` makes one"
            )));
        }
        let listener = (TcpListener::bind(address).await).map_err(|error| {
            anyhow!("can't listen on {address}: {error}; choose another --port")
        })?;
        let mut reached = listener.local_addr()?;
        if reached.ip().is_unspecified() {
            reached.set_ip(LOOPBACK);
        }
        // A token from GITCREW_TOKEN is left out of the link, so that it stays out of logs. A
        // generated token goes in the URL's fragment, which a browser never sends to a server.
        let (token, link) = match given {
            Some(token) => (token, format!("http://{reached}/")),
            None => {
                let file = state_dir.join("board-token");
                let token = kept_token(&file).with_context(|| file.display().to_string())?;
                anyhow::ensure!(
                    is_usable(&token),
                    "{} holds no token; delete it",
                    file.display()
                );
                let link = format!("http://{reached}/#token={token}");
                (token, link)
            }
        };
        let access = Access {
            token,
            webhook_secret: variable("GITCREW_WEBHOOK_SECRET"),
            hosts,
            is_exposed: !address.ip().is_loopback(),
        };
        Ok(Self {
            listener,
            access,
            link,
        })
    }

    /// Serves the board until the future `until` resolves.
    pub(super) async fn serve<T>(
        self,
        queue: &Queue,
        config: &WorkerConfig,
        poll: Duration,
        until: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let site = WebServer::new(queue, super::code::repos(queue, config)?, self.access);
        let ended = tokio::select! {
            ended = until => ended,
            failed = site.run(self.listener, poll) => Err(anyhow!("the board stopped: {failed}")),
        };
        site.close().await;
        ended
    }
}

/// Installs the signal handlers at once, and returns a future that resolves on Ctrl-C or SIGTERM.
pub(super) fn until_stopped() -> Result<impl Future<Output = ()>> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut terminations = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupts.recv() => {}
            _ = terminations.recv() => {}
        }
    })
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// Reads the token from `file`, and generates it on first use. An open page thus survives a restart.
fn kept_token(file: &Path) -> std::io::Result<String> {
    if !file.exists() {
        let folder = file.parent().unwrap_or(file);
        std::fs::create_dir_all(folder)?;
        // A temporary file is created readable only by its owner, as the token must be.
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(new, "{}", uuid::Uuid::new_v4().simple())?;
        match new.persist_noclobber(file) {
            Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => return Err(lost.error),
            _ => {}
        }
    }
    Ok(std::fs::read_to_string(file)?.trim().to_owned())
}

/// Parses a host name. A pasted URL such as `https://Crew.example.com:8443/` is accepted too.
fn host_name(typed: &str) -> Result<String, String> {
    let bare = typed.trim().rsplit("://").next().unwrap_or_default();
    let url = reqwest::Url::parse(&format!("http://{bare}")).ok();
    let host = url
        .as_ref()
        .and_then(reqwest::Url::host_str)
        .filter(|host| !host.contains('*'));
    host.map(str::to_owned)
        .ok_or("expected one name, as in crew.example.com".to_owned())
}
