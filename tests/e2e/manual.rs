//! The manual's steps on the sandbox, word for word and with its default settings.

use std::{fs, os::unix::fs::symlink, process::Command};

use loadline_sandbox::{Process, Tool};
use loadline_tests::{
    TIMEOUT, binary,
    manual::{blocks, blocks_of},
    turn,
};

#[tokio::test]
async fn the_quick_start_and_the_recipes_work_and_every_manifest_is_valid() {
    let (_turn, dir) = (turn().await, tempfile::tempdir().unwrap());
    symlink(binary(), dir.path().join("loadline")).unwrap();
    symlink(Tool::Kubectl.find().await.unwrap(), dir.path().join("kubectl")).unwrap();

    let steps = |page: &str| blocks_of(page, "sh").concat();
    let mut script = steps("docs/guide/quick-start.md") + &steps("docs/guide/recipes.md");
    script += "kubectl create namespace clusters\n";
    for (number, (page, manifest)) in blocks("yaml").into_iter().enumerate() {
        let file = format!("{number}-{}.yaml", page.replace('/', "-"));
        fs::write(dir.path().join(&file), manifest).unwrap();
        script += &format!("kubectl apply --dry-run=server --validate=strict -f {file}\n");
    }
    script += "kill $SERVICES $SANDBOX; wait\n";

    let mut shell = Command::new("sh");
    let path = format!("{}:{}", dir.path().display(), std::env::var("PATH").unwrap());
    shell.args(["-exc", &script]).current_dir(&dir).env("PATH", path).env("TMPDIR", dir.path()).env("NO_PROXY", "*");
    shell.env("KUBECACHEDIR", dir.path().join("cache"));
    let mut process = Process::spawn(&shell, &dir.path().join("log")).unwrap();
    let status = tokio::time::timeout(TIMEOUT * 5, process.wait()).await;
    assert!(status.is_ok_and(|status| status.success()), "{}", process.log_tail());
}
