//! The models whose findings can change when some files do.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

use super::callers::{self, Callers, words};
use super::ref_scan::RefScan;
use crate::compile::Compiler;
use crate::model::Materialization;
use crate::project::{Kind, Node, NodeId, PROJECT_FILE, Project};

/// Files that can change any model.
const GLOBAL_FILES: [&str; 4] = [PROJECT_FILE, "mbc.yml", "packages.yml", "dependencies.yml"];

/// Macros that dbt calls for every model.
const IMPLICIT_MACROS: [&str; 3] = ["generate_schema_name", "generate_alias_name", "generate_database_name"];

/// The enabled models to lint after a change to `paths`, which are files or folders, from the project's folder.
/// A path that means nothing to dbt affects nothing.
pub fn affected(compiler: &Arc<Compiler>, paths: &[PathBuf]) -> Vec<NodeId> {
    let project = compiler.project();
    let mut reached = changed_nodes(project, paths);
    if !reached.is_empty() && reached.len() < project.nodes.len() {
        let first_changed = reached.iter().copied().filter(|id| is_linted(project.node(*id))).min();
        rayon::join(
            || first_changed.map(|id| prepare(compiler, id)),
            || add_readers(compiler, &mut reached),
        );
    }

    let models = project
        .ids()
        .filter(|id| is_linted(project.node(*id)) && reached.contains(id));
    compiler.graph().enabled(models.collect())
}

/// Starts on what the rules will need of a model, which one thread must do, while the others search for its readers.
fn prepare(compiler: &Arc<Compiler>, id: NodeId) {
    for &parent in compiler.graph().parents(id) {
        compiler.outputs(parent);
    }
}

fn is_linted(node: &Node) -> bool {
    matches!(node.kind, Kind::Model | Kind::Snapshot)
}

/// The nodes whose own file, YAML or macros are among the paths.
fn changed_nodes(project: &Project, paths: &[PathBuf]) -> HashSet<NodeId> {
    let is_changed = |file: &str| paths.iter().any(|path| Path::new(file).starts_with(path));
    let macros = changed_macros(project, is_changed);
    let calls_changed_macro = |text: &str| !macros.is_empty() && words(text).any(|word| macros.contains(word));

    // A dbt_project.yml may call a macro in a hook that it gives to any model.
    let changes_every_node = GLOBAL_FILES.iter().any(|file| is_changed(file))
        || IMPLICIT_MACROS.iter().any(|name| macros.contains(name))
        || project
            .packages
            .iter()
            .any(|package| calls_changed_macro(&package.document.span.file.text));
    if changes_every_node {
        return project.ids().collect();
    }

    let is_touched = |node: &Node| {
        if is_changed(&node.path) || node.properties.parsed_files().any(is_changed) {
            return true;
        }
        // A model's file is read only if some macro has changed.
        is_linted(node) && !macros.is_empty() && node.code().is_ok_and(|code| calls_changed_macro(code.text()))
    };
    project.ids().filter(|id| is_touched(project.node(*id))).collect()
}

/// The names of the macros in changed files, and of all that may call them.
fn changed_macros(project: &Project, is_changed: impl Fn(&str) -> bool) -> HashSet<&str> {
    let macros = callers::macros(project);
    let in_changed_files = macros.iter().filter(|(_, found)| is_changed(&found.source.file.path));
    let changed: Vec<&str> = in_changed_files.map(|(name, _)| *name).collect();
    if changed.is_empty() {
        return HashSet::default();
    }

    let templates: Vec<(&str, &str)> = macros
        .iter()
        .map(|(name, found)| (*name, found.source.text()))
        .collect();
    Callers::among(&templates).reaching(changed)
}

/// A node's config and tests matter to the models that read it. A view's SQL runs inside its readers too, so the
/// search goes on through views.
fn add_readers(compiler: &Compiler, reached: &mut HashSet<NodeId>) {
    let project = compiler.project();
    let graph = compiler.graph();
    let scan = RefScan::of(project);
    let is_view = |id: &NodeId| {
        compiler
            .node(*id)
            .materialization()
            .is_some_and(Materialization::is_inlined)
    };

    let mut frontier = reached.clone();
    while !frontier.is_empty() {
        let mut candidates = scan.possible_readers(&frontier);
        candidates.retain(|id| !reached.contains(id));

        let mut readers = graph.enabled(candidates);
        readers.retain(|id| graph.reads_any(*id, &frontier));
        reached.extend(&readers);
        frontier = readers.into_iter().filter(is_view).collect();
    }
}
