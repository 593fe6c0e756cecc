//! Calls, their replies, and documents.

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_runtime::http::{self, Refusal};
use mesolith_runtime::metrics::Metrics;
use mesolith_wire::v1::TaskId;
use prost::Message;

use crate::harness::{Server, post};

const JSON: &str = "Content-Type: application/json\r\n";

/// Answers as the task ID says.
async fn call(request: HttpRequest, payload: web::Payload) -> Result<HttpResponse, Refusal> {
    let (id, reply) = http::read_call::<TaskId>(&request, payload).await?;
    Ok(match id.value.as_str() {
        "accept" => reply.accepted(),
        "ok" => reply.ok(),
        "refuse" => reply.refuse(Refusal::not_supported("Dancing")),
        _ => reply.message(&id),
    })
}

fn start() -> Server {
    let mut metrics = Metrics::default();
    metrics.gauge("slave/up", 1.0);
    Server::start(move |routes| {
        let snapshot = async |request, metrics: web::Data<Metrics>| http::metrics_snapshot(&request, &metrics);
        routes.app_data(web::Data::new(metrics.clone()));
        routes.route("/call", web::to(call)).route("/snapshot", web::to(snapshot));
        routes.route("/metrics", web::to(async |metrics: web::Data<Metrics>| http::prometheus(&metrics)));
    })
}

#[test]
fn the_accept_header_and_not_the_request_decides_the_encoding_of_a_reply() {
    let server = start();
    let mut client = server.connect();
    let protobuf = TaskId { value: "t".into() }.encode_to_vec();
    let response = client.send(post("/call", "Content-Type: application/x-protobuf\r\n", &protobuf)).response();
    assert_eq!((response.text(), &*response.headers["Content-Type"]), (r#"{"value":"t"}"#, "application/json"));
    let headers = "Content-Type: Application/JSON; charset=utf-8\r\nAccept: application/x-protobuf\r\n";
    let response = client.send(post("/call", headers, r#"{"value":"t"}"#)).response();
    assert_eq!((&response.body, &*response.headers["Content-Type"]), (&protobuf, "application/x-protobuf"));
}

#[test]
fn replies_without_a_body_have_no_content_type() {
    let server = start();
    for (value, status) in [("accept", 202), ("ok", 200)] {
        let response = server.connect().send(post("/call", JSON, format!(r#"{{"value":"{value}"}}"#))).response();
        assert_eq!(response.status, status);
        assert_eq!(response.headers.keys().collect::<Vec<_>>(), ["Content-Length", "Date"]);
    }
}

#[test]
fn each_bad_call_is_refused_with_its_reason_on_one_connection() {
    let server = start();
    let mut client = server.connect();
    let response = client.get("/call");
    assert_eq!((response.status, &*response.headers["Allow"]), (405, "POST"));
    let good = r#"{"value":"t"}"#;
    let cases = [
        ("", good, 400, "no Content-Type"),
        ("Content-Type: text/plain\r\n", good, 415, "\"text/plain\""),
        (&format!("{JSON}Content-Encoding: gzip\r\n"), good, 415, "\"gzip\""),
        (&format!("{JSON}Accept: text/html\r\n"), good, 406, "\"text/html\""),
        (JSON, r#"{"value":"#, 400, "not a valid call"),
        (JSON, good, 200, good),
    ];
    for (headers, body, status, words) in cases {
        client.send(post("/call", headers, body)).response().assert(status, words);
    }
}

#[test]
fn every_reply_names_the_ignored_fields_and_a_refusal_does_so_in_its_text() {
    let server = start();
    for value in ["accept", "ok", "t", "refuse"] {
        let body = format!(r#"{{"value":"{value}","helth_check":1}}"#);
        let response = server.connect().send(post("/call", JSON, body)).response();
        let warning = &response.headers["Warning"];
        assert!(warning.starts_with("299 - \"") && warning.contains("helth_check"), "{warning}");
        if value == "refuse" {
            response.assert(501, "Dancing is not supported");
            response.assert(501, "helth_check");
        }
    }
}

#[test]
fn jsonp_takes_only_identifiers_and_dots() {
    let server = start();
    let mut client = server.connect();
    let cases = [
        ("/snapshot?timeout=5secs", "application/json", r#"{"slave/up":1.0}"#),
        ("/snapshot?jsonp=a.%24b._0", "text/javascript", r#"a.$b._0({"slave/up":1.0})"#),
    ];
    for (path, media_type, text) in cases {
        let response = client.get(path);
        assert_eq!((&*response.headers["Content-Type"], response.text()), (media_type, text));
    }
    client.get("/snapshot?jsonp=alert(1)").assert(400, "alert(1)");
    client.get("/snapshot?jsonp=").assert(400, "jsonp");
}

#[test]
fn prometheus_gets_its_text_format() {
    let response = start().connect().get("/metrics");
    response.assert(200, "\nmesos_slave_up 1\n");
    assert!(response.headers["Content-Type"].starts_with("text/plain; version=0.0.4"));
}
