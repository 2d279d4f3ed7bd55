//! `loadline plan`.

use std::{path::PathBuf, process::ExitCode};

use loadline_cloud::{DEFAULT_PROVIDER, keys_with_static_prices};
use loadline_operator::plan::{self, Options};

use crate::output::{print, print_diagnostic};

const BAD_INPUT: u8 = 2;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Manifests in YAML or JSON: files, folders, or - for standard input. Without it, the current cluster is read
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// How to print the plan
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
    #[arg(long, help = provider_help())]
    provider: Option<String>,
    /// Treat every node pool as adopted, free to use any size of its family, and show what could be saved
    #[arg(long)]
    all_nodes: bool,
    /// The kubeconfig to use in place of the usual one
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use in place of the current one
    #[arg(long, value_name = "NAME", conflicts_with = "files")]
    context: Option<String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    Json,
}

pub(super) fn provider_help() -> String {
    format!(
        "Start from this provider's built-in sizes, even if the input has a SizeCatalog: {} [default: {}]",
        keys_with_static_prices(),
        DEFAULT_PROVIDER.key
    )
}

pub(crate) async fn run(Args { files, output, provider, all_nodes, kubeconfig, context }: Args) -> ExitCode {
    let options = Options { files, kubeconfig, context, provider, all_nodes, json: matches!(output, Format::Json) };
    match plan::run(&options, print_diagnostic).await {
        Ok(text) => print(&text),
        Err(error) => {
            print_diagnostic("error", &format!("{error:#}"));
            ExitCode::from(BAD_INPUT)
        }
    }
}
