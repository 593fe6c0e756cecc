//! Sends stdin and the size of the window to a session, as the chunks of one long request.
//!
//! It writes HTTP itself, since reqwest is built without streaming bodies.

use std::{convert::Infallible, io, time::Duration};

use mesolith_wire::{
    Encoding, recordio,
    v1::{
        self,
        agent::{
            Call, ProcessIo,
            call::{self, AttachContainerInput, attach_container_input},
            process_io::{self, Control, Data, control, data},
        },
    },
};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    stdio::stdin,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    signal::unix::{Signal, SignalKind},
    sync::mpsc,
    time::sleep,
};

use super::tty;
use crate::{operator::AgentApi, process, terminal::printable};

const PIECE: usize = 64 << 10;
const CTRL_D: u8 = 4;
/// Keeps what lies between here and the agent from taking a quiet connection for a dead one.
const HEARTBEAT: Duration = Duration::from_secs(30);
const LONGEST_STATUS_LINE: u64 = 200;

/// What there is to send.
pub struct Sources {
    passes_stdin: bool,
    resizes: Option<Signal>,
}

impl Sources {
    /// Call it before the size of the window is first sent, so that no change is missed.
    pub fn new(passes_stdin: bool, has_tty: bool) -> Result<Self, String> {
        let resizes = has_tty.then(|| process::catch(SignalKind::window_change())).transpose();
        Ok(Self { passes_stdin, resizes: resizes.map_err(|error| error.0)? })
    }
}

/// Returns when the agent takes no more. That is no error if the command has ended, or has closed its input.
pub async fn attach(agent: &AgentApi, container: &v1::ContainerId, sources: Sources) -> io::Result<()> {
    let (reader, mut writer) = tokio::io::split(agent.target.dial(&agent.address).await?);
    let sent = async {
        send_head(&mut writer, agent, container).await?;
        send_body(&mut writer, sources).await?;
        std::future::pending::<io::Result<Infallible>>().await
    };
    let mut verdict = std::pin::pin!(verdict(reader));
    tokio::select! {
        verdict = &mut verdict => verdict,
        // The agent may have said why it reads no more.
        Err(_) = sent => verdict.await,
    }
}

async fn verdict(reader: impl AsyncRead + Unpin) -> io::Result<()> {
    let mut line = String::new();
    // A connection that breaks without a word takes the output along, which tells the user.
    let _ = BufReader::new(reader.take(LONGEST_STATUS_LINE)).read_line(&mut line).await;
    match line.trim_end().split_once(' ').map(|(_, status)| status) {
        Some(status) if !status.starts_with("200") && !status.starts_with("404") => {
            Err(io::Error::other(format!("it answers {}", printable(status, 100))))
        }
        _ => Ok(()),
    }
}

async fn send(writer: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    writer.write_all(bytes).await?;
    writer.flush().await
}

async fn send_head(writer: &mut (impl AsyncWrite + Unpin), agent: &AgentApi, id: &v1::ContainerId) -> io::Result<()> {
    let media_type = Encoding::Protobuf.media_type();
    let AgentApi { target, address } = agent;
    let signature = String::from_iter(target.authorization(address).map(|value| format!("Authorization: {value}\r\n")));
    let head = format!(
        "POST /api/v1 HTTP/1.1\r\nHost: {address}\r\n{signature}Content-Type: application/recordio\r\n\
         Message-Content-Type: {media_type}\r\nAccept: {media_type}\r\nTransfer-Encoding: chunked\r\n\r\n"
    );
    send(writer, head.as_bytes()).await?;
    let kind = attach_container_input::Type::ContainerId;
    let first = AttachContainerInput { r#type: Some(kind.into()), container_id: Some(id.clone()), process_io: None };
    send(writer, &chunk(first)).await
}

async fn send_body(writer: &mut (impl AsyncWrite + Unpin), mut sources: Sources) -> io::Result<()> {
    let mut pieces = read_stdin(sources.passes_stdin)?;
    let (mut is_open, mut is_mid_line, has_tty) = (true, false, sources.resizes.is_some());
    if has_tty {
        send(writer, &control(control::Type::TtyInfo)).await?;
    }
    while is_open || has_tty {
        let record = tokio::select! {
            biased;
            Some(()) = async { sources.resizes.as_mut()?.recv().await } => control(control::Type::TtyInfo),
            piece = pieces.recv(), if is_open => match piece {
                Some(piece) => {
                    is_mid_line = !matches!(piece.last(), Some(b'\n' | b'\r'));
                    data(piece)
                }
                // A terminal takes a Ctrl-D within a line for the end of that line only.
                None if has_tty && std::mem::take(&mut is_mid_line) => data(vec![CTRL_D]),
                // No bytes mean the end.
                None => {
                    is_open = false;
                    data(Vec::new())
                }
            },
            () = sleep(HEARTBEAT) => control(control::Type::Heartbeat),
        };
        send(writer, &record).await?;
    }
    send(writer, b"0\r\n\r\n").await
}

/// Reads on a thread, so that stdin, which the shell shares, stays in blocking mode. An error is an end.
fn read_stdin(is_wanted: bool) -> io::Result<mpsc::Receiver<Vec<u8>>> {
    let (sender, pieces) = mpsc::channel(2);
    let read = move || {
        let mut buffer = vec![0; PIECE];
        loop {
            match rustix::io::read(stdin(), &mut buffer[..]) {
                Ok(length @ 1..) if sender.blocking_send(buffer[..length].into()).is_ok() => {}
                Err(Errno::INTR | Errno::AGAIN) => _ = poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], None),
                _ => return,
            }
        }
    };
    if is_wanted {
        std::thread::Builder::new().spawn(read)?;
    }
    Ok(pieces)
}

fn data(bytes: Vec<u8>) -> Vec<u8> {
    let data = Some(Data { r#type: Some(data::Type::Stdin.into()), data: Some(bytes) });
    process_io(ProcessIo { r#type: Some(process_io::Type::Data.into()), data, control: None })
}

fn control(kind: control::Type) -> Vec<u8> {
    let interval = Some(mesolith_model::units::duration_to_wire(HEARTBEAT));
    let control = Some(Control {
        r#type: Some(kind.into()),
        tty_info: (kind == control::Type::TtyInfo).then(tty::info),
        heartbeat: (kind == control::Type::Heartbeat).then_some(control::Heartbeat { interval }),
    });
    process_io(ProcessIo { r#type: Some(process_io::Type::Control.into()), data: None, control })
}

fn process_io(message: ProcessIo) -> Vec<u8> {
    let kind = attach_container_input::Type::ProcessIo;
    chunk(AttachContainerInput { r#type: Some(kind.into()), container_id: None, process_io: Some(message) })
}

fn chunk(input: AttachContainerInput) -> Vec<u8> {
    let kind = call::Type::AttachContainerInput;
    let call = Call { r#type: Some(kind.into()), attach_container_input: Some(input), ..Call::default() };
    let record = recordio::frame(&Encoding::Protobuf.encode(&call));
    [format!("{:x}\r\n", record.len()).as_bytes(), &record, b"\r\n"].concat()
}
