//! Checks the rules against a file of test vectors. It exits 1 if one fails, and 2 if the file cannot be read.

mod kinds;

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

fn main() -> ExitCode {
    match check() {
        Ok(0) => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::from(2)
        }
    }
}

/// Returns the number of vectors that fail.
fn check() -> Result<usize> {
    let path = std::env::args().nth(1).context("usage: vectors FILE")?;
    let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let vectors: Vec<Value> = serde_json::from_str(&text).with_context(|| format!("{path} is not a list in JSON"))?;
    ensure!(!vectors.is_empty(), "{path} holds no vectors");
    let mut failures = 0;
    for vector in &vectors {
        if let Err(failure) = check_one(vector) {
            println!("{} ({}): {failure:#}", vector["id"], vector["what"]);
            failures += 1;
        }
    }
    println!("{} of {} vectors pass", vectors.len() - failures, vectors.len());
    Ok(failures)
}

fn check_one(vector: &Value) -> Result<()> {
    let run = match vector["id"].as_str().and_then(|id| id.split('-').next()) {
        Some("portrait") => kinds::portrait,
        Some("cron") => kinds::cron,
        Some("decide") => kinds::decide,
        Some("gray") => kinds::gray,
        Some("ahead") => kinds::ahead,
        Some("gate") => kinds::gate,
        Some("divide") => kinds::divide,
        Some("hpa") => kinds::hpa,
        _ => bail!("its id names no known kind"),
    };
    let got = run(&vector["input"])?.unwrap_or_else(|why| json!({ "error": true, "why": why }));
    let expect = &vector["expect"];
    let agrees = match expect.as_object() {
        Some(_) if expect["error"] == true => got["error"] == true,
        // A demand for nothing is no demand.
        Some(fields) => {
            let same = |(field, value): (&String, &Value)| {
                got[field] == *value || (field == "count" && value.is_null() && got[field] == 0)
            };
            got["error"].is_null() && !fields.is_empty() && fields.iter().all(same)
        }
        None => expect.is_null() && got["count"] == 0,
    };
    ensure!(agrees, "expected {expect}, got {got}");
    Ok(())
}
