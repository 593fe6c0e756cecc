//! The agent's end of channels: it dials one when the master asks, and answers the requests on it.

use std::{error::Error, sync::Arc, time::Duration};

use actix::ArbiterHandle;
use mesolith_detector::Detector;
use mesolith_runtime::link;
use mesolith_stats::{Filter, Stats};
use mesolith_wire::channel::{ExportFilter, ExportPage, Reply, Request, reply, request};
use tokio::{sync::Semaphore, time::timeout};
use tracing::{debug, warn};

const MOST_CHANNELS: usize = 64;
/// Longer than the master waits for a reader that stalls.
const PATIENCE: Duration = Duration::from_secs(60);

/// Opens channels, on another thread than the agent's actor.
pub(crate) struct Channels {
    stats: Stats,
    thread: ArbiterHandle,
    room: Arc<Semaphore>,
}

impl Channels {
    pub fn new(stats: Stats, thread: ArbiterHandle) -> Self {
        Self { stats, thread, room: Arc::new(Semaphore::new(MOST_CHANNELS)) }
    }

    /// Dials `path` on the master. One that cannot be opened is the master's to give up on.
    pub fn open(&self, master: &Detector, path: &str) {
        let Ok(place) = self.room.clone().try_acquire_owned() else {
            return warn!("the master asks for a channel while {MOST_CHANNELS} are open");
        };
        let (stats, master, path) = (self.stats.clone(), master.clone(), path.to_owned());
        self.thread.spawn_fn(move || {
            actix::spawn(async move {
                if let Err(cause) = serve(&master, &path, &stats).await {
                    debug!(%cause, "a channel to the master has failed");
                }
                drop(place);
            });
        });
    }
}

async fn serve(master: &Detector, path: &str, stats: &Stats) -> Result<(), Box<dyn Error>> {
    let (socket, host) = master.connect().await?;
    let (replies, mut requests) = link::dial::<Request, Reply>(socket, &host, path).await?;
    while let Ok(batch) = timeout(PATIENCE, requests.next()).await? {
        for request in batch {
            let reply = answer(request, stats).await.unwrap_or_else(|fault| reply::Message::Refusal(fault.to_string()));
            replies.send(&Reply { message: Some(reply) });
        }
    }
    Ok(())
}

async fn answer(request: Request, stats: &Stats) -> Result<reply::Message, Box<dyn Error>> {
    let filter = |ExportFilter { framework_id, executor_id, task_id }| Filter { framework_id, executor_id, task_id };
    match request.message.ok_or("this request is not supported")? {
        request::Message::CountExports(wanted) => {
            Ok(reply::Message::ExportCount(stats.summary(filter(wanted)).await?.entries as u64))
        }
        request::Message::ListExports(list) => {
            let page = stats.list(filter(list.filter), list.after.map(|after| after.parse()).transpose()?).await?;
            let next = page.next.map(|next| next.to_string());
            Ok(reply::Message::ExportPage(ExportPage { entries: page.text, next }))
        }
        request::Message::ReadPage(_) => Err("reading pages is not supported".into()),
    }
}
