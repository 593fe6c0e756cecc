use mesolith_driver::{AgentFiles, Error, json, v1};

use crate::server::{Server, message};

fn files(server: &Server) -> AgentFiles {
    let (ip, port) = server.address.split_once(':').unwrap();
    let url = Some(message(json!({"scheme": "http", "address": {"ip": ip, "port": port}})));
    AgentFiles::of(&v1::Offer { url, framework_id: message(json!({"value": "F"})), ..Default::default() }).unwrap()
}

async fn read(status: u16, body: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    let mut server = Server::start();
    let sandbox = files(&server).sandbox("a&b é", None);
    let answer = async {
        let request = server.next().await;
        let path = "/frameworks/F/executors/a%26b%20%C3%A9/runs/latest/stdout";
        assert!(request.head.starts_with(&format!("GET /files/read?path={path}&offset=7&length=9&encoding=base64 ")));
        request.reply(status, "", body);
    };
    tokio::join!(sandbox.read("stdout", 7, 9), answer).0
}

#[tokio::test]
async fn bytes_are_exact_with_base64_and_without() {
    assert_eq!(read(200, br#"{"data":"/wo=","encoding":"base64","offset":7}"#).await.unwrap().unwrap(), b"\xff\n");
    assert_eq!(read(200, b"{\"data\":\"\xff\\n\",\"offset\":7}").await.unwrap().unwrap(), b"\xff\n");
}

#[tokio::test]
async fn a_missing_file_is_none_and_other_failures_are_errors() {
    assert_eq!(read(404, b"").await.unwrap(), None);
    assert!(read(403, b"outside").await.unwrap_err().to_string().ends_with("status 403: outside"));
    assert!(matches!(read(200, b"<html>").await, Err(Error::Unanswered { .. })));
    assert!(AgentFiles::of(&v1::Offer::default()).unwrap_err().to_string().contains("has no 'url'"));
}
