//! Starts a stage's processes, at first and whenever one has to be replaced.

use std::io;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use penstock_lcs::Handle;

use super::Program;
use super::child::{Child, Role};
use super::frame::{Hello, VERSION};

/// Time enough to download a model.
const START_LIMIT: Duration = Duration::from_secs(15 * 60);
/// A process can be killed while it starts. One that fails this often in a row never will start.
const TRIES: usize = 3;

/// A stage's processes could not be started.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot start {title}: {why}")]
pub struct StartError {
    title: String,
    why: String,
}

#[derive(Debug)]
pub(super) struct Launcher {
    program: Program,
    threads: usize,
    /// What the first process said. The stage's file may have been edited since.
    hello: OnceLock<Hello>,
    pub(super) broken: OnceLock<StartError>,
    pub(super) engine: OnceLock<Handle>,
}

/// Why there is no process to use.
pub(super) enum NotReady {
    /// The caller stopped waiting for this one, which is still starting.
    Interrupted(Box<Child>),
    Failed(StartError),
}

impl Launcher {
    pub(super) fn new(program: Program, workers: usize) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            program,
            threads: (cores / workers.max(1)).max(1),
            hello: OnceLock::new(),
            broken: OnceLock::new(),
            engine: OnceLock::new(),
        }
    }

    pub(super) fn hello(&self) -> &Hello {
        self.hello.get_or_init(Hello::default)
    }

    pub(super) fn error(&self, why: impl ToString) -> StartError {
        StartError {
            title: self.program.title.clone(),
            why: why.to_string(),
        }
    }

    pub(super) fn spawn(&self, role: Role) -> Result<Child, StartError> {
        Child::spawn(&self.program, role, self.threads).map_err(|why| self.error(why))
    }

    /// Waits for a process of the first set, which has one try.
    pub(super) fn first(&self, child: Child) -> Result<Child, StartError> {
        self.greet(child, &|| false).map_err(|why| match why {
            NotReady::Failed(error) => error,
            NotReady::Interrupted(_) => self.error("interrupted"),
        })
    }

    /// A process that is ready: `spare` if it is still alive, or else a new one.
    pub(super) fn ready(
        &self,
        mut spare: Option<Child>,
        role: Role,
        gives_up: &dyn Fn() -> bool,
    ) -> Result<Child, NotReady> {
        if let Some(mut ended) = spare.take_if(|child| child.exit_status().is_some()) {
            let status = ended.exit_status().map(tracing::field::display);
            tracing::warn!(
                process = ended.id(),
                status,
                "replacing a process that ended"
            );
        }
        let mut tries = 0;
        loop {
            tries += 1;
            let child = spare.take().map_or_else(|| self.spawn(role), Ok);
            let child = child.map_err(NotReady::Failed);
            match child.and_then(|child| self.greet(child, gives_up)) {
                Err(NotReady::Failed(error)) if tries < TRIES => tracing::warn!("{error}"),
                Err(NotReady::Failed(error)) => {
                    self.broken.get_or_init(|| error.clone());
                    self.engine.get().map(Handle::stop);
                    return Err(NotReady::Failed(error));
                }
                result => return result,
            }
        }
    }

    fn greet(&self, mut child: Child, gives_up: &dyn Fn() -> bool) -> Result<Child, NotReady> {
        if child.hello.is_some() {
            return Ok(child);
        }
        let began = Instant::now();
        let hello = child.await_hello(|_| match () {
            () if gives_up() => Err(io::Error::other("interrupted")),
            () if began.elapsed() > START_LIMIT => {
                Err(io::Error::other("it was not ready after 15 minutes"))
            }
            () => Ok(()),
        });
        let why = match hello {
            Err(_) if gives_up() => return Err(NotReady::Interrupted(Box::new(child))),
            Err(error) => child.explain(&error),
            Ok(Hello {
                error: Some(error), ..
            }) => error,
            Ok(Hello { version, .. }) if version != VERSION => {
                format!(r#"its first line must have "version":{VERSION}"#)
            }
            Ok(hello) if *self.hello.get_or_init(|| hello.clone()) != hello => {
                "its functions have changed since the run began".to_owned()
            }
            Ok(_) => return Ok(child),
        };
        Err(NotReady::Failed(self.error(why)))
    }
}
