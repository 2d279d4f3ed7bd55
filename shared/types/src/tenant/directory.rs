//! The tenants of a cluster, indexed by the IDs and namespaces that they claim.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{
    Namespace, Timestamp,
    tenant::{Tenant, TenantId},
};

/// A tenant's claim to an ID or a namespace. The one that sorts first wins: by name before by selector, then the older.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct TenantClaim {
    by_selector: bool,
    created: Timestamp,
    tenant: String,
}

type Claims<K> = BTreeMap<K, BTreeSet<TenantClaim>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Tenants {
    by_name: BTreeMap<String, Arc<Tenant>>,
    pairs: Claims<TenantId>,
    namespaces: Claims<String>,
    /// The names of the tenants that have a namespace selector.
    selecting: BTreeSet<String>,
    default: TenantId,
}

impl Tenants {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// In name order.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Tenant>> {
        self.by_name.values()
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Tenant>> {
        self.by_name.get(name)
    }

    /// The `Tenant` whose budget and limits apply to this ID.
    pub fn get(&self, id: &TenantId) -> Option<&Tenant> {
        self.winner(self.pairs.get(id))
    }

    pub fn of_namespace(&self, namespace: &str) -> &TenantId {
        self.namespace_owner(namespace).map_or(&self.default, |tenant| &tenant.id)
    }

    pub(crate) fn namespace_owner(&self, namespace: &str) -> Option<&Tenant> {
        self.winner(self.namespaces.get(namespace))
    }

    /// Each claimed namespace with the tenants that claim it, of which the first owns it.
    pub fn claims(&self) -> impl Iterator<Item = (&str, impl Iterator<Item = &str>)> {
        self.namespaces.iter().map(|(name, claims)| (name.as_str(), claims.iter().map(|claim| claim.tenant.as_str())))
    }

    fn winner(&self, claims: Option<&BTreeSet<TenantClaim>>) -> Option<&Tenant> {
        self.by_name.get(&claims?.first()?.tenant).map(Arc::as_ref)
    }

    pub(crate) fn insert(&mut self, tenant: Arc<Tenant>, namespaces: &BTreeMap<String, Namespace>) {
        if !self.by_name.get(&tenant.name).is_some_and(|known| known.has_same_claims(&tenant)) {
            self.remove(&tenant.name);
            self.pairs.entry(tenant.id.clone()).or_default().insert(tenant.claim(false));
            for name in &tenant.namespaces {
                self.namespaces.entry(name.clone()).or_default().insert(tenant.claim(false));
            }
            if tenant.namespace_selector.is_some() {
                self.selecting.insert(tenant.name.clone());
                for namespace in namespaces.values().filter(|namespace| tenant.selects(namespace)) {
                    self.namespaces.entry(namespace.name.clone()).or_default().insert(tenant.claim(true));
                }
            }
        }
        self.by_name.insert(tenant.name.clone(), tenant);
    }

    pub(crate) fn remove(&mut self, name: &str) {
        let Some(tenant) = self.by_name.remove(name) else { return };
        let own = |claim: &TenantClaim| claim.tenant == name;
        withdraw(&mut self.pairs, &tenant.id, own);
        let all = self.selecting.remove(name).then(|| self.namespaces.keys().cloned().collect::<Vec<_>>());
        for namespace in all.as_ref().unwrap_or(&tenant.namespaces) {
            withdraw(&mut self.namespaces, namespace, own);
        }
    }

    /// `namespace` is `None` if it has been deleted.
    pub(crate) fn namespace_changed(&mut self, name: &str, namespace: Option<&Namespace>) {
        withdraw(&mut self.namespaces, &name.to_owned(), |claim| claim.by_selector);
        let selecting = self.selecting.iter().filter_map(|tenant| self.by_name.get(tenant));
        for tenant in selecting.filter(|tenant| namespace.is_some_and(|namespace| tenant.selects(namespace))) {
            self.namespaces.entry(name.to_owned()).or_default().insert(tenant.claim(true));
        }
    }
}

fn withdraw<K: Ord>(claims: &mut Claims<K>, key: &K, is_withdrawn: impl Fn(&TenantClaim) -> bool) {
    if let Some(competing) = claims.get_mut(key) {
        competing.retain(|claim| !is_withdrawn(claim));
        if competing.is_empty() {
            claims.remove(key);
        }
    }
}

impl Tenant {
    pub fn has_same_claims(&self, other: &Self) -> bool {
        (self.created, &self.id, &self.namespaces, &self.namespace_selector)
            == (other.created, &other.id, &other.namespaces, &other.namespace_selector)
    }

    fn claim(&self, by_selector: bool) -> TenantClaim {
        TenantClaim { by_selector, created: self.created, tenant: self.name.clone() }
    }

    fn selects(&self, namespace: &Namespace) -> bool {
        self.namespace_selector.as_ref().is_some_and(|selector| selector.matches(&namespace.labels))
            && !self.namespaces.contains(&namespace.name)
    }
}
