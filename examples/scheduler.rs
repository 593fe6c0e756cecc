//! A scheduler that hands three texts to the executor beside it, and prints what comes back.
//!
//!     cargo build --bins --examples
//!     target/debug/mesolith local &
//!     target/debug/examples/scheduler 127.0.0.1:5050

use std::{collections::BTreeSet, error::Error, time::Duration};

use mesolith_driver::{Event, Framework, Plan, SchedulerDriver, TaskStateExt, shell, v1};

const TEXTS: [&str; 3] = ["one", "one two", "one two three"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let master = std::env::args().nth(1).ok_or("usage: scheduler HOST:PORT")?;
    let (driver, mut events) = SchedulerDriver::connect(master.parse()?, Framework::new("word-count")).await?;
    let (executor, needs) = (executor()?, "cpus:0.1;mem:32".parse()?);
    let (mut launched, mut ended) = (0, BTreeSet::new());
    while let Some(event) = events.next().await? {
        match event {
            Event::Offers(offers) => {
                for offer in offers {
                    let mut plan = Plan::new(&offer);
                    while let Some(text) = TEXTS.get(launched)
                        && let Some(task) = plan.add_task(&format!("text-{launched}"), &needs)
                    {
                        task.executor = Some(executor.clone().into());
                        task.data = Some(text.as_bytes().into());
                        launched += 1;
                    }
                    driver.launch(plan, Duration::from_secs(5)).await?;
                }
            }
            // An update may come twice, so the set counts each task once.
            Event::Update(status) if status.state().is_terminal() && ended.insert(status.task_id.value.clone()) => {
                println!("{}: {}, {}", status.task_id.value, status.state().as_str_name(), status.message());
                if ended.len() == TEXTS.len() {
                    driver.teardown().await?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The agent copies the file at the URI into a sandbox, and runs the command there.
fn executor() -> std::io::Result<v1::ExecutorInfo> {
    let path = std::env::current_exe()?.with_file_name("executor");
    let uri = v1::command_info::Uri { value: path.display().to_string(), executable: Some(true), ..Default::default() };
    Ok(v1::ExecutorInfo {
        executor_id: v1::ExecutorId { value: "word-counter".into() },
        command: Some(v1::CommandInfo { uris: vec![uri], ..shell("exec ./executor") }),
        ..Default::default()
    })
}
