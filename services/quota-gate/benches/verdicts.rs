//! A verdict among 1,000 tenants against one among 100. It exits 1 if it takes over twice as long.
//!
//! Each tenant has a budget, and a node with pods. A verdict is the gate's whole turn on a plan of four nodes, of
//! which one is refused: `decide`, folding its result, and `pending_effects`.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../src/tests/scene.rs"]
mod scene;

use std::{hint::black_box, process::ExitCode, time::Instant};

use loadline_state::{Event, Failure, FailureKind, Role, Service};
use quota_gate::QuotaGate;
use scene::{Scene, money, shape};

const ROUNDS: usize = 4_000;
const PODS_EACH: usize = 10;
const MOST: f64 = 2.0;

fn populated(tenants: usize) -> Scene {
    let mut scene = Scene::new();
    for name in (0..tenants).map(|number| format!("t{number}")) {
        scene.tenant(&name, |it| (it.budget.hourly, it.budget.monthly) = (Some(money("0.75")), Some(money("500"))));
        scene.node(&name);
        (0..PODS_EACH).for_each(|pod| _ = scene.run(&format!("p{pod}"), &shape(&name, 250, 512), &name));
    }
    scene
}

/// In seconds.
fn verdict(scene: &mut Scene, tenants: usize, round: usize) -> f64 {
    let [one, other] = [0, 1].map(|step| format!("t{}", (round * 37 + step) % tenants));
    let ids = scene.propose(&[&[&one], &[&one, &other], &[&one], &[&one]]);
    let began = Instant::now();
    let events = QuotaGate::decide(&scene.state, scene.now).events;
    scene.write(Role::QuotaGate, events);
    black_box(QuotaGate::pending_effects(&scene.state));
    let took = began.elapsed().as_secs_f64();
    assert_eq!(scene.state.tenancy().reservations().len(), 3, "three of the four are to be approved");
    let fail = |purchase| Event::Failed { purchase, failure: Failure::new(FailureKind::Void, "") };
    scene.write(Role::ScalerExecutor, ids.into_iter().map(fail));
    took
}

fn main() -> ExitCode {
    let mut runs = [100, 1_000].map(|tenants| (tenants, populated(tenants), Vec::new()));
    // By turns, so that a busy machine slows both alike.
    for round in 0..ROUNDS {
        runs.iter_mut().for_each(|(tenants, scene, times)| times.push(verdict(scene, *tenants, round)));
    }
    let [few, many] = runs.map(|(tenants, _, mut times)| {
        times.sort_by(f64::total_cmp);
        println!("{tenants:>5} tenants: a verdict takes {:.1} µs (median of {ROUNDS})", times[ROUNDS / 2] * 1e6);
        times[ROUNDS / 2]
    });
    println!("ratio {:.2}; at most {MOST} is allowed", many / few);
    if many <= few * MOST { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
