//! `loadline crds`.

use std::process::ExitCode;

use crate::output::{complain, print};

pub(crate) fn run() -> ExitCode {
    let documents = loadline_kube::crds().into_iter().map(|crd| Ok(format!("---\n{}", serde_saphyr::to_string(&crd)?)));
    match documents.collect::<anyhow::Result<String>>() {
        Ok(text) => print(&text),
        Err(error) => {
            complain("error", &format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
