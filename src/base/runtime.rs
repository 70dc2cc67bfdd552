//! Running async code from a plain thread.

use crate::base::error::{Error, Result};

pub fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Error::system("start", cause))?;
    let outcome = runtime.block_on(work);
    // A read of a terminal cannot be interrupted, and must not hold up the exit.
    runtime.shutdown_background();
    Ok(outcome)
}

/// Runs what may wait for a disk, a lock or Herdr on a thread of its own.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|cause| Error::system("finish the request", cause))?
}
