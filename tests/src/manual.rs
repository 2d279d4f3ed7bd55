//! The code blocks of the manual.

use std::{
    fs,
    path::{Path, PathBuf},
};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// By its path from the root of the repository.
pub fn page(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

/// The blocks of one page whose fence has exactly this language.
pub fn blocks_of(path: &str, language: &str) -> Vec<String> {
    page(path)
        .split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// The same of every page, each with its page's path.
pub fn blocks(language: &str) -> Vec<(String, String)> {
    let mut pages = vec!["README.md".to_owned(), "CHANGELOG.md".to_owned()];
    for folder in ["docs/guide", "docs/reference", "docs/design"] {
        let names = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().file_name());
        pages.extend(names.map(|name| format!("{folder}/{}", name.display())));
    }
    let of_page =
        |path: &String| blocks_of(path, language).into_iter().map(|block| (path.clone(), block)).collect::<Vec<_>>();
    let all: Vec<_> = pages.iter().flat_map(of_page).collect();
    assert!(!all.is_empty(), "the manual has no {language} block");
    all
}
