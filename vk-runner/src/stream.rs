//! Streams: queues of work that run while their callers go on.
//!
//! One thread at a time *drives* a stream: it takes work from the front, and adds it to a batch until there
//! is no more. That is the stream's own thread, which exists only while there is something to do, or a
//! caller that would otherwise be waiting for it. Each stream waits for its own submissions alone, so one
//! that is held up holds up no other.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Batch, Context, Device, Error, locked};

/// A caller that finds so many tasks queued waits until half are done, as it does in CUDA.
const MAX_TASKS: usize = 4096;
/// A stream's thread ends when it has had nothing to do for so long.
const IDLE_TIME: Duration = Duration::from_secs(2);
/// That thread may have to translate a kernel.
const STACK_BYTES: usize = 8 << 20;

type Work = Box<dyn FnOnce(&mut Batch) -> Result<(), Error> + Send>;
type Call = Box<dyn FnOnce() + Send>;

enum Task {
    Work(Work),
    Call(Call),
    Record(Event),
    /// The turn of a thread that is in [`Stream::run`].
    Turn(u64),
}

/// Launches, copies and calls that run in the order in which they are queued. Threads can share one. When it
/// is dropped, what it holds still runs.
///
/// After a failure it skips its work until [`synchronize`](Self::synchronize) or [`run`](Self::run) has
/// returned the error. Its calls and events go on.
///
/// ```
/// use ptx2spv_runner::{Device, Launch};
///
/// # let ptx = include_str!("../../corpus/basics/saxpy.ptx");
/// let context = Device::best()?.context()?;
/// let (module, stream) = (context.load_ptx(ptx)?, context.stream());
/// let (x, y) = (context.buffer(&[1.0f32])?, context.buffer(&[0.0f32])?);
/// for _ in 0..100 {
///     let saxpy = Launch::new("saxpy", [1; 3], [1; 3]).arg(1u32).arg(2.0f32).arg(&x).arg(&y);
///     let prepared = module.prepare(saxpy)?;
///     stream.enqueue(|batch| batch.launch(prepared).map(drop));
/// }
/// stream.synchronize()?;
/// assert_eq!(y.read::<f32>()?, [200.0]);
/// # Ok::<(), ptx2spv_runner::Error>(())
/// ```
pub struct Stream(Arc<Queue>);

struct Queue {
    device: Device,
    on_failure: Box<dyn Fn(&Error) + Send + Sync>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    /// The number of the last turn that was asked for.
    turns: u64,
    is_driven: bool,
    has_thread: bool,
    is_dropped: bool,
    failure: Option<Error>,
    /// The last event that it was told to wait for.
    awaited: Option<Event>,
}

impl State {
    fn is_idle(&self) -> bool {
        self.tasks.is_empty() && !self.is_driven
    }

    /// The task that a thread could start on now.
    fn ready(&self) -> Option<&Task> {
        self.tasks.front().filter(|_| !self.is_driven)
    }
}

impl Context {
    /// A new stream.
    pub fn stream(&self) -> Stream {
        self.stream_reporting(|_| {})
    }

    /// A new stream that also gives each failure of its queued work to `on_failure`, before any later event
    /// is reached.
    pub fn stream_reporting(&self, on_failure: impl Fn(&Error) + Send + Sync + 'static) -> Stream {
        Stream(Arc::new(Queue {
            device: self.device().clone(),
            on_failure: Box::new(on_failure),
            state: Mutex::default(),
            changed: Condvar::new(),
        }))
    }
}

impl Stream {
    /// Queues work for the device. It must wait for nothing but its batch.
    pub fn enqueue(&self, work: impl FnOnce(&mut Batch) -> Result<(), Error> + Send + 'static) {
        self.0.push(Task::Work(Box::new(work)));
    }

    /// Queues a function, which the stream's thread calls once all earlier work has ended. Later work waits
    /// for it to return.
    pub fn call(&self, function: impl FnOnce() + Send + 'static) {
        self.0.push(Task::Call(Box::new(function)));
    }

    /// Does `work` on this thread in its turn, and waits for its end. So it can borrow.
    pub fn run<T>(&self, work: impl FnOnce(&mut Batch) -> Result<T, Error>) -> Result<T, Error> {
        let (queue, mut state) = (&self.0, locked(&self.0.state));
        state.turns += 1;
        let this = state.turns;
        state.tasks.push_back(Task::Turn(this));
        loop {
            match state.ready() {
                Some(Task::Work(_)) => Driver::new(queue, state).do_work(),
                Some(&Task::Turn(turn)) if turn == this => {
                    state.tasks.pop_front();
                    let failure = state.failure.take();
                    let _driver = Driver::new(queue, state);
                    return failure.map_or_else(|| queue.device.batch(work), Err);
                }
                _ => {
                    state = queue.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                    continue;
                }
            }
            state = locked(&queue.state);
        }
    }

    /// Waits for all that is queued.
    pub fn synchronize(&self) -> Result<(), Error> {
        let mut state = locked(&self.0.state);
        if state.is_idle() {
            return state.failure.take().map_or(Ok(()), Err);
        }
        drop(state);
        self.run(|_| Ok(()))
    }

    /// Whether all that was queued has ended.
    pub fn is_idle(&self) -> bool {
        locked(&self.0.state).is_idle()
    }

