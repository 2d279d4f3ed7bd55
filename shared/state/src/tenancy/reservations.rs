//! Money that is set aside for a node, from its approval until it bills or is seen not to be built.

use loadline_types::{
    Money,
    tenant::{TenantId, shares},
};
use serde::{Deserialize, Serialize};

use crate::{OpId, Stage, State};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct BudgetReservation {
    /// An hour.
    pub shares: Vec<(TenantId, Money)>,
    #[serde(rename = "cloud_pool")]
    node_pool: String,
    /// The cloud may have taken its order.
    ordered: bool,
    machine: Option<String>,
}

impl State {
    /// Before the approval is folded, so that a repeated one finds the purchase past its first stage.
    pub(super) fn open_hold(&mut self, id: OpId) {
        let proposed = self.provisioning.purchases().get(&id).filter(|purchase| purchase.stage == Stage::Proposed);
        let Some(buy) = proposed.map(|purchase| &purchase.buy).filter(|buy| !buy.dry_run && !buy.payers.is_empty())
        else {
            return;
        };
        if self.tenancy.reservations.contains_key(&id) {
            return;
        }
        let price = self.inventory.price(&self.cluster, &buy.size).unwrap_or(buy.price);
        let shares: Vec<_> = shares(price, &buy.payers).map(|(tenant, share)| (tenant.clone(), share)).collect();
        shares.iter().for_each(|(tenant, share)| self.tenancy.ledger.account(tenant).held += *share);
        let hold = BudgetReservation { shares, node_pool: buy.node_pool.clone(), ordered: false, machine: None };
        self.tenancy.reservations.insert(id, hold);
    }

    /// Gives each new machine to those who hold money for it.
    pub(super) fn follow_purchases(&mut self) {
        let meters = &mut self.tenancy.meters;
        for (id, hold) in &mut self.tenancy.reservations {
            let Some(purchase) = self.provisioning.purchases().get(id) else { continue };
            hold.ordered = !matches!(purchase.stage, Stage::Approved | Stage::WouldDo);
            if hold.machine != purchase.machine {
                hold.machine.clone_from(&purchase.machine);
                if let Some((id, meter)) = hold.machine.as_ref().and_then(|id| Some((id, meters.all.get_mut(id)?))) {
                    meter.bought_for.clone_from(&purchase.buy.payers);
                    meters.stale.insert(id.clone());
                }
            }
        }
    }

    /// A purchase that has failed may still be built, so its hold outlives it until the cloud shows otherwise.
    pub(super) fn end_holds(&mut self) {
        let (ledger, meters) = (&mut self.tenancy.ledger, &self.tenancy.meters);
        self.tenancy.reservations.retain(|id, hold| {
            let under_way =
                self.provisioning.purchases().get(id).is_some_and(|purchase| purchase.stage != Stage::WouldDo);
            let building = || self.inventory.pools.get(&hold.node_pool).is_some_and(|pool| pool.count().unlisted > 0);
            let open = match &hold.machine {
                Some(machine) => meters.all.get(machine).is_some_and(|meter| meter.since.is_none()),
                None => under_way || hold.ordered && building(),
            };
            for (tenant, share) in hold.shares.iter().filter(|_| !open) {
                let account = ledger.account(tenant);
                account.held = account.held - *share;
            }
            open
        });
    }
}
