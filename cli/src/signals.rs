//! A clean stop on a signal.

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub(crate) fn stop_on_signal() -> Result<CancellationToken> {
    let [stop] = stop_on_signals()?;
    Ok(stop)
}

/// A closed terminal often sends several SIGHUPs, and they all mean this one stop.
pub(crate) fn stop_on_hangup(stop: CancellationToken) -> Result<()> {
    let mut hangup = signal(SignalKind::hangup()).context("cannot listen for SIGHUP")?;
    tokio::spawn(async move {
        hangup.recv().await;
        stop.cancel();
    });
    Ok(())
}

/// Each signal cancels the next token.
pub(crate) fn stop_on_signals<const N: usize>() -> Result<[CancellationToken; N]> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for SIGINT")?;
    let stops = [(); N].map(|()| CancellationToken::new());
    let triggers = stops.clone();
    tokio::spawn(async move {
        for trigger in triggers {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            trigger.cancel();
        }
    });
    Ok(stops)
}
