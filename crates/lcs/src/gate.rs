//! The worker protocol: the gate that penstock's agent closes, and the status that it reads.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::Error;

const EXCHANGE_EVERY: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(5);

/// Membership of a fleet. It holds the worker's locks for as long as it lives.
#[derive(Clone, Debug)]
pub struct Gate(Arc<Folder>);

#[derive(Debug)]
struct Folder {
    path: PathBuf,
    _locks: [File; 2],
}

impl Gate {
    /// Joins through the folder that `PENSTOCK_DIR` names, if the agent has set it.
    pub fn from_env() -> Result<Option<Self>, Error> {
        Self::folder_from_env().map(Self::join).transpose()
    }

    pub(crate) fn folder_from_env() -> Option<OsString> {
        std::env::var_os("PENSTOCK_DIR").filter(|path| !path.is_empty())
    }

    /// Joins through this folder. Fails if another worker reports there.
    pub fn join(folder: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = folder.into();
        let unusable = |error: io::Error| Error::unusable(path.display(), error);
        fs::create_dir_all(&path).map_err(unusable)?;
        let alive = open_lock(&path.join("lock")).map_err(unusable)?;
        alive.lock_shared().map_err(unusable)?;
        let reporting = open_lock(&path.join("status.lock")).map_err(unusable)?;
        match reporting.try_lock() {
            Ok(()) => Ok(Self(Arc::new(Folder {
                path,
                _locks: [alive, reporting],
            }))),
            Err(TryLockError::WouldBlock) => Err(Error::SecondWorker(path)),
            Err(TryLockError::Error(error)) => Err(unusable(error)),
        }
    }

    fn read(&self) -> Position {
        match fs::read(self.0.path.join("gate.json")) {
            Ok(bytes) => Position::parse(&bytes, unix_time()),
            Err(error) if error.kind() == ErrorKind::NotFound => Position::Open,
            Err(_) => Position::Closed(None),
        }
    }

    fn write(&self, status: Status, position: &Position) -> io::Result<()> {
        let gate = match position {
            Position::Open => None,
            Position::Closed(id) => id.as_deref(),
        };
        let file = StatusFile {
            version: 1,
            written_at: unix_time(),
            gate,
            status,
        };
        let status = self.0.path.join("status.json");
        replace_reusing_blocks(&status, &serde_json::to_vec(&file)?)
    }
}

/// Overwrites a spare file and swaps it with `path`, so that a full disk does not stop the status.
fn replace_reusing_blocks(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let spare = path.with_added_extension("new");
    let fill_spare = || {
        let mut options = File::options();
        let mut file = options.write(true).create(true).open(&spare)?;
        file.write_all(bytes)?;
        file.set_len(bytes.len() as u64)
    };
    fill_spare()?;
    if renameat_with(CWD, &spare, CWD, path, RenameFlags::EXCHANGE).is_err() {
        // This is the first write, or the file system cannot swap.
        fs::rename(&spare, path)?;
        fill_spare().ok();
    }
    Ok(())
}

/// Locking needs no write access, and the file may be the agent's.
fn open_lock(path: &Path) -> io::Result<File> {
    File::open(path).or_else(|_| File::options().append(true).create(true).open(path))
}

fn unix_time() -> f64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Position {
    Open,
    /// With the order's id, if the file could be read.
    Closed(Option<String>),
}

