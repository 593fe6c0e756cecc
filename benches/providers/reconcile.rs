//! Reconciles operations that are pending on the providers of many agents.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use mesolith_driver::{
    Event, Events, Framework, ProviderEvent, ResourceProviderDriver, SchedulerDriver,
    v1::{
        self,
        offer::{Operation, operation},
        resource::disk_info::source,
        scheduler::call::reconcile_operations::Operation as Question,
    },
};

use crate::{Result, start_agent, start_master, start_provider};

const ROUNDS: usize = 5;

pub async fn run(agents: usize, operations: usize) -> Result<()> {
    let (folder, each) = (tempfile::tempdir()?, operations / agents);
    let master = start_master(folder.path()).await?;
    let (mut daemons, mut providers) = (Vec::new(), Vec::new());
    for number in 0..agents {
        daemons.push(start_agent(&folder.path().join(number.to_string()), &master.address).await?);
        providers.push(start_provider(&daemons[number].address).await?.0);
    }
    let (driver, mut events) = SchedulerDriver::connect(master.address.parse()?, Framework::new("bench")).await?;
    let questions = operate(&driver, &mut events, agents, each).await?;
    try_join_all(providers.iter_mut().map(|provider| receive(provider, each))).await?;

    println!("{} pending operations over {agents} agents, {ROUNDS} times (target: under 0.5 s)", questions.len());
    for (name, list) in [("listed", questions.clone()), ("with an empty list", Vec::new())] {
        let mut seconds = Vec::new();
        for _ in 0..ROUNDS {
            let (list, start) = (list.clone(), Instant::now());
            driver.reconcile_operations(list).await?;
            for _ in &questions {
                answer(&mut events).await?;
            }
            seconds.push(start.elapsed().as_secs_f64());
        }
        seconds.sort_by(f64::total_cmp);
        println!("  {name}: median {:.3} s, slowest {:.3} s", seconds[ROUNDS / 2], seconds[ROUNDS - 1]);
    }
    Ok(())
}

/// Asks each provider for that many disks, and returns where the operations are.
async fn operate(driver: &SchedulerDriver, events: &mut Events, agents: usize, each: usize) -> Result<Vec<Question>> {
    let mut questions = Vec::new();
    while questions.len() < agents * each {
        let Event::Offers(offers) = events.next().await?.ok_or("the scheduler has stopped")? else { continue };
        for offer in offers {
            let whole = Some(v1::value::Scalar { value: 1e6 });
            let raw = offer.resources.iter().find(|own| own.provider_id.is_some() && own.scalar == whole);
            let mut operations = Vec::new();
            for raw in std::iter::repeat_n(raw, each).flatten() {
                let operation_id = v1::OperationId { value: questions.len().to_string() };
                let source = v1::Resource { scalar: Some(v1::value::Scalar { value: 1.0 }), ..raw.clone() };
                let create =
                    operation::CreateDisk { source, target_type: source::Type::Mount.into(), target_profile: None };
                let (id, r#type) = (Some(operation_id.clone()), Some(operation::Type::CreateDisk.into()));
                operations.push(Operation { id, r#type, create_disk: Some(create.into()), ..Default::default() });
                let (agent_id, resource_provider_id) = (Some(offer.agent_id.clone()), raw.provider_id.clone());
                questions.push(Question { operation_id, agent_id, resource_provider_id });
            }
            driver.accept(vec![offer.id], operations, Duration::from_secs(600)).await?;
        }
    }
    Ok(questions)
}

async fn receive(provider: &mut ResourceProviderDriver, count: usize) -> Result<()> {
    for _ in 0..count {
        let ProviderEvent::Apply(_) = provider.next().await? else {
            return Err("a provider has lost its agent".into());
        };
    }
    Ok(())
}

async fn answer(events: &mut Events) -> Result<()> {
    loop {
        match events.next().await?.ok_or("the scheduler has stopped")? {
            Event::OperationUpdate(status) if status.state() == v1::OperationState::OperationPending => return Ok(()),
            Event::OperationUpdate(status) => return Err(format!("a wrong answer: {status:?}").into()),
            _ => {}
        }
    }
}
