//! Signs commits with the ssh or gpg key in git's settings, if `gitcrew.sign` is true there.
//!
//! The signing program is run directly, because git can't tell gpg never to ask for a passphrase.

use std::collections::BTreeMap;
use std::io;
use std::process::Command;
use std::time::Duration;

use super::{GitError, GitErrorKind, reply};
use crate::process::{self, End, Job, Output};

/// Long enough for a smart card, and too short to pass for a hang while one waits to be touched.
const DEADLINE: Duration = Duration::from_secs(20);
const SIGNATURE_BYTES: usize = 64 * 1024;
/// What hosts say when they refuse a commit that has no signature that they can verify.
const DEMANDS: [&str; 6] = [
    "must be signed",
    "not signed",
    "signed commits",
    "unsigned commit",
    "unverified commit",
    "verified signature",
];

/// The settings of git that signing needs, by their lower-case names.
#[derive(Clone, Debug)]
pub(crate) struct Signer(BTreeMap<String, String>);

impl Signer {
    /// `None` unless the operator asks for signatures.
    pub(super) fn of(settings: &BTreeMap<String, String>) -> Option<Self> {
        // A value that is neither true nor false is refused when the first commit is signed.
        let asked = git2::Config::parse_bool(settings.get("gitcrew.sign")?).unwrap_or(true);
        asked.then(|| Self(settings.clone()))
    }

    /// Blocks until the program has signed `commit`, which is the text of a commit object.
    pub(super) fn sign(&self, commit: &[u8]) -> Result<String, GitError> {
        let failed = |why: String| {
            let fix = "check user.signingkey and gpg.format in git's settings; gitcrew never prompts, so a key with a passphrase must be unlocked in its agent";
            GitError::new(
                GitErrorKind::Local,
                format!("can't sign a commit: {why}; {fix}"),
            )
        };
        if git2::Config::parse_bool(self.get("gitcrew.sign").unwrap_or_default()).is_err() {
            return Err(GitError::new(
                GitErrorKind::Local,
                "gitcrew.sign in git's settings must be true or false",
            ));
        }
        let signed = match self.get("gpg.format").unwrap_or("openpgp") {
            "ssh" => self.with_ssh(commit),
            "openpgp" => self.with_gpg(
                self.get("gpg.openpgp.program")
                    .or(self.get("gpg.program"))
                    .unwrap_or("gpg"),
                commit,
            ),
            "x509" => self.with_gpg(self.get("gpg.x509.program").unwrap_or("gpgsm"), commit),
            other => Err(io::Error::other(format!("git has no gpg.format {other:?}"))),
        };
        let output = signed.map_err(|error| failed(error.to_string()))?;
        let signature = String::from_utf8_lossy(&output.stdout);
        match output.end {
            End::Exited(0) if signature.starts_with("-----BEGIN ") => {
                Ok(signature.trim_end().to_owned())
            }
            End::TimedOut => Err(failed("the signing program didn't answer".to_owned())),
            _ => Err(failed(reply::gist(&output.stderr))),
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    fn with_gpg(&self, program: &str, commit: &[u8]) -> io::Result<Output> {
        let key = self.get("user.signingkey").or(self.get("user.email"));
        let key = key.ok_or_else(|| io::Error::other("set user.signingkey in git's settings"))?;
        let mut command = Command::new(program);
        command.args([
            "--batch",
            "--no-tty",
            "--pinentry-mode",
            "error",
            "-bsau",
            key,
        ]);
        run(command, Some(commit.to_vec()))
    }

    /// Passes files as git does, which programs that stand in for `ssh-keygen` expect.
    fn with_ssh(&self, commit: &[u8]) -> io::Result<Output> {
        let key = self.get("user.signingkey");
        let key = key.ok_or_else(|| io::Error::other("set user.signingkey in git's settings"))?;
        let folder = tempfile::tempdir()?;
        let (text, public) = (folder.path().join("commit"), folder.path().join("key.pub"));
        std::fs::write(&text, commit)?;
        let mut command = Command::new(self.get("gpg.ssh.program").unwrap_or("ssh-keygen"));
        command.args(["-Y", "sign", "-n", "git", "-f"]);
        match key
            .strip_prefix("key::")
            .or(Some(key).filter(|it| it.starts_with("ssh-")))
        {
            Some(written_out) => {
                std::fs::write(&public, written_out)?;
                command.arg(&public).arg("-U")
            }
            None => command.arg(key),
        };
        command
            .arg(&text)
            .env("SSH_ASKPASS_REQUIRE", "never")
            .env_remove("SSH_ASKPASS");
        let mut output = run(command, None)?;
        output.stdout = std::fs::read(text.with_extension("sig")).unwrap_or_default();
        Ok(output)
    }
}

/// Commits are written on threads that have no runtime, or whose runtime may be waiting for them.
fn run(mut command: Command, stdin: Option<Vec<u8>>) -> io::Result<Output> {
    let program = command
        .env("LC_ALL", "C")
        .get_program()
        .display()
        .to_string();
    let job = Job {
        command,
        stdin,
        deadline: DEADLINE,
        max_stdout_bytes: SIGNATURE_BYTES,
        leave_nothing: false,
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let output = runtime.block_on(Box::pin(process::run(job, std::future::pending())));
    output.map_err(|error| io::Error::other(format!("can't run {program}: {error}")))
}

/// What to do about a host's refusal, if it asks for signatures.
pub(crate) fn advice(refusal: &str) -> Option<&'static str> {
    let refusal = refusal.to_lowercase();
    DEMANDS.iter().any(|words| refusal.contains(words)).then_some(
        "the host wants commits signed with a key that it knows under your user.email, and gitcrew signs with user.signingkey once you have run `git config --global gitcrew.sign true`",
    )
}
