//! Tests of finding and fetching programs, with a download site on loopback.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use axum::http::{StatusCode, Uri};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::releases::{Platform, Release};
use super::version::Version;
use super::*;

fn script(says: &str) -> Vec<u8> {
    format!("#!/bin/sh\necho '{says}'\n").into_bytes()
}

fn install(dir: &Path, name: &str, content: &[u8]) -> PathBuf {
    std::fs::create_dir_all(dir).unwrap();
    let path = dir.join(name);
    std::fs::write(&path, content).unwrap();
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    path
}

fn archive(member: &str, content: &[u8]) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in [("README.md", &b"hello"[..]), (member, content)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, path, content).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

/// A home folder, and a download site on loopback.
struct World {
    home: TempDir,
    site: String,
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl World {
    async fn new() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = format!("http://{}", listener.local_addr().unwrap());
        let world = Self { home: TempDir::new().unwrap(), site, files: Arc::default(), requests: Arc::default() };
        let (site, files, requests) = (world.site.clone(), world.files.clone(), world.requests.clone());
        let serve = move |uri: Uri| async move {
            requests.lock().unwrap().push(uri.to_string());
            files.lock().unwrap().get(&format!("{site}{uri}")).cloned().ok_or(StatusCode::NOT_FOUND)
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
        world
    }

    fn dir(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn sites(&self) -> Sites {
        Sites { kubernetes: self.site.clone(), github: self.site.clone() }
    }

    fn finder(&self, managers: Vec<Manager>) -> Finder {
        let supply = Supply::Any(managers, self.sites());
        Finder { chosen: None, path: vec![self.dir("bin")], cache: self.dir("cache"), supply }
    }

    fn publish(&self, tool: Tool, says: &str) -> Release {
        let release = self.sites().release(tool, Platform::this().unwrap()).unwrap();
        let body = release.member.as_ref().map_or_else(|| script(says), |member| archive(member, &script(says)));
        let mut sums = hex::encode(Sha256::digest(&body));
        if release.member.is_some() {
            let file = release.url.rsplit('/').next().unwrap();
            sums = format!("{}  {file}.sig\n{sums}  {file}\n", "0".repeat(64));
        }
        self.files.lock().unwrap().extend([(release.url.clone(), body), (release.sums_url.clone(), sums.into())]);
        release
    }
}

async fn failure(finder: &Finder, tool: Tool) -> String {
    format!("{:#}", finder.find(tool).await.unwrap_err())
}

#[test]
fn versions_are_read_as_each_program_prints_them() {
    assert_eq!(Version::find("etcd Version: 3.4.16\nGo Version: go1.13.15"), Some(Version(3, 4, 16)));
    assert_eq!(Version::find("Kubernetes v1.34.3-rc.1"), Some(Version(1, 34, 3)));
    assert_eq!(Version::find("nats-server: v2.10.27"), Some(Version(2, 10, 27)));
    assert_eq!(Version::find("usage... 1.2"), None);
}

#[test]
fn releases_are_named_as_their_makers_name_them() {
    let url = |tool, os| Sites::official().release(tool, Platform { os, arch: "arm64" }).map(|release| release.url);
    assert_eq!(
        url(Tool::Scheduler, "linux").unwrap(),
        "https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/kube-scheduler"
    );
    assert!(url(Tool::NatsServer, "darwin").unwrap().ends_with("/v2.15.1/nats-server-v2.15.1-darwin-arm64.tar.gz"));
    assert!(url(Tool::ApiServer, "darwin").unwrap_err().to_string().contains("Linux only"));
}

#[tokio::test]
async fn the_chosen_folder_comes_first_then_path_then_the_cache() {
    let world = World::new().await;
    let finder = Finder { chosen: Some(world.dir("chosen")), ..world.finder(Vec::new()) };
    let programs = ["chosen", "bin", "cache"].map(|dir| install(&world.dir(dir), "nats-server", &script("v2.11.0")));
    for (program, source) in programs.iter().zip(["LOADLINE_TOOLS", "PATH", "the cache"]) {
        let found = finder.find(Tool::NatsServer).await.unwrap();
        assert_eq!((&found.path, found.source.as_str()), (program, source));
        std::fs::remove_file(program).unwrap();
    }
}

#[tokio::test]
async fn an_old_version_is_passed_over_on_path_but_refused_in_the_chosen_folder() {
    let world = World::new().await;
    install(&world.dir("bin"), "nats-server", &script("nats-server: v2.9.10"));
    let release = world.publish(Tool::NatsServer, "v2.10.27");
    assert_eq!(world.finder(Vec::new()).find(Tool::NatsServer).await.unwrap().source, release.url);

    let finder = Finder { chosen: Some(world.dir("bin")), ..world.finder(Vec::new()) };
    assert!(failure(&finder, Tool::NatsServer).await.contains("is version 2.9.10, but 2.10.27 or later is needed"));
}

#[tokio::test]
async fn sandboxes_that_start_together_download_once() {
    let world = World::new().await;
    world.publish(Tool::Kubectl, "Client Version: v1.34.3");
    let finder = world.finder(Vec::new());
    let found = futures::future::try_join_all((0..4).map(|_| finder.find(Tool::Kubectl))).await.unwrap();
    assert!(found.iter().all(|found| found.path == world.dir("cache/kubectl")));
    assert_eq!(world.requests.lock().unwrap().len(), 2, "the sum and the program");
}

#[tokio::test]
async fn a_download_that_differs_from_its_sum_or_has_none_is_not_kept() {
    let world = World::new().await;
    let finder = world.finder(Vec::new());
    let release = world.publish(Tool::Kubectl, "v1.34.3");
    world.files.lock().unwrap().insert(release.url, script("v1.34.4"));
    assert!(failure(&finder, Tool::Kubectl).await.contains("but its makers publish"));
    world.files.lock().unwrap().insert(release.sums_url, b"<html>".to_vec());
    assert!(failure(&finder, Tool::Kubectl).await.contains("has no SHA-256 for kubectl"));
    assert_eq!(std::fs::read_dir(world.dir("cache")).unwrap().count(), 1, "only the lock is there");
}

#[tokio::test]
async fn a_failing_package_manager_is_reported_and_nothing_is_downloaded() {
    let world = World::new().await;
    world.publish(Tool::NatsServer, "v2.10.27");
    let conda = install(&world.dir("bin"), "conda", b"#!/bin/sh\necho the mirror is down; exit 1\n");
    let message = failure(&world.finder(vec![Manager::Conda(conda)]), Tool::NatsServer).await;
    assert!(message.contains("conda-forge (by conda)") && message.contains("LOADLINE_FETCH=releases"), "{message}");
    assert!(world.requests.lock().unwrap().is_empty());
}

#[tokio::test]
async fn fetching_can_be_turned_off() {
    let world = World::new().await;
    let finder = Finder { supply: Supply::Nothing, ..world.finder(Vec::new()) };
    assert!(failure(&finder, Tool::Etcd).await.contains("found no etcd 3.4.16 or later"));
}
