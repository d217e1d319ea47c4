//! A dict whose entries are worked out when a template first reads them.

use std::cmp::Ordering;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use minijinja::value::{DynObject, Enumerator, Object};

use super::dict;
use crate::jinja::{Value, from_json, to_json};
use crate::sync::locked;

/// What a lazy dict holds.
pub trait Entries: Send + Sync + 'static {
    fn keys(&self) -> Vec<Value>;

    fn get(&self, key: &str) -> Option<Value>;

    /// A member that is not among the keys, such as the method `to_dict` of the objects that dbt gives.
    fn attribute(&self, _name: &str) -> Option<Value> {
        None
    }

    /// The keys, in order, of the entries that have this text for an attribute. `None` unless an index can tell.
    fn keys_with(&self, _attribute: &str, _text: &str) -> Option<&[Value]> {
        None
    }

    /// Two dicts with one identity are equal, whatever has been read of them.
    fn identity(&self) -> Option<String> {
        None
    }
}

pub(super) struct LazyDict {
    entries: Box<dyn Entries>,
    /// The lists and dicts that have been handed out, which a template may have changed.
    handed_out: Mutex<HashMap<String, Value>>,
    /// An ordinary dict, which takes over at the first change.
    whole: OnceLock<Value>,
}

pub fn lazy_dict(entries: impl Entries) -> Value {
    Value::from_object(LazyDict {
        entries: Box::new(entries),
        handed_out: Mutex::default(),
        whole: OnceLock::new(),
    })
}

/// Some of a dict's values, among which are all that have the `wanted` value for each of the `attributes`.
/// `None` if they can only be found by looking at every one.
pub fn search(dict: &Value, attributes: &[String], wanted: &[Value]) -> Option<Vec<Value>> {
    let dict = dict.downcast_object_ref::<LazyDict>()?;
    if dict.is_changed() || dict.has_changed_entry() {
        return None;
    }

    let pairs = attributes.iter().zip(wanted);
    let candidates = pairs.filter_map(|(attribute, value)| dict.entries.keys_with(attribute, value.as_str()?));
    let fewest = candidates.min_by_key(|keys| keys.len())?;
    Some(fewest.iter().filter_map(|key| dict.item(key)).collect())
}

impl LazyDict {
    pub const CHANGING_METHODS: [&str; 6] = ["update", "__setitem__", "setdefault", "pop", "popitem", "clear"];

    /// The dict to change.
    pub fn whole(&self) -> &Value {
        self.whole.get_or_init(|| {
            let keys = self.entries.keys().into_iter();
            dict(keys.filter_map(|key| Some((key.clone(), self.entry(key.as_str()?)?))))
        })
    }

    pub fn is_changed(&self) -> bool {
        self.whole.get().is_some()
    }

    /// Whether a template may have changed one of its values.
    fn has_changed_entry(&self) -> bool {
        let is_intact = |entry: &Value| {
            entry
                .downcast_object_ref::<Self>()
                .is_some_and(|entry| !entry.is_changed())
        };
        !locked(&self.handed_out).values().all(is_intact)
    }

    /// The value of a key, which is never an attribute.
    pub fn item(&self, key: &Value) -> Option<Value> {
        match self.whole.get() {
            Some(whole) => whole.as_object()?.get_value(key),
            None => self.entry(key.as_str()?),
        }
    }

    fn entry(&self, key: &str) -> Option<Value> {
        if let Some(known) = locked(&self.handed_out).get(key) {
            return Some(known.clone());
        }
        let value = self.entries.get(key)?;
        if value.as_object().is_none() {
            return Some(value);
        }
        Some(locked(&self.handed_out).entry(key.to_owned()).or_insert(value).clone())
    }
}

impl fmt::Debug for LazyDict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.entries.identity().as_deref().unwrap_or("<dict>"))
    }
}

impl Object for LazyDict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.item(key).or_else(|| self.entries.attribute(key.as_str()?))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.whole.get().and_then(Value::as_object) {
            Some(whole) => whole.enumerate(),
            None => Enumerator::Values(self.entries.keys()),
        }
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        let other = other.downcast_ref::<Self>()?;
        Some(self.entries.identity()?.cmp(&other.entries.identity()?))
    }

    /// Its entries were never weighed, so they go through JSON, which has bounds of its own.
    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = to_json(&Value::from_dyn_object(self.clone())).map_err(|_| fmt::Error)?;
        write!(f, "{}", from_json(&json))
    }
}
