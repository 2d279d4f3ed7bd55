//! A scripted journal, in which a test writes the events of the other services.

use std::sync::Arc;

use loadline_state::{
    Event, OperationId, PurchaseSpec, Record, ResizeOrder, Role, Service, Settings, State, tenancy::BudgetStatus,
};
use loadline_types::{
    Key, Kind, Machine, Money, Node, NodePool, Object, Period, Placement, Pod, PodShape, Pool, ProviderCapabilities,
    Resources, Size, Timestamp,
    tenant::{Tenant, TenantId},
};

use crate::QuotaGate;

/// 15 January 2027, at midnight UTC.
pub(crate) const MID_MONTH: Timestamp = Timestamp(1_799_971_200_000);
pub(crate) const HOUR: Period = Period::mins(60);
/// The one node pool, and its size: 4 cores and 16 GiB, at 0.20 an hour.
pub(crate) const NODE_POOL: &str = "workers";

pub(crate) struct Fixture {
    pub(crate) state: State,
    pub(crate) now: Timestamp,
    pub(crate) node_pool: NodePool,
    serial: u32,
}

pub(crate) fn money(text: &str) -> Money {
    text.parse().unwrap()
}

pub(crate) fn id(project: &str) -> TenantId {
    TenantId::new("acme", project)
}

fn resources(millicores: i64, mebibytes: i64) -> Resources {
    Resources::from_iter([(Resources::CPU, millicores), (Resources::MEMORY, mebibytes << 20)])
}

pub(crate) fn shape(namespace: &str, millicores: i64, mebibytes: i64) -> PodShape {
    PodShape { namespace: namespace.to_owned(), requests: resources(millicores, mebibytes), ..PodShape::default() }
}

fn allocatable() -> Resources {
    let mut all = resources(4_000, 16 << 10);
    all.set(Resources::PODS, 110);
    all
}

impl Fixture {
    pub(crate) fn new() -> Self {
        Self::at(MID_MONTH, ProviderCapabilities::default())
    }

    pub(crate) fn at(now: Timestamp, capabilities: ProviderCapabilities) -> Self {
        let node_pool = NodePool { name: NODE_POOL.into(), size: NODE_POOL.into(), ..NodePool::default() };
        let mut fixture = Self { state: State::default(), now, node_pool, serial: 0 };
        for (role, kinds) in [(Role::PodObserver, Kind::OF_PODS), (Role::NodeHealth, Kind::OF_NODES)] {
            fixture.write(role, kinds.iter().copied().map(Event::Listed).chain([Event::Alive]));
        }
        fixture.price("0.20", capabilities);
        fixture.write(Role::ScalerExecutor, [Event::CloudListed { upgrading: false }]);
        fixture.observe(Object::Pool(Arc::new(Pool { adopt: vec![NODE_POOL.into()], ..Pool::default() })));
        fixture.list_node_pools();
        fixture
    }

    pub(crate) fn write(&mut self, role: Role, events: impl IntoIterator<Item = Event>) {
        let (seq, events) = (self.state.seq + 1, events.into_iter().collect());
        self.state.apply(&Record { seq, role, now: self.now, basis: None, events });
    }

    pub(crate) fn observe(&mut self, object: Object) {
        let role = if matches!(object, Object::Node(_)) { Role::NodeHealth } else { Role::PodObserver };
        self.write(role, [Event::Seen(object)]);
    }

    pub(crate) fn configure(&mut self, settings: Settings) {
        self.write(Role::QuotaGate, [Event::BecameLeader { settings, after_reset: false }]);
        // The gate approves nothing until the cloud and the pods have been read again.
        self.write(Role::ScalerExecutor, [Event::CloudListed { upgrading: false }]);
        self.write(Role::PodObserver, [Event::Alive]);
    }

    pub(crate) fn price(&mut self, price: &str, capabilities: ProviderCapabilities) {
        let size =
            Size { name: NODE_POOL.into(), price: price.parse().ok(), allocatable: allocatable(), ..Size::default() };
        self.write(Role::ScalerExecutor, [Event::Sizes { capabilities, sizes: vec![size] }]);
    }

    /// Advances the time with the observers' heartbeats, so that the ledger sees no gap.
    pub(crate) fn advance(&mut self, time: Period) {
        let end = self.now + time;
        while self.now < end {
            self.now = end.min(self.now + Period::mins(5));
            self.write(Role::PodObserver, [Event::Alive]);
        }
        self.write(Role::NodeHealth, [Event::Alive]);
    }

    /// `acme/<name>`, with the namespace of its name.
    pub(crate) fn tenant(&mut self, name: &str, edit: impl FnOnce(&mut Tenant)) {
        let fresh = Tenant {
            name: name.into(),
            id: id(name),
            namespaces: vec![name.into()],
            created: self.now,
            ..Tenant::default()
        };
        let mut tenant = self.state.cluster.tenants.named(name).map_or(fresh, |known| Tenant::clone(known));
        edit(&mut tenant);
        tenant.generation += 1;
        self.observe(Object::Tenant(Arc::new(tenant)));
    }

