//! Times a verdict among 1,000 tenants against one among 100. It exits 1 if it takes over twice as long.
//!
//! Each tenant has a budget, and a node with pods. A verdict is the gate's whole turn on a plan of four nodes, of
//! which one is refused: `decide`, folding its result, and `pending_effects`.

use std::{hint::black_box, process::ExitCode, sync::Arc, time::Instant};

use loadline_state::{Event, Failure, FailureKind, OperationId, PurchaseSpec, Record, Role, Service, State};
use loadline_types::{
    Key, Kind, Machine, Node, NodePool, Object, Placement, Pod, PodShape, Pool, ProviderCapabilities, Resources, Size,
    Timestamp,
    tenant::{Budget, Tenant, TenantId},
};
use quota_gate::QuotaGate;

const ROUNDS: usize = 4_000;
const PODS_EACH: usize = 10;
const MAX_RATIO: f64 = 2.0;
/// 15 January 2027, at midnight UTC.
const NOW: Timestamp = Timestamp(1_799_971_200_000);
/// The name of the one node pool, and of its size.
const WORKERS: &str = "workers";

fn write(state: &mut State, role: Role, events: impl IntoIterator<Item = Event>) {
    let record = Record { seq: state.seq + 1, role, now: NOW, basis: None, events: events.into_iter().collect() };
    state.apply(&record);
}

fn resources(millicores: i64, mebibytes: i64) -> Resources {
    Resources::from_iter([(Resources::CPU, millicores), (Resources::MEMORY, mebibytes << 20)])
}

fn populated(tenants: usize) -> State {
    let mut state = State::default();
    for (role, kinds) in [(Role::PodObserver, Kind::OF_PODS), (Role::NodeHealth, Kind::OF_NODES)] {
        write(&mut state, role, kinds.iter().copied().map(Event::Listed).chain([Event::Alive]));
    }
    let mut allocatable = resources(4_000, 16 << 10);
    allocatable.set(Resources::PODS, 110);
    let size =
        Size { name: WORKERS.into(), price: "0.20".parse().ok(), allocatable: allocatable.clone(), ..Size::default() };
    write(
        &mut state,
        Role::ScalerExecutor,
        [Event::Sizes { capabilities: ProviderCapabilities::default(), sizes: vec![size] }],
    );
    write(&mut state, Role::ScalerExecutor, [Event::CloudListed { upgrading: false }]);
    let pool = Pool { adopt: vec![WORKERS.into()], max_nodes: 10_000, ..Pool::default() };
    write(&mut state, Role::PodObserver, [Event::Seen(Object::Pool(pool.into()))]);
    let mut node_pool = NodePool { name: WORKERS.into(), size: WORKERS.into(), ..NodePool::default() };
    write(&mut state, Role::ScalerExecutor, [Event::NodePoolSeen(node_pool.clone().into())]);

    for name in (0..tenants).map(|number| format!("t{number}")) {
        add_tenant(&mut state, &name);
        let provider_id = Some(format!("cloud://{name}"));
        node_pool.target += 1;
        node_pool.machines.push(Machine { id: name.clone(), provider_id: provider_id.clone(), ..Machine::default() });
        write(&mut state, Role::ScalerExecutor, [Event::NodePoolSeen(node_pool.clone().into())]);
        let node = Node {
            name: name.clone(),
            provider_id,
            created: Some(NOW),
            allocatable: allocatable.clone(),
            ..Node::default()
        };
        write(&mut state, Role::NodeHealth, [Event::Seen(Object::Node(node.into()))]);
        add_pods(&mut state, &name);
    }
    state
}

fn add_tenant(state: &mut State, name: &str) {
    let tenant = Tenant {
        name: name.into(),
        id: TenantId::new("acme", name),
        namespaces: vec![name.into()],
        created: NOW,
        generation: 1,
        budget: Budget { hourly: "0.75".parse().ok(), monthly: "500".parse().ok(), ..Budget::default() },
        ..Tenant::default()
    };
    write(state, Role::PodObserver, [Event::Seen(Object::Tenant(tenant.into()))]);
}

/// The tenant's namespace and its node both have its name.
fn add_pods(state: &mut State, tenant: &str) {
    let shape = PodShape { namespace: tenant.into(), requests: resources(250, 512), ..PodShape::default() };
    for name in (0..PODS_EACH).map(|number| format!("p{number}")) {
        let (key, placement) = (Key::new(tenant, &name), Placement::Bound { node: tenant.into() });
        let pod = Pod { key, uid: name, shape: shape.id(), created: NOW, placement, ..Pod::default() };
        let events = [Event::Shape(shape.id(), Arc::new(shape.clone())), Event::Seen(Object::Pod(pod.into()))];
        write(state, Role::PodObserver, events);
    }
}

/// Proposes one plan, with a node for each entry, which those tenants share equally.
fn propose(state: &mut State, nodes: &[&[&str]]) -> Vec<OperationId> {
    let buy = |(payers, number): (&&[&str], u64)| PurchaseSpec {
        id: OperationId(number),
        pool: Pool::default().name,
        size: WORKERS.into(),
        node_pool: WORKERS.into(),
        payers: payers.iter().map(|name| (TenantId::new("acme", name), 1)).collect(),
        ..PurchaseSpec::default()
    };
    let buys: Vec<PurchaseSpec> = nodes.iter().zip(state.last_op().0 + 1..).map(buy).collect();
    let ids = buys.iter().map(|buy| buy.id).collect();
    write(state, Role::Sizer, buys.into_iter().map(Event::Buy));
    ids
}

/// In seconds.
fn time_verdict(state: &mut State, tenants: usize, round: usize) -> f64 {
    let [payer, sharer] = [0, 1].map(|step| format!("t{}", (round * 37 + step) % tenants));
    let ids = propose(state, &[&[&payer], &[&payer, &sharer], &[&payer], &[&payer]]);
    let began = Instant::now();
    let events = QuotaGate::decide(state, NOW).events;
    write(state, Role::QuotaGate, events);
    black_box(QuotaGate::pending_effects(state));
    let took = began.elapsed().as_secs_f64();
    assert_eq!(state.tenancy().reservations().len(), 3, "three of the four are to be approved");
    let fail = |purchase| Event::Failed { purchase, failure: Failure::new(FailureKind::Void, "") };
    write(state, Role::ScalerExecutor, ids.into_iter().map(fail));
    took
}

fn main() -> ExitCode {
    let mut runs = [100, 1_000].map(|tenants| (tenants, populated(tenants), Vec::new()));
    // By turns, so that a busy machine slows both alike.
    for round in 0..ROUNDS {
        runs.iter_mut().for_each(|(tenants, state, times)| times.push(time_verdict(state, *tenants, round)));
    }
    let [few, many] = runs.map(|(tenants, _, mut times)| {
        times.sort_by(f64::total_cmp);
        println!("{tenants:>5} tenants: a verdict takes {:.1} µs (median of {ROUNDS})", times[ROUNDS / 2] * 1e6);
        times[ROUNDS / 2]
    });
    println!("ratio {:.2}; at most {MAX_RATIO} is allowed", many / few);
    if many <= few * MAX_RATIO { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
