//! This program as the executor of a real agent. It reports each task as running and as finished, and starts nothing.

use std::env;

use mesolith_wire::v1::{
    self, TaskState,
    executor::{Call, Event, call},
};
use prost::Message;

use crate::{
    Result,
    http::{Client, Events, Post},
};

const API: &str = "/api/v1/executor";

/// What a task names, to be given to such an executor.
pub fn info() -> Result<v1::ExecutorInfo> {
    let program = env::current_exe()?.to_str().ok_or("this program's path is not UTF-8")?.to_owned();
    let command = Some(mesolith_driver::argv([program.as_str(), "--executor"]));
    Ok(v1::ExecutorInfo { executor_id: v1::ExecutorId { value: "scale".into() }, command, ..Default::default() })
}

/// Returns when its agent says so, or is gone.
pub fn run() -> Result<()> {
    let agent = env::var("MESOS_AGENT_ENDPOINT")?.parse()?;
    let mut call = Call {
        executor_id: v1::ExecutorId { value: env::var("MESOS_EXECUTOR_ID")? },
        framework_id: v1::FrameworkId { value: env::var("MESOS_FRAMEWORK_ID")? },
        r#type: Some(call::Type::Subscribe.into()),
        subscribe: Some(call::Subscribe::default()),
        ..Default::default()
    };
    let (mut stream, mut calls) = (Client::subscribe(agent, API, &call)?, Client::connect(agent)?);
    let (mut events, post, mut is_over) = (Events::new(), Post::new(API, None), false);
    (call.r#type, call.subscribe) = (Some(call::Type::Update.into()), None);
    while !is_over {
        let (mut requests, mut count) = (Vec::new(), 0);
        events.feed(stream.read()?, |record| {
            let event = Event::decode(record)?;
            is_over |= event.r#type() == v1::executor::event::Type::Shutdown;
            let Some(launch) = event.launch else { return Ok(()) };
            for state in [TaskState::TaskRunning, TaskState::TaskFinished] {
                call.update = Some(call::Update { status: status(launch.task.task_id.clone(), state) });
                post.write(&call.encode_to_vec(), &mut requests);
                count += 1;
            }
            Ok(())
        })?;
        calls.exchange(&requests, count, |_| {})?.check()?;
    }
    Ok(())
}

fn status(task_id: v1::TaskId, state: TaskState) -> v1::TaskStatus {
    v1::TaskStatus {
        task_id,
        state: state.into(),
        source: Some(v1::task_status::Source::Executor.into()),
        uuid: Some(uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid().into()),
        ..Default::default()
    }
}
