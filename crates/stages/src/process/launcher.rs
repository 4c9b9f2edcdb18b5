//! Starts a stage's processes, at first and whenever one has to be replaced.

use std::io;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use penstock_lcs::Handle;

use super::Program;
use super::child::{Child, Role};
use super::frame::{Hello, VERSION, read_header};

/// Time enough to download a model.
const START_LIMIT: Duration = Duration::from_secs(15 * 60);
/// A process can be killed while it starts. One that fails this often in a row never will start.
const TRIES: usize = 5;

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

    /// Waits for a process of the first set. One that was killed gets the tries of a replacement.
    pub(super) fn first(&self, mut child: Child, role: Role) -> Result<Child, StartError> {
        match self.greet(&mut child, &|| false) {
            Ok(()) => Ok(child),
            Err(_) if child.was_killed => {
                self.ready(None, role, &|| false).map_err(|why| match why {
                    NotReady::Failed(error) => error,
                    NotReady::Interrupted(_) => self.error("interrupted"),
                })
            }
            Err(error) => Err(error),
        }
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
        let error = loop {
            let error = match spare.take().map_or_else(|| self.spawn(role), Ok) {
                Err(error) => error,
                Ok(mut child) => match self.greet(&mut child, gives_up) {
                    Ok(()) => return Ok(child),
                    Err(_) if gives_up() => return Err(NotReady::Interrupted(Box::new(child))),
                    Err(error) => error,
                },
            };
            tries += 1;
            if tries == TRIES {
                break error;
            }
            tracing::warn!("{error}");
        };
        self.broken.get_or_init(|| error.clone());
        self.engine.get().map(Handle::stop);
        Err(NotReady::Failed(error))
    }

    fn greet(&self, child: &mut Child, gives_up: &dyn Fn() -> bool) -> Result<(), StartError> {
        if child.is_ready {
            return Ok(());
        }
        let began = Instant::now();
        let hello = read_header(&mut child.pipe(|_| match () {
            () if gives_up() => Err(io::Error::other("interrupted")),
            () if began.elapsed() > START_LIMIT => {
                Err(io::Error::other("it was not ready after 15 minutes"))
            }
            () => Ok(()),
        }));
        let why = match hello {
            Err(error) if gives_up() => error.to_string(),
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
            Ok(_) => {
                child.is_ready = true;
                return Ok(());
            }
        };
        Err(self.error(why))
    }
}
