//! A private podman and sshd for one test, stopped when it ends. The binary's tests use this file too.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

/// A podman with its own storage, network namespace and busybox image.
pub(crate) struct Podman {
    /// For `[computer]`.
    pub(crate) settings: String,
    /// A `PATH` on which `podman` is this one.
    pub(crate) path: String,
    options: Vec<String>,
    namespaces: Child,
    folder: tempfile::TempDir,
}

/// An sshd on a loopback port, which lets root in with a key of its own.
pub(crate) struct Sshd {
    /// For `[computer]`. Its host is `root@127.0.0.1`.
    pub(crate) settings: String,
    connections: Arc<Mutex<Vec<TcpStream>>>,
    logins: Arc<AtomicUsize>,
    has_ended: Arc<AtomicBool>,
    port: u16,
    folder: tempfile::TempDir,
}

impl Podman {
    pub(crate) fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name).display().to_string();
        let mut namespaces = Command::new("unshare")
            .args(["--net", "--mount", "sh", "-c", "echo; exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        namespaces
            .stdout
            .as_mut()
            .unwrap()
            .read_exact(&mut [0])
            .unwrap();
        for name in ["bin", "networks", "image/bin", "image/tmp"] {
            std::fs::create_dir_all(at(name)).unwrap();
        }
        let enter = format!(
            "#!/bin/sh\nexec nsenter --net --mount --target {} /usr/bin/podman \"$@\"\n",
            namespaces.id()
        );
        std::fs::write(at("bin/podman"), enter).unwrap();
        std::fs::set_permissions(at("bin/podman"), PermissionsExt::from_mode(0o755)).unwrap();
        std::fs::copy("/bin/busybox", at("image/bin/busybox")).unwrap();
        for applet in output(Command::new("/bin/busybox").arg("--list")).lines() {
            let _ = symlink("busybox", at(&format!("image/bin/{applet}")));
        }
        output(Command::new("tar").args(["-C", &at("image"), "-cf", &at("image.tar"), "."]));

        let fixed =
            "--storage-driver=vfs --runtime=runc --cgroup-manager=cgroupfs --events-backend=none";
        let mut options: Vec<_> = fixed.split(' ').map(String::from).collect();
        options.extend(["root", "runroot", "tmpdir"].map(|name| format!("--{name}={}", at(name))));
        options.push(format!("--network-config-dir={}", at("networks")));
        let podman = Self {
            settings: format!(
                "kind = 'podman'\nimage = 'localhost/busybox'\noptions = {options:?}\n\
                 run_options = ['--pull=never', '--ulimit=nofile=1024:1024', '--ulimit=nproc=1024:1024']\n"
            ),
            path: format!("{}:{}", at("bin"), std::env::var("PATH").unwrap()),
            options,
            namespaces,
            folder,
        };
        let archive = podman.folder.path().join("image.tar");
        output(
            podman
                .command()
                .arg("import")
                .arg(archive)
                .arg("localhost/busybox"),
        );
        podman
    }

    /// The ids of the containers that are running.
    pub(crate) fn running(&self) -> Vec<String> {
        let listed = output(self.command().args(["ps", "--format={{.ID}} {{.Names}}"]));
        listed.lines().map(String::from).collect()
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.folder.path().join("bin/podman"));
        command.args(&self.options);
        command
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        let _ = self
            .command()
            .args(["rm", "--all", "--force", "--time=0"])
            .output();
        let _ = self.namespaces.kill();
        let _ = self.namespaces.wait();
    }
}

impl Sshd {
    pub(crate) fn start() -> Self {
        let (folder, socket) = (
            tempfile::tempdir().unwrap(),
            TcpListener::bind("127.0.0.1:0").unwrap(),
        );
        let at = |name: &str| folder.path().join(name).display().to_string();
        let port = socket.local_addr().unwrap().port();
        for key in ["host", "user"] {
            output(Command::new("ssh-keygen").args([
                "-q",
                "-t",
                "ed25519",
                "-N",
                "",
                "-f",
                &at(key),
            ]));
        }
        let host_key = std::fs::read_to_string(at("host.pub")).unwrap();
        std::fs::write(at("known_hosts"), format!("[127.0.0.1]:{port} {host_key}")).unwrap();
        std::fs::create_dir(at("login")).unwrap();
        let config = format!(
            "HostKey {}\nAuthorizedKeysFile {}\nSetEnv HOME={}\nAllowUsers root\nStrictModes no\nUsePAM no\n\
             AuthenticationMethods publickey\nKexAlgorithms curve25519-sha256\n",
            at("host"),
            at("user.pub"),
            at("login")
        );
        std::fs::write(at("sshd_config"), config).unwrap();
        let config = at("sshd_config");
        let sshd = Self {
            settings: format!(
                "kind = 'ssh'\nhost = 'root@127.0.0.1'\nport = {port}\nidentity = '{}'\nfolder = '{}'\n\
                 options = ['-F', '/dev/null', '-o', 'IdentityAgent=none', '-o', 'UserKnownHostsFile={}']\n",
                at("user"),
                at("it is remote"),
                at("known_hosts")
            ),
            connections: Arc::default(),
            logins: Arc::default(),
            has_ended: Arc::default(),
            port,
            folder,
        };
        let (has_ended, logins) = (sshd.has_ended.clone(), sshd.logins.clone());
        let connections = sshd.connections.clone();
        std::thread::spawn(move || {
            let streams = socket.incoming().flatten();
            for stream in streams.take_while(|_| !has_ended.load(Ordering::SeqCst)) {
                logins.fetch_add(1, Ordering::SeqCst);
                stream.set_nodelay(true).unwrap();
                let mut server = Command::new("/usr/sbin/sshd");
                server
                    .args(["-i", "-e", "-f", &config])
                    .stderr(Stdio::null());
                server.stdin(OwnedFd::from(stream.try_clone().unwrap()));
                server.stdout(OwnedFd::from(stream.try_clone().unwrap()));
                connections
                    .lock()
                    .unwrap()
                    .push(stream.try_clone().unwrap());
                std::thread::spawn(move || {
                    let _ = server.status();
                    let _ = stream.shutdown(std::net::Shutdown::Both);
                });
            }
        });
        sshd
    }

    /// An agent's folder on the host.
    pub(crate) fn folder_of(&self, agent: &str) -> PathBuf {
        self.folder.path().join("it is remote").join(agent)
    }

    pub(crate) fn logins(&self) -> usize {
        self.logins.load(Ordering::SeqCst)
    }

    /// Cuts every open connection.
    pub(crate) fn hang_up(&self) {
        for stream in self.connections.lock().unwrap().drain(..) {
            let _ = stream.shutdown(std::net::Shutdown::Both);
        }
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.has_ended.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
        self.hang_up();
    }
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}
