mod files;
mod handshakes;
mod variables;

use std::io;

use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{Client, Rejected, Server, Settings, testing::Authority};

fn authority() -> (TempDir, Authority) {
    let folder = tempfile::tempdir().unwrap();
    let authority = Authority::new(folder.path(), "ca");
    (folder, authority)
}

async fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    (near, listener.accept().await.unwrap().0)
}

/// Has the server greet the client, and returns what each side makes of it: "ok", or its error.
async fn meet(client: &Client, host: &str, server: &Server) -> [String; 2] {
    let (near, far) = pair().await;
    let dial = async { client.secure(near, host).await?.read_u8().await.map(|byte| assert_eq!(byte, 7)) };
    let answer = async {
        match server.accept(far).await {
            Ok(mut stream) => (stream.write_u8(7).await, None),
            Err(Rejected::Failed(socket, error)) => (Err(error), Some(socket)),
            Err(Rejected::Plain(_)) => panic!("the client speaks TLS"),
        }
    };
    let (dialled, (answered, _kept_open)) = tokio::join!(dial, answer);
    [dialled, answered].map(|outcome: io::Result<()>| outcome.map_or_else(|error| error.to_string(), |()| "ok".into()))
}

async fn outcome(client: &Settings, server: &Settings) -> [String; 2] {
    meet(&Client::new(client).unwrap(), "localhost", &Server::new(server).unwrap()).await
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "expected {words:?} in {text:?}");
}
