//! Refuses charts and kustomizations that have not been turned into manifests, whose raw files would give a wrong price.

use std::path::Path;

use crate::Diagnostic;

pub(crate) fn kustomization(folder: &str) -> Diagnostic {
    Diagnostic::new(format!("a kustomization must be built first: kubectl kustomize {folder} | loadline plan -f -"))
}

fn chart(chart: &str) -> Diagnostic {
    Diagnostic::new(format!("a chart must be rendered first: helm template {chart} | loadline plan -f -"))
}

pub(crate) fn refuse(file: &Path) -> Result<(), Diagnostic> {
    let folder = file.parent().map(Path::to_string_lossy).filter(|folder| !folder.is_empty()).unwrap_or(".".into());
    let refusal = match file.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        "Chart.yaml" => chart(&folder),
        name if name.ends_with(".tgz") => chart(&file.to_string_lossy()),
        "kustomization.yaml" | "kustomization.yml" | "Kustomization" => kustomization(&folder),
        _ => return Ok(()),
    };
    Err(refusal.in_file(&file.to_string_lossy()))
}

/// Adds advice to an error that is at a template's action.
pub(crate) fn with_advice(error: Diagnostic, text: &str) -> Diagnostic {
    let lines = error.0.line.map(|line| text.lines().skip(line.saturating_sub(2)).take(2));
    if !lines.into_iter().flatten().any(|line| line.contains("{{")) {
        return error;
    }
    let cause = format!("{}; if this is a template, render it first with `helm template`", error.0.cause);
    error.with_cause(cause)
}
