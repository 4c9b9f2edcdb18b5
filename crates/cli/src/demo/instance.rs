//! One of the demo's instances: an agent, a folder and a worker.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use fleet::ports::Clock;
use fleet::{Agent, AgentError, Gate, Host, InstanceId, Notice, Sighting, Status, Time};
use simulator::cloud::MemoryCloud;

use super::SPEED;
use super::queue::{Client, Queue};
use super::worker::{Job, Worker};
use crate::worker_folder::WorkerFolder;

pub(super) struct Instance {
    agent: Agent,
    machine: Machine,
}

struct Machine {
    id: InstanceId,
    folder: WorkerFolder,
    job: Job,
    queue: Arc<Queue>,
    worker: Option<Worker>,
    now: Time,
}

impl Instance {
    pub(super) fn boot(
        group: &str,
        id: &InstanceId,
        job: &Job,
        queue: &Arc<Queue>,
        scratch: &Path,
    ) -> io::Result<Self> {
        let machine = Machine {
            id: id.clone(),
            folder: WorkerFolder::create(&scratch.join(id.as_str()))?,
            job: job.clone(),
            queue: Arc::clone(queue),
            worker: None,
            now: Time::default(),
        };
        Ok(Self {
            agent: Agent::new(group, id.clone()),
            machine,
        })
    }

    pub(super) async fn tick(&mut self, cloud: &MemoryCloud) -> Result<(), AgentError> {
        self.machine.now = cloud.now();
        let mut tick = self.agent.tick(cloud, &mut self.machine).await;
        tick.errors.pop().map_or(Ok(()), Err)
    }
}

impl Machine {
    /// The worker keeps real time. Its tasks are timed on the demo's clock, but its status keeps
    /// its real age, since the worker writes no more often here than anywhere else.
    fn on_the_demo_clock(&self, status: Status) -> Status {
        let real_now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        Status {
            written_at: self.now.unix() as f64 - (real_now.as_secs_f64() - status.written_at),
            finished_seconds: status.finished_seconds * f64::from(SPEED),
            ..status
        }
    }
}

impl Host for Machine {
    fn gate(&self) -> Gate {
        self.folder.gate()
    }

    fn set_gate(&mut self, gate: Gate) -> io::Result<()> {
        self.folder.set_gate(gate)
    }

    fn sight(&self) -> io::Result<Sighting> {
        if !self.folder.is_held()? {
            return Ok(Sighting::Down);
        }
        let status = self
            .folder
            .status()?
            .map(|status| self.on_the_demo_clock(status));
        Ok(match &self.worker {
            Some(worker) if worker.handle.is_stopped() => Sighting::Stopping(status),
            _ => status.map_or(Sighting::Starting, Sighting::Reporting),
        })
    }

    fn start(&mut self) -> io::Result<()> {
        self.folder.remove_status()?;
        let client = Client {
            queue: Arc::clone(&self.queue),
            instance: self.id.clone(),
        };
        let worker = Worker::start(&self.job, self.folder.path(), client);
        self.worker = Some(worker.map_err(io::Error::other)?);
        Ok(())
    }

    fn signal(&mut self) -> io::Result<()> {
        self.worker.iter().for_each(|worker| worker.handle.stop());
        Ok(())
    }

    fn notice(&self) -> Option<Notice> {
        None
    }
}
