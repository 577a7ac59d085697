//! Makes sockets in a sandbox's network namespace, from outside it.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::net::TcpListener;

#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(super) struct Network(File);

impl Network {
    /// Waits until the process `bwrap` has started its child, which is born in the sandbox's network.
    pub(super) async fn made_by(bwrap: &OnceLock<u32>) -> io::Result<Self> {
        let ours = std::fs::metadata("/proc/thread-self/ns/net")?.ino();
        std::fs::metadata("/proc/thread-self/children")?;
        let find = || {
            let pid = bwrap.get()?;
            let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
            let child = children.ok()?.split_whitespace().next()?.to_owned();
            Some(File::open(format!("/proc/{child}/ns/net")))
        };
        let mut denials = 0;
        loop {
            match find() {
                Some(Ok(file)) if file.metadata()?.ino() != ours => return Ok(Self(file)),
                // Bubblewrap hides its child from other processes for a moment while it sets up.
                Some(Err(error)) if denials == 1000 => return Err(error),
                Some(Err(_)) => denials += 1,
                _ => {}
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    /// A socket stays in the network in which it was made. A process with threads can't enter the sandbox's,
    /// so a child does, and makes the socket in the table of open files that it shares with this process.
    #[cfg(target_os = "linux")]
    pub(super) fn listen(&self, port: u16) -> io::Result<TcpListener> {
        use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

        let network = self.0.as_raw_fd();
        // SAFETY: this request takes no argument, and returns a new descriptor.
        let owner =
            unsafe { OwnedFd::from_raw_fd(checked(libc::ioctl(network, libc::NS_GET_USERNS))?) };
        // Reserves the number at which the child leaves the socket.
        let socket = owner.try_clone()?;
        // Any address, since the sandbox has only loopback, and that may not be up yet.
        let address = libc::sockaddr_in {
            sin_family: libc::AF_INET as _,
            sin_port: port.to_be(),
            sin_addr: libc::in_addr {
                s_addr: libc::INADDR_ANY,
            },
            sin_zero: [0; 8],
        };
        let in_child = || {
            // SAFETY: these are plain system calls, and `address` outlives them.
            unsafe {
                checked(libc::setns(owner.as_raw_fd(), libc::CLONE_NEWUSER))?;
                checked(libc::setns(network, libc::CLONE_NEWNET))?;
                let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
                let made = OwnedFd::from_raw_fd(checked(libc::socket(libc::AF_INET, kind, 0))?);
                let size = size_of_val(&address) as libc::socklen_t;
                checked(libc::bind(
                    made.as_raw_fd(),
                    (&raw const address).cast(),
                    size,
                ))?;
                checked(libc::listen(made.as_raw_fd(), libc::SOMAXCONN))?;
                checked(libc::dup3(
                    made.as_raw_fd(),
                    socket.as_raw_fd(),
                    libc::O_CLOEXEC,
                ))
            }
        };
        let mut status = 0;
        // SAFETY: as after `fork`, the child has its own copy of the memory. It takes no lock, allocates
        // nothing and ends with `_exit`.
        unsafe {
            let flags = libc::CLONE_FILES | libc::SIGCHLD;
            let child = checked(libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) as i32)?;
            if child == 0 {
                libc::_exit(in_child().map_or_else(|it| it.raw_os_error().unwrap_or(1), |_| 0));
            }
            while libc::waitpid(child, &mut status, 0) < 0
                && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
            {}
        }
        match status {
            0 => TcpListener::from_std(socket.into()),
            _ => Err(io::Error::from_raw_os_error(libc::WEXITSTATUS(status))),
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn listen(&self, _port: u16) -> io::Result<TcpListener> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(target_os = "linux")]
fn checked(returned: i32) -> io::Result<i32> {
    match returned {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(returned),
    }
}
