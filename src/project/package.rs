//! The root project and the packages that it uses.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::listing::Listed;
use super::render::Renderer;
use super::{PROJECT_FILE, Resource, files};
use crate::data::{Data, Datum, Map};
use crate::diagnostic::{Diagnostic, Result, Rule};
use crate::jinja::Macro;
use crate::source::{SourceFile, Span};
use crate::yaml;

/// An index into the project's packages.
pub type PackageId = usize;
/// The project that the command runs in.
pub const ROOT: PackageId = 0;

/// The root project, or a package that it uses.
pub struct Package {
    pub name: String,
    pub directory: PathBuf,
    /// Its `dbt_project.yml`, not yet rendered.
    pub document: Data,
    pub macros: HashMap<String, Arc<Macro>>,
    /// The custom materializations that it defines, each at its name.
    pub materializations: Vec<Span>,
    /// The unit tests that it declares, each at its name.
    pub unit_tests: Vec<Span>,
    pub resources: Vec<Resource>,
    pub(super) model_paths: Vec<String>,
    pub(super) macro_paths: Vec<String>,
    pub(super) seed_paths: Vec<String>,
    pub(super) snapshot_paths: Vec<String>,
    pub(super) test_paths: Vec<String>,
    pub(super) docs_paths: Vec<String>,
    /// The Markdown files among its nodes and macros.
    pub(super) markdown_files: Vec<Listed>,
}

/// Reads the `dbt_project.yml` in a directory.
pub(super) fn read_document(root: &Path, directory: &Path) -> Result<Data> {
    let location = directory.join(PROJECT_FILE);
    if location.is_file() {
        return files::read_yaml(root, &location);
    }

    let message = format!("there is no {PROJECT_FILE} in {}", directory.display());
    let help = match files::project_below(directory) {
        Some(found) => format!("there is one below it: pass --project-dir {}", found.display()),
        None => "run mbc inside a dbt project, pass --project-dir, or name a .sql file".to_owned(),
    };
    Err(Diagnostic::error(Rule::INVALID_PROJECT, message).help(help))
}

/// The `dbt_project.yml` that a lone file is taken to have.
pub(super) fn lone_document() -> Data {
    let span = Span::detached(PROJECT_FILE, "");
    let name = Data::new(Datum::Text("standalone".to_owned()), &span);
    Data::map(Map::from_iter([("name".to_owned(), name)]), &span)
}

impl Package {
    /// A package with its name and its folders. Its macros are found later.
    pub(super) fn new(directory: &Path, document: Data, renderer: &Renderer) -> Result<Self> {
        let Some(name) = rendered_text(&document, "name", renderer)? else {
            let message = format!("{PROJECT_FILE} gives the project no `name`");
            return Err(Diagnostic::error(Rule::INVALID_PROJECT, message).at(&document.span));
        };

        let folders = |keys: &[&str], default: &[&str]| rendered_folders(&document, keys, default, renderer);
        Ok(Self {
            name,
            directory: directory.to_owned(),
            macros: HashMap::default(),
            materializations: Vec::new(),
            unit_tests: Vec::new(),
            resources: Vec::new(),
            model_paths: folders(&["model-paths", "source-paths"], &["models"])?,
            macro_paths: folders(&["macro-paths"], &["macros"])?,
            seed_paths: folders(&["seed-paths", "data-paths"], &["seeds"])?,
            snapshot_paths: folders(&["snapshot-paths"], &["snapshots"])?,
            test_paths: folders(&["test-paths"], &["tests"])?,
            docs_paths: folders(&["docs-paths"], &[])?,
            markdown_files: Vec::new(),
            document,
        })
    }

    /// The path of one of its files, from its own folder: `models/marts/orders.sql`.
    pub fn path_of(&self, location: &Path) -> String {
        let path = location.strip_prefix(&self.directory).unwrap_or(location);
        path.to_string_lossy().replace('\\', "/")
    }

    pub fn absolute_directory(&self) -> String {
        let absolute = std::path::absolute(self.directory.join(PROJECT_FILE)).unwrap_or_default();
        absolute
            .parent()
            .unwrap_or(&self.directory)
            .to_string_lossy()
            .into_owned()
    }
}

fn rendered_text(document: &Data, key: &str, renderer: &Renderer) -> Result<Option<String>> {
    match document.get(key) {
        Some(written) => Ok(renderer.render_setting(written)?.to_text()),
        None => Ok(None),
    }
}

