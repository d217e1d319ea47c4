//! Reading a project's files.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use ignore::WalkBuilder;

use crate::data::Data;
use crate::diagnostic::{Diagnostic, Result, Rule};
use crate::source::{SourceFile, Span};
use crate::yaml;

/// A path as the user sees it: from the project's folder, with forward slashes.
pub fn shown(root: &Path, path: &Path) -> String {
    let relative = path.strip_prefix(root).unwrap_or(path);
    let parts = relative.components().filter(|part| *part != Component::CurDir);
    parts.collect::<PathBuf>().to_string_lossy().replace('\\', "/")
}

/// The names of the folders that lead from `base` to a file under it.
pub fn folders_between(base: &Path, file: &Path) -> Vec<String> {
    let Some(between) = file.strip_prefix(base).ok().and_then(Path::parent) else {
        return Vec::new();
    };
    between
        .iter()
        .map(|folder| folder.to_string_lossy().into_owned())
        .collect()
}

/// Reads a file that the caller may still mark as confidential, before it is shared.
pub fn read_unshared(location: &Path, shown: &str) -> Result<SourceFile> {
    SourceFile::read(location, shown).map_err(|error| {
        let message = format!("cannot read {shown}: {error}");
        let diagnostic = Diagnostic::error(Rule::UNREADABLE_FILE, message).at(&Span::detached(shown, ""));
        if error.kind() == ErrorKind::InvalidData {
            diagnostic.help("save the file as UTF-8")
        } else {
            diagnostic
        }
    })
}

/// Reads the file at `location`, which messages name as `shown`.
pub fn read(location: &Path, shown: &str) -> Result<Arc<SourceFile>> {
    read_unshared(location, shown).map(Arc::new)
}

pub fn read_yaml(root: &Path, location: &Path) -> Result<Data> {
    yaml::parse(&read(location, &shown(root, location))?)
}

/// A file's extension in lower case. Empty if it has none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A file's name without its extension.
pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The folder of a project that lies one or two levels down, as in a repository that holds more than dbt.
pub fn project_below(directory: &Path) -> Option<PathBuf> {
    let entries = WalkBuilder::new(directory).max_depth(Some(2)).build().flatten();
    let projects = entries
        .map(ignore::DirEntry::into_path)
        .filter(|path| path.join(super::PROJECT_FILE).is_file());
    projects.min_by_key(|path| (path.components().count(), path.clone()))
}
