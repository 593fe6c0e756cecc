//! A scheduler that creates a disk, writes to it from a task, and destroys it.
//!
//!     cargo build --bins --examples
//!     target/debug/mesolith local &
//!     target/debug/mesolith provider disk --root /tmp/disks --capacity 1GB &
//!     target/debug/examples/disk 127.0.0.1:5050

use std::{error::Error, time::Duration};

use mesolith_driver::{
    Event, Framework, OperationStateExt, Plan, SchedulerDriver, TaskState, TaskStateExt, shell,
    v1::{
        self, OperationState,
        offer::{Operation, operation, operation::Type},
        resource::{ReservationInfo, disk_info, disk_info::source, reservation_info},
    },
};

const ROLE: &str = "disk-example";
const MEGABYTES: f64 = 64.0;

/// Each step waits for an offer of what the one before has made.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    CreateDisk,
    Write,
    DestroyDisk,
    Unreserve,
    Done,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let master = std::env::args().nth(1).ok_or("usage: disk HOST:PORT")?;
    let (driver, mut events) = SchedulerDriver::connect(master.parse()?, Framework::new(ROLE).role(ROLE)).await?;
    // The label sets this run's reservation apart from that of any other.
    let (mut step, mut reservation) = (Step::CreateDisk, ReservationInfo::default());
    while let Some(event) = events.next().await? {
        match event {
            Event::Subscribed { framework_id, .. } => {
                let label = v1::Label { key: "framework".into(), value: Some(framework_id.value) };
                reservation.labels = Some(v1::Labels { labels: vec![label] });
                reservation.role = Some(ROLE.into());
                reservation.principal = driver.principal();
                reservation.set_type(reservation_info::Type::Dynamic);
                println!("waiting for an offer of {MEGABYTES} MB of RAW disk");
            }
            Event::Offers(offers) => {
                for offer in offers {
                    let operations;
                    (operations, step) = operations_for(step, &offer, &reservation).unwrap_or((Vec::new(), step));
                    driver.accept(vec![offer.id], operations, Duration::ZERO).await?;
                }
            }
            Event::OperationUpdate(status) if status.state().is_terminal() => {
                let name = status.operation_id.clone().unwrap_or_default().value;
                println!("{name}: {}", status.state().as_str_name());
                if status.state() != OperationState::OperationFinished {
                    return Err(status.message().into());
                }
                if name == "unreserve" {
                    driver.teardown().await?;
                }
            }
            Event::Update(status) if status.state().is_terminal() => {
                println!("write: {}", status.state().as_str_name());
                if status.state() != TaskState::TaskFinished {
                    return Err(status.message().into());
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// What to do with an offer, and the step after that. None if the offer lacks what the step needs.
fn operations_for(step: Step, offer: &v1::Offer, reservation: &ReservationInfo) -> Option<(Vec<Operation>, Step)> {
    let own = offer.resources.iter().find(|own| own.reservations.last() == Some(reservation)).cloned();
    Some(match step {
        Step::CreateDisk => (create_disk(offer, reservation)?, Step::Write),
        Step::Write => (write(offer, own.filter(|own| is(own, source::Type::Mount))?)?, Step::DestroyDisk),
        Step::DestroyDisk => {
            let (mut disk, volumes) = (own.clone()?, vec![own?]);
            let info = disk.disk.as_mut()?;
            (info.persistence, info.volume) = (None, None);
            let destroy = Operation { destroy: Some(operation::Destroy { volumes }), ..named(Type::Destroy) };
            let destroy_disk = Some(operation::DestroyDisk { source: disk }.into());
            (vec![destroy, Operation { destroy_disk, ..named(Type::DestroyDisk) }], Step::Unreserve)
        }
        Step::Unreserve => {
            let unreserve =
                Some(operation::Unreserve { resources: vec![own.filter(|own| is(own, source::Type::Raw))?] });
            (vec![Operation { unreserve, ..named(Type::Unreserve) }], Step::Done)
        }
        Step::Done => return None,
    })
}

/// Reserves RAW capacity first, so that the new disk is offered to nobody else.
fn create_disk(offer: &v1::Offer, reservation: &ReservationInfo) -> Option<Vec<Operation>> {
    let is_enough = |own: &v1::Resource| own.scalar.is_some_and(|size| size.value >= MEGABYTES);
    let free = offer
        .resources
        .iter()
        .find(|own| is(own, source::Type::Raw) && own.reservations.is_empty() && is_enough(own))?;
    let scalar = Some(v1::value::Scalar { value: MEGABYTES });
    let source = v1::Resource { scalar, reservations: vec![reservation.clone()], ..free.clone() };
    let reserve = Some(operation::Reserve { resources: vec![source.clone()], ..Default::default() });
    let create = operation::CreateDisk { source, target_type: source::Type::Mount.into(), target_profile: None };
    Some(vec![
        Operation { reserve, ..named(Type::Reserve) },
        Operation { create_disk: Some(create.into()), ..named(Type::CreateDisk) },
    ])
}

/// A task reaches a disk through a persistent volume on it.
fn write(offer: &v1::Offer, mut volume: v1::Resource) -> Option<Vec<Operation>> {
    let (info, principal) = (volume.disk.as_mut()?, volume.reservations.last()?.principal.clone());
    info.persistence = Some(disk_info::Persistence { id: info.source.as_ref()?.id.clone()?, principal });
    let mode = v1::volume::Mode::Rw.into();
    info.volume = Some(v1::Volume { container_path: "data".into(), mode, ..Default::default() });
    let mut plan = Plan::new(offer);
    let task = plan.add_task("write", &"cpus:0.1;mem:32".parse().ok()?)?;
    task.command = Some(shell("echo hello > data/greeting && cat data/greeting"));
    task.resources.push(volume.clone());
    let launch = Some(operation::Launch { task_infos: plan.tasks().into() });
    Some(vec![
        Operation { create: Some(operation::Create { volumes: vec![volume] }), ..named(Type::Create) },
        Operation { r#type: Some(Type::Launch.into()), launch, ..Default::default() },
    ])
}

/// An id asks for status updates.
fn named(kind: Type) -> Operation {
    let id = Some(v1::OperationId { value: kind.as_str_name().to_lowercase() });
    Operation { r#type: Some(kind.into()), id, ..Default::default() }
}

fn is(resource: &v1::Resource, kind: source::Type) -> bool {
    resource.disk.as_ref().and_then(|disk| disk.source.as_ref()).is_some_and(|source| source.r#type() == kind)
}
