//! Makes every call that the client has, with every refusal that the emulator can give.

use std::{fs, time::Duration};

use anyhow::{Context, Result, ensure};
use loadline_cloud::{DigitalOcean, DigitalOceanConfig, Provider, Token};
use loadline_sandbox::{AutoScale, Effect, Emulator, Exchange, Fault, Settings, SoldOut, When, Window};
use loadline_state::ResizeOrder;
use loadline_types::{MachineState, NodePool, Taint, TaintEffect};

pub(crate) async fn exchanges() -> Result<Vec<Exchange>> {
    let emulator = Emulator::start(Settings { page_size: 10, deletions_hang: true, ..Settings::default() }).await?;
    let folder = tempfile::tempdir()?;
    let mut clients = 0;
    // A client with a new token has no cached sizes and no rate limit to wait for.
    let mut fresh_client = || -> Result<DigitalOcean> {
        clients += 1;
        let file = folder.path().join(clients.to_string());
        emulator.set(|cloud| cloud.token = format!("token-{clients}"));
        fs::write(&file, emulator.token())?;
        let api_url = Some(emulator.url().to_owned());
        Ok(DigitalOcean::new(DigitalOceanConfig {
            cluster_id: emulator.cluster_id(),
            token: Token::File(file),
            api_url,
        })?)
    };

    let pool = exercise_pools(&emulator, &fresh_client()?).await?;

    let wait = Duration::from_secs(60);
    let errors = [400, 401, 403, 404, 409, 422, 500, 503].map(|status| Effect::error(status, When::Before));
    let limits = [Window::Minute, Window::Hour].map(|window| Effect::RateLimit { window, wait });
    for effect in errors.into_iter().chain(limits) {
        // The fault is injected into each call of each method in turn.
        for (method, skip) in
            [(0, 0), (0, 1), (0, 2), (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (7, 0), (7, 1), (7, 2)]
        {
            let client = fresh_client()?;
            let fault = emulator.inject(Fault::new("*", "", effect.clone()).skip(skip).times(1));
            let _refusal = match method {
                0 => client.capabilities_and_sizes().await.err(),
                1 => client.list_node_pools().await.err(),
                2 => client.create_pool(&order("refused", "c-2", 1)).await.err(),
                3 => client.set_target(&pool, 9).await.err(),
                4 => client.delete_machine(&pool, &pool.machines[0].id).await.err(),
                5 => client.delete_pool(&pool).await.err(),
                6 => client.reboot(&pool, &pool.machines[0]).await.err(),
                _ => client.machines_left(&pool.size).await.err(),
            };
            ensure!(fault.hits() == 1, "{effect:?} did not strike call {skip} of method {method}");
        }
    }
    Ok(emulator.exchanges())
}

/// Leaves out the emulator's failed machines, whose state is deliberately one that the description lacks.
async fn exercise_pools(emulator: &Emulator, client: &DigitalOcean) -> Result<NodePool> {
    emulator.set(|cloud| cloud.sold_out.insert("c-32".to_owned(), SoldOut::Unavailable));
    client.capabilities_and_sizes().await?;
    emulator.set(|cloud| cloud.boot = Duration::ZERO);
    client.create_pool(&order("web", "s-2vcpu-4gb", 2)).await?;
    let pool = running(client, "web").await?;
    client.machines_left(&pool.size).await?;
    client.reboot(&pool, &pool.machines[0]).await?;

    emulator.set(|cloud| cloud.boot = Duration::from_secs(3_600));
    client.set_target(&pool, 3).await?;
    client.delete_machine(&pool, &pool.machines[1].id).await?;
    client.delete_machine(&pool, &pool.id).await?;
    let gpus = client
        .create_pool(&ResizeOrder { labels: [].into(), taints: Vec::new(), ..order("gpus", "gpu-h100x1-80gb", 1) })
        .await?;
    client.delete_pool(&gpus).await?;

    ensure!(client.create_pool(&order("sold-out", "c-32", 1)).await.is_err(), "a sold-out size was sold");
    ensure!(client.set_target(&pool, 501).await.is_err(), "the quota was passed");
    for (effect, target) in [(Effect::LoseReply, 4), (Effect::error(500, When::After), 5)] {
        emulator.inject(Fault::new("PUT", "", effect).times(1));
        ensure!(client.set_target(&pool, target).await.is_err(), "a fault did not strike");
    }
    emulator.set(|cloud| cloud.wipe_omitted = true);
    client.set_target(&pool, 6).await?;

    emulator.set_auto_scale("web", Some(AutoScale { min: 1, max: 9 }))?;
    emulator.upgrade(Duration::ZERO)?;
    client.list_node_pools().await?;
    Ok(pool)
}

async fn running(client: &DigitalOcean, name: &str) -> Result<NodePool> {
    for _ in 0..600 {
        let pool = client
            .list_node_pools()
            .await?
            .pools
            .into_iter()
            .find(|pool| pool.name == name)
            .context("the pool is missing")?;
        if pool.machines.iter().all(|machine| machine.state == MachineState::Running) {
            return Ok(pool);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    anyhow::bail!("the machines of {name} never ran")
}

fn order(name: &str, size: &str, count: u32) -> ResizeOrder {
    let effects = [TaintEffect::NoSchedule, TaintEffect::PreferNoSchedule, TaintEffect::NoExecute];
    ResizeOrder {
        node_pool: name.to_owned(),
        target_count: count,
        size: size.to_owned(),
        labels: [("tier".to_owned(), "web".to_owned())].into(),
        taints: effects.map(|effect| Taint { key: "tier".to_owned(), value: "web".to_owned(), effect }).into(),
        ..ResizeOrder::default()
    }
}
