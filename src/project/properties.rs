//! Properties files: gives each node its entries, and makes nodes of sources and model versions.

use std::cmp::Ordering;

use foldhash::{HashMap, HashSet};

use super::listing::Listed;
use super::{Kind, Node, PackageId, Resource, ResourceKind};
use crate::data::Data;
use crate::diagnostic::{Diagnostic, Result, Rule};
use crate::source::Span;
use crate::yaml;

/// A YAML file among a package's models, seeds or snapshots.
pub(super) struct PropertiesFile {
    pub listed: Listed,
    pub document: Result<Data>,
}

impl PropertiesFile {
    pub fn read(listed: Listed) -> Self {
        let document = listed.read().and_then(|file| yaml::parse(&file));
        Self { listed, document }
    }
}

/// What becomes of an entry for a model, seed or snapshot that has no file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unmatched {
    /// In a project, it applies to nothing.
    IsIgnored,
    /// Beside a lone file, it declares a node that the file can refer to.
    MakesNode,
}

/// What properties files declare that is no node.
#[derive(Default)]
pub(super) struct Others {
    /// Each at its name.
    pub unit_tests: Vec<Span>,
    pub resources: Vec<Resource>,
    pub strays: Vec<Stray>,
}

/// An entry that names no node of its own package.
pub(super) struct Stray {
    section: Kind,
    name: String,
    entry: Data,
}

/// Gives the entries of a package's properties files to its `nodes`, and adds the nodes that they declare.
pub(super) fn attach(
    package: PackageId,
    files: Vec<PropertiesFile>,
    nodes: &mut Vec<Node>,
    problems: &mut Vec<Diagnostic>,
    unmatched: Unmatched,
) -> Others {
    let by_name = NodesByName::of(nodes);
    let mut others = Others::default();

    for PropertiesFile { listed: file, document } in files {
        let document = match document {
            Ok(document) => document,
            Err(error) => {
                blame_named_nodes(&error, nodes, unmatched);
                problems.push(error);
                continue;
            }
        };
        let declare = |kind, name, entries| {
            let path = document.span.file.path.clone();
            let mut node = Node::new(kind, name, package, path, file.location.clone());
            node.folders = file.folders.clone();
            node.properties.entries = entries;
            node
        };

        for kind in [Kind::OtherModel, Kind::Seed, Kind::Snapshot, Kind::Test] {
            for (name, entry) in named_entries(&document, kind.section()) {
                let described = by_name.find(kind, &name);
                let is_yaml_snapshot = kind == Kind::Snapshot && entry.get("relation").is_some();

                if !entry.items_of("versions").is_empty() {
                    attach_versions(&name, entry, nodes, |stem| by_name.find(kind, stem).first().copied());
                } else if !described.is_empty() {
                    for &index in described {
                        nodes[index].properties.entries.push(entry.clone());
                    }
                } else if let (Kind::OtherModel, Some(index)) = (kind, by_name.seed_or_snapshot(&name)) {
                    nodes[index].properties.entries.insert(0, tests_alone(entry));
                } else if (unmatched == Unmatched::MakesNode && kind != Kind::Test) || is_yaml_snapshot {
                    nodes.push(declare(kind, name, vec![entry.clone()]));
                } else if kind != Kind::Test {
                    others.strays.push(Stray {
                        section: kind,
                        name,
                        entry: entry.clone(),
                    });
                }
            }
        }

        for (source_name, source) in named_entries(&document, "sources") {
            for (name, table) in named_entries(source, "tables") {
                let mut node = declare(Kind::Source, name, vec![source.clone(), table.clone()]);
                node.source_name = Some(source_name.clone());
                nodes.push(node);
            }
        }

        let names = document
            .items_of("unit_tests")
            .iter()
            .filter_map(|entry| entry.get("name"));
        others.unit_tests.extend(names.map(|name| name.span.clone()));

        for kind in ResourceKind::ALL {
            for (name, entry) in named_entries(&document, kind.section()) {
                others.resources.push(Resource {
                    kind,
                    name,
                    entry: entry.clone(),
                    location: file.location.clone(),
                    folders: file.folders.clone(),
                });
            }
        }
    }
    others
}

/// Gives the root project's other entries to the nodes of installed packages that they name.
pub(super) fn attach_strays(strays: Vec<Stray>, nodes: &mut [Node], problems: &mut Vec<Diagnostic>) {
    if strays.is_empty() {
        return;
    }
    let by_name = NodesByName::of(nodes);
    for stray in strays {
        match by_name.find(stray.section, &stray.name).first() {
            Some(&index) => nodes[index].properties.entries.push(stray.entry),
            None if stray.section == Kind::OtherModel => {
                problems.extend(unmatched_entry_warning(&stray.name, &stray.entry, nodes));
            }
            None => {}
        }
    }
}

