//! The image, as `deploy/image` builds it from this build's binary.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use loadline_sandbox::{Options, Port, Process};
use loadline_tests::services::run_to_end;
use serde_json::{Value, json};

use crate::{
    install::{Install, http},
    text,
};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/image");
const CONTAINER: &str = "loadline";

/// The folder of a storage that has one container, made from the archive.
static STORAGE: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("image");
    _ = fs::remove_dir_all(&folder);
    let archive = output_of(&mut build(&folder));
    output_of(buildah(&folder).args(["from", "--name", CONTAINER]).arg(format!("oci-archive:{archive}")));
    folder
});

static CONFIG: LazyLock<Value> = LazyLock::new(|| {
    let inspected = output_of(buildah(&STORAGE).args(["inspect", CONTAINER]));
    serde_json::from_str::<Value>(&inspected).unwrap()["OCIv1"]["config"].take()
});

fn output_of(command: &mut Command) -> String {
    let output = command.output().expect("this test needs `buildah` on the PATH");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn build(out: &Path) -> Command {
    let mut command = Command::new(SCRIPT);
    command.arg("--binary").arg(loadline_tests::binary()).arg("--out").arg(out);
    command
}

/// It inherits nothing that could lead a container to another cluster, account or collector.
fn buildah(folder: &Path) -> Command {
    let mut command = Command::new("buildah");
    for (key, _) in std::env::vars_os().filter(|(key, _)| key != "PATH") {
        command.env_remove(key);
    }
    command.arg("--root").arg(folder.join("storage")).arg("--runroot").arg(folder.join("run"));
    command.args(["--storage-driver", "vfs"]);
    command
}

/// The image's entry point, as its own user. `mounts` are read-only, each from a path here to one in the container.
pub(crate) fn run(mounts: &[(PathBuf, &str)], variables: impl IntoIterator<Item = (String, String)>) -> Command {
    let mut command = buildah(&STORAGE);
    command.args(["run", "--isolation", "chroot", "--cap-drop", "ALL"]);
    command.args(mounts.iter().map(|(from, to)| format!("--volume={}:{to}:ro", from.display())));
    command.args(variables.into_iter().map(|(name, value)| format!("--env={name}={value}")));
    command.args([CONTAINER, "--", text(&CONFIG["Entrypoint"][0])]);
    command
}

#[tokio::test]
async fn it_runs_as_its_own_user_and_has_no_shell() {
    assert_eq!(CONFIG["User"], "65532:65532");
    let dir = tempfile::tempdir().unwrap();
    let secret = dir.path().join("secret");
    fs::write(&secret, "").unwrap();
    output_of(Command::new("chmod").arg("600").arg(&secret));
    let read = run_to_end(run(&[(secret, "/secret")], []).args(["plan", "-f", "/secret"])).await;
    assert!(read.output.contains("/secret: Permission denied"), "{}", read.output);

    let root = output_of(buildah(&STORAGE).args(["mount", CONTAINER]));
    let programs = output_of(Command::new("find").arg(&root).args(["-type", "f", "-path", "*bin/*", "-printf", "%P"]));
    assert_eq!(programs, "usr/local/bin/loadline");
}

/// The sandbox's API server stands for a cloud whose certificate no public authority has signed.
#[tokio::test]
async fn it_trusts_the_public_authorities_and_no_other() {
    let install = Install::prepare(Options::default()).await;
    let (kubeconfig, server) = (install.kubeconfig_for_the_image(), install.api_server());
    let provider = json!({ "digitalocean": { "clusterId": "c", "apiUrl": server.url } });
    let config = json!({ "nats": { "url": "unused" }, "periods": { "doubt": "100ms" }, "clusters": [{ "name": "main", "provider": provider }] });
    let (config, authority) =
        (install.write("loadline.yaml", &config.to_string()), install.write("ca.crt", &server.authority));
    let verify = async |mounts: &[(PathBuf, &str)]| {
        let mounts = [mounts, &[(kubeconfig.clone(), "/kubeconfig"), (config.clone(), "/loadline.yaml")]].concat();
        let mut command = run(&mounts, [("DIGITALOCEAN_TOKEN".to_owned(), "t".to_owned())]);
        run_to_end(command.args(["verify", "--kubeconfig=/kubeconfig", "--config=/loadline.yaml"])).await.output
    };
    let own = verify(&[]).await;
    assert!(own.contains("invalid peer certificate: UnknownIssuer"), "{own}");
    let added = verify(&[(authority, "/etc/ssl/certs/ca-certificates.crt")]).await;
    assert!(added.contains("DigitalOcean does not accept the token"), "{added}");

    let root = output_of(buildah(&STORAGE).args(["mount", CONTAINER]));
    let bundle = fs::read_to_string(format!("{root}/etc/ssl/certs/ca-certificates.crt")).unwrap();
    assert!(bundle.matches("BEGIN CERTIFICATE").count() > 100);
}

#[tokio::test]
async fn it_is_pushed_to_a_registry_under_its_version() {
    let (dir, port) = (tempfile::tempdir().unwrap(), Port::reserve().unwrap());
    let (address, path) = (port.address().to_string(), |name: &str| dir.path().join(name));
    let storage = json!({ "filesystem": { "rootdirectory": path("registry") } });
    fs::write(
        path("config.yml"),
        json!({ "version": "0.1", "storage": storage, "http": { "addr": address } }).to_string(),
    )
    .unwrap();
    let mut registry =
        Process::spawn(Command::new("docker-registry").arg("serve").arg(path("config.yml")), &path("log")).unwrap();
    while http().get(format!("http://{address}/v2/")).send().await.is_err() {
        registry.check().expect("this test needs `docker-registry` on the PATH");
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    fs::write(path("registries.conf"), format!("[[registry]]\nlocation = \"{address}\"\ninsecure = true\n")).unwrap();
    let mut push = build(&path("dist"));
    output_of(
        push.args(["--push", &format!("{address}/team/loadline")])
            .env("CONTAINERS_REGISTRIES_CONF", path("registries.conf")),
    );
    let tags = http().get(format!("http://{address}/v2/team/loadline/tags/list")).send().await.unwrap();
    assert_eq!(tags.json::<Value>().await.unwrap()["tags"], json!([env!("CARGO_PKG_VERSION")]));
}
