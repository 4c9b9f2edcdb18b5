//! The signals that stop a run.

use penstock_lcs::Handle;
use tokio::signal::unix::{SignalKind, signal};

/// Under an agent, the other deadly signals that its `--signal` can name stop the run cleanly too.
pub(super) fn stop_on_signals(handle: &Handle) -> anyhow::Result<()> {
    handle.stop_on_signals()?;
    if !handle.is_under_agent() {
        return Ok(());
    }
    for kind in [
        SignalKind::quit(),
        SignalKind::hangup(),
        SignalKind::user_defined1(),
        SignalKind::user_defined2(),
    ] {
        let (mut signal, handle) = (signal(kind)?, handle.clone());
        tokio::spawn(async move {
            signal.recv().await;
            handle.stop();
        });
    }
    Ok(())
}
