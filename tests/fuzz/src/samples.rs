//! Valid inputs, from which the fuzzer sets out.

use mesolith_wire::{
    Encoding, Wire,
    link::{self, ToMaster, to_master},
    recordio::frame,
    v1,
};
use prost::Message;

/// One parser.
pub struct Target {
    /// What `cargo fuzz` calls it.
    pub name: &'static str,
    /// Panics if an input breaks a rule.
    pub check: fn(&[u8]),
    /// Its valid inputs.
    pub samples: fn() -> Vec<Vec<u8>>,
}

/// All parsers.
pub const TARGETS: [Target; 6] = [
    Target { name: "json", check: crate::json, samples: calls },
    Target { name: "recordio", check: crate::recordio, samples: || vec![with(3, [frame(b"{}"), frame(b"")].concat())] },
    Target { name: "notation", check: crate::notation, samples: notation },
    Target { name: "requests", check: crate::requests, samples: requests },
    Target { name: "link", check: crate::link, samples: frames },
    Target { name: "hook_replies", check: crate::hook_replies, samples: replies },
];

const RESOURCES: &str = r#"[{"name":"cpus","type":"SCALAR","scalar":{"value":1.5}},
    {"name":"ports","type":"RANGES","ranges":{"range":[{"begin":1,"end":9}]}},
    {"name":"gear","type":"SET","set":{"item":["a"]}},
    {"name":"disk","type":"SCALAR","scalar":{"value":8},"reservations":[{"type":"DYNAMIC","role":"a","principal":"p"}],
     "disk":{"persistence":{"id":"v"},"volume":{"mode":"RW","container_path":"d"}}}]"#;
const COMMAND: &str = r#"{"value":"true","environment":{"variables":[{"name":"A","value":"\u00e9"}]}}"#;
const CHECK: &str = r#"{"type":"HTTP","http":{"port":80,"path":"/"},"timeout_seconds":1}"#;

fn with(choice: u8, input: impl AsRef<[u8]>) -> Vec<u8> {
    [&[choice], input.as_ref()].concat()
}

fn read<M: Wire>(text: &str) -> M {
    Encoding::Json.decode(text.as_bytes()).unwrap_or_else(|fault| panic!("{fault}")).message
}

fn task_text(has_executor: bool) -> String {
    let runner = match has_executor {
        true => format!(r#""executor":{{"executor_id":{{"value":"e"}},"command":{COMMAND}}}"#),
        false => format!(r#""command":{COMMAND},"health_check":{CHECK}"#),
    };
    format!(
        r#"{{"name":"n","task_id":{{"value":"t"}},"agent_id":{{"value":"a"}},"resources":{RESOURCES},{runner},
        "labels":{{"labels":[{{"key":"k"}}]}},"data":"AP8=","limits":{{"cpus":{{"value":"Infinity"}}}}}}"#
    )
}

pub(crate) fn task(has_executor: bool) -> v1::TaskInfo {
    read(&task_text(has_executor))
}

