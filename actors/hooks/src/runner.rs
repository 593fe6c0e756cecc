//! Runs the calls of one hook, on the manager's thread or on a thread of the hook's own.

use std::{
    any::Any,
    cell::Cell,
    future::poll_fn,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::{Arc, mpsc},
    task::Poll,
    thread,
};

use futures::{
    FutureExt, StreamExt,
    future::{AbortRegistration, Abortable},
    stream::FuturesUnordered,
};
use tokio::{runtime, sync::oneshot};

use crate::{Reply, Request, Stop, desk::Desk, hook::AnyHook};

thread_local! {
    static IN_HOOK: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread, now, would be that of a hook, and would be caught. A panic hook that aborts the
/// process must not do so while this is true.
pub fn panic_is_contained() -> bool {
    IN_HOOK.get()
}

pub struct Runner {
    pub desk: Arc<Desk>,
    /// The hook's place in the chain.
    pub index: usize,
    pub hook: Arc<dyn AnyHook>,
}

impl Runner {
    /// For a hook that waits and never blocks, on the runtime of the caller.
    pub fn start_here(self) {
        tokio::spawn(self.serve(false));
    }

    /// The thread ends when the result is dropped.
    pub fn start_on_own_thread(self, name: &str) -> io::Result<oneshot::Sender<()>> {
        let ((keep, dropped), (started, outcome)) = (oneshot::channel::<()>(), mpsc::channel());
        thread::Builder::new().name(format!("hook-{name}")).spawn(move || {
            IN_HOOK.set(true);
            let runtime =
                runtime::Builder::new_current_thread().enable_all().on_thread_start(|| IN_HOOK.set(true)).build();
            match runtime {
                Ok(runtime) => {
                    let _ = started.send(Ok(keep));
                    runtime.spawn(self.serve(true));
                    let _ = runtime.block_on(dropped);
                    runtime.shutdown_background();
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        outcome.recv().map_err(io::Error::other)?
    }

    /// Starts calls in order, and replies to each that is not aborted.
    async fn serve(self, may_block: bool) {
        let Self { desk, index, hook } = &self;
        let start = |(request, abort): (Request, AbortRegistration)| async move {
            let call = async { Abortable::new(ask(&**hook, &request), abort).await.ok() };
            Some((request.context.id, contained(call).await.unwrap_or_else(|panic| Some(Err(panic)))?))
        };
        let mut calls = FuturesUnordered::new();
        poll_fn(|context| {
            in_hook(false, || {
                calls.extend(desk.requests(*index, context.waker()).into_iter().map(start));
                let mut has_replied = false;
                while let Poll::Ready(Some(ended)) = calls.poll_next_unpin(context) {
                    let Some((id, reply)) = ended else { continue };
                    desk.reply(*index, id, reply, may_block && !calls.is_empty());
                    has_replied = true;
                }
                if has_replied {
                    desk.settle();
                }
            });
            Poll::Pending
        })
        .await
    }
}

/// Runs a call of a hook that never waits, which is then worth no thread.
pub fn at_once(hook: &dyn AnyHook, request: Request) -> Reply {
    contained(ask(hook, &request)).now_or_never().unwrap_or_else(|| Err(Stop::Fail("it has tried to wait".into())))?
}

async fn ask(hook: &dyn AnyHook, request: &Request) -> Reply {
    let mut subject = (*request.subject).clone();
    hook.run(&request.context, &mut subject).await?;
    Ok((subject != *request.subject).then_some(subject))
}

/// Turns a panic into a failure, also one in the drop of a future that `call` gives up.
async fn contained<T>(call: impl Future<Output = T>) -> Result<T, Stop> {
    let mut call = pin!(call);
    poll_fn(|context| match in_hook(true, || catch_unwind(AssertUnwindSafe(|| call.as_mut().poll(context)))) {
        Ok(polled) => polled.map(Ok),
        Err(panic) => Poll::Ready(Err(Stop::Fail(format!("it panicked: {}", message(&*panic))))),
    })
    .await
}

fn in_hook<T>(is_in_hook: bool, work: impl FnOnce() -> T) -> T {
    let outer = IN_HOOK.replace(is_in_hook);
    let result = work();
    IN_HOOK.set(outer);
    result
}

fn message(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message")
}
