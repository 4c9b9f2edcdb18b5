//! The `exec` stage's compute: any program, from standard input to standard output.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use penstock_lcs::{Blob, BlobReader, Context, Failure, Spool};
use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::sleep;

use crate::Transform;

const PIPE_BUFFER: usize = 64 << 10;
const STDERR_KEPT: usize = 2000;
const LARGEST_OUTPUT_GIB: u64 = 64;
const CANCEL_CHECK: Duration = Duration::from_millis(50);

/// Runs a command for each object, with no shell. The output keeps the input's name.
#[derive(Clone, Debug)]
pub struct Exec {
    program: OsString,
    arguments: Vec<OsString>,
    timeout: Duration,
}

/// The command of an [`Exec`] cannot be run.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot run {0:?}: no such executable. No shell is involved; for a pipeline, use sh -c '...'"
)]
pub struct NoSuchCommand(OsString);

impl Exec {
    /// Checks now that the program exists: otherwise every message of a queue would fail.
    pub fn new(
        command: impl IntoIterator<Item = impl Into<OsString>>,
        timeout: Duration,
    ) -> Result<Self, NoSuchCommand> {
        let mut words = command.into_iter().map(Into::into);
        let program = words.next().unwrap_or_default();
        if !can_run(&program) {
            return Err(NoSuchCommand(program));
        }
        Ok(Self {
            program,
            arguments: words.collect(),
            timeout,
        })
    }

    async fn run(&self, name: &str, input: BlobReader, context: &Context) -> Result<Blob, Failure> {
        let mut child = Command::new(&self.program)
            .args(&self.arguments)
            .env("PENSTOCK_NAME", name)
            .env_remove("PENSTOCK_DIR")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let (stdin, mut output, mut stderr) = (child.stdin.take(), context.spool(), Vec::new());
        let ended = tokio::select! {
            status = finish(&mut child, &mut output, &mut stderr) => status.map_err(Failure::from),
            Err(error) = feed(input, stdin) => Err(Failure::from(error).during("reading its input")),
            () = sleep(self.timeout) => Err(format!("killed after its timeout of {:?}", self.timeout).into()),
            () = cancellation(context) => Err("cancelled".into()),
        };
        let why = match ended {
            Ok(status) if status.success() => return Ok(output.finish()?),
            Ok(status) => status.to_string(),
            Err(why) => {
                kill_group(&mut child).await?;
                why.to_string()
            }
        };
        Err(match String::from_utf8_lossy(&stderr).trim() {
            "" => why.into(),
            stderr => format!("{why}: {stderr}").into(),
        })
    }
}

impl Transform for Exec {
    fn output_name(&self, name: &str) -> Result<String, Failure> {
        Ok(name.to_owned())
    }

    fn apply(&self, name: &str, input: Blob, context: &Context) -> Result<Blob, Failure> {
        // A runtime for this compute thread alone, so that it can block on files between pipes.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let result = runtime.block_on(self.run(name, input.into_reader()?, context));
        result.map_err(|why| why.during(self.program.display()))
    }
}

fn can_run(program: &OsStr) -> bool {
    let is_executable = |path: &Path| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    if program.as_encoded_bytes().contains(&b'/') {
        return is_executable(program.as_ref());
    }
    let folders = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    std::env::split_paths(&folders).any(|folder| is_executable(&folder.join(program)))
}

async fn feed(mut input: BlobReader, stdin: Option<ChildStdin>) -> io::Result<()> {
    let mut stdin = stdin.ok_or(ErrorKind::NotConnected)?;
    let mut buffer = vec![0; PIPE_BUFFER];
    loop {
        let length = input.read(&mut buffer)?;
        // A command such as `head` need not read all of its input.
        if length == 0 || stdin.write_all(&buffer[..length]).await.is_err() {
            return Ok(());
        }
    }
}

/// Reaps the child last: until then its id cannot be reused, so its group is safe to kill.
async fn finish(
    child: &mut Child,
    output: &mut Spool,
    stderr: &mut Vec<u8>,
) -> io::Result<ExitStatus> {
    tokio::try_join!(
        collect(child.stdout.take(), output),
        keep_end(child.stderr.take(), stderr)
    )?;
    child.wait().await
}

async fn collect(stdout: Option<ChildStdout>, output: &mut Spool) -> io::Result<()> {
    let mut stdout = stdout.ok_or(ErrorKind::NotConnected)?;
    let (mut buffer, mut total) = (vec![0; PIPE_BUFFER], 0);
    while let length @ 1.. = stdout.read(&mut buffer).await? {
        total += length as u64;
        if total > LARGEST_OUTPUT_GIB << 30 {
            return Err(io::Error::other(format!(
                "its output passed the limit of {LARGEST_OUTPUT_GIB} GiB"
            )));
        }
        output.write_all(&buffer[..length])?;
    }
    Ok(())
}

async fn keep_end(stderr: Option<ChildStderr>, end: &mut Vec<u8>) -> io::Result<()> {
    let mut stderr = stderr.ok_or(ErrorKind::NotConnected)?;
    while stderr.read_buf(end).await? > 0 {
        end.drain(..end.len().saturating_sub(STDERR_KEPT));
    }
    Ok(())
}

async fn cancellation(context: &Context) {
    while !context.is_cancelled() {
        sleep(CANCEL_CHECK).await;
    }
}

async fn kill_group(child: &mut Child) -> io::Result<()> {
    if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        // The group may be empty already.
        kill_process_group(group, Signal::KILL).ok();
    }
    child.kill().await
}
