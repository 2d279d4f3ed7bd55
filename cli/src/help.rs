//! The examples at the end of each command's `--help`.

use clap::Command;

/// The examples of each command. The first entry is for `loadline` itself.
const EXAMPLES: &[(&str, &[&str])] = &[
    (
        "",
        &[
            #[cfg(feature = "sandbox")]
            "demo --keep",
            "plan -f manifests/",
            "status",
            "explain pod/shop/web-0",
        ],
    ),
    #[cfg(feature = "sandbox")]
    ("demo", &["demo", "demo --keep --provider civo"]),
    ("plan", &["plan -f manifests/", "plan --all-nodes", "plan -f - -o json < app.yaml"]),
    (
        "simulate",
        &[
            "simulate -f manifests/ --load replicas.csv --compare",
            "simulate -f app.yaml --load query.json --export run.jsonl",
        ],
    ),
    ("run", &["run all --config loadline.yaml", "run sizer --listen 0.0.0.0:8080 --metrics-token-file token"]),
    (
        "demand",
        &[
            "demand add render -n film --count 40 --requests cpu=2,memory=4Gi -l app=render --ttl 2h --wait",
            "demand list",
            "demand withdraw render -n film",
        ],
    ),
    ("doctor", &["doctor", "doctor --context prod -n loadline"]),
    ("verify", &["verify", "verify --yes", "verify --yes --reboot --timeout 45m"]),
    ("init", &["init > pools.yaml"]),
    ("node", &["node replace --pool general", "node remove web-3k9x1", "node keep --pool general"]),
    ("pause", &["pause", "pause --removals --for 2h --reason 'database migration'"]),
    ("resume", &["resume --context prod"]),
    ("handback", &["handback --context prod"]),
    ("status", &["status", "status --at 'tuesday 14:00'", "status --from-file prod.jsonl.gz -o json"]),
    (
        "events",
        &[
            "events -f",
            "events --since tuesday --until wednesday",
            "events --since 2h --warnings",
            "events --service quota-gate -o json",
        ],
    ),
    (
        "explain",
        &[
            "explain pod/shop/web-5d8f7-x2k9p",
            "explain node/ll-general-abc12",
            "explain workload/shop/web",
            "explain purchase/41",
            "explain pod/shop/db-0 --at 'tuesday 14:00' --from-file prod.jsonl.gz",
        ],
    ),
    (
        "replay",
        &[
            "replay",
            "replay --since tuesday --until wednesday",
            "replay --from-file prod.jsonl.gz",
            "replay --since 7d --what-if larger-sizes.yaml",
        ],
    ),
    (
        "export",
        &[
            "export | gzip > prod.jsonl.gz",
            "export --since yesterday --until today > day.jsonl",
            "export --since 1h | jq -c '.events[].Buy? // empty'",
        ],
    ),
    ("ui", &["ui", "ui --from-file prod.jsonl.gz", "ui --listen 0.0.0.0:7447 --token-file token"]),
    ("cost", &["cost", "cost --by namespace --from 2027-01 --to 2027-01 -o csv"]),
    #[cfg(feature = "sandbox")]
    ("sandbox", &["sandbox --dir /tmp/box"]),
    ("crds", &["crds | kubectl apply -f -"]),
    (
        "completions",
        &[
            "completions bash > ~/.local/share/bash-completion/completions/loadline",
            "completions zsh > ~/.zfunc/_loadline",
            "completions fish > ~/.config/fish/completions/loadline.fish",
        ],
    ),
];

pub(crate) fn with_examples(command: Command) -> Command {
    EXAMPLES.iter().fold(command, |command, (name, examples)| {
        let text = format!("Examples:\n  loadline {}", examples.join("\n  loadline "));
        if name.is_empty() { command.after_help(text) } else { command.mut_subcommand(name, |it| it.after_help(text)) }
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_example_is_a_command_that_is_understood() {
        for example in EXAMPLES.iter().flat_map(|(_, examples)| *examples) {
            let own = example.split(['|', '<', '>']).next().unwrap();
            let words = own
                .split('\'')
                .enumerate()
                .flat_map(|(index, part)| if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
            let parsed =
                with_examples(crate::cli::Cli::command()).try_get_matches_from(["loadline"].into_iter().chain(words));
            assert!(parsed.is_ok(), "{example}: {}", parsed.unwrap_err());
        }
    }
}
