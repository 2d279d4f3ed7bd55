//! The flags that several commands share.

use std::path::PathBuf;

use loadline_audit::{
    Source,
    when::{self, Range},
};
use loadline_operator::Target;
use loadline_types::Timestamp;

use crate::output::say;

#[derive(Clone, clap::Args)]
pub(crate) struct TargetArgs {
    /// The kubeconfig to use in place of the configuration's, or the usual one
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use in place of the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Where the chart is installed [default: every namespace is searched]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// A configuration file, to use in place of the installed chart's
    #[arg(long, env = "LOADLINE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// One of the configuration's clusters
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
}

impl From<TargetArgs> for Target {
    fn from(TargetArgs { kubeconfig, context, namespace, config, cluster }: TargetArgs) -> Self {
        Self { kubeconfig, context, namespace, config, cluster }
    }
}

#[derive(clap::Args)]
pub(crate) struct SourceArgs {
    /// Read what `loadline export` wrote, plain or gzipped, in place of the live journal; - is standard input
    #[arg(long, value_name = "FILE")]
    from_file: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

impl From<SourceArgs> for Source {
    fn from(SourceArgs { from_file, target }: SourceArgs) -> Self {
        Self { from_file, target: target.into() }
    }
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct RangeArgs {
    /// From this time: 2h (ago), yesterday, tuesday, 14:30, 2027-01-05, "2027-01-05 14:30", or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = when::time)]
    since: Option<Timestamp>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = when::time)]
    until: Option<Timestamp>,
}

impl From<RangeArgs> for Range {
    fn from(RangeArgs { since, until }: RangeArgs) -> Self {
        Self { since, until }
    }
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Output {
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = Format::Text)]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Output {
    pub(crate) fn is_json(self) -> bool {
        self.output == Format::Json
    }

    pub(crate) fn print<T: serde::Serialize>(self, value: &T, text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        say(if self.is_json() { serde_json::to_string_pretty(value)? } else { text(value) });
        Ok(())
    }
}
