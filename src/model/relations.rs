//! Checks that each node has a relation of its own, by the engine's rules for the case and length of names.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::{Materialization, Nodes, Reader};
use crate::data::Data;
use crate::diagnostic::{Diagnostic, Result, Rule};
use crate::project::{Kind, NodeId, Project};
use crate::template::Templates;

/// The config keys that a relation's name comes from, with the likeliest cause of a clash first.
const NAMING_KEYS: [&str; 3] = ["alias", "schema", "database"];

/// The nodes with which some chosen ones are compared.
#[derive(Clone, Copy)]
pub enum Rivals {
    /// Every node of the project. A command that may write to the warehouse can afford to read them all.
    All,
    /// One another, their parents, and nodes whose own name is one of their tables' names.
    /// This spares a command about a few models from rendering all the others.
    Likely,
}

/// Whether the project itself builds a table or a view for the node.
pub(super) fn has_relation(templates: &Arc<Templates>, id: NodeId) -> bool {
    if matches!(templates.project.node(id).kind, Kind::Source | Kind::Test) {
        return false;
    }
    let parsed = templates.parsed(id);
    // After an error the name is only a guess.
    parsed.is_enabled() && parsed.error.is_none() && parsed.materialization != Some(Materialization::Ephemeral)
}

/// Whether two nodes of one package have one name, which is an error of its own.
pub(super) fn are_twins(project: &Project, left: NodeId, right: NodeId) -> bool {
    let one = project.node(left);
    let other = project.node(right);
    left != right && one.name == other.name && one.package == other.package && one.version == other.version
}

/// An engine that cuts a long name would build another table than the project asks for.
pub(super) fn check_length(reader: &Reader) -> Result<()> {
    let dialect = reader.dialect();
    let Some((part, limit)) = dialect.overlong_name(reader.table) else {
        return Ok(());
    };

    let key = if reader.table.identifier.contains(&part) {
        "alias"
    } else {
        "schema"
    };
    let message = format!(
        "the name `{part}` is longer than the {limit} bytes that {} keeps",
        dialect.traits().title
    );
    Err(Diagnostic::error(Rule::NAME_TOO_LONG, message)
        .at(&reader.span(&[key]))
        .help(format!("set a shorter `{key}`")))
}

/// The error of each chosen node that resolves to the same relation as another node.
pub fn clashes(nodes: &Nodes, chosen: &[NodeId], rivals: Rivals) -> HashMap<NodeId, Diagnostic> {
    let templates = &nodes.templates;
    let project = &templates.project;
    let candidates = match rivals {
        Rivals::All => project.ids().collect(),
        Rivals::Likely => likely_rivals(nodes, chosen),
    };

    let identity = |id: NodeId| project.dialect().relation_identity(&templates.parsed(id).table);
    let with_relation = candidates.into_par_iter().filter(|id| has_relation(templates, *id));
    let identities: Vec<(String, NodeId)> = with_relation.map(|id| (identity(id), id)).collect();
    let mut sharing: HashMap<String, Vec<NodeId>> = HashMap::new();
    for (identity, id) in identities {
        sharing.entry(identity).or_default().push(id);
    }

    let chosen: HashSet<NodeId> = chosen.iter().copied().collect();
    let mut errors = HashMap::new();
    for group in sharing.values().filter(|group| group.len() > 1) {
        for &id in group.iter().filter(|id| chosen.contains(id)) {
            let other = group.iter().find(|other| {
                **other != id && !are_twins(project, id, **other) && !may_be_apart(templates, id, **other)
            });
            if let Some(&other) = other {
                errors.insert(id, clash(templates, id, other));
            }
        }
    }
    errors
}

/// Naming macros such as `generate_schema_name_for_env` put everything in one schema on any target but production.
/// With no real target, that says nothing about two nodes that ask for different places.
fn may_be_apart(templates: &Arc<Templates>, left: NodeId, right: NodeId) -> bool {
    let asked = |id: NodeId, key: &str| templates.parsed(id).config.get(key).and_then(Data::to_text);
    let mut keys = ["schema", "database"].into_iter();
    templates.project.target.is_assumed && keys.any(|key| asked(left, key) != asked(right, key))
}

fn likely_rivals(nodes: &Nodes, chosen: &[NodeId]) -> Vec<NodeId> {
    let project = &nodes.templates.project;
    let mut near: HashSet<NodeId> = chosen.iter().copied().collect();
    let mut table_names = HashSet::new();
    for &id in chosen {
        near.extend(nodes.graph.parents(id));
        table_names.insert(nodes.templates.parsed(id).table.identifier.to_lowercase());
    }

    // There are few seeds and snapshots, and a command about all models does not select them.
    let is_likely = |id: &NodeId| {
        let node = project.node(*id);
        match node.kind {
            Kind::Model => near.contains(id) || table_names.contains(&node.versioned_name().to_lowercase()),
            Kind::Seed | Kind::Snapshot | Kind::OtherModel => true,
            Kind::Source | Kind::Test => false,
        }
    };
    project.ids().filter(is_likely).collect()
}

fn clash(templates: &Arc<Templates>, id: NodeId, other: NodeId) -> Diagnostic {
    let project = &templates.project;
    let own = Reader::new(templates, id);
    let rival = project.node(other);

    let message = format!(
        "`{}` and the {} `{}` would both be built as {}",
        project.node(id).versioned_name(),
        rival.kind.resource_type(),
        rival.versioned_name(),
        project.dialect().table(own.table)
    );
    Diagnostic::error(Rule::DUPLICATE_RELATION, message)
        .at(&own.span(&NAMING_KEYS))
        .related(&Reader::new(templates, other).span(&NAMING_KEYS), "the other one")
        .help("give one of them another `alias` or `schema`, or disable it")
}
