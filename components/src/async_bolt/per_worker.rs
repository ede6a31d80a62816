use std::sync::Arc;

use squall_dataplane::Result;
use tokio::sync::OnceCell;

use super::{Pending, runtime};

/// A value that the tasks of one worker share, such as a pool of connections or a model.
///
/// Make it where the topology is built, and clone it into the factories. The value itself is made
/// when a task first needs it, so not in a dry run and not in a worker without such a task.
pub struct PerWorker<T> {
    make: Arc<dyn Fn() -> Pending<T> + Send + Sync>,
    value: Arc<OnceCell<Arc<T>>>,
}

impl<T: Send + Sync + 'static> PerWorker<T> {
    /// The value will be made by `make`, on the runtime of the async bolts.
    pub fn new<F>(make: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Self { make: Arc::new(move || Box::pin(make())), value: Arc::default() }
    }

    /// Waits for the value. Call it in a bolt's `prepare` or a spout's `open`.
    pub fn get(&self) -> Result<Arc<T>> {
        let make = async || (self.make)().await.map(Arc::new);
        runtime().block_on(self.value.get_or_try_init(make)).cloned()
    }
}

impl<T> Clone for PerWorker<T> {
    fn clone(&self) -> Self {
        Self { make: self.make.clone(), value: self.value.clone() }
    }
}
