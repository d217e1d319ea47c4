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

/// A folder that is yet to be read.
struct Folder {
    listed: Listed,
    /// The real path of each folder in which a link was followed on the way here.
    left_by_links: Vec<PathBuf>,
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
        let mut files = self.files_under(&Folder {
            listed: Listed::at(self.root, self.package.join(folder)),
            left_by_links: Vec::new(),
        });
        files.sort_by(|left, right| left.path.cmp(&right.path));
        files
    }

    fn files_under(&self, folder: &Folder) -> Vec<Listed> {
        let mut files = Vec::new();
        let mut subfolders = Vec::new();
        for entry in fs::read_dir(&folder.listed.location).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let Ok(own_type) = entry.file_type() else { continue };
            if name.starts_with(['.', '#', '~']) {
                continue;
            }

            let mut listed = folder.listed.child(&entry, &name);
            let is_link = own_type.is_symlink();
            if own_type.is_file() || (is_link && listed.location.is_file()) {
                if !self.is_ignored(&listed.location) {
                    files.push(listed);
                }
                continue;
            }

            listed.folders.push(name);
            if is_link {
                subfolders.extend(folder.linked(listed));
            } else if own_type.is_dir() {
                let left_by_links = folder.left_by_links.clone();
                subfolders.push(Folder { listed, left_by_links });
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

impl Folder {
    /// The folder that one of its links leads to. `None` if the link is broken, or leads back to where it came from.
    fn linked(&self, link: Listed) -> Option<Self> {
        let target = link.location.canonicalize().ok()?;
        let mut left_by_links = self.left_by_links.clone();
        left_by_links.push(self.listed.location.canonicalize().ok()?);

        if left_by_links.iter().any(|left| left.starts_with(&target)) {
            return None;
        }
        Some(Self {
            listed: link,
            left_by_links,
        })
    }
}
