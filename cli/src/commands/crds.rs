//! `loadline crds`.

use std::process::ExitCode;

use crate::output::{print, print_diagnostic};

pub(crate) fn run() -> ExitCode {
    let documents = loadline_kube::crds().into_iter().map(|crd| Ok(format!("---\n{}", serde_saphyr::to_string(&crd)?)));
    match documents.collect::<anyhow::Result<String>>() {
        Ok(text) => print(&text),
        Err(error) => {
            print_diagnostic("error", &format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
