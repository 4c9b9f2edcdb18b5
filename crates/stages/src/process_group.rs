//! A process group that cannot outlive this process.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

/// Reads a pipe that only this process holds, so the read ends however this process does.
const LEADER: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";

/// Everything in the group is killed when this is dropped, or when this process dies, even of
/// SIGKILL. A Ctrl-C or a signal to this process's own group does not reach it.
#[derive(Debug)]
pub(crate) struct ProcessGroup {
    /// Waited for last: until then the group's id cannot be given to another.
    leader: Child,
}

impl ProcessGroup {
    pub(crate) fn new() -> io::Result<Self> {
        let leader = Command::new("/bin/sh")
            .args(["-c", LEADER])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { leader })
    }

    /// What `Command::process_group` takes to start a program in this group.
    pub(crate) fn id(&self) -> i32 {
        Pid::from_child(&self.leader).as_raw_pid()
    }

    pub(crate) fn kill(&self) {
        // The group may be empty already.
        kill_process_group(Pid::from_child(&self.leader), Signal::KILL).ok();
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
        self.leader.wait().ok();
    }
}