/// The positions of nodes, by their resource type and the name that their file gives them.
struct NodesByName(HashMap<(&'static str, String), Vec<usize>>);

impl NodesByName {
    fn of(nodes: &[Node]) -> Self {
        let mut positions: HashMap<_, Vec<usize>> = HashMap::default();
        for (index, node) in nodes.iter().enumerate() {
            let key = (node.kind.resource_type(), node.name.clone());
            positions.entry(key).or_default().push(index);
        }
        Self(positions)
    }

    fn find(&self, kind: Kind, name: &str) -> &[usize] {
        let key = (kind.resource_type(), name.to_owned());
        self.0.get(&key).map_or(&[], Vec::as_slice)
    }

    fn seed_or_snapshot(&self, name: &str) -> Option<usize> {
        let mut found = self
            .find(Kind::Seed, name)
            .iter()
            .chain(self.find(Kind::Snapshot, name));
        found.next().copied()
    }
}

/// The entries of a list such as `models:`, each with its `name`. One that has no name is left out.
pub(super) fn named_entries<'a>(parent: &'a Data, section: &str) -> impl Iterator<Item = (String, &'a Data)> {
    parent
        .items_of(section)
        .iter()
        .filter_map(|entry| Some((entry.text_of("name")?, entry)))
}

/// Older projects list seeds and snapshots under `models:`. Of such an entry, dbt takes the tests and nothing else.
fn tests_alone(entry: &Data) -> Data {
    let kept = entry
        .entries()
        .filter(|(key, _)| ["name", "columns", "tests", "data_tests"].contains(&key.as_str()));
    Data::map(
        kept.map(|(key, value)| (key.clone(), value.clone())).collect(),
        &entry.span,
    )
}

/// The warning for an entry that names no model, if it has a config or mistypes a model's name.
/// Any other is taken to be left over from a deleted model, which is harmless.
fn unmatched_entry_warning(name: &str, entry: &Data, nodes: &[Node]) -> Option<Diagnostic> {
    let plain_name = name.trim_matches(|c: char| !c.is_alphanumeric());
    let meant = nodes
        .iter()
        .find(|node| node.kind == Kind::Model && node.name.eq_ignore_ascii_case(plain_name));
    let help = match meant {
        Some(node) => format!("did you mean `{}`?", node.name),
        None if entry.get("config").is_some() => "give it the name of the model's file".to_owned(),
        None => return None,
    };

    let message = format!("no model is named `{name}`, so this entry applies to nothing");
    let name_span = &entry.get("name")?.span;
    Some(
        Diagnostic::warning(Rule::IGNORED_CONFIG, message)
            .at(name_span)
            .help(help),
    )
}

/// Records a broken file's error on each node that the file may configure, since its SQL cannot be trusted.
fn blame_named_nodes(error: &Diagnostic, nodes: &mut [Node], unmatched: Unmatched) {
    let text = error.span.as_ref().map_or("", |span| &span.file.text);
    let words: HashSet<&str> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();

    // A lone file's YAML is all about that file, and a file that cannot be read could name any node.
    let concerns_all = unmatched == Unmatched::MakesNode || text.is_empty();
    for node in nodes {
        if concerns_all || words.contains(node.name.as_str()) {
            node.properties.fault = Some(error.clone());
        }
    }
}

/// Makes the nodes of a versioned model's files into versions of that model.
fn attach_versions(name: &str, entry: &Data, nodes: &mut [Node], find_by_stem: impl Fn(&str) -> Option<usize>) {
    let versions = entry.items_of("versions");
    let latest = entry.text_of("latest_version").or_else(|| {
        let numbers = versions.iter().filter_map(|version| version.text_of("v"));
        numbers.max_by(|left, right| compare_versions(left, right))
    });

    for version in versions {
        let Some(number) = version.text_of("v") else {
            continue;
        };
        let is_latest = latest.as_ref() == Some(&number);

        // The latest version's file may have the model's bare name.
        let stem = version
            .text_of("defined_in")
            .unwrap_or_else(|| format!("{name}_v{number}"));
        let mut found = find_by_stem(&stem);
        if found.is_none() && is_latest {
            found = find_by_stem(name);
        }
        let Some(index) = found else {
            continue;
        };

        let node = &mut nodes[index];
        node.name = name.to_owned();
        node.version = Some(number);
        node.is_latest = is_latest;
        node.properties.entries = vec![entry.clone(), version.clone()];
    }
}

/// Compares two versions as numbers if both are, and otherwise as text.
fn compare_versions(left: &str, right: &str) -> Ordering {
    match (left.parse::<f64>(), right.parse::<f64>()) {
        (Ok(left), Ok(right)) => left.total_cmp(&right),
        _ => left.cmp(right),
    }
}
