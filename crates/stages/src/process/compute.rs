//! The compute processes. A compute thread borrows one for each item, and waits on its pipe.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytesize::ByteSize;
use penstock_lcs::{Blob, Context, Failure, WatchedChild};
use tempfile::NamedTempFile;

use super::child::{Child, Role};
use super::frame::{Answer, Call, Outgoing, Reply, Request, read_header};
use super::launcher::{Launcher, NotReady, StartError};
use super::{Limits, NOTHING_TO_SAVE, lock};

/// Listings leave out files whose names start like this, and the spill folder may be one's source.
const COPY_PREFIX: &str = ".penstock-draft-";
/// How much of an object's name its copy keeps, for libraries that go by the extension.
const NAME_KEPT: usize = 100;

#[derive(Debug)]
pub(super) struct ComputePool {
    launcher: Arc<Launcher>,
    limits: Limits,
    /// Those that are ready come first, and those still starting last.
    idle: Mutex<VecDeque<Child>>,
}

impl ComputePool {
    pub(super) fn start(launcher: Arc<Launcher>, limits: Limits) -> Result<Self, StartError> {
        let starting = (0..limits.workers.max(1)).map(|_| launcher.spawn(Role::Compute));
        let starting: Vec<_> = starting.collect::<Result<_, _>>()?;
        let ready = starting
            .into_iter()
            .map(|child| launcher.first(child, Role::Compute));
        Ok(Self {
            idle: Mutex::new(ready.collect::<Result<_, _>>()?),
            launcher,
            limits,
        })
    }

    pub(super) fn idle_bytes(&self) -> u64 {
        lock(&self.idle).iter().map(Child::resident_bytes).sum()
    }

    pub(super) fn compute(
        &self,
        name: &str,
        input: Blob,
        context: &Context,
    ) -> Result<Blob, Failure> {
        let call = |path: Option<&Path>, data| {
            let mut request = Request::new(0, Call::Compute);
            (request.name, request.path) = (Some(name), path);
            self.call(request.with(data)?, context)
        };
        let answer = if !self.launcher.hello().path {
            call(None, Some(input))
        } else if input.path().is_some() {
            let answer = call(input.path(), None)?;
            check_unchanged(input)?;
            Ok(answer)
        } else {
            let folder = &self.limits.spill_dir;
            let copy = named_copy(input, name, folder).map_err(|error| {
                Failure::from(error).during(format_args!("copying it to {}", folder.display()))
            })?;
            call(Some(copy.path()), None)
        };
        answer?.data.ok_or_else(|| Failure::skip(NOTHING_TO_SAVE))
    }

    fn call(&self, request: Outgoing, context: &Context) -> Result<Answer, Failure> {
        let spare = lock(&self.idle).pop_front();
        let is_cancelled = || context.is_cancelled();
        let mut child = match self.launcher.ready(spare, Role::Compute, &is_cancelled) {
            Ok(child) => child,
            Err(NotReady::Failed(error)) => return Err(error.into()),
            Err(NotReady::Interrupted(child)) => {
                lock(&self.idle).push_back(*child);
                return Err("cancelled".into());
            }
        };
        let failure = match self.exchange(&mut child, request, context) {
            Ok((answer, Fate::Reuse)) => {
                lock(&self.idle).push_front(child);
                return answer;
            }
            Ok((answer, Fate::Replace)) => answer,
            Err(_) if is_cancelled() => {
                child.kill();
                // The run is ending or out of time. If another item comes, it starts a process.
                return Err("cancelled".into());
            }
            Err(error) => Err(child.explain(&error).into()),
        };
        drop(child);
        // Started now, so that it may be ready by the time that it is needed.
        let replacement = self.launcher.spawn(Role::Compute).ok();
        lock(&self.idle).extend(replacement);
        failure
    }

    fn exchange(
        &self,
        child: &mut Child,
        request: Outgoing,
        context: &Context,
    ) -> io::Result<(Result<Answer, Failure>, Fate)> {
        let (
            began,
            Limits {
                timeout, memory, ..
            },
        ) = (Instant::now(), &self.limits);
        let check = |process: &WatchedChild| {
            let why = match *memory {
                _ if context.is_cancelled() => "cancelled".to_owned(),
                _ if began.elapsed() >= *timeout => {
                    format!("killed after its timeout of {timeout:?}")
                }
                Some(limit) if process.resident_bytes() > limit => {
                    format!("killed for passing its memory limit of {}", ByteSize(limit))
                }
                _ => return Ok(()),
            };
            Err(io::Error::other(why))
        };
        child.forget_output();
        let mut pipe = child.pipe(check);
        request.write(&mut pipe)?;
        let reply: Reply = read_header(&mut pipe)?;
        let fate = if reply.restart {
            Fate::Replace
        } else {
            Fate::Reuse
        };
        Ok((reply.finish(&mut pipe, context)?, fate))
    }
}

enum Fate {
    Reuse,
    Replace,
}

impl Drop for ComputePool {
    /// All are asked to exit before any is waited for.
    fn drop(&mut self) {
        lock(&self.idle).iter_mut().for_each(Child::close);
    }
}

/// A local file's reader fails at its end if the file has changed since it was loaded.
fn check_unchanged(input: Blob) -> io::Result<()> {
    let mut reader = input.into_reader()?;
    reader.seek(SeekFrom::End(0))?;
    reader.read_to_end(&mut Vec::new()).map(drop)
}

fn named_copy(input: Blob, name: &str, folder: &Path) -> io::Result<NamedTempFile> {
    let name = name.rsplit(['/', '\0']).next().unwrap_or_default();
    let end = &name[name.ceil_char_boundary(name.len().saturating_sub(NAME_KEPT))..];
    let mut copy = tempfile::Builder::new()
        .prefix(COPY_PREFIX)
        .suffix(&format!("-{end}"))
        .tempfile_in(std::path::absolute(folder)?)?;
    let mut input = io::BufReader::with_capacity(super::frame::BUFFER, input.into_reader()?);
    io::copy(&mut input, &mut copy)?;
    Ok(copy)
}
