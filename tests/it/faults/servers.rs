//! Git servers on a loopback port, which end with the test.

use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::support::World;

/// Holds its port from start to end, so that no other test can be given it meanwhile.
pub(super) struct Listener {
    pub(super) port: u16,
    connections: Arc<AtomicUsize>,
    is_down: Arc<AtomicBool>,
    has_ended: Arc<AtomicBool>,
}

impl Listener {
    /// Runs `serve` on a thread of its own for each connection.
    fn start(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let listener = Self {
            port: socket.local_addr().unwrap().port(),
            connections: Arc::default(),
            is_down: Arc::default(),
            has_ended: Arc::default(),
        };
        let (is_down, has_ended) = (listener.is_down.clone(), listener.has_ended.clone());
        let (serve, connections) = (Arc::new(serve), listener.connections.clone());
        std::thread::spawn(move || {
            for stream in socket.incoming().flatten() {
                if has_ended.load(Ordering::SeqCst) {
                    break;
                } else if !is_down.load(Ordering::SeqCst) {
                    connections.fetch_add(1, Ordering::SeqCst);
                    let _ = stream.set_nodelay(true);
                    let serve = serve.clone();
                    std::thread::spawn(move || serve(stream));
                }
            }
        });
        listener
    }

    /// Gives each connection to `server` as its stdin and stdout, as inetd does.
    pub(super) fn inetd(server: Command) -> Self {
        Self::start(move |stream| {
            let mut command = like(&server);
            command
                .stdin(OwnedFd::from(stream.try_clone().unwrap()))
                .stdout(OwnedFd::from(stream));
            let _ = command.status();
        })
    }

    pub(super) fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// While the listener is down, it closes every new connection.
    pub(super) fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Ordering::SeqCst);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.has_ended.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// The arguments of a `git daemon` that serves the world's repositories and accepts pushes. They
/// don't include a port.
pub(super) fn daemon_args(world: &World) -> [String; 4] {
    [
        "daemon".to_owned(),
        "--export-all".to_owned(),
        "--enable=receive-pack".to_owned(),
        format!("--base-path={}", world.path("").display()),
    ]
}

/// Serves the remote by `git daemon`, and returns its address.
pub(super) fn daemon(world: &World) -> (Listener, String) {
    let mut git = world.program("git");
    git.args(daemon_args(world))
        .args(["--inetd", "--log-destination=none"]);
    let listener = Listener::inetd(git);
    let url = format!("git://127.0.0.1:{}/hub.git", listener.port);
    (listener, url)
}

/// Copies a `Command`, which doesn't implement `Clone`.
fn like(model: &Command) -> Command {
    let mut command = Command::new(model.get_program());
    let variables = model
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    command
        .args(model.get_args())
        .env_clear()
        .envs(variables)
        .stderr(Stdio::null());
    command
}