/// The folders that are listed under the first of `keys` to be set. A second key is dbt's older name for the first.
fn rendered_folders(document: &Data, keys: &[&str], default: &[&str], renderer: &Renderer) -> Result<Vec<String>> {
    for key in keys {
        if let Some(written) = document.get(key) {
            let mut folders = Vec::new();
            for folder in renderer.render_setting(written)?.items() {
                folders.push(folder.expect_text(key)?.to_owned());
            }
            return Ok(folders);
        }
    }
    Ok(default.iter().map(|&folder| folder.to_owned()).collect())
}

/// Adds to the root project what `dbt deps` installed, and local packages. Returns the name of each
/// package that is declared but absent, with the entry that declares it.
pub(super) fn load_dependencies(
    root: &Path,
    packages: &mut Vec<Package>,
    renderer: &Renderer,
) -> Result<Vec<(String, Span)>> {
    let install_path = rendered_text(&packages[ROOT].document, "packages-install-path", renderer)?;
    let installed = projects_in(&root.join(install_path.as_deref().unwrap_or("dbt_packages")));
    add_all(root, &installed, packages, renderer)?;

    // A local package is read where it lies. It joins the end of the list, so its own declarations are read in turn.
    let mut remote_entries = Vec::new();
    let mut next = 0;
    while next < packages.len() {
        let directory = packages[next].directory.clone();
        for entry in declared_packages(root, &directory)? {
            match entry.text_of("local").map(|path| directory.join(path)) {
                Some(local) if local.join(PROJECT_FILE).is_file() => add_package(root, &local, packages, renderer)?,
                _ => remote_entries.push(entry),
            }
        }
        next += 1;
    }

    let mut missing: Vec<(String, Span)> = Vec::new();
    for entry in remote_entries {
        if let Some(name) = likely_name(&entry)
            && !is_installed(&name, packages)
            && missing.iter().all(|(listed, _)| *listed != name)
        {
            missing.push((name, entry.span));
        }
    }
    Ok(missing)
}

/// The folders directly in a directory that hold a project, in order. A directory that is absent has none.
fn projects_in(directory: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(directory) else {
        return Vec::new();
    };
    let mut projects: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    projects.retain(|folder| folder.join(PROJECT_FILE).is_file());
    projects.sort();
    projects
}

pub(super) fn add_all(
    root: &Path,
    directories: &[PathBuf],
    packages: &mut Vec<Package>,
    renderer: &Renderer,
) -> Result<()> {
    for directory in directories {
        add_package(root, directory, packages, renderer)?;
    }
    Ok(())
}

/// Adds the package in a directory, unless one of its name is already there.
fn add_package(root: &Path, directory: &Path, packages: &mut Vec<Package>, renderer: &Renderer) -> Result<()> {
    let package = Package::new(directory, read_document(root, directory)?, renderer)?;
    if packages.iter().all(|known| known.name != package.name) {
        packages.push(package);
    }
    Ok(())
}

/// Whether a declared package is among those loaded. A repository `dbt_x` often holds a package named `x`.
fn is_installed(name: &str, packages: &[Package]) -> bool {
    let short_name = name.strip_prefix("dbt_").unwrap_or(name);
    packages
        .iter()
        .any(|package| package.name == name || package.name == short_name)
}

/// The entries under `packages:` in a package's `packages.yml` and `dependencies.yml`.
fn declared_packages(root: &Path, directory: &Path) -> Result<Vec<Data>> {
    dependencies(root, directory, "packages")
}

/// The entry under `projects:` that names another dbt project, whose models this one may refer to.
pub(super) fn declared_project(root: &Path, name: &str) -> Option<Data> {
    let entries = dependencies(root, root, "projects").ok()?;
    entries
        .into_iter()
        .find(|entry| entry.text_of("name").as_deref() == Some(name))
}

fn dependencies(root: &Path, directory: &Path, key: &str) -> Result<Vec<Data>> {
    let mut entries = Vec::new();
    for name in ["packages.yml", "dependencies.yml"] {
        let location = directory.join(name);
        if !location.is_file() {
            continue;
        }

        // A git address may hold a token, before an `@`.
        let file = files::read_unshared(&location, &files::shown(root, &location))?;
        let file = SourceFile {
            confidential: file.text.contains('@'),
            ..file
        };
        entries.extend_from_slice(yaml::parse(&Arc::new(file))?.items_of(key));
    }
    Ok(entries)
}

/// The name under which a declared package is most likely installed: the last part of its address.
fn likely_name(entry: &Data) -> Option<String> {
    let keys = ["name", "subdirectory", "package", "git", "private", "local"];
    let address = keys.iter().find_map(|key| entry.text_of(key))?;
    let last_part = address.trim_end_matches('/').rsplit('/').next()?;
    Some(last_part.trim_end_matches(".git").replace('-', "_"))
}
