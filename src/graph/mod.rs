//! What depends on what: order, cycles and selection.

mod cut_short;
mod matching;
mod named_selectors;
mod selector;
mod state;
mod term;
mod tests_of_nodes;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;
use rayon::prelude::*;

pub use named_selectors::Definition;
pub use selector::Selection;
pub use state::{Manifest, State};
pub use tests_of_nodes::{Guards, IndirectSelection};

use crate::diagnostic::{Diagnostic, Rule};
use crate::project::NodeId;
use crate::sync::ITEMS_IN_A_ROW;
use crate::template::{Reference, Templates};

/// The error for a long cycle names this many of its models.
const SHOWN_OF_CYCLE: usize = 10;

/// Edges are found on demand, so that selecting one model parses only its ancestors.
pub struct Graph {
    templates: Arc<Templates>,
    parents: Vec<OnceLock<Vec<NodeId>>>,
    children: OnceLock<Vec<Vec<NodeId>>>,
    possible_children: OnceLock<Vec<Vec<NodeId>>>,
}

/// Nodes with their parents first, and the error of each node that is part of a cycle.
pub struct Order {
    pub nodes: Vec<NodeId>,
    pub cycles: HashMap<NodeId, Diagnostic>,
}

/// How far the search in [`Graph::order`] has got with a node.
#[derive(Clone, Copy)]
enum Visit {
    /// Its ancestors are being searched. It is at this index of the path from the search's start.
    OnPath(usize),
    Finished,
}

impl Graph {
    pub fn new(templates: &Arc<Templates>) -> Self {
        Self {
            templates: templates.clone(),
            parents: templates.project.ids().map(|_| OnceLock::new()).collect(),
            children: OnceLock::new(),
            possible_children: OnceLock::new(),
        }
    }

    pub fn parents(&self, id: NodeId) -> &[NodeId] {
        self.parents[id.0].get_or_init(|| {
            let references = self.templates.parsed(id).references.iter();
            let distinct: IndexSet<NodeId> = references.filter_map(|reference| self.target(id, reference)).collect();
            distinct.into_iter().collect()
        })
    }

    /// Whether one of these is among a node's parents. Unlike [`Self::parents`], it does not parse the others.
    pub fn reads_any(&self, id: NodeId, sought: &foldhash::HashSet<NodeId>) -> bool {
        let project = &self.templates.project;
        self.templates.parsed(id).references.iter().any(|reference| {
            let mut namesakes = project.named(&reference.lookup_name()).iter();
            namesakes.any(|namesake| sought.contains(namesake))
                && self
                    .target(id, reference)
                    .is_some_and(|parent| sought.contains(&parent))
        })
    }

    /// The node that one of a node's references means.
    fn target(&self, from: NodeId, reference: &Reference) -> Option<NodeId> {
        self.templates
            .find(reference, self.templates.project.node(from).package)
    }

    /// Any node may be a child, so the first call parses the whole project.
    pub fn children(&self, id: NodeId) -> &[NodeId] {
        &self.children.get_or_init(|| self.children_of_all())[id.0]
    }

    fn children_of_all(&self) -> Vec<Vec<NodeId>> {
        let ids: Vec<NodeId> = self.templates.project.ids().collect();
        let mut children = vec![Vec::new(); ids.len()];
        for id in self.enabled(ids) {
            for parent in self.parents(id) {
                children[parent.0].push(id);
            }
        }
        children
    }

    /// Parses these nodes, in parallel, and keeps those that are enabled.
    pub fn enabled(&self, ids: Vec<NodeId>) -> Vec<NodeId> {
        ids.into_par_iter()
            .with_max_len(ITEMS_IN_A_ROW)
            .filter(|id| self.templates.parsed(*id).is_enabled())
            .collect()
    }

    /// The start, and every node within `depth` steps of it.
    pub fn reach<'a>(
        &'a self,
        start: &HashSet<NodeId>,
        depth: usize,
        step: impl Fn(&'a Self, NodeId) -> &'a [NodeId],
    ) -> HashSet<NodeId> {
        let mut reached = start.clone();
        let mut frontier: Vec<NodeId> = start.iter().copied().collect();

        for _ in 0..depth {
            let mut next = Vec::new();
            for &neighbour in frontier.iter().flat_map(|id| step(self, *id)) {
                if reached.insert(neighbour) {
                    next.push(neighbour);
                }
            }
            if next.is_empty() {
                break;
            }
            frontier = next;
        }
        reached
    }

    /// Sorts the selected nodes so that each follows its ancestors, also those reached through unselected nodes.
    pub fn order(&self, selected: &[NodeId]) -> Order {
        // The search takes one thread, so the parents that it starts with are found beforehand by all.
        selected.par_iter().with_max_len(ITEMS_IN_A_ROW).for_each(|id| {
            self.parents(*id);
        });

        let wanted: foldhash::HashSet<NodeId> = selected.iter().copied().collect();
        let mut nodes = Vec::new();
        let mut cycles = HashMap::new();
        let mut visits: foldhash::HashMap<NodeId, Visit> = Default::default();

        for &start in selected {
            if visits.contains_key(&start) {
                continue;
            }
            visits.insert(start, Visit::OnPath(0));

            // A depth-first search with its own stack, as a chain of models may be thousands long.
            // Each node on the path comes with the parents that are left to search.
            let mut path = vec![(start, self.parents(start).iter())];
            while let Some((id, parents)) = path.last_mut() {
                let Some(&parent) = parents.next() else {
                    visits.insert(*id, Visit::Finished);
                    if wanted.contains(id) {
                        nodes.push(*id);
                    }
                    path.pop();
                    continue;
                };

                match visits.get(&parent) {
                    None => {
                        visits.insert(parent, Visit::OnPath(path.len()));
                        path.push((parent, self.parents(parent).iter()));
                    }
                    Some(&Visit::OnPath(index)) => {
                        let cycle: Vec<NodeId> = path[index..].iter().map(|(id, _)| *id).collect();
                        let error = self.cycle_error(&cycle);
                        cycles.extend(cycle.iter().map(|id| (*id, error.clone())));
                    }
                    Some(Visit::Finished) => {}
                }
            }
        }
        Order { nodes, cycles }
    }

    /// Each node of `cycle` refers to the next, and the last to the first.
    fn cycle_error(&self, cycle: &[NodeId]) -> Diagnostic {
        let project = &self.templates.project;
        let shown = &cycle[..cycle.len().min(SHOWN_OF_CYCLE)];

        let mut names: Vec<&str> = shown.iter().map(|id| project.node(*id).name.as_str()).collect();
        if shown.len() < cycle.len() {
            names.push("...");
        }
        names.push(names[0]);

        let message = format!("models refer to each other in a cycle: {}", names.join(" -> "));
        let help = if cycle.len() == 1 {
            "a model reads its own table through {{ this }}"
        } else {
            "remove one of these refs"
        };
        let mut error = Diagnostic::error(Rule::DEPENDENCY_CYCLE, message).help(help);

        for (index, &id) in shown.iter().enumerate() {
            let next = cycle[(index + 1) % cycle.len()];
            let mut references = self.templates.parsed(id).references.iter();
            let Some(reference) = references.find(|reference| self.target(id, reference) == Some(next)) else {
                continue;
            };
            error = if error.span.is_none() {
                error.at(&reference.span)
            } else {
                error.related(&reference.span, "part of the cycle")
            };
        }
        error
    }
}
