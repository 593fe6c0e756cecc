//! What comes before a connection's first request on a port with TLS.

use std::io::ErrorKind;

use mesolith_tls::{Rejected, Server, Stream};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Refusal;
use super::peers::{PeerBounds, Seat};
use crate::tcp;

const ONLY_TLS: &str = "This port speaks only TLS: use https://, or give the client the authority to trust, with \
                        --tls_ca_file or with LIBPROCESS_SSL_ENABLED and LIBPROCESS_SSL_CA_FILE";

/// Shakes hands, or closes the connection and logs why.
pub(super) async fn secure(socket: TcpStream, tls: &Server, seat: &mut Seat) -> Option<Stream> {
    let PeerBounds { grace, patience, .. } = seat.peers.bounds;
    // A plain client may keep a connection on which it has said nothing yet.
    if tls.settings().support_downgrade && timeout(grace, socket.peek(&mut [0])).await.is_err() {
        if !seat.settle() {
            seat.complain_of_idleness();
            return None;
        }
        socket.peek(&mut [0]).await.ok()?;
    }
    match timeout(patience, tls.accept(socket)).await {
        Ok(Ok(stream)) => return Some(stream),
        Ok(Err(Rejected::Plain(mut socket))) => {
            seat.complain("the peer does not speak TLS, and --tls_support_downgrade is off");
            let _ = timeout(tcp::STALL, socket.write_all(Refusal::bad_request(ONLY_TLS).to_last_response().as_bytes()))
                .await;
            tcp::linger(socket).await;
        }
        // Such as a load balancer's probe.
        Ok(Err(Rejected::Failed(_, fault)))
            if matches!(fault.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {}
        Ok(Err(Rejected::Failed(socket, fault))) => {
            seat.complain(fault);
            tcp::linger(socket).await;
        }
        Err(_) => seat.complain(format_args!("no TLS handshake within {patience:?}")),
    }
    None
}
