//! ATTACH_CONTAINER_INPUT and ATTACH_CONTAINER_OUTPUT.

use std::{
    fs::File,
    io::{Seek, SeekFrom},
    time::Duration,
};

use actix_web::{HttpRequest, HttpResponse, http::StatusCode, web};
use futures::{FutureExt, StreamExt, future::join_all, stream};
use mesolith_access::Action;
use mesolith_runtime::{
    files::{FileError, Root},
    http::{self, RecordFormat, RecordReader, Refusal},
};
use mesolith_wire::v1::agent::{
    Call, ProcessIo,
    call::{self, AttachContainerInput, attach_container_input},
    process_io::{Type, control, data},
};
use tokio::{io::AsyncReadExt, time::sleep};

use super::{Edge, nested, operator::Answer};
use crate::{
    Life,
    console::{self, CHUNK, Feed, Keyboard},
    state::nested::{Address, Fault},
    watches::Watch,
};

/// How often the files of a container without a console are looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn not_streamed() -> Refusal {
    let reason = "ATTACH_CONTAINER_INPUT is a stream of calls, with the Content-Type application/recordio";
    Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason)
}

/// Answers when the request's body or the container ends.
pub(super) async fn input(request: &HttpRequest, payload: web::Payload, edge: &Edge) -> Answer {
    let mut calls = RecordReader::open(request, payload, edge.config.max_request_size)?;
    let first = next(&mut calls).await?.filter(|own| own.r#type() == attach_container_input::Type::ContainerId);
    let wrong_start = || Refusal::bad_request("The first call needs the type CONTAINER_ID, and a 'container_id'");
    let address = nested::address(&first.and_then(|own| own.container_id).ok_or_else(wrong_start)?)?;
    let caller = http::caller(request);
    let watch = nested::watch(address.clone(), caller.clone(), Action::AttachInput, edge).await?;
    if watch.started().await == Some(Life::Running) {
        let conflict = |cause| Fault::Conflict(format!("The container {address} {cause}"));
        let console =
            watch.console.as_ref().ok_or_else(|| conflict("has no input: it is no session, and has no terminal"))?;
        let keyboard = console.keyboard().ok_or_else(|| conflict("has its input attached already"))?;
        tracing::info!(principal = caller.principal(), container = %address, "{caller} writes to a container");
        tokio::select! {
            outcome = type_in(&mut calls, keyboard) => outcome?,
            _ = watch.ended() => {}
        }
    }
    Ok(HttpResponse::Ok().finish())
}

async fn next(calls: &mut RecordReader) -> Result<Option<AttachContainerInput>, Refusal> {
    let Some(call) = calls.next::<Call>().await? else { return Ok(None) };
    if call.r#type() != call::Type::AttachContainerInput {
        let reason = format!("Only ATTACH_CONTAINER_INPUT can be streamed, and {} cannot", call.r#type().as_str_name());
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
    }
    http::argument(call.attach_container_input, "ATTACH_CONTAINER_INPUT").map(Some)
}

async fn type_in(calls: &mut RecordReader, mut keyboard: Keyboard<'_>) -> Result<(), Refusal> {
    while let Some(call) = next(calls).await? {
        let is_io = call.r#type() == attach_container_input::Type::ProcessIo;
        let not_io = || Refusal::bad_request("Each call after the first needs the type PROCESS_IO, and a 'process_io'");
        apply(call.process_io.filter(|_| is_io).ok_or_else(not_io)?, &mut keyboard).await?;
    }
    Ok(())
}

async fn apply(message: ProcessIo, keyboard: &mut Keyboard<'_>) -> Result<(), Refusal> {
    let refuse = |cause: &str| Err(Refusal::bad_request(format!("process_io: {cause}")));
    let outcome = match (message.r#type(), &message.data, &message.control) {
        (Type::Data, Some(own), _) if own.r#type() == data::Type::Stdin && own.data.is_some() => {
            keyboard.write(own.data()).await
        }
        (Type::Data, ..) => return refuse("DATA needs a 'data' with the type STDIN, and a 'data' of its own"),
        (Type::Control, _, Some(own)) => match (own.r#type(), &own.tty_info) {
            (control::Type::Heartbeat, _) => Ok(()),
            (control::Type::TtyInfo, Some(terminal)) => keyboard.resize(terminal),
            _ => return refuse("a control needs the type HEARTBEAT, or the type TTY_INFO and a 'tty_info'"),
        },
        _ => return refuse("it needs the type DATA and a 'data', or the type CONTROL and a 'control'"),
    };
    outcome.map_err(|fault| Refusal::bad_request(format!("Cannot pass that on to the container: {fault}")))
}

/// Streams what a container writes from now until its end.
pub(super) async fn output(address: Address, request: &HttpRequest, edge: &Edge) -> Answer {
    let format = RecordFormat::accepted(request)?;
    let watch = nested::watch(address.clone(), http::caller(request), Action::AttachOutput, edge).await?;
    if watch.started().await != Some(Life::Running) {
        return Err(Fault::Ended(address).into());
    }
    let (feed, messages) = console::channel();
    if let Some(console) = &watch.console {
        let full = |cause| Fault::Conflict(format!("Cannot attach to the container {address}: {cause}"));
        return Ok(format.respond(stream::iter(console.audience.seat(feed).map_err(full)?).chain(messages)));
    }
    let (base, folder) = (watch.site.base.clone(), watch.site.folder.clone());
    let open = move || {
        let sandbox = Root::open(&base)?;
        let at_end = |(kind, name)| {
            let mut file = sandbox.file(&folder.join(name))?;
            file.seek(SeekFrom::End(0))?;
            Ok((kind, file))
        };
        [(data::Type::Stdout, "stdout"), (data::Type::Stderr, "stderr")].into_iter().map(at_end).collect()
    };
    let files: Result<Vec<_>, FileError> = web::block(open).await.map_err(Refusal::stopping)?;
    let files = files.map_err(|fault| Fault::Conflict(format!("Cannot open the output of {address}: {fault}")))?;
    actix::spawn(
        async move { join_all(files.into_iter().map(|(kind, file)| follow(kind, file, &watch, &feed))).await },
    );
    Ok(format.respond(messages))
}

/// Sends what is added to a file of a sandbox.
async fn follow(kind: data::Type, file: File, watch: &Watch, feed: &Feed) {
    let (mut file, mut buffer) = (tokio::fs::File::from_std(file), vec![0; CHUNK]);
    while !feed.is_closed() {
        let has_ended = watch.ended().now_or_never().is_some();
        match file.read(&mut buffer).await {
            Ok(0) if !has_ended => sleep(POLL_INTERVAL).await,
            Ok(count @ 1..) => _ = feed.send(console::data(kind, &buffer[..count])).await,
            _ => return,
        }
    }
}
