//! The process that runs a stage's own loads and saves, many at once.
//!
//! One thread writes its requests and another reads its replies, since both may touch the disk.

use std::collections::HashMap;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use penstock_lcs::{Blob, Context, Failure};
use tokio::sync::oneshot;

use super::child::{Child, Role};
use super::frame::{Answer, Call, Outgoing, Reply, Request, read_header};
use super::launcher::{Launcher, NotReady, StartError};
use super::lock;

/// A process that answers nothing for 5 s after a cancel is stuck. The time is counted in ticks,
/// which stand still while Lambda freezes the function.
const SILENT_TICKS: u64 = 100;

#[derive(Debug)]
pub(super) struct IoProcess {
    launcher: Arc<Launcher>,
    timeout: Duration,
    next_id: AtomicU64,
    connection: Mutex<Connection>,
}

/// The link to one process, from its start to its end.
#[derive(Debug)]
struct Connection {
    /// `None` ends the writer.
    requests: mpsc::Sender<Option<Queued>>,
    calls: Arc<Calls>,
    reader: Option<JoinHandle<()>>,
}

#[derive(Debug)]
struct Queued {
    /// The call that must still be awaited for this to be worth sending.
    awaited: Option<u64>,
    request: Outgoing,
}

#[derive(Debug)]
struct Calls {
    /// `None` once the process has ended.
    awaited: Mutex<Option<HashMap<u64, Caller>>>,
    /// Zero, or one more than the ticks of silence since a cancel.
    silence: AtomicU64,
    is_closing: AtomicBool,
}

#[derive(Debug)]
struct Caller {
    context: Context,
    answer: oneshot::Sender<Result<Answer, Failure>>,
}

impl IoProcess {
    pub(super) fn start(launcher: Arc<Launcher>, timeout: Duration) -> Result<Self, StartError> {
        let child = launcher.first(launcher.spawn(Role::Io)?, Role::Io)?;
        let connection = Connection::open(&launcher, Some(child));
        Ok(Self {
            connection: Mutex::new(connection.map_err(|why| launcher.error(why))?),
            launcher,
            timeout,
            next_id: AtomicU64::new(0),
        })
    }

    /// Dropping the future cancels the call in the process.
    pub(super) async fn call(
        &self,
        call: Call,
        name: &str,
        message: &str,
        data: Option<Blob>,
        context: &Context,
    ) -> Result<Answer, Failure> {
        let id = self.next_id.fetch_add(1, Relaxed);
        let mut request = Request::new(id, call);
        (request.name, request.message) = (Some(name), Some(message));
        let (answer, answered) = oneshot::channel();
        let context = context.clone();
        let _sent = self.send(id, request.with(data)?, Caller { context, answer })?;
        match tokio::time::timeout(self.timeout, answered).await {
            Ok(answer) => answer?,
            Err(_) => Err(format!("cancelled after its timeout of {:?}", self.timeout).into()),
        }
    }

    fn send(&self, id: u64, request: Outgoing, caller: Caller) -> Result<Sent, Failure> {
        let mut connection = lock(&self.connection);
        if lock(&connection.calls.awaited).is_none() {
            *connection = Connection::open(&self.launcher, None)?;
        }
        lock(&connection.calls.awaited)
            .as_mut()
            .ok_or("the process for loads and saves ended as it started")?
            .insert(id, caller);
        let awaited = Some(id);
        // If the writer has gone, the reader is about to fail every call.
        connection
            .requests
            .send(Some(Queued { awaited, request }))
            .ok();
        Ok(Sent {
            id,
            requests: connection.requests.clone(),
            calls: Arc::clone(&connection.calls),
        })
    }
}

impl Drop for IoProcess {
    fn drop(&mut self) {
        let mut connection = lock(&self.connection);
        connection.calls.is_closing.store(true, Relaxed);
        connection.requests.send(None).ok();
        connection.reader.take().map(JoinHandle::join);
    }
}

/// A call under way.
struct Sent {
    id: u64,
    requests: mpsc::Sender<Option<Queued>>,
    calls: Arc<Calls>,
}

