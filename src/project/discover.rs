//! Finds each package's nodes, macros and properties files.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use rayon::prelude::*;

use super::listing::{Listed, Lister, Threads};
use super::properties::{self, PropertiesFile, Unmatched};
use super::{Kind, Node, Options, Package, PackageId, ROOT, deferred, files};
use crate::diagnostic::{Diagnostic, Result, Severity};
use crate::jinja::{self, Block, BlockKind, Macro};
use crate::sync::ITEMS_IN_A_ROW;

/// Returns the nodes of all packages, and gives each package its macros.
pub(super) fn nodes_and_macros(
    root: &Path,
    options: &Options,
    packages: &mut [Package],
    problems: &mut Vec<Diagnostic>,
) -> Vec<Node> {
    let listed = packages.par_iter().enumerate();
    let listings: Vec<Listing> = listed.map(|(id, package)| list_package(root, id, package)).collect();
    problems.extend(listings.iter().flat_map(|listing| listing.problems.clone()));
    let installed = listings.iter().skip(1).flat_map(|listing| &listing.nodes);
    let installed_names: Vec<String> = installed.map(|node| node.name.clone()).collect();

    let mut all_nodes = Vec::new();
    let mut strays = Vec::new();
    for (id, (package, listing)) in packages.iter_mut().zip(listings).enumerate() {
        let Listing {
            mut nodes,
            yaml_files,
            markdown_files,
            macro_files,
            ..
        } = listing;
        if !options.with_tests {
            nodes.retain(|node| node.kind != Kind::Test);
        }

        let properties_files = match &options.focus {
            Some(focus) => {
                let foreign_names = if id == ROOT { installed_names.as_slice() } else { &[] };
                deferred::set_aside(focus, yaml_files, &mut nodes, foreign_names)
            }
            None => {
                let files = yaml_files.into_par_iter().with_max_len(ITEMS_IN_A_ROW);
                files.map(PropertiesFile::read).collect()
            }
        };
        let others = properties::attach(id, properties_files, &mut nodes, problems, Unmatched::IsIgnored);
        package.markdown_files = markdown_files;
        package.unit_tests = others.unit_tests;
        package.resources = others.resources;
        if id == ROOT {
            strays = others.strays;
        }
        all_nodes.append(&mut nodes);

        add_macros(package, macro_files, problems);
    }

    properties::attach_strays(strays, &mut all_nodes, problems);
    all_nodes
}

/// What lies in a package's folders.
#[derive(Default)]
struct Listing {
    nodes: Vec<Node>,
    yaml_files: Vec<Listed>,
    markdown_files: Vec<Listed>,
    /// The blocks of each file of macros or of generic tests.
    macro_files: Vec<Result<Vec<Block>>>,
    problems: Vec<Diagnostic>,
}

fn list_package(root: &Path, id: PackageId, package: &Package) -> Listing {
    let lister = Lister::new(root, &package.directory, Threads::All);
    let mut listing = Listing::default();
    let mut macro_files = Vec::new();
    // A project's folders may overlap, and a file in two of them counts once.
    let mut seen = HashSet::default();

    for (kind, folder) in node_folders(package) {
        for file in lister.files(folder) {
            let top_folder = file.folders.first().map(String::as_str);
            match (kind, files::extension(&file.location).as_str()) {
                (_, "yml" | "yaml") if seen.insert(file.path.clone()) => listing.yaml_files.push(file),
                (_, "md") => listing.markdown_files.push(file),
                (Kind::Test, "sql") if top_folder == Some("generic") => macro_files.push(file),
                // These hold the rows of unit tests.
                (Kind::Test, _) if top_folder == Some("fixtures") => {}
                (Kind::Model | Kind::Test, "sql") | (Kind::Seed, "csv") if seen.insert(file.path.clone()) => {
                    listing.nodes.push(node(kind, id, file));
                }
                (Kind::Model, "py") => listing.nodes.push(node(Kind::OtherModel, id, file)),
                (Kind::Snapshot, "sql") => match read_blocks(&file) {
                    Ok(blocks) => {
                        for block in blocks.into_iter().filter(|block| block.kind == BlockKind::Snapshot) {
                            listing.nodes.push(snapshot(node(kind, id, file.clone()), block));
                        }
                    }
                    Err(error) => listing.problems.push(error),
                },
                _ => {}
            }
        }
    }

    for file in package.macro_paths.iter().flat_map(|folder| lister.files(folder)) {
        match files::extension(&file.location).as_str() {
            "sql" => macro_files.push(file),
            "md" => listing.markdown_files.push(file),
            _ => {}
        }
    }
    listing.macro_files = macro_files
        .par_iter()
        .with_max_len(ITEMS_IN_A_ROW)
        .map(read_blocks)
        .collect();
    listing
}

