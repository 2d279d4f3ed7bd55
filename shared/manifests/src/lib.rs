//! Reads manifests and dumps into a [`Cluster`], doing what the API server and the controllers would do with them.

mod admission;
mod events;
mod fields;
mod gaps;
mod objects;
mod replicas;
#[cfg(test)]
mod tests;
mod text;
mod tree;

pub use text::read_text;

use std::{
    collections::BTreeSet,
    fmt, fs,
    io::Read,
    path::{Path, PathBuf},
};

use loadline_types::{Cluster, Timestamp};
use objects::Objects;

/// What is wrong, or worth a warning, and where: `file:line: object: field: cause`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fault(Box<Parts>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Parts {
    file: String,
    line: Option<usize>,
    object: String,
    field: String,
    cause: String,
}

/// The innermost line, object and file are the ones that are kept.
impl Fault {
    fn new(cause: impl Into<String>) -> Self {
        Self::default().because(cause)
    }

    fn because(mut self, cause: impl Into<String>) -> Self {
        self.0.cause = cause.into();
        self
    }

    fn at(mut self, line: usize) -> Self {
        self.0.line.get_or_insert(line);
        self
    }

    fn under(mut self, parent: &str) -> Self {
        let dot = if self.0.field.is_empty() || self.0.field.starts_with('[') { "" } else { "." };
        self.0.field = format!("{parent}{dot}{}", self.0.field);
        self
    }

    fn of(mut self, object: &str) -> Self {
        if self.0.object.is_empty() {
            object.clone_into(&mut self.0.object);
        }
        self
    }

    fn within(mut self, file: &str) -> Self {
        if self.0.file.is_empty() {
            file.clone_into(&mut self.0.file);
        }
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { file, line, object, field, cause } = self.0.as_ref();
        let place = line.map_or_else(|| file.clone(), |line| format!("{file}:{line}"));
        for part in [&place, object, field].into_iter().filter(|part| !part.is_empty()) {
            write!(f, "{part}: ")?;
        }
        f.write_str(cause)
    }
}

impl std::error::Error for Fault {}

/// Everything that was read.
pub struct Input {
    pub cluster: Cluster,
    pub warnings: Vec<String>,
    /// The latest time that a pod or node mentions, which for a dump is about when it was taken.
    pub taken_at: Option<Timestamp>,
}

pub struct Reader {
    objects: Objects,
    bytes_left: u64,
}

impl Default for Reader {
    fn default() -> Self {
        Self { objects: Objects::default(), bytes_left: text::INPUT_BYTES }
    }
}

impl Reader {
    /// A file, or the YAML and JSON files in a folder and below it.
    pub fn read_path(&mut self, path: &Path) -> Result<(), Fault> {
        if !path.is_dir() {
            return self.read_file(path, false);
        }
        let mut files = BTreeSet::new();
        find_files(path, &mut BTreeSet::new(), &mut files)?;
        if files.is_empty() {
            return Err(Fault::new("the folder has no .yaml, .yml or .json file").within(&path.to_string_lossy()));
        }
        files.iter().try_for_each(|file| self.read_file(file, true))
    }

    /// `name` stands for the file in messages.
    pub fn read(&mut self, name: &str, source: impl Read) -> Result<(), Fault> {
        self.read_source(name, source, false)
    }

    pub fn finish(self) -> Result<Input, Fault> {
        self.objects.finish()
    }

    fn read_file(&mut self, path: &Path, in_folder: bool) -> Result<(), Fault> {
        let file = fs::File::open(path).map_err(|cause| unreadable(path, &cause))?;
        if file.metadata().is_ok_and(|file| file.len() > self.bytes_left) {
            return Err(text::too_large().within(&path.to_string_lossy()));
        }
        self.read_source(&path.to_string_lossy(), file, in_folder)
    }

    fn read_source(&mut self, name: &str, source: impl Read, in_folder: bool) -> Result<(), Fault> {
        let text = text::read(source, &mut self.bytes_left).map_err(|fault| fault.within(name))?;
        if text.trim().is_empty() {
            self.objects.warn(Fault::new(format!("{name} is empty")));
        }
        tree::read(&text, &mut |document| self.objects.take(name, document, in_folder))
            .map_err(|fault| fault.within(name))
    }
}

fn unreadable(path: &Path, cause: &std::io::Error) -> Fault {
    Fault::new(cause.to_string()).within(&path.to_string_lossy())
}

/// Hidden names are passed over, and `visited` ends any circle of links.
fn find_files(folder: &Path, visited: &mut BTreeSet<PathBuf>, files: &mut BTreeSet<PathBuf>) -> Result<(), Fault> {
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