fn calls() -> Vec<Vec<u8>> {
    fn both<M: Wire>(choice: u8, text: &str) -> [Vec<u8>; 2] {
        [with(choice, text), with(choice + 4, read::<M>(text).encode_to_vec())]
    }
    let accept = format!(
        r#"{{"type":"ACCEPT","framework_id":{{"value":"f"}},"accept":{{"offer_ids":[{{"value":"o"}}],"operations":[
        {{"type":"LAUNCH","launch":{{"task_infos":[{},{}]}}}},{{"type":"CREATE","create":{{"volumes":{RESOURCES}}}}}],
        "filters":{{"refuse_seconds":"1e3"}}}}}}"#,
        task_text(false),
        task_text(true)
    );
    let subscribe = r#"{"type":"SUBSCRIBE","subscribe":{"framework_info":{"user":"u","name":"n","roles":["a/b"],
        "capabilities":[{"type":"MULTI_ROLE"}],"checkpoint":true,"failover_timeout":5}}}"#;
    let update = r#"{"type":"UPDATE","framework_id":{"value":"f"},"executor_id":{"value":"e"},"update":{"status":
        {"task_id":{"value":"t"},"state":"TASK_RUNNING","source":"SOURCE_EXECUTOR","uuid":"AAAAAAAAAAAAAAAAAAAAAA=="}}}"#;
    let quota =
        r#"{"type":"UPDATE_QUOTA","update_quota":{"quota_configs":[{"role":"a","limits":{"cpus":{"value":1}}}]}}"#;
    let nested = format!(
        r#"{{"type":"LAUNCH_NESTED_CONTAINER","launch_nested_container":
        {{"container_id":{{"value":"c","parent":{{"value":"p"}}}},"command":{COMMAND}}}}}"#
    );
    [
        both::<v1::scheduler::Call>(0, &accept),
        both::<v1::scheduler::Call>(0, subscribe),
        both::<v1::executor::Call>(1, update),
        both::<v1::master::Call>(2, quota),
        both::<v1::agent::Call>(3, &nested),
    ]
    .concat()
}

fn notation() -> Vec<Vec<u8>> {
    ["cpus:1.5;mem(a/b):64;ports:[1-5, 7-9];gear:{a,b}", "rack:r1;level:3", "1.5mins", "2GB", RESOURCES]
        .map(Into::into)
        .into()
}

fn requests() -> Vec<Vec<u8>> {
    let sized = "POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\n{}";
    let chunked = "POST /b HTTP/1.1\r\nHost: \r\nTransfer-Encoding: chunked\r\n\r\n2;a\r\n{}\r\n0\r\nA: b\r\n\r\n";
    vec![with(6, [sized, sized, chunked, "GET / HTTP/1.0\r\n\r\n"].concat())]
}

fn frames() -> Vec<Vec<u8>> {
    let task = format!(
        r#"{{"name":"n","task_id":{{"value":"t"}},"framework_id":{{"value":"f"}},"agent_id":{{"value":"a"}},
        "state":"TASK_RUNNING","resources":{RESOURCES}}}"#
    );
    let register = link::Register {
        protocol: mesolith_model::link::PROTOCOL,
        info: read(&format!(r#"{{"hostname":"h","id":{{"value":"a"}},"resources":{RESOURCES}}}"#)),
        address: read(r#"{"ip":"127.0.0.1","port":1}"#),
        frameworks: vec![read(r#"{"user":"u","name":"n","id":{"value":"f"}}"#)],
        tasks: vec![link::HeldTask { task: read(&task), run: 1, ..Default::default() }],
        ..Default::default()
    };
    let batch = ToMaster { message: Some(to_master::Message::Register(register)) }.encode_length_delimited_to_vec();
    let frame =
        |mask: u8, key: &[u8]| [&[0x82, mask | 126][..], &(batch.len() as u16).to_be_bytes(), key, &batch].concat();
    vec![with(0, frame(0, &[])), with(1, frame(0x80, &[0; 4])), with(2, [&[0x89, 0][..], &frame(0, &[])].concat())]
}

fn replies() -> Vec<Vec<u8>> {
    let changed = |has_executor| format!(r#"{{"id":1,"task":{}}}"#, task_text(has_executor).replace("1.5", "2"));
    let all = [
        changed(false),
        changed(true),
        format!(r#"{{"id":1,"resources":{RESOURCES}}}"#),
        r#"{"id":1,"attributes":[{"name":"a","type":"TEXT","text":{"value":"b"}}]}"#.into(),
        r#"{"id":1,"environment":{"variables":[{"name":"A","value":"b"}]}}"#.into(),
        r#"{"id":1,"status":{"task_id":{"value":""},"state":"TASK_RUNNING","labels":{}}}"#.into(),
        r#"{"id":1,"reject":"no"}"#.into(),
    ];
    (0..11).chain(16..20).flat_map(|choice| all.clone().map(|reply| with(choice, reply))).collect()
}