/// The node that a file is.
fn node(kind: Kind, package: PackageId, file: Listed) -> Node {
    Node {
        folders: file.folders,
        ..Node::new(kind, files::stem(&file.location), package, file.path, file.location)
    }
}

/// The folders of a package that hold nodes, each with the kind that it holds.
fn node_folders(package: &Package) -> impl Iterator<Item = (Kind, &String)> {
    let models = package.model_paths.iter().map(|folder| (Kind::Model, folder));
    let seeds = package.seed_paths.iter().map(|folder| (Kind::Seed, folder));
    let snapshots = package.snapshot_paths.iter().map(|folder| (Kind::Snapshot, folder));
    let tests = package.test_paths.iter().map(|folder| (Kind::Test, folder));
    models.chain(seeds).chain(snapshots).chain(tests)
}

/// The node of one block in a snapshot file. As in dbt, the file's name counts as one more folder.
fn snapshot(mut file_node: Node, block: Block) -> Node {
    file_node.folders.push(file_node.name);
    Node {
        name: block.name.text().to_owned(),
        code: Ok(block.body).into(),
        ..file_node
    }
}

fn read_blocks(file: &Listed) -> Result<Vec<Block>> {
    Ok(jinja::blocks(&file.read()?))
}

fn add_macros(package: &mut Package, macro_files: Vec<Result<Vec<Block>>>, problems: &mut Vec<Diagnostic>) {
    for file in macro_files {
        let blocks = match file {
            Ok(blocks) => blocks,
            Err(error) => {
                // Only a caller of one of the file's macros is harmed, and gets an error of its own.
                problems.push(error.with_severity(Severity::Warning));
                continue;
            }
        };

        for block in blocks {
            match block.kind {
                BlockKind::Macro | BlockKind::Test => {
                    let prefix = if block.kind == BlockKind::Test { "test_" } else { "" };
                    let name = format!("{prefix}{}", block.name.text());
                    package
                        .macros
                        .insert(name, Arc::new(Macro::new(block.name, block.whole)));
                }
                BlockKind::Materialization => package.materializations.push(block.name),
                BlockKind::Snapshot | BlockKind::Docs => {}
            }
        }
    }
}

/// The text of each `{% docs %}` block, by its name.
pub(super) fn docs(root: &Path, packages: &[Package]) -> HashMap<String, String> {
    let mut docs = HashMap::new();
    // The root project comes last, so that its blocks replace a package's.
    for package in packages.iter().rev() {
        let lister = Lister::new(root, &package.directory, Threads::One);
        let mut apart: Vec<Listed> = package
            .docs_paths
            .iter()
            .flat_map(|folder| lister.files(folder))
            .collect();
        apart.retain(|file| files::extension(&file.location) == "md");

        for file in package.markdown_files.iter().chain(&apart) {
            // An unreadable file has no blocks, and a `doc()` that needs one says so.
            for block in read_blocks(file).unwrap_or_default() {
                if block.kind == BlockKind::Docs {
                    docs.insert(block.name.text().to_owned(), block.body.text().trim().to_owned());
                }
            }
        }
    }
    docs
}

/// The node of a model with no project, and those that a YAML file of the same stem declares.
pub(super) fn lone_file(location: &Path, problems: &mut Vec<Diagnostic>) -> Vec<Node> {
    let working_directory = Path::new("");
    let mut nodes = vec![node(
        Kind::Model,
        ROOT,
        Listed::at(working_directory, location.to_owned()),
    )];

    let mut beside = Vec::new();
    for extension in ["yml", "yaml"] {
        let location = location.with_extension(extension);
        if location.is_file() {
            beside.push(PropertiesFile::read(Listed::at(working_directory, location)));
        }
    }
    properties::attach(ROOT, beside, &mut nodes, problems, Unmatched::MakesNode);
    nodes
}
