//! A bolt that runs an `async fn` for each tuple.

mod per_worker;
mod turns;

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{self, Poll};
use std::time::{Duration, Instant};

use squall_dataplane::{
    Bolt, Emission, Error, Finish, Held, Input, Key, KeyWriter, Output, Result, Task, Tuple,
    anyhow, ensure,
};
use tokio::runtime::Runtime;
use tokio::task::{Id, JoinSet};

pub use per_worker::PerWorker;
use turns::Turns;

const CONCURRENCY: usize = 64;
const DEADLINE: Duration = Duration::from_secs(10);

type Pending<R> = Pin<Box<dyn Future<Output = Result<R>> + Send>>;
type Call<T, R> = Box<dyn Fn(T) -> Pending<R> + Send>;
type KeyOf<T> = Box<dyn Fn(<T as Tuple>::Ref<'_>, KeyWriter) -> Key + Send>;

/// The process's runtime. Its threads inherit the cores of the thread that first asks for it.
fn runtime() -> &'static Runtime {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    RUNTIME.get_or_init(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.thread_name("async").enable_all().build().expect("cannot start tokio")
    })
}

/// Runs an `async fn` for each tuple on tokio, many at a time, and emits what it returns.
///
/// A tuple is acked when its call returns `Ok`. An error, a panic or the deadline fails it.
///
/// ```
/// # use squall_components::*;
/// # use squall_dataplane::*;
/// async fn price(item: u32) -> Result<(u32, u64)> {
///     tokio::time::sleep(std::time::Duration::from_millis(20)).await;
///     Ok((item, 499))
/// }
///
/// let mut topology = Topology::new("prices");
/// let items = topology.spout("items", || IterSpout::new(0..500_u32));
/// topology.bolt("price", || AsyncBolt::new(price).concurrency(100)).shuffle(&items);
/// assert_eq!(topology.run()?.of("price").executed, 500);
/// # Ok::<(), Error>(())
/// ```
pub struct AsyncBolt<T: Tuple, R, U: Tuple = R> {
    calls: Calls<T, R>,
    emit: fn(R, Emission<U>),
}

struct Calls<T: Tuple, R> {
    /// Makes `call`, when the bolt is prepared.
    open: Box<dyn Fn() -> Result<Call<T, R>> + Send>,
    call: Option<Call<T, R>>,
    concurrency: usize,
    deadline: Option<Duration>,
    key_of: Option<KeyOf<T>>,
    running: JoinSet<Result<R>>,
    /// What each running call is for, and since when.
    tuples: HashMap<Id, (Held, Option<Key>, Instant)>,
    turns: Turns<T>,
}

impl<T: Tuple, R: Tuple> AsyncBolt<T, R> {
    /// Calls `call` with each tuple.
    pub fn new<F>(call: impl Fn(T) -> F + Clone + Send + 'static) -> Self
    where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        Self::opened_by(move || Ok(call.clone()))
    }

    /// Also hands each call a value that the worker's tasks share, such as a pool or a model. It is
    /// made before the first tuple, and an error in that stops the run.
    pub fn sharing<S: Send + Sync + 'static, F>(
        shared: &PerWorker<S>,
        call: impl Fn(Arc<S>, T) -> F + Clone + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let shared = shared.clone();
        Self::opened_by(move || {
            let (shared, call) = (shared.get()?, call.clone());
            Ok(move |tuple| call(shared.clone(), tuple))
        })
    }

    fn opened_by<C, F>(open: impl Fn() -> Result<C> + Send + 'static) -> Self
    where
        C: Fn(T) -> F + Clone + Send + 'static,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        // Even the part of `call` before its future runs on tokio, where it may start threads.
        let boxed = |call: C| -> Call<T, R> {
            Box::new(move |tuple| {
                let call = call.clone();
                Box::pin(async move { call(tuple).await })
            })
        };
        let calls = Calls {
            open: Box::new(move || open().map(boxed)),
            call: None,
            concurrency: CONCURRENCY,
            deadline: None,
            key_of: None,
            running: JoinSet::new(),
            tuples: HashMap::new(),
            turns: Turns::default(),
        };
        Self { calls, emit: |result, mut out| out.emit(result) }
    }

    /// For a call that returns an `Option` or a `Vec`: emits each item as a tuple.
    pub fn flatten(self) -> AsyncBolt<T, R, R::Item>
    where
        R: IntoIterator<Item: Tuple>,
    {
        let emit = |items: R, mut out: Emission<_>| items.into_iter().for_each(|it| out.emit(it));
        AsyncBolt { calls: self.calls, emit }
    }
}

