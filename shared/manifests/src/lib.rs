//! Reads manifests and dumps into a `Cluster`, doing what the API server and the controllers would do with them.
//! It also reads a history of replica counts.

mod admission;
mod assumptions;
mod autoscalers;
mod controller;
mod custom;
mod diagnostic;
mod documents;
mod events;
mod fields;
mod history;
mod input;
mod objects;
mod operators;
mod replicas;
mod source;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod unrendered;

pub use diagnostic::Diagnostic;
pub use history::{LoadHistory, ReplicaChange};
pub use input::{BudgetRule, Input, Template};
pub use text::read_text;

use std::{
    collections::BTreeSet,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use objects::Objects;

pub struct Reader {
    objects: Objects,
    bytes_left: u64,
}

impl Default for Reader {
    fn default() -> Self {
        Self { objects: Objects::default(), bytes_left: text::MAX_INPUT_BYTES }
    }
}

impl Reader {
    /// A file, or the YAML and JSON files in a folder and below it.
    pub fn read_path(&mut self, path: &Path) -> Result<(), Diagnostic> {
        if !path.is_dir() {
            unrendered::refuse(path)?;
            return self.read_file(path, false);
        }
        let mut files = BTreeSet::new();
        find_files(path, &mut BTreeSet::new(), &mut files)?;
        if files.is_empty() {
            return Err(Diagnostic::new("the folder has no .yaml, .yml or .json file").in_file(&path.to_string_lossy()));
        }
        files.iter().try_for_each(|file| unrendered::refuse(file))?;
        files.iter().try_for_each(|file| self.read_file(file, true))
    }

    /// `name` stands for the file in messages.
    pub fn read(&mut self, name: &str, source: impl Read) -> Result<(), Diagnostic> {
        self.read_source(name, source, false)
    }

    pub fn finish(self) -> Result<Input, Diagnostic> {
        self.objects.finish()
    }

    fn read_file(&mut self, path: &Path, in_folder: bool) -> Result<(), Diagnostic> {
        let file = fs::File::open(path).map_err(|cause| unreadable(path, &cause))?;
        if file.metadata().is_ok_and(|file| file.len() > self.bytes_left) {
            return Err(text::too_large().in_file(&path.to_string_lossy()));
        }
        self.read_source(&path.to_string_lossy(), file, in_folder)
    }

    fn read_source(&mut self, name: &str, source: impl Read, in_folder: bool) -> Result<(), Diagnostic> {
        let mut text = text::read(source, &mut self.bytes_left).map_err(|diagnostic| diagnostic.in_file(name))?;
        // kubectl splits a file at each `---` before it parses YAML, and so allows a comment to follow with no space.
        if text.contains("---#") {
            text = format!("\n{text}").replace("\n---#", "\n--- #").split_off(1);
        }
        if text.trim().is_empty() {
            self.objects.warn(Diagnostic::new(format!("{name} is empty")));
        }
        tree::read(&text, &mut |document| self.objects.add_document(name, document, in_folder))
            .map_err(|diagnostic| unrendered::with_advice(diagnostic, &text).in_file(name))
    }
}

fn unreadable(path: &Path, cause: &std::io::Error) -> Diagnostic {
    Diagnostic::new(cause.to_string()).in_file(&path.to_string_lossy())
}

/// Hidden names are skipped, and `visited` stops any cycle of symbolic links.
fn find_files(folder: &Path, visited: &mut BTreeSet<PathBuf>, files: &mut BTreeSet<PathBuf>) -> Result<(), Diagnostic> {
    let refused = |cause| unreadable(folder, &cause);
    if !visited.insert(folder.canonicalize().map_err(refused)?) {
        return Ok(());
    }
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let paths: BTreeSet<PathBuf> = entries.map_err(refused)?;
    for path in paths {
        let is = |ending: &&str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
        if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            continue;
        } else if path.is_dir() {
            find_files(&path, visited, files)?;
        } else if ["yaml", "yml", "json"].iter().any(is) {
            files.insert(path);
        }
    }
    Ok(())
}
