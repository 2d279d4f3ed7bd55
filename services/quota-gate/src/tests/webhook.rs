//! What quota-gate does when the webhook is missing, and when it cannot see the pods that were gated.

use loadline_state::{Event, Role, Settings, tenancy::TenancyEvent};
use loadline_types::{
    Namespace, Object, Period, Pod, keys,
    tenant::{ExemptNamespaces, WebhookPolicy},
};

use super::scene::*;
use crate::fallback::Blackout;

fn gated_tenant() -> Scene {
    let mut scene = Scene::new();
    scene.tenant("shop", |it| it.budget.hourly = Some(money("1")));
    let labels = [(keys::ADMISSION.to_owned(), "gate".to_owned())].into();
    scene.see(Object::Namespace(Namespace { name: "shop".into(), labels, pause: None }));
    scene
}

fn enforced(scene: &Scene) -> (bool, String) {
    let condition = crate::status::updates(&scene.state).remove(0).status.enforced;
    (condition.ready, condition.reason)
}

#[test]
fn a_budget_is_enforced_only_while_the_webhook_is_served_and_registered() {
    let mut scene = gated_tenant();
    let served = Settings { webhook: Some(WebhookPolicy::default()), ..Settings::default() };
    let exempt = Settings { exempt_namespaces: ExemptNamespaces(["shop".to_owned()].into()), ..served.clone() };
    for (settings, registered, reason) in [
        (Settings::default(), true, "NoWebhook"),
        (served.clone(), false, "NoWebhook"),
        (served, true, "Gated"),
        (exempt, true, "Exempt"),
    ] {
        scene.configure(settings);
        scene.write(Role::QuotaGate, [Event::Tenancy(TenancyEvent::WebhookChecked { registered })]);
        assert_eq!(enforced(&scene), (reason == "Gated", reason.into()));
    }
}

#[test]
fn a_pod_waits_for_an_observer_that_is_starting_but_not_for_ever() {
    let mut scene = gated_tenant();
    assert!(Blackout::at(&scene.state, scene.now).is_none());
    scene.write(Role::PodObserver, [Event::BecameLeader { settings: Settings::default(), after_reset: false }]);
    let pod = Pod { created: scene.now, ..Pod::default() };
    let passes = |secs| Blackout::at(&scene.state, scene.now + Period::secs(secs)).unwrap().lets_through(&pod);
    assert_eq!([89, 90].map(passes), [false, true]);
}