impl Position {
    fn parse(bytes: &[u8], now: f64) -> Self {
        #[derive(Deserialize)]
        struct GateFile {
            version: Option<u32>,
            order: String,
            id: Option<String>,
            until: Option<f64>,
        }
        let file = serde_json::from_slice::<GateFile>(bytes).ok();
        let Some(file) = file.filter(|file| matches!(file.version, None | Some(1))) else {
            return Self::Closed(None);
        };
        match (file.order.as_str(), file.until) {
            ("open", _) => Self::Open,
            ("pause", Some(until)) if now >= until => Self::Open,
            _ => Self::Closed(file.id),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Status {
    pub(crate) slots: usize,
    pub(crate) held: usize,
    pub(crate) running: usize,
    pub(crate) due: usize,
    pub(crate) not_due: usize,
    pub(crate) waits: BTreeMap<u64, u64>,
    pub(crate) extends_visibility: bool,
    pub(crate) receiving: usize,
    pub(crate) finished: u64,
    pub(crate) finished_seconds: f64,
    pub(crate) healthy: bool,
}

#[derive(Serialize)]
struct StatusFile<'a> {
    version: u32,
    written_at: f64,
    gate: Option<&'a str>,
    #[serde(flatten)]
    status: Status,
}

/// Writes the status and reads the gate, off the engine's loop.
///
/// The loop that opens receives also owns `position` and takes each status. So a status that names
/// a closed gate counts every receive that can still bring a message.
pub(crate) struct Reporter {
    gate: Option<Gate>,
    position: Position,
    exchange: Option<JoinHandle<Position>>,
    exchange_at: Instant,
    written: Option<(Instant, Status, Position)>,
}

impl Reporter {
    pub(crate) fn new(gate: Option<Gate>) -> Self {
        let position = gate.as_ref().map_or(Position::Open, Gate::read);
        Self {
            gate,
            position,
            exchange: None,
            exchange_at: Instant::now(),
            written: None,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.position == Position::Open
    }

    pub(crate) fn is_due(&self, now: Instant) -> bool {
        self.gate.is_some() && self.exchange.is_none() && now >= self.exchange_at
    }

    pub(crate) fn begin_exchange(&mut self, now: Instant, status: Status) {
        let Some(gate) = self.gate.clone() else {
            return;
        };
        let position = self.position.clone();
        let is_current = self.written.as_ref().is_some_and(|(at, written, under)| {
            now - *at < HEARTBEAT && (written, under) == (&status, &position)
        });
        if !is_current {
            self.written = Some((now, status.clone(), position.clone()));
        }
        self.exchange_at = now + EXCHANGE_EVERY;
        self.exchange = Some(tokio::task::spawn_blocking(move || {
            if !is_current && let Err(why) = gate.write(status, &position) {
                tracing::warn!(%why, folder = %gate.0.path.display(), "cannot write status.json");
            }
            gate.read()
        }));
    }

    /// Waits for the exchange to end. Never returns while there is none.
    pub(crate) async fn exchanged(&mut self) {
        let Some(exchange) = &mut self.exchange else {
            return std::future::pending().await;
        };
        let position = exchange.await.unwrap_or(Position::Closed(None));
        if position != self.position {
            tracing::info!(gate = ?position, "the gate has moved");
        }
        (self.position, self.exchange) = (position, None);
    }

    /// Writes the last status of the run.
    pub(crate) async fn sign_off(&mut self, status: Status) {
        if self.exchange.is_some() {
            self.exchanged().await;
        }
        self.begin_exchange(Instant::now(), status);
        if self.exchange.is_some() {
            self.exchanged().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn only_an_open_order_or_a_lapsed_pause_opens_the_gate() {
        let closed = || Position::Closed(Some("a1".into()));
        for (file, expected) in [
            (
                r#"{"version":1,"order":"open","id":null,"new":1}"#,
                Position::Open,
            ),
            (r#"{"order":"pause","id":"a1","until":100}"#, Position::Open),
            (r#"{"order":"pause","id":"a1","until":101}"#, closed()),
            (r#"{"order":"pause","id":"a1"}"#, closed()),
            (r#"{"order":"leave","id":"a1","until":1}"#, closed()),
            (r#"{"order":"dance","id":"a1"}"#, closed()),
            (r#"{"version":2,"order":"open"}"#, Position::Closed(None)),
            (r#"{"order":"op"#, Position::Closed(None)),
            ("", Position::Closed(None)),
        ] {
            assert_eq!(Position::parse(file.as_bytes(), 100.0), expected, "{file}");
        }
    }

    #[test]
    fn only_the_first_status_makes_new_files() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("status.json");
        replace_reusing_blocks(&path, b"the first and longest").unwrap();
        // An open file keeps its inode number from being given to a new one.
        let first_files =
            [&path, &path.with_added_extension("new")].map(|path| File::open(path).unwrap());
        let inodes = first_files
            .each_ref()
            .map(|file| file.metadata().unwrap().ino());
        for text in ["second", "3rd", "the fourth"] {
            replace_reusing_blocks(&path, text.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
            assert!(inodes.contains(&path.metadata().unwrap().ino()));
        }
    }
}
