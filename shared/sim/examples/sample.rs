//! Writes an export to try `loadline ui --from-file` on: `sample hour|days|large|dry FILE`.

use std::{fs::File, io::BufWriter, sync::Arc};

use anyhow::{Result, bail};
use loadline_formats::{RecordEncoder, export::Writer};
use loadline_sim::{
    Simulation, shape,
    week::{open, play},
};
use loadline_state::{Event, Record, Role, Settings, State, demand::DemandEvent};
use loadline_types::{
    Key, Node, Object, Period, Placement, Pod, PodShape,
    demand::{Demand, Room},
    keys,
};

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (records, file) = match &arguments[..] {
        [kind, file] if kind == "hour" => (with_odd_demand(shop(1).await?), file),
        [kind, file] if kind == "days" => (shop(34).await?, file),
        [kind, file] if kind == "large" => (large().await, file),
        [kind, file] if kind == "dry" => (dry_run().await, file),
        _ => bail!("usage: sample hour|days|large|dry FILE"),
    };
    let (mut encoder, mut writer) =
        (RecordEncoder::default(), Writer::new(BufWriter::new(File::create(file)?), "prod"));
    for record in records {
        writer.message(encoder.store(&record)?)?;
    }
    Ok(writer.finish().map(drop)?)
}

/// The simulated week's shop beside a second tenant, which at the end asks for more than its budget allows.
async fn shop(hours: i64) -> Result<Vec<Arc<Record>>> {
    let simulation = open();
    {
        let mut world = simulation.world();
        for (name, hourly, monthly) in [("shop", "2.5", "900"), ("research", "0.45", "150")] {
            let budget = (Some(hourly.parse()?), Some(monthly.parse()?));
            world.tenant(name, |tenant| (tenant.budget.hourly, tenant.budget.monthly) = budget);
        }
        world.deploy("train", 2, PodShape { namespace: "research".into(), ..shape(3_000, 5_000) });
    }
    play(&simulation, hours).await;
    simulation.world().scale("train", 9);
    simulation.run_for(Period::secs(45)).await;
    Ok(simulation.records())
}

/// Two pods that a dry run would buy nodes for, and two that no size can hold.
async fn dry_run() -> Vec<Arc<Record>> {
    let simulation = Simulation::start(Settings { dry_run: true, ..Settings::default() });
    simulation.pool("general", |pool| pool.sizes = vec!["s-4vcpu-8gb".to_owned()]);
    simulation.world().deploy("web", 2, shape(3_000, 100));
    simulation.world().deploy("huge", 2, shape(64_000, 100));
    simulation.run_for(Period::mins(4)).await;
    simulation.records()
}

/// A demand whose name a page must show as text.
fn with_odd_demand(mut records: Vec<Arc<Record>>) -> Vec<Arc<Record>> {
    let now = records.last().map(|last| last.now).unwrap_or_default();
    let room = Room { count: 2, requests: shape(1_000, 1_024).requests, ..Room::default() };
    let key = Key::new("shop", "<script>alert(1)</script>");
    let demand = Arc::new(Demand { key, room, from: now, until: now + Period::mins(60), ..Demand::default() });
    let events = vec![Event::Demand(DemandEvent::Accepted { demand, receipt: Default::default() })];
    records.push(Arc::new(Record { seq: records.len() as u64 + 1, role: Role::PodObserver, now, basis: None, events }));
    records
}

/// 5,000 nodes with 30 pods each, as the observers would list them.
async fn large() -> Vec<Arc<Record>> {
    let simulation = open();
    simulation.run_for(Period::mins(2)).await;
    let (mut records, state): (_, State) = (simulation.records(), simulation.state());
    let size = &state.inventory.sizes["s-8vcpu-16gb"];
    let labels =
        [(keys::POOL, "general"), (keys::SIZE, &size.name)].map(|(key, value)| (key.to_owned(), value.to_owned()));
    let shapes: Vec<_> =
        (1..=12).map(|team| PodShape { namespace: format!("team-{team}"), ..shape(team * 35, 300) }).collect();
    let ids: Vec<_> = shapes.iter().map(PodShape::id).collect();
    let nodes = (0..5_000).map(|index| {
        let (name, labels, allocatable) = (format!("node-{index}"), labels.clone().into(), size.allocatable.clone());
        Event::Seen(Object::Node(Arc::new(Node { name, labels, allocatable, ..Node::default() })))
    });
    let pods = (0..150_000).map(|index: usize| {
        let (team, placement) =
            (index * index / 7 % ids.len(), Placement::Bound { node: format!("node-{}", index / 30) });
        let key = Key::new(&shapes[team].namespace, &format!("pod-{index}"));
        Event::Seen(Object::Pod(Arc::new(Pod { key, shape: ids[team], placement, ready: true, ..Pod::default() })))
    });
    let pods = ids.iter().zip(&shapes).map(|(id, shape)| Event::Shape(*id, Arc::new(shape.clone()))).chain(pods);
    for (role, events) in [(Role::NodeHealth, nodes.collect::<Vec<_>>()), (Role::PodObserver, pods.collect())] {
        for events in events.chunks(1_000) {
            let seq = records.len() as u64 + 1;
            records.push(Arc::new(Record { seq, role, now: state.now(), basis: None, events: events.to_vec() }));
        }
    }
    records
}
