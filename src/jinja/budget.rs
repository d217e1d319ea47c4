//! What one render may spend, and the checks that keep it within `limits`.
//!
//! minijinja prints, compares and hashes a value recursively, with no bound. Lists are shared, so a
//! short loop can make one that holds itself or doubles at each turn. A value is therefore weighed
//! before anything walks it: its size counts as work, and one that is too large or too deep is refused.
//! A value that is only passed to a macro, returned or given a name is not walked, and so not weighed.

use std::sync::atomic::{AtomicU64, Ordering};

use minijinja::value::ValueKind;

use super::{Args, Error, Outcome, Run, Value, python};
use crate::limits;

/// The bytes of data that count as one unit of work, which is also what one instruction counts as.
const UNIT_BYTES: u64 = 64;
/// The bytes that one item of a list stands for.
const ITEM_BYTES: usize = 32;

/// What a render has used so far.
pub(super) struct Budget {
    /// How many times the usual limits on steps and on work it has.
    factor: u64,
    steps: AtomicU64,
    work_in_bytes: AtomicU64,
}

impl Budget {
    pub fn new(factor: u64) -> Self {
        Self {
            factor,
            steps: AtomicU64::new(0),
            work_in_bytes: AtomicU64::new(0),
        }
    }

    fn step_limit(&self) -> u64 {
        limits::TEMPLATE_STEPS * self.factor
    }

    fn byte_limit(&self) -> u64 {
        limits::TEMPLATE_WORK * UNIT_BYTES * self.factor
    }
}

/// The steps and the work of a render so far, or of one call in it.
#[derive(Clone, Copy)]
pub struct Cost {
    steps: u64,
    work_in_bytes: u64,
}

pub(super) fn too_much_work(limit: u64) -> String {
    format!("the template does more than {limit} units of work")
}

pub(super) fn too_many_items() -> String {
    format!("the template builds a value of more than {} items", limits::LIST_ITEMS)
}

/// Whether a value need not be weighed, since the instruction that handles it pays for it.
pub(super) fn is_small(value: &Value) -> bool {
    match value.as_str() {
        Some(text) => text.len() as u64 <= UNIT_BYTES,
        None => value.as_object().is_none(),
    }
}

/// The size of a value, with all that it holds.
#[derive(Default)]
struct Weight {
    items: usize,
    text_bytes: usize,
    depth: usize,
}

impl Run {
    /// Does some of the render's work, and says what it cost.
    pub fn costed<T>(&self, work: impl FnOnce() -> T) -> (T, Cost) {
        let before = self.spent();
        let result = work();
        let after = self.spent();

        let cost = Cost {
            steps: after.steps - before.steps,
            work_in_bytes: after.work_in_bytes - before.work_in_bytes,
        };
        (result, cost)
    }

    fn spent(&self) -> Cost {
        Cost {
            steps: self.budget.steps.load(Ordering::Relaxed),
            work_in_bytes: self.budget.work_in_bytes.load(Ordering::Relaxed),
        }
    }

    /// Pays for a call whose result is known, so that a limit does not depend on which render made that call first.
    /// False if making it again might pass a limit, and then nothing is paid.
    pub fn pay_again(&self, cost: Cost) -> bool {
        let spent = self.spent();

        // Each level of calls takes a step, so the call goes no deeper than it has steps.
        let can_pay = self.call_depth() as u64 + cost.steps <= limits::CALL_DEPTH as u64
            && spent.steps + cost.steps <= self.budget.step_limit()
            && spent.work_in_bytes + cost.work_in_bytes <= self.budget.byte_limit();
        if can_pay {
            self.budget.steps.fetch_add(cost.steps, Ordering::Relaxed);
            self.budget
                .work_in_bytes
                .fetch_add(cost.work_in_bytes, Ordering::Relaxed);
        }
        can_pay
    }