    pub(crate) fn budget_status(&self, name: &str) -> BudgetStatus {
        self.state.budget_status(&id(name))
    }

    /// One plan: a node for each entry, which those tenants share equally.
    pub(crate) fn propose(&mut self, nodes: &[&[&str]]) -> Vec<OperationId> {
        let buy = |(payers, number): (&&[&str], u64)| PurchaseSpec {
            id: OperationId(number),
            pool: Pool::default().name,
            size: NODE_POOL.into(),
            node_pool: NODE_POOL.into(),
            payers: payers.iter().map(|name| (id(name), 1)).collect(),
            ..PurchaseSpec::default()
        };
        let buys: Vec<PurchaseSpec> = nodes.iter().zip(self.state.last_op().0 + 1..).map(buy).collect();
        let ids = buys.iter().map(|buy| buy.id).collect();
        self.write(Role::Sizer, buys.into_iter().map(Event::Buy));
        ids
    }

    /// Lets the gate decide until it has nothing to add.
    pub(crate) fn decide(&mut self) -> Vec<Event> {
        let mut all = Vec::new();
        for _ in 0..10 {
            let events = QuotaGate::decide(&self.state, self.now).events;
            if events.is_empty() {
                return all;
            }
            all.extend(events.clone());
            self.write(Role::QuotaGate, events);
        }
        panic!("the gate does not come to rest: {all:#?}");
    }

    /// Gives the purchases that are approved.
    pub(crate) fn request(&mut self, nodes: &[&[&str]]) -> Vec<OperationId> {
        let mut ids = self.propose(nodes);
        self.decide();
        ids.retain(|id| self.state.purchases().contains_key(id));
        ids
    }

    pub(crate) fn list_node_pools(&mut self) {
        self.write(Role::ScalerExecutor, [Event::NodePoolSeen(Arc::new(self.node_pool.clone()))]);
    }

    /// The cloud takes the order, and lists a machine for it. Gives its ID, which is also its node's name.
    pub(crate) fn order(&mut self, purchase: OperationId) -> String {
        let (node_pool, from) = (NODE_POOL.to_owned(), self.node_pool.target);
        let order = ResizeOrder {
            node_pool: node_pool.clone(),
            expected_count: Some(from),
            target_count: from + 1,
            purchases: vec![purchase],
            ..ResizeOrder::default()
        };
        self.write(Role::ScalerExecutor, [Event::Ordered(order), Event::OrderPlaced { node_pool }]);
        self.serial += 1;
        self.machine(&format!("m{:04}", self.serial))
    }

    pub(crate) fn machine(&mut self, name: &str) -> String {
        self.node_pool.target += 1;
        self.node_pool.machines.push(Machine {
            id: name.into(),
            provider_id: Some(format!("cloud://{name}")),
            ..Machine::default()
        });
        self.list_node_pools();
        name.to_owned()
    }

    pub(crate) fn join(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        let provider_id = Some(format!("cloud://{name}"));
        let mut node = Node {
            name: name.into(),
            provider_id,
            created: Some(self.now),
            allocatable: allocatable(),
            ..Node::default()
        };
        edit(&mut node);
        self.observe(Object::Node(Arc::new(node)));
    }

    /// A ready node that no purchase provisioned.
    pub(crate) fn node(&mut self, name: &str) {
        self.machine(name);
        self.join(name, |_| {});
    }

    pub(crate) fn delete(&mut self, name: &str) {
        self.node_pool.machines.retain(|machine| machine.id != name);
        self.node_pool.target = self.node_pool.machines.len() as u32;
        self.list_node_pools();
        self.write(Role::NodeHealth, [Event::ObjectDeleted(Kind::Node, name.into())]);
    }

    pub(crate) fn pod(&mut self, name: &str, shape: &PodShape, edit: impl FnOnce(&mut Pod)) -> Key {
        let key = Key::new(&shape.namespace, name);
        let mut pod =
            Pod { key: key.clone(), uid: name.into(), shape: shape.id(), created: self.now, ..Pod::default() };
        edit(&mut pod);
        self.write(
            Role::PodObserver,
            [Event::Shape(shape.id(), Arc::new(shape.clone())), Event::Seen(Object::Pod(Arc::new(pod)))],
        );
        key
    }

    pub(crate) fn run(&mut self, name: &str, shape: &PodShape, node: &str) -> Key {
        self.pod(name, shape, |pod| pod.placement = Placement::Bound { node: node.into() })
    }

    pub(crate) fn end(&mut self, pod: &Key) {
        self.write(Role::PodObserver, [Event::ObjectDeleted(Kind::Pod, pod.to_string())]);
    }
}