    /// An event that is reached when all that is queued now has ended.
    pub fn record(&self) -> Event {
        if let Some(Task::Record(last)) = locked(&self.0.state).tasks.back() {
            return last.clone();
        }
        let event = Event::default();
        self.0.push(Task::Record(event.clone()));
        event
    }

    /// Makes later work wait for an event.
    pub fn wait(&self, event: &Event) {
        let is_known = |awaited: &Event| Arc::ptr_eq(&awaited.0, &event.0);
        if event.time().is_none() && !locked(&self.0.state).awaited.as_ref().is_some_and(is_known) {
            let own = event.clone();
            self.call(move || _ = own.wait(None));
            locked(&self.0.state).awaited = Some(event.clone());
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        locked(&self.0.state).is_dropped = true;
        self.0.changed.notify_all();
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("is_idle", &self.is_idle()).finish()
    }
}

impl Queue {
    fn push(self: &Arc<Self>, task: Task) {
        let mut state = locked(&self.state);
        if state.tasks.len() >= MAX_TASKS {
            let waited = self.changed.wait_while(state, |state| state.tasks.len() > MAX_TASKS / 2);
            state = waited.unwrap_or_else(PoisonError::into_inner);
        }
        let was_idle = state.is_idle();
        if let (Task::Record(event), true) = (&task, was_idle) {
            return event.reach();
        }
        state.tasks.push_back(task);
        if !state.has_thread {
            let (queue, builder) =
                (self.clone(), thread::Builder::new().name("ptx2spv stream".into()));
            builder
                .stack_size(STACK_BYTES)
                .spawn(move || queue.serve())
                .expect("a thread for a stream");
            state.has_thread = true;
        } else if was_idle {
            drop(state);
            self.changed.notify_all();
        }
    }

    /// The life of the stream's thread.
    fn serve(&self) {
        let mut state = locked(&self.state);
        loop {
            match state.ready() {
                Some(Task::Work(_)) => Driver::new(self, state).do_work(),
                Some(Task::Call(_)) => {
                    let Some(Task::Call(call)) = self.pop(&mut state) else { continue };
                    let _driver = Driver::new(self, state);
                    self.guard(|| {
                        call();
                        Ok(())
                    });
                }
                _ if state.is_dropped && state.tasks.is_empty() => return,
                _ => {
                    let waited = self.changed.wait_timeout(state, IDLE_TIME);
                    let timeout;
                    (state, timeout) = waited.unwrap_or_else(PoisonError::into_inner);
                    if timeout.timed_out() && state.tasks.is_empty() {
                        return state.has_thread = false;
                    }
                    continue;
                }
            }
            state = locked(&self.state);
        }
    }

    fn pop(&self, state: &mut State) -> Option<Task> {
        if state.tasks.len() == MAX_TASKS / 2 + 1 {
            self.changed.notify_all();
        }
        state.tasks.pop_front()
    }

    /// Runs queued code, and keeps its failure. A panic is one too, or all who wait would wait forever.
    fn guard(&self, code: impl FnOnce() -> Result<(), Error>) {
        let panicked =
            |_| Err(Error::Driver { call: "the work of a stream", result: "a panic".into() });
        if let Err(error) = catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(panicked) {
            (self.on_failure)(&error);
            locked(&self.state).failure.get_or_insert(error);
        }
    }
}

/// The right to drive a stream.
struct Driver<'a>(&'a Queue);

impl<'a> Driver<'a> {
    fn new(queue: &'a Queue, mut state: MutexGuard<State>) -> Self {
        state.is_driven = true;
        Self(queue)
    }

    /// Does the work at the front, up to the first other task, and waits for it.
    fn do_work(self) {
        let queue = self.0;
        let next = || {
            let mut state = locked(&queue.state);
            let is_work = matches!(state.tasks.front(), Some(Task::Work(_)));
            let Task::Work(work) = is_work.then(|| queue.pop(&mut state))?? else { return None };
            Some(work)
        };
        if locked(&queue.state).failure.is_some() {
            return std::iter::from_fn(next).for_each(drop);
        }
        queue.guard(|| {
            queue.device.batch(|batch| std::iter::from_fn(next).try_for_each(|work| work(batch)))
        });
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        let mut state = locked(&self.0.state);
        state.is_driven = false;
        // Whoever sees the last event reached must find the stream idle.
        while let Some(Task::Record(event)) = state.tasks.front() {
            event.reach();
            self.0.pop(&mut state);
        }
        drop(state);
        self.0.changed.notify_all();
    }
}

/// A point in a stream. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Event(Arc<(Mutex<Option<Instant>>, Condvar)>);

impl Event {
    fn reach(&self) {
        *locked(&self.0.0) = Some(Instant::now());
        self.0.1.notify_all();
    }

    /// When the stream reached it, if it has.
    pub fn time(&self) -> Option<Instant> {
        *locked(&self.0.0)
    }

    /// Waits until the stream reaches it, but no longer than `limit`. Gives its [time](Self::time).
    pub fn wait(&self, limit: Option<Duration>) -> Option<Instant> {
        let (time, reached) = &*self.0;
        let waited =
            reached.wait_timeout_while(locked(time), limit.unwrap_or(Duration::MAX), |time| {
                time.is_none()
            });
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
