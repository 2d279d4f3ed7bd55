//! The options with which a test starts its `World`.

use std::time::Duration;

use loadline_sandbox::Provider;

/// Far more than anything needs, because test machines are often overloaded.
pub const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Setup {
    pub provider: Provider,
    pub boot: Duration,
    pub clusters: usize,
    pub nats_servers: usize,
    /// By their keys in `loadline.yaml`.
    pub periods: &'static [(&'static str, &'static str)],
    /// The services' `RUST_LOG`.
    pub log: Option<&'static str>,
    pub timeout: Duration,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            provider: Provider::DigitalOcean,
            boot: Duration::from_secs(2),
            clusters: 1,
            nats_servers: 1,
            periods: &[],
            log: None,
            timeout: TIMEOUT,
        }
    }
}

impl Setup {
    pub fn on(provider: Provider) -> Self {
        Self { provider, ..Self::default() }
    }
}

/// Makes a test for each cloud of an `async fn(Provider)`, and with `and_cluster_api` one for that too.
#[macro_export]
macro_rules! on_each_cloud {
    ($test:ident) => {
        $crate::on_each_cloud!($test: digitalocean = DigitalOcean, civo = Civo);
    };
    ($test:ident, and_cluster_api) => {
        $crate::on_each_cloud!($test: digitalocean = DigitalOcean, civo = Civo, cluster_api = ClusterApi);
    };
    ($test:ident: $($name:ident = $provider:ident),*) => {
        mod $test {$(
            #[tokio::test]
            async fn $name() {
                super::$test(loadline_sandbox::Provider::$provider).await;
            }
        )*}
    };
}
