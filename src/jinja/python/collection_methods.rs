//! The methods of Python's lists and dicts.
//!
//! Arguments are read before a collection is locked, because one may be the collection itself.

use std::sync::Arc;

use minijinja::value::{Tuple, ValueKind};

use super::MethodOutcome;
use super::collections::{Dict, DictEntries, List, dict, entries, items, list, own, pairs, position};
use super::lazy_dict::LazyDict;
use super::sets::{self, Set};
use crate::jinja::{Args, Error, Run, Value, fault, invoke, none};

pub(super) fn method(run: &Arc<Run>, subject: &Value, name: &str, args: &Args) -> MethodOutcome {
    if let Some(lazy) = subject.downcast_object_ref::<LazyDict>()
        && LazyDict::CHANGING_METHODS.contains(&name)
    {
        return method(run, lazy.whole(), name, args);
    }

    // These two shift the items that follow, which is quick but not free.
    if matches!(name, "insert" | "pop") {
        run.work(subject.len().unwrap_or(0) as u64 / 64)?;
    }

    if let Some(set) = subject.downcast_object_ref::<Set>() {
        return sets::method(run, set, name, args);
    }
    if let Some(list) = subject.downcast_object_ref::<List>()
        && let Some(result) = change_list(run, subject, list, name, args)?
    {
        return Ok(Some(result));
    }
    if let Some(dict) = subject.downcast_object_ref::<Dict>()
        && let Some(result) = change_dict(dict, name, args)?
    {
        return Ok(Some(result));
    }

    // These methods also serve minijinja's immutable collections.
    match subject.kind() {
        ValueKind::Seq | ValueKind::Iterable => read_list(subject, name, args),
        ValueKind::Map => read_dict(run, subject, name, args),
        _ => Ok(None),
    }
}

/// The position in a list of the call's first argument.
fn index_of(subject: &Value, args: &Args) -> Result<usize, Error> {
    let wanted = args.required(0, "value")?;
    let index = items(subject)?.iter().position(|item| *item == wanted);
    index.ok_or_else(|| fault(format!("{wanted:?} is not in the list")))
}

fn change_list(run: &Arc<Run>, subject: &Value, list: &List, name: &str, args: &Args) -> MethodOutcome {
    let length = list.items().len();
    match name {
        "append" => {
            let item = own(&args.required(0, "object")?);
            list.items().push(item);
        }
        "insert" => {
            let index = position(args.integer(0, "index")?.unwrap_or(0), length);
            let item = own(&args.required(1, "object")?);
            list.items().insert(index, item);
        }
        "extend" => {
            let more: Vec<Value> = args.items(0, "iterable")?.iter().map(own).collect();
            run.check_count(length + more.len())?;
            list.items().extend(more);
        }
        "pop" => {
            let index = position(args.integer(0, "index")?.unwrap_or(-1), length);
            if index >= length {
                return Err(fault("`pop` is outside the list"));
            }
            return Ok(Some(list.items().remove(index)));
        }
        "remove" => {
            let index = index_of(subject, args)?;
            list.items().remove(index);
        }
        "clear" => list.items().clear(),
        "reverse" => list.items().reverse(),
        "sort" => *list.items() = sorted(run, subject, args)?,
        _ => return Ok(None),
    }
    Ok(Some(none()))
}

fn sorted(run: &Arc<Run>, subject: &Value, args: &Args) -> Result<Vec<Value>, Error> {
    let mut keyed = Vec::new();
    for item in items(subject)? {
        let key = match args.optional(usize::MAX, "key") {
            Some(function) => invoke(run, function, Args::of([item.clone()]))?,
            None => item.clone(),
        };
        keyed.push((key, item));
    }

    if args.flag(usize::MAX, "reverse") {
        keyed.sort_by(|left, right| right.0.cmp(&left.0));
    } else {
        keyed.sort_by(|left, right| left.0.cmp(&right.0));
    }
    Ok(keyed.into_iter().map(|(_, item)| item).collect())
}

fn read_list(subject: &Value, name: &str, args: &Args) -> MethodOutcome {
    let result = match name {
        "copy" => list(items(subject)?),
        "index" => index_of(subject, args)?.into(),
        "count" => {
            let wanted = args.required(0, "value")?;
            items(subject)?.iter().filter(|item| **item == wanted).count().into()
        }
        _ => return Ok(None),
    };
    Ok(Some(result))
}

fn change_dict(dict: &Dict, name: &str, args: &Args) -> MethodOutcome {
    let result = match name {
        "update" => {
            for (key, value) in dict_arguments(args)? {
                let value = own(&value);
                dict.change(|entries| entries.insert(key, value));
            }
            none()
        }
        "__setitem__" => {
            let key = args.required(0, "key")?;
            let value = own(&args.required(1, "value")?);
            dict.change(|entries| entries.insert(key, value));
            none()
        }
        "setdefault" => {
            let key = args.required(0, "key")?;
            let default = args.passed(1, "default").map_or_else(none, own);
            dict.change(|entries| entries.entry(key).or_insert(default).clone())
        }
        "pop" => {
            let key = args.required(0, "key")?;
            let removed = dict.change(|entries| entries.shift_remove(&key));
            let result = removed.or_else(|| args.passed(1, "default").cloned());
            result.ok_or_else(|| fault(format!("the dict has no key {key:?}")))?
        }
        "popitem" => {
            let (key, value) = dict
                .change(DictEntries::pop)
                .ok_or_else(|| fault("the dict is empty"))?;
            Tuple::from([key, value]).into()
        }
        "clear" => {
            dict.change(DictEntries::clear);
            none()
        }
        _ => return Ok(None),
    };
    Ok(Some(result))
}

/// The entries that `dict(...)` and `update(...)` are given: a mapping or a list of pairs, and then named arguments.
pub fn dict_arguments(args: &Args) -> Result<Vec<(Value, Value)>, Error> {
    let mut entries = match args.optional(0, "") {
        Some(given) => pairs(given)?,
        None => Vec::new(),
    };
    for (name, value) in &args.named {
        entries.push((name.as_str().into(), own(value)));
    }
    Ok(entries)
}

fn read_dict(run: &Run, subject: &Value, name: &str, args: &Args) -> MethodOutcome {
    let copied_entries = || {
        let entries = entries(subject);
        run.count_copy(entries.len())?;
        Ok::<_, Error>(entries.into_iter())
    };
    let result = match name {
        "get" => {
            let key = args.required(0, "key")?;
            let found = match subject.downcast_object_ref::<LazyDict>() {
                Some(lazy) => lazy.item(&key).unwrap_or_default(),
                None => subject.get_item(&key)?,
            };
            if found.is_undefined() {
                args.passed(1, "default").cloned().unwrap_or_else(none)
            } else {
                found
            }
        }
        "items" => {
            // Each entry becomes a tuple of two, which is as much work again for its key and for its value.
            let entries = copied_entries()?;
            run.count_copy(2 * entries.len())?;
            list(entries.map(|(key, value)| Tuple::from([key, value]).into()))
        }
        "keys" => list(copied_entries()?.map(|(key, _)| key)),
        "values" => list(copied_entries()?.map(|(_, value)| value)),
        "copy" => dict(copied_entries()?),
        _ => return Ok(None),
    };
    Ok(Some(result))
}