    /// Counts one call, loop turn, or new list, dict or tuple.
    pub(super) fn step(&self) -> Result<(), Error> {
        let limit = self.budget.step_limit();
        if self.budget.steps.fetch_add(1, Ordering::Relaxed) >= limit {
            return Err(self.over_limit(format!("the template takes more than {limit} calls and loop turns")));
        }
        Ok(())
    }

    /// Counts work, in the units of [`limits::TEMPLATE_WORK`].
    pub fn work(&self, units: u64) -> Result<(), Error> {
        self.count_bytes(units.saturating_mul(UNIT_BYTES))
    }

    /// Counts the work of copying the items of a list, without looking inside them.
    pub(super) fn count_copy(&self, items: usize) -> Result<(), Error> {
        self.count_bytes(items.saturating_mul(ITEM_BYTES) as u64)
    }

    /// Counts the work of reading or making some bytes of data.
    pub(super) fn count_bytes(&self, bytes: u64) -> Result<(), Error> {
        let limit = self.budget.byte_limit();
        let before = self.budget.work_in_bytes.fetch_add(bytes.min(limit), Ordering::Relaxed);
        if before.saturating_add(bytes) > limit {
            return Err(self.over_limit(too_much_work(limit / UNIT_BYTES)));
        }
        Ok(())
    }

    /// Counts the work of walking a value, and refuses one that is too large or too deep to walk.
    pub(super) fn weigh(&self, value: &Value) -> Result<(), Error> {
        let mut weight = Weight::default();
        self.add_weight(value, 0, &mut weight)?;

        // Depth costs extra, so that values linked end to end stay shallow enough to be freed recursively.
        self.work((weight.depth * weight.depth.min(5).pow(2)) as u64)?;
        self.count_bytes((weight.text_bytes + weight.items * ITEM_BYTES) as u64)
    }

    /// Weighs a value and hands it back.
    pub(super) fn weighed(&self, value: Value) -> Outcome {
        self.weigh(&value)?;
        Ok(value)
    }

    pub(super) fn weigh_each<'a>(&self, values: impl IntoIterator<Item = &'a Value>) -> Result<(), Error> {
        for value in values {
            self.weigh(value)?;
        }
        Ok(())
    }

    /// Makes the arguments of a [`macro_function`](super::macro_function) safe to print, compare or walk.
    pub fn weigh_arguments(&self, args: &Args) -> Result<(), Error> {
        self.weigh_each(args.positional.iter().chain(args.named.values()))
    }

    fn add_weight(&self, value: &Value, depth: usize, weight: &mut Weight) -> Result<(), Error> {
        if depth > limits::DATA_DEPTH {
            let limit = limits::DATA_DEPTH;
            let message = format!("a value holds itself, or is nested more than {limit} levels deep");
            return Err(self.over_limit(message));
        }
        weight.depth = weight.depth.max(depth);

        let inside = match value.kind() {
            ValueKind::String => {
                weight.text_bytes += value.as_str().map_or(0, str::len);
                return self.check_length(weight.text_bytes);
            }
            ValueKind::Seq | ValueKind::Iterable => python::items(value)?,
            ValueKind::Map if python::is_data(value) => {
                let entries = python::entries(value).into_iter();
                entries.flat_map(|(key, item)| [key, item]).collect()
            }
            _ => return Ok(()),
        };
        weight.items += inside.len();
        self.check_count(weight.items)?;

        for item in &inside {
            self.add_weight(item, depth + 1, weight)?;
        }
        Ok(())
    }

    /// Refuses to build text of this length, if it is past the limit.
    pub(super) fn check_length(&self, bytes: usize) -> Result<(), Error> {
        if bytes > limits::TEXT_BYTES {
            let limit = limits::TEXT_BYTES >> 20;
            return Err(self.over_limit(format!("the template builds more than {limit} MiB of text")));
        }
        Ok(())
    }

    /// Refuses to build a value with this many items, if that is past the limit.
    pub(super) fn check_count(&self, items: usize) -> Result<(), Error> {
        if items > limits::LIST_ITEMS {
            return Err(self.over_limit(too_many_items()));
        }
        Ok(())
    }
}
