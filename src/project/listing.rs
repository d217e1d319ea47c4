//! Lists the files under one of a package's folders.

use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::Gitignore;
use rayon::prelude::*;

use super::files;
use crate::diagnostic::Result;
use crate::source::SourceFile;

/// A file or a folder that a listing has found.
#[derive(Clone)]
pub(super) struct Listed {
    /// The path at which it is opened.
    pub location: PathBuf,
    /// Its path as shown to the user.
    pub path: String,
    /// The folders below the listed one that lead to it. A folder counts itself.
    pub folders: Vec<String>,
}

impl Listed {
    pub fn at(root: &Path, location: PathBuf) -> Self {
        Self {
            path: files::shown(root, &location),
            location,
            folders: Vec::new(),
        }
    }

    pub fn read(&self) -> Result<Arc<SourceFile>> {
        files::read(&self.location, &self.path)
    }

    /// Whether a link leads to one of the folders on the way to it.
    fn leads_back(&self) -> bool {
        let target = self.location.canonicalize().ok();
        let mut on_the_way = self.location.ancestors().skip(1).take(self.folders.len());
        on_the_way.any(|folder| folder.canonicalize().ok() == target)
    }

    fn child(&self, entry: &DirEntry, name: &str) -> Self {
        let separator = if self.path.is_empty() { "" } else { "/" };
        Self {
            location: entry.path(),
            path: [&self.path, separator, name].concat(),
            folders: self.folders.clone(),
        }
    }
}

/// Who reads the folders.
#[derive(Clone, Copy)]
pub(super) enum Threads {
    All,
    /// For a caller that holds a lock. A thread that waits for others takes on their work, which may want that lock.
    One,
}

/// Lists the folders of one package.
pub(super) struct Lister<'a> {
    root: &'a Path,
    package: &'a Path,
    ignored: Gitignore,
    threads: Threads,
}

impl<'a> Lister<'a> {
    /// `root` is the folder of the project, and `package` that of the project or of an installed package.
    pub fn new(root: &'a Path, package: &'a Path, threads: Threads) -> Self {
        let (ignored, _) = Gitignore::new(package.join(".dbtignore"));
        Self {
            root,
            package,
            ignored,
            threads,
        }
    }

    /// The files under a folder, in order, but for hidden ones and those in `.dbtignore`.
    pub fn files(&self, folder: &str) -> Vec<Listed> {
        let top = Listed::at(self.root, self.package.join(folder));
        if top.location.is_file() && !self.is_ignored(&top.location) {
            return vec![top];
        }

        let mut files = self.files_under(&top);
        files.sort_by(|left, right| left.path.cmp(&right.path));
        files
    }

    fn files_under(&self, folder: &Listed) -> Vec<Listed> {
        let mut files = Vec::new();
        let mut subfolders = Vec::new();
        for entry in fs::read_dir(&folder.location).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let Ok(own_type) = entry.file_type() else { continue };
            if name.starts_with(['.', '#', '~']) {
                continue;
            }

            let mut listed = folder.child(&entry, &name);
            let is_link = own_type.is_symlink();
            if own_type.is_file() || (is_link && listed.location.is_file()) {
                if !self.is_ignored(&listed.location) {
                    files.push(listed);
                }
                continue;
            }

            listed.folders.push(name);
            if own_type.is_dir() || (is_link && !listed.leads_back()) {
                subfolders.push(listed);
            }
        }

        let below = |subfolder| self.files_under(subfolder);
        match self.threads {
            Threads::All => files.par_extend(subfolders.par_iter().flat_map_iter(below)),
            Threads::One => files.extend(subfolders.iter().flat_map(below)),
        }
        files
    }

    /// Unlike git, dbt judges each file, so a `!` pattern can bring one back from an ignored folder.
    fn is_ignored(&self, file: &Path) -> bool {
        let is_matched = |path| self.ignored.matched_path_or_any_parents(path, false).is_ignore();
        !self.ignored.is_empty() && file.strip_prefix(self.package).is_ok_and(is_matched)
    }
}