impl<T: Tuple, R, U: Tuple> AsyncBolt<T, R, U> {
    /// The most tuples that a task works on at a time; 64 by default. At the limit it takes no more.
    pub fn concurrency(mut self, tuples: usize) -> Self {
        self.calls.concurrency = tuples;
        self
    }

    /// How long a call may take before it is cancelled and its tuple fails. By default that is 10 s,
    /// or half the message timeout if that is less.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.calls.deadline = Some(deadline);
        self
    }

    /// Runs the calls for equal keys one after another, in the order in which their tuples came:
    /// `|order, key| key.of(order.customer)`. Group the input by the same key.
    pub fn ordered_by(
        mut self,
        key: impl Fn(T::Ref<'_>, KeyWriter) -> Key + Send + 'static,
    ) -> Self {
        self.calls.key_of = Some(Box::new(key));
        self
    }
}

impl<T: Tuple, R: Send + 'static> Calls<T, R> {
    fn start(&mut self, tuple: T, held: Held, key: Option<Key>) {
        let (Some(call), Some(deadline)) = (&self.call, self.deadline) else {
            unreachable!("the bolt is prepared")
        };
        let call = squall_dataplane::activity::for_this_task(call(tuple));
        let timed = async move {
            let late = |_| Err(anyhow!("the call was cancelled at its deadline of {deadline:?}"));
            tokio::time::timeout(deadline, call).await.unwrap_or_else(late)
        };
        let id = self.running.spawn_on(timed, runtime().handle()).id();
        self.tuples.insert(id, (held, key, Instant::now()));
    }

    fn is_full(&self) -> bool {
        self.running.len() + self.turns.waiting() >= self.concurrency
    }
}

impl<T: Tuple, R: Send + 'static, U: Tuple> Bolt for AsyncBolt<T, R, U> {
    type In = T;
    type Out = U;

    fn prepare(&mut self, task: &Task) -> Result {
        let calls = &mut self.calls;
        let timeout = task.message_timeout().unwrap_or(Duration::MAX);
        let deadline = *calls.deadline.get_or_insert(DEADLINE.min(timeout / 2));
        ensure!(calls.concurrency > 0, "the concurrency must be at least 1");
        ensure!(
            deadline < timeout,
            "the deadline of {deadline:?} must be below the message timeout of {timeout:?} ({})",
            squall_dataplane::keys::MESSAGE_TIMEOUT
        );
        calls.turns.extend_after = (timeout - deadline) / 4;
        // Here, the runtime's threads do not inherit the executor's core.
        runtime();
        calls.call = Some((calls.open)()?);
        Ok(())
    }

    fn execute(&mut self, input: Input<T>, out: &mut Output<U>) -> Result {
        let calls = &mut self.calls;
        let key = calls.key_of.as_ref().map(|key_of| key_of(*input, KeyWriter));
        let was_idle = calls.running.is_empty();
        if let Some((tuple, held)) = calls.turns.arrive(key, input.owned(), input.hold(out)) {
            calls.start(tuple, held, key);
        }
        if was_idle {
            // An empty set of calls keeps no waker.
            out.task().waker().wake();
        }
        if calls.is_full() {
            out.pause_input();
        }
        Ok(())
    }

    fn wake(&mut self, out: &mut Output<U>) -> Result {
        let (calls, waker) = (&mut self.calls, out.task().waker());
        let mut context = task::Context::from_waker(&waker);
        while let Poll::Ready(Some(ended)) = calls.running.poll_join_next_with_id(&mut context) {
            let (id, result) = ended.unwrap_or_else(|panic| (panic.id(), Err(Error::new(panic))));
            let (held, key, began) = calls.tuples.remove(&id).expect("each call has its tuple");
            out.task().report_latency(began.elapsed(), 1);
            match result {
                Ok(result) => {
                    (self.emit)(result, out.anchored_to([&held]));
                    out.ack(held);
                }
                Err(error) => held.fail(error),
            }
            if let Some((tuple, held)) = key.and_then(|key| calls.turns.pass_on(key)) {
                calls.start(tuple, held, key);
            }
            if !out.has_room() {
                waker.wake_by_ref();
                break;
            }
        }
        if !calls.is_full() {
            out.resume_input();
        }
        Ok(())
    }

    /// Calls for tuples that nobody tracks can still be running.
    fn finish(&mut self, _: &mut Output<U>) -> Result<Finish> {
        Ok(if self.calls.running.is_empty() { Finish::Done } else { Finish::Later })
    }
}
