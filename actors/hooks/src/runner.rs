//! Runs the calls of one hook as tasks, on the manager's thread or on a thread of the hook's own.

use std::{any::Any, cell::Cell, io, panic::AssertUnwindSafe, pin::pin, sync::Arc, thread};

use actix::Addr;
use futures::{
    FutureExt,
    future::{AbortRegistration, Abortable, poll_fn},
};
use tokio::{runtime, sync::oneshot};

use crate::{HookManager, Reply, Request, Stop, actor::Replied, chain::Module, hook::AnyHook};

thread_local! {
    static IN_HOOK: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread, now, would be that of a hook, and would be caught. A panic hook that aborts the
/// process must not do so while this is true.
pub fn panic_is_contained() -> bool {
    IN_HOOK.get()
}

pub struct Runner {
    /// Every unfinished call holds a clone, so the count tells how many there are.
    hook: Arc<Arc<dyn AnyHook>>,
    most_unfinished: usize,
    runtime: runtime::Handle,
    /// Its drop ends the hook's thread.
    _thread: Option<oneshot::Sender<()>>,
}

impl Runner {
    /// For a hook that waits and never blocks, on the runtime of the caller.
    pub fn here(hook: Arc<dyn AnyHook>) -> Self {
        Self { hook: Arc::new(hook), most_unfinished: usize::MAX, runtime: runtime::Handle::current(), _thread: None }
    }

    pub fn on_own_thread(hook: Arc<dyn AnyHook>, module: &Module) -> io::Result<Self> {
        let (keep, dropped) = oneshot::channel::<()>();
        let (started, handle) = std::sync::mpsc::channel();
        thread::Builder::new().name(format!("hook-{}", module.name)).spawn(move || {
            IN_HOOK.set(true);
            let runtime =
                runtime::Builder::new_current_thread().enable_all().on_thread_start(|| IN_HOOK.set(true)).build();
            match runtime {
                Ok(runtime) => {
                    let _ = started.send(Ok(runtime.handle().clone()));
                    let _ = runtime.block_on(dropped);
                    runtime.shutdown_background();
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        let runtime = handle.recv().map_err(io::Error::other)??;
        let most_unfinished = 1024 + 4 * module.limits.max_in_flight * module.points.iter().count();
        Ok(Self { hook: Arc::new(hook), most_unfinished, runtime, _thread: Some(keep) })
    }

    /// Starts calls, in order. Each sends its reply to the manager unless it is aborted.
    pub fn run(&self, requests: Vec<(Request, AbortRegistration)>, manager: &Addr<HookManager>) {
        // A blocked thread cannot even drop the calls that have timed out, and they must not pile up.
        if Arc::strong_count(&self.hook) > self.most_unfinished {
            let blocked = |id| Replied(id, Err(Stop::Fail("its thread is blocked by an earlier call".into())));
            return requests.into_iter().for_each(|(request, _)| manager.do_send(blocked(request.context.id)));
        }
        let call = |(request, abort): (Request, _)| {
            let (hook, manager) = (self.hook.clone(), manager.clone());
            Abortable::new(
                async move { manager.do_send(Replied(request.context.id, ask(&**hook, request).await)) },
                abort,
            )
        };
        let calls: Vec<_> = requests.into_iter().map(call).collect();
        // One task from outside wakes the thread once for all.
        self.runtime.spawn(async move { calls.into_iter().for_each(|call| drop(tokio::spawn(call))) });
    }
}

/// Runs a call of a hook that never waits, which is then worth no task.
pub fn at_once(hook: &dyn AnyHook, request: Request) -> Reply {
    ask(hook, request).now_or_never().unwrap_or_else(|| Err(Stop::Fail("it has tried to wait".into())))
}

async fn ask(hook: &dyn AnyHook, request: Request) -> Reply {
    let mut subject = (*request.subject).clone();
    let verdict = {
        let mut call = pin!(AssertUnwindSafe(async { hook.run(&request.context, &mut subject).await }).catch_unwind());
        poll_fn(|context| {
            let outer = IN_HOOK.replace(true);
            let polled = call.as_mut().poll(context);
            IN_HOOK.set(outer);
            polled
        })
        .await
    };
    verdict.unwrap_or_else(|panic| Err(Stop::Fail(format!("it panicked: {}", message(&*panic)))))?;
    Ok((subject != *request.subject).then_some(subject))
}

fn message(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message")
}
