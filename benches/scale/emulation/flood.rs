//! A framework that sends one call again and again, as fast as the master takes it. It has threads of its own, so it
//! delays no other client on this side.

use std::{
    io::Write,
    net::{Shutdown, SocketAddr, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
};

use mesolith_wire::v1::{
    OfferId,
    scheduler::{Call, Event, call, call::Type},
};
use prost::Message;

use super::team::{question, subscription, task_id};
use crate::{
    Result,
    http::{Client, Events, Post, Responses, SCHEDULER_API},
};

const CONNECTIONS: usize = 16;
const PIPELINED: usize = 64;

/// A KILL of a task that does not exist.
pub fn kill() -> Call {
    let kill = Some(call::Kill { task_id: task_id(0), ..Default::default() });
    Call { r#type: Some(Type::Kill.into()), kill, ..Default::default() }
}

/// A DECLINE of an offer that does not exist. The master takes pipelined calls of this kind in runs.
pub fn decline() -> Call {
    let decline = Some(call::Decline { offer_ids: vec![OfferId { value: "unknown".into() }], filters: None });
    Call { r#type: Some(Type::Decline.into()), decline, ..Default::default() }
}

pub fn reconcile(tasks: usize) -> Call {
    Call { r#type: Some(Type::Reconcile.into()), reconcile: Some(question(0..tasks)), ..Default::default() }
}

pub fn revive() -> Call {
    Call { r#type: Some(Type::Revive.into()), ..Default::default() }
}

/// Dropping it closes its connections, which removes the framework.
#[derive(Default)]
pub struct Flood {
    sockets: Vec<TcpStream>,
    threads: Vec<JoinHandle<Result<()>>>,
    accepted: Arc<AtomicUsize>,
}

impl Flood {
    pub fn start(master: SocketAddr, role: &str, mut call: Call) -> Result<Self> {
        let mut stream = Client::subscribe(master, SCHEDULER_API, &subscription("flood".into(), role))?;
        let (mut events, mut flood) = (Events::new(), Self::default());
        while call.framework_id.is_none() {
            events.feed(stream.read()?, |record| {
                Event::decode(record)?
                    .subscribed
                    .into_iter()
                    .for_each(|own| call.framework_id = Some(own.framework_id));
                Ok(())
            })?;
        }
        flood.repeat(stream, |stream| stream.read().map(drop))?;

        let mut request = Vec::new();
        Post::new(SCHEDULER_API, events.response.stream_id.as_deref()).write(&call.encode_to_vec(), &mut request);
        for _ in 0..CONNECTIONS {
            let (requests, accepted) = (request.repeat(PIPELINED), flood.accepted.clone());
            flood.repeat(Client::connect(master)?, move |client| send_batch(client, &requests, &accepted))?;
        }
        Ok(flood)
    }

    /// How many calls the master has accepted. Fails if it has closed a connection, since the flood was weaker then.
    pub fn accepted(&self) -> Result<usize> {
        match self.threads.iter().any(JoinHandle::is_finished) {
            true => Err("the master has closed a connection of the flood".into()),
            false => Ok(self.accepted.load(Relaxed)),
        }
    }

    fn repeat(&mut self, mut client: Client, work: impl Fn(&mut Client) -> Result<()> + Send + 'static) -> Result<()> {
        self.sockets.push(client.socket.try_clone()?);
        self.threads.push(thread::spawn(move || {
            loop {
                work(&mut client)?;
            }
        }));
        Ok(())
    }
}

impl Drop for Flood {
    fn drop(&mut self) {
        self.sockets.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

fn send_batch(client: &mut Client, requests: &[u8], accepted: &AtomicUsize) -> Result<()> {
    client.socket.write_all(requests)?;
    let (mut responses, mut counted) = (Responses::default(), 0);
    while responses.ended < PIPELINED {
        responses.feed(client.read()?, |_| {})?;
        let new = responses.ended.saturating_sub(responses.refused + counted);
        accepted.fetch_add(new, Relaxed);
        counted += new;
    }
    Ok(())
}
