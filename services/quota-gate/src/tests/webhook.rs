//! What quota-gate does when the webhook is missing, and when it cannot see the pods that were gated.

use loadline_state::{Event, Role, Settings, tenancy::TenancyEvent};
use loadline_types::{
    Namespace, Object, Period, Pod, keys,
    tenant::{ExemptNamespaces, WebhookPolicy},
};

use super::fixture::*;
use crate::fallback::ObserverOutage;

fn gated_tenant() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.tenant("shop", |it| it.budget.hourly = Some(money("1")));
    let labels = [(keys::ADMISSION.to_owned(), "gate".to_owned())].into();
    fixture.observe(Object::Namespace(Namespace { name: "shop".into(), labels, pause: None, pause_reason: None }));
    fixture
}

fn enforced(fixture: &Fixture) -> (bool, String) {
    let condition = crate::status::updates(&fixture.state).remove(0).status.enforced;
    (condition.ready, condition.reason)
}

#[test]
fn a_budget_is_enforced_only_while_the_webhook_is_served_and_registered() {
    let mut fixture = gated_tenant();
    let served = Settings { webhook: Some(WebhookPolicy::default()), ..Settings::default() };
    let exempt = Settings { exempt_namespaces: ExemptNamespaces(["shop".to_owned()].into()), ..served.clone() };
    for (settings, registered, reason) in [
        (Settings::default(), true, "NoWebhook"),
        (served.clone(), false, "NoWebhook"),
        (served, true, "Gated"),
        (exempt, true, "Exempt"),
    ] {
        fixture.configure(settings);
        fixture.write(Role::QuotaGate, [Event::Tenancy(TenancyEvent::WebhookChecked { registered })]);
        assert_eq!(enforced(&fixture), (reason == "Gated", reason.into()));
    }
}

#[test]
fn a_pod_waits_for_an_observer_that_is_starting_but_not_for_ever() {
    let mut fixture = gated_tenant();
    assert!(ObserverOutage::at(&fixture.state, fixture.now).is_none());
    fixture.write(Role::PodObserver, [Event::BecameLeader { settings: Settings::default(), after_reset: false }]);
    let pod = Pod { created: fixture.now, ..Pod::default() };
    let passes =
        |secs| ObserverOutage::at(&fixture.state, fixture.now + Period::secs(secs)).unwrap().lets_through(&pod);
    assert_eq!([89, 90].map(passes), [false, true]);
}
