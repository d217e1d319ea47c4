//! A value that no template can change, from which each render gets a copy of its own.

use std::collections::HashSet;
use std::sync::Arc;

use minijinja::value::Tuple;

use super::collections::{Dict, DictEntries, List, is_namespace};
use super::{entries, items};
use crate::jinja::{Outcome, Run, Value};

pub struct Frozen {
    value: Whole,
    /// How many values it holds, itself included.
    size: usize,
}

enum Whole {
    Data(Node),
    Namespace(Entries),
}

enum Node {
    Scalar(Value),
    List(FrozenItems),
    Tuple(FrozenItems),
    Dict(Entries),
}

/// The items of a list or a tuple.
#[derive(Clone)]
pub(super) struct FrozenItems(Arc<[Node]>);

/// A mapping's entries, which are copied without hashing their keys again.
struct Entries {
    /// Every key in its place, with its value if that is a scalar.
    table: Arc<DictEntries>,
    /// The other values, each with its position in the table.
    nested: Vec<(usize, Node)>,
}

impl Frozen {
    /// `None` unless the value is plain data in which no list or dict stands twice, so that a copy behaves as it does.
    pub fn of(run: &Run, value: &Value) -> Option<Self> {
        let mut freezer = Freezer::default();
        let value = if is_namespace(value) {
            Whole::Namespace(freezer.freeze_entries(value, 0)?)
        } else {
            Whole::Data(freezer.freeze(value, 0)?)
        };
        run.count_copy(freezer.size).ok()?;
        Some(Self {
            value,
            size: freezer.size,
        })
    }

    pub fn thaw(&self, run: &Run) -> Outcome {
        run.count_copy(self.size)?;
        match &self.value {
            Whole::Data(node) => Ok(node.thaw()),
            Whole::Namespace(entries) => minijinja::functions::namespace(Some(entries.thaw().into())),
        }
    }
}

impl Node {
    fn thaw(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::List(items) => Value::from_object(List::copy_of(items.clone())),
            Self::Tuple(items) => Tuple::from(items.thaw()).into(),
            Self::Dict(entries) => entries.thaw(),
        }
    }
}

impl FrozenItems {
    pub fn thaw(&self) -> Vec<Value> {
        self.0.iter().map(Node::thaw).collect()
    }
}

impl Entries {
    fn thaw(&self) -> Value {
        let mut table = self.table.clone();
        for (position, node) in &self.nested {
            Arc::make_mut(&mut table)[*position] = node.thaw();
        }
        Value::from_object(Dict::sharing(table))
    }
}

#[derive(Default)]
struct Freezer {
    /// The addresses of the lists and dicts so far.
    seen: HashSet<usize>,
    size: usize,
}

impl Freezer {
    fn freeze(&mut self, value: &Value, depth: usize) -> Option<Node> {
        self.size += 1;
        if depth > crate::limits::DATA_DEPTH || self.size > crate::limits::LIST_ITEMS {
            return None;
        }

        if value.as_object().is_none() {
            Some(Node::Scalar(value.clone()))
        } else if let Some(list) = value.downcast_object_ref::<List>() {
            self.visit(list)?;
            self.freeze_items(value, depth).map(Node::List)
        } else if let Some(dict) = value.downcast_object_ref::<Dict>() {
            self.visit(dict)?;
            self.freeze_entries(value, depth).map(Node::Dict)
        } else if value.is_tuple() {
            self.freeze_items(value, depth).map(Node::Tuple)
        } else {
            None
        }
    }

    fn visit<T>(&mut self, object: &T) -> Option<()> {
        self.seen.insert(std::ptr::from_ref(object).addr()).then_some(())
    }

    fn freeze_items(&mut self, value: &Value, depth: usize) -> Option<FrozenItems> {
        let items = items(value).ok()?;
        let nodes = items.iter().map(|item| self.freeze(item, depth + 1));
        nodes.collect::<Option<_>>().map(FrozenItems)
    }

    fn freeze_entries(&mut self, value: &Value, depth: usize) -> Option<Entries> {
        let mut table = DictEntries::default();
        let mut nested = Vec::new();
        for (key, item) in entries(value) {
            if key.as_object().is_some() {
                return None;
            }
            match self.freeze(&item, depth + 1)? {
                Node::Scalar(scalar) => table.insert(key, scalar),
                node => {
                    nested.push((table.len(), node));
                    table.insert(key, Value::UNDEFINED)
                }
            };
        }
        Some(Entries {
            table: Arc::new(table),
            nested,
        })
    }
}
