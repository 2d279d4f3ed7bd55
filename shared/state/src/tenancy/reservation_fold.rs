//! Opens a budget reservation when a purchase is approved, and ends it when its machine is billed or is not built.

use loadline_types::tenant::shares;

use super::BudgetReservation;
use crate::{OperationId, Stage, State};

impl State {
    /// Runs before the approval is folded, so that a repeated approval finds the purchase past `Proposed`.
    pub(super) fn open_reservation(&mut self, id: OperationId) {
        let proposed = self.provisioning.purchases().get(&id).filter(|purchase| purchase.stage == Stage::Proposed);
        let Some(buy) = proposed.map(|purchase| &purchase.spec).filter(|buy| !buy.dry_run && !buy.payers.is_empty())
        else {
            return;
        };
        if self.tenancy.reservations.contains_key(&id) {
            return;
        }
        let price = self.inventory.price(&self.cluster, &buy.size).unwrap_or(buy.price);
        let shares: Vec<_> = shares(price, &buy.payers).map(|(tenant, share)| (tenant.clone(), share)).collect();
        shares.iter().for_each(|(tenant, share)| self.tenancy.ledger.account(tenant).reserved += *share);
        let reservation = BudgetReservation { shares, node_pool: buy.node_pool.clone(), ordered: false, machine: None };
        self.tenancy.reservations.insert(id, reservation);
    }

    /// Charges each new machine to the tenants that have budget reserved for it.
    pub(super) fn update_reservations(&mut self) {
        let meters = &mut self.tenancy.meters;
        for (id, reservation) in &mut self.tenancy.reservations {
            let Some(purchase) = self.provisioning.purchases().get(id) else { continue };
            reservation.ordered = !matches!(purchase.stage, Stage::Approved | Stage::WouldDo);
            if reservation.machine != purchase.machine {
                reservation.machine.clone_from(&purchase.machine);
                if let Some((id, meter)) =
                    reservation.machine.as_ref().and_then(|id| Some((id, meters.all.get_mut(id)?)))
                {
                    meter.bought_for.clone_from(&purchase.spec.payers);
                    meters.dirty.insert(id.clone());
                }
            }
        }
    }

    /// The machine of a failed purchase may still be built, so its reservation stays until the cloud shows otherwise.
    pub(super) fn end_reservations(&mut self) {
        let (ledger, meters) = (&mut self.tenancy.ledger, &self.tenancy.meters);
        self.tenancy.reservations.retain(|id, reservation| {
            let under_way =
                self.provisioning.purchases().get(id).is_some_and(|purchase| purchase.stage != Stage::WouldDo);
            let building = || {
                self.inventory
                    .node_pools
                    .get(&reservation.node_pool)
                    .is_some_and(|pool| pool.count().not_yet_listed > 0)
            };
            let open = match &reservation.machine {
                Some(machine) => meters.all.get(machine).is_some_and(|meter| meter.since.is_none()),
                None => under_way || reservation.ordered && building(),
            };
            for (tenant, share) in reservation.shares.iter().filter(|_| !open) {
                let account = ledger.account(tenant);
                account.reserved = account.reserved - *share;
            }
            open
        });
    }
}