impl Drop for Sent {
    fn drop(&mut self) {
        if self.calls.take(self.id).is_some()
            && let Ok(request) = Request::new(self.id, Call::Cancel).with(None)
        {
            self.calls.silence.fetch_max(1, Relaxed);
            let awaited = None;
            self.requests.send(Some(Queued { awaited, request })).ok();
        }
    }
}

impl Connection {
    /// Requests wait in line while a new process starts.
    fn open(launcher: &Arc<Launcher>, child: Option<Child>) -> io::Result<Self> {
        let (requests, queue) = mpsc::channel();
        let calls = Arc::new(Calls {
            awaited: Mutex::new(Some(HashMap::new())),
            silence: AtomicU64::new(0),
            is_closing: AtomicBool::new(false),
        });
        let (launcher, shared, end_writer) = (launcher.clone(), calls.clone(), requests.clone());
        let serve = move || {
            let is_closing = || shared.is_closing.load(Relaxed);
            let mut child = match launcher.ready(child, Role::Io, &is_closing) {
                Ok(child) => child,
                Err(NotReady::Failed(error)) => return shared.fail_all(&error.to_string()),
                Err(NotReady::Interrupted(_)) => return,
            };
            let writing = Arc::clone(&shared);
            let writer = child.writer().and_then(|pipe| {
                let thread = std::thread::Builder::new().name("stage-io".into());
                thread.spawn(move || writing.write_requests(&queue, pipe))
            });
            let Err(error) = writer.and_then(|_| shared.read_replies(&mut child));
            end_writer.send(None).ok();
            if !is_closing() {
                let (process, why) = (child.id(), child.explain(&error));
                tracing::warn!(process, why, "replacing the process for loads and saves");
                shared.fail_all(&why);
            }
        };
        let thread = std::thread::Builder::new().name("stage-io".into());
        Ok(Self {
            requests,
            calls,
            reader: Some(thread.spawn(serve)?),
        })
    }
}

impl Calls {
    fn take(&self, id: u64) -> Option<Caller> {
        lock(&self.awaited).as_mut()?.remove(&id)
    }

    fn fail_all(&self, why: &str) {
        let callers = lock(&self.awaited).take().unwrap_or_default();
        for caller in callers.into_values() {
            caller.answer.send(Err(why.into())).ok();
        }
    }

    fn write_requests(&self, queue: &mpsc::Receiver<Option<Queued>>, pipe: UnixStream) {
        let is_awaited = |id| {
            lock(&self.awaited)
                .as_ref()
                .is_some_and(|all| all.contains_key(&id))
        };
        while let Ok(Some(Queued { awaited, request })) = queue.recv() {
            if awaited.is_none_or(is_awaited) && request.write(&pipe).is_err() {
                break;
            }
        }
        pipe.shutdown(Shutdown::Write).ok();
    }

    fn read_replies(&self, child: &mut Child) -> io::Result<std::convert::Infallible> {
        let mut pipe = child.pipe(|_| {
            let count = |ticks: u64| ticks + u64::from(ticks > 0);
            match self.silence.update(Relaxed, Relaxed, count) {
                _ if self.is_closing.load(Relaxed) => Err(io::Error::other("closing")),
                SILENT_TICKS.. => Err(io::Error::other(
                    "its process stopped answering: a load or a save is blocking it",
                )),
                _ => Ok(()),
            }
        });
        loop {
            let reply: Reply = read_header(&mut pipe)?;
            self.silence.store(0, Relaxed);
            let id = reply.id;
            // The caller stays in the map meanwhile, to be told if the pipe breaks.
            let context = lock(&self.awaited)
                .as_ref()
                .and_then(|all| Some(all.get(&id)?.context.clone()));
            let Some(context) = context else {
                reply.read_data(&mut pipe, |_| {})?;
                continue;
            };
            let answer = reply.finish(&mut pipe, &context)?;
            self.take(id).map(|caller| caller.answer.send(answer));
        }
    }
}
