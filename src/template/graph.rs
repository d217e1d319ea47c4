//! dbt's `graph`: a dict that templates may change, whose sections are worked out as they are read.
//!
//! It is the same in every command. One that has not loaded the data tests, or all the YAML, loads the project a second
//! time when a template first asks for something that needs them.

use std::sync::{Arc, OnceLock};
use std::{panic, thread};

use foldhash::HashMap;
use indexmap::IndexMap;

use super::node_config::Form;
use super::{Templates, node_view, resource_view};
use crate::jinja::Value;
use crate::jinja::python::{self, Entries};
use crate::limits;
use crate::project::{Kind, NodeId, ResourceKind};

/// The attributes by which templates look for a node.
const INDEXED: [&str; 7] = [
    "name",
    "unique_id",
    "resource_type",
    "package_name",
    "alias",
    "source_name",
    "attached_node",
];

/// For each of [`INDEXED`], the keys of one section's entries by their text for it.
#[derive(Default)]
struct AttributeIndex([OnceLock<HashMap<String, Vec<Value>>>; INDEXED.len()]);

impl AttributeIndex {
    fn keys_with(&self, section: &impl Entries, attribute: &str, text: &str) -> Option<&[Value]> {
        let position = INDEXED.iter().position(|indexed| *indexed == attribute)?;
        let index = self.0[position].get_or_init(|| {
            let mut index: HashMap<String, Vec<Value>> = HashMap::default();
            for key in section.keys() {
                let entry = key.as_str().and_then(|unique_id| section.get(unique_id));
                let value = entry.and_then(|entry| entry.get_attr(attribute).ok());
                if let Some(text) = value.as_ref().and_then(Value::as_str) {
                    index.entry(text.to_owned()).or_default().push(key);
                }
            }
            index
        });
        Some(index.get(text).map_or(&[], Vec::as_slice))
    }
}

/// What every `graph` of one project draws on.
#[derive(Default)]
pub(super) struct GraphIndex {
    /// All nodes by unique id. Of several with one id, at most one is enabled.
    by_id: OnceLock<HashMap<String, Vec<NodeId>>>,
    node_ids: OnceLock<Vec<Value>>,
    source_ids: OnceLock<Vec<Value>>,
    node_attributes: AttributeIndex,
    source_attributes: AttributeIndex,
    /// The project with all that this command has left out. `None` if it has left out nothing.
    whole: OnceLock<Option<Arc<Templates>>>,
}

pub(super) fn new(templates: &Arc<Templates>) -> Value {
    let mut sections = vec![
        ("nodes", python::lazy_dict(Nodes(templates.clone()))),
        ("sources", python::lazy_dict(Sources(templates.clone()))),
    ];
    for kind in ResourceKind::ALL {
        let resources = Resources {
            templates: templates.clone(),
            kind,
            entries: OnceLock::new(),
        };
        sections.push((kind.section(), python::lazy_dict(resources)));
    }
    python::record(sections)
}

impl Templates {
    fn whole(self: &Arc<Self>) -> &Arc<Self> {
        let whole = self
            .graph
            .whole
            .get_or_init(|| apart_from_pool(|| self.project.whole()).map(Self::new));
        whole.as_ref().unwrap_or(self)
    }

    /// Some projects look a node up in every `ref`, so this reads no other node.
    fn graph_entry(self: &Arc<Self>, unique_id: &str) -> Option<Value> {
        let by_id = self.graph.by_id.get_or_init(|| {
            let mut by_id: HashMap<String, Vec<NodeId>> = HashMap::default();
            for id in self.project.ids() {
                by_id.entry(self.project.unique_id(id)).or_default().push(id);
            }
            by_id
        });
        let id = by_id.get(unique_id)?.iter().find(|id| self.parsed(**id).is_enabled())?;
        Some(node_view::of(self, *id, Form::Dict, None))
    }

    fn graph_ids(self: &Arc<Self>, kinds: &[Kind]) -> Vec<Value> {
        let is_listed = |id: &NodeId| kinds.contains(&self.project.node(*id).kind) && self.parsed(*id).is_enabled();
        let listed = self.project.ids().filter(is_listed);
        listed.map(|id| self.project.unique_id(id).into()).collect()
    }
}

/// Does parallel work for a caller that holds a lock. One of the command's own threads takes on other tasks while it
/// waits, and such a task may want that same lock. So the work starts from a new thread, and goes to rayon's global pool.
fn apart_from_pool<T: Send>(work: impl Fn() -> T + Sync) -> T {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(limits::STACK_BYTES);
        match thread.spawn_scoped(scope, &work) {
            Ok(started) => started.join().unwrap_or_else(|payload| panic::resume_unwind(payload)),
            // Where threads are scarce, the small risk is better than no answer.
            Err(_) => work(),
        }
    })
}

struct Nodes(Arc<Templates>);

impl Entries for Nodes {
    fn keys(&self) -> Vec<Value> {
        let Self(templates) = self;
        let ids = templates.graph.node_ids.get_or_init(|| {
            let mut ids = templates.graph_ids(&[Kind::Model, Kind::OtherModel, Kind::Snapshot, Kind::Seed]);
            let operations = resource_view::operations(&templates.project);
            ids.extend(operations.iter().map(|operation| operation.unique_id().into()));
            ids.extend(templates.whole().graph_ids(&[Kind::Test]));
            ids
        });
        ids.clone()
    }

    fn get(&self, unique_id: &str) -> Option<Value> {
        let Self(templates) = self;
        match unique_id.split_once('.')?.0 {
            "source" => None,
            "test" => templates.whole().graph_entry(unique_id),
            "operation" => {
                let operations = resource_view::operations(&templates.project);
                let found = operations.iter().find(|operation| operation.unique_id() == unique_id);
                Some(found?.view())
            }
            _ => templates.graph_entry(unique_id),
        }
    }

    fn keys_with(&self, attribute: &str, text: &str) -> Option<&[Value]> {
        self.0.graph.node_attributes.keys_with(self, attribute, text)
    }
}

struct Sources(Arc<Templates>);

impl Entries for Sources {
    fn keys(&self) -> Vec<Value> {
        let Self(templates) = self;
        let ids = &templates.graph.source_ids;
        ids.get_or_init(|| templates.graph_ids(&[Kind::Source])).clone()
    }

    fn get(&self, unique_id: &str) -> Option<Value> {
        if !unique_id.starts_with("source.") {
            return None;
        }
        self.0.graph_entry(unique_id)
    }

    fn keys_with(&self, attribute: &str, text: &str) -> Option<&[Value]> {
        self.0.graph.source_attributes.keys_with(self, attribute, text)
    }
}

struct Resources {
    templates: Arc<Templates>,
    kind: ResourceKind,
    entries: OnceLock<IndexMap<String, Value>>,
}

impl Resources {
    fn entries(&self) -> &IndexMap<String, Value> {
        self.entries
            .get_or_init(|| resource_view::all(self.templates.whole(), self.kind))
    }
}

impl Entries for Resources {
    fn keys(&self) -> Vec<Value> {
        self.entries().keys().map(Value::from).collect()
    }

    fn get(&self, unique_id: &str) -> Option<Value> {
        self.entries().get(unique_id).cloned()
    }
}
