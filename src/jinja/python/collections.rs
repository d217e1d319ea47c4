//! Lists and dicts that are shared and mutable, as Python's are. minijinja's own are immutable.

use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Environment, ErrorKind, context};

use super::frozen::FrozenItems;
use super::lazy_dict::LazyDict;
use super::sets::Set;
use crate::jinja::budget::too_many_items;
use crate::jinja::{Error, Outcome, Value, fault};
use crate::limits;
use crate::sync::locked;

pub(super) struct List {
    items: OnceLock<Mutex<Vec<Value>>>,
    /// What it is a copy of. Many copies are never looked at, so the items are made on first use.
    original: Option<FrozenItems>,
}

impl List {
    pub fn copy_of(original: FrozenItems) -> Self {
        Self {
            items: OnceLock::new(),
            original: Some(original),
        }
    }

    pub fn items(&self) -> MutexGuard<'_, Vec<Value>> {
        let copied = || self.original.as_ref().map(FrozenItems::thaw).unwrap_or_default();
        locked(self.items.get_or_init(|| Mutex::new(copied())))
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = self.items().clone();
        f.debug_list().entries(items).finish()
    }
}

/// The copies of a dict share its entries until one of them is changed.
#[derive(Debug)]
pub(super) struct Dict(Mutex<Arc<DictEntries>>);

impl Dict {
    pub fn sharing(entries: Arc<DictEntries>) -> Self {
        Self(Mutex::new(entries))
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut DictEntries) -> T) -> T {
        change(Arc::make_mut(&mut locked(&self.0)))
    }
}

pub(super) type DictEntries = IndexMap<Value, Value, foldhash::fast::RandomState>;

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    Value::from_object(List {
        items: OnceLock::from(Mutex::new(Vec::from_iter(items))),
        original: None,
    })
}

pub fn dict(entries: impl IntoIterator<Item = (Value, Value)>) -> Value {
    Value::from_object(Dict::sharing(Arc::new(entries.into_iter().collect())))
}

/// A dict with names for keys.
pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    dict(fields.into_iter().map(|(name, value)| (Value::from(name), value)))
}

/// The named arguments of a call, as a dict.
pub fn keyword_dict(named: IndexMap<String, Value>) -> Value {
    dict(named.into_iter().map(|(name, value)| (Value::from(name), value)))
}

/// What iterating over a value yields. An undefined value yields nothing.
pub fn items(value: &Value) -> Result<Vec<Value>, Error> {
    if let Some(list) = value.downcast_object_ref::<List>() {
        return Ok(list.items().clone());
    }
    if value.is_none() {
        return Err(fault("`none` is not iterable"));
    }

    let items: Vec<Value> = value.try_iter()?.take(limits::LIST_ITEMS + 1).collect();
    if items.len() > limits::LIST_ITEMS {
        return Err(Error::new(ErrorKind::OutOfFuel, too_many_items()));
    }
    Ok(items)
}

/// The keys and values of a mapping. A value that is no object has none.
pub fn entries(value: &Value) -> Vec<(Value, Value)> {
    if let Some(dict) = value.downcast_object_ref::<Dict>() {
        let entries = locked(&dict.0);
        return entries.iter().map(|(key, item)| (key.clone(), item.clone())).collect();
    }
    match value.as_object().and_then(|object| object.try_iter_pairs()) {
        Some(pairs) => pairs.collect(),
        None => Vec::new(),
    }
}

/// Whether a mapping holds what a template put in it, unlike an object that works out its attributes.
pub fn is_data(value: &Value) -> bool {
    value.downcast_object_ref::<Dict>().is_some()
        || value
            .downcast_object_ref::<LazyDict>()
            .is_some_and(LazyDict::is_changed)
        || is_immutable_dict(value)
        || value.is_kwargs()
        || value
            .as_object()
            .is_some_and(|object| PRIVATE_TYPES.contains(&object.type_name()))
}

pub(super) fn is_namespace(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|object| object.type_name() == PRIVATE_TYPES[0])
}

static PRIVATE_TYPES: LazyLock<Vec<&str>> = LazyLock::new(namespace_and_loop_types);

/// The types of a namespace and of `loop`. minijinja keeps them private, so a template makes one of each.
fn namespace_and_loop_types() -> Vec<&'static str> {
    const TEMPLATE: &str = "{% for item in [0] %}{% set holder.inner = loop %}{% endfor %}";

    let namespace = minijinja::functions::namespace(None).expect("an empty namespace can be made");
    Environment::empty()
        .render_str(TEMPLATE, context!(holder => namespace.clone()))
        .expect("the template is valid");
    let loop_object = namespace.get_attr("inner").expect("the template sets it");

    let objects = [&namespace, &loop_object].into_iter().filter_map(Value::as_object);
    objects.map(|object| object.type_name()).collect()
}

fn is_immutable_dict(value: &Value) -> bool {
    value.downcast_object_ref::<IndexMap<Value, Value>>().is_some()
}

/// What `dict(value)` takes: a mapping's entries, or a list of pairs.
pub fn pairs(value: &Value) -> Result<Vec<(Value, Value)>, Error> {
    if value.kind() == ValueKind::Map {
        return Ok(entries(value));
    }
    items(value)?
        .iter()
        .map(|pair| Ok((pair.get_item_by_index(0)?, pair.get_item_by_index(1)?)))
        .collect()
}

/// The items of a value as a sequence of known length, without which `loop.last` is never true.
pub fn loop_items(value: &Value) -> Outcome {
    if value.kind() == ValueKind::Seq {
        Ok(value.clone())
    } else {
        items(value).map(Value::from)
    }
}

pub fn is_list(value: &Value) -> bool {
    value.downcast_object_ref::<List>().is_some()
}

/// Whether a value is a list, a dict or a set that a template can change.
pub fn is_mutable(value: &Value) -> bool {
    is_list(value) || value.downcast_object_ref::<Dict>().is_some() || value.downcast_object_ref::<Set>().is_some()
}

/// A mutable copy of a list or dict that minijinja built. Any other value is returned as it is.
pub fn own(value: &Value) -> Value {
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable if !value.is_tuple() && !is_mutable(value) => match items(value) {
            Ok(items) => list(items),
            Err(_) => value.clone(),
        },
        ValueKind::Map if is_immutable_dict(value) => dict(entries(value)),
        _ => value.clone(),
    }
}

/// An index, which may count from the end, pulled inside a sequence of some length.
pub(super) fn position(index: i64, length: usize) -> usize {
    let distance = usize::try_from(index.unsigned_abs()).unwrap_or(usize::MAX);
    if index < 0 {
        length.saturating_sub(distance)
    } else {
        distance.min(length)
    }
}

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.items().get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.items().len())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = self.items().clone();
        write!(f, "{}", Value::from(items))
    }
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        locked(&self.0).get(key).cloned()
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        // Most dicts are records, whose few keys are compared sooner than one is hashed.
        const FEW_KEYS: usize = 8;

        let entries = locked(&self.0);
        if entries.len() > FEW_KEYS {
            return entries.get(&Value::from(name)).cloned();
        }
        let (_, value) = entries.iter().find(|(key, _)| key.as_str() == Some(name))?;
        Some(value.clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(locked(&self.0).keys().cloned().collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(locked(&self.0).len())
    }
}
