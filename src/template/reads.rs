//! The record of what a render read. It decides when the render can be used again.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Situation;
use crate::jinja::Macro;
use crate::source::Span;

/// Something that a template can read, and that may be different at its next render.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    IsIncremental,
    /// Whether the model's own table exists.
    TableExists,
    /// `should_full_refresh()`.
    FullRefresh,
    /// The name that `this` prints as.
    This,
    LastPartition,
    /// The batch's window, as through `model.batch`.
    Batch,
    /// The time that `modules.datetime` gives.
    WallClock,
    /// `run_started_at` or `invocation_id`.
    Invocation,
    /// A value of the model's config, which the first pass made.
    Config,
    /// A macro of a package that is not installed.
    MissingMacro,
    /// Whether a query that is run with no connection gets stand-ins for its answer.
    Answers,
    /// Anything that a warehouse answers, or would answer if there were a connection.
    Warehouse,
    /// The answer to a query about the model's own table, which each batch changes.
    OwnRows,
    /// The table that a test's `ref` stands for.
    Candidate,
    /// `selected_resources`.
    Selection,
}

impl Fact {
    /// Whether a template that reads this gets the same value in both situations.
    fn is_same_in(self, before: &Situation, now: &Situation) -> bool {
        match self {
            Self::IsIncremental => before.table.is_incremental() == now.table.is_incremental(),
            Self::TableExists => before.table.exists() == now.table.exists(),
            Self::FullRefresh => before.is_rebuild_due == now.is_rebuild_due,
            Self::This => before.building == now.building,
            Self::LastPartition => before.last_partition == now.last_partition,
            Self::Batch | Self::OwnRows => before.window == now.window,
            Self::WallClock => before.clock.wall_time() == now.clock.wall_time(),
            Self::Invocation => before.clock.start_time() == now.clock.start_time(),
            Self::Candidate => before.candidate == now.candidate,
            Self::Selection => before.sees_selection == now.sees_selection,
            Self::Config => true,
            Self::MissingMacro => before.missing_macros == now.missing_macros,
            Self::Answers => before.answers == now.answers,
            // A model's inputs stand still while it loads. Whoever keeps such a render knows for how long that is.
            Self::Warehouse => true,
        }
    }
}

/// A set of facts that were read.
#[derive(Clone, Debug, Default)]
pub struct Facts(BTreeSet<Fact>);

impl Facts {
    pub fn insert(&mut self, fact: Fact) {
        self.0.insert(fact);
    }

    pub fn include(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, fact: Fact) -> bool {
        self.0.contains(&fact)
    }

    /// Whether what read these facts in one situation would come out the same in another.
    pub fn are_same_in(&self, before: &Situation, now: &Situation) -> bool {
        // Inputs are marked for filtering only where there is a batch.
        let is_batched_alike = before.window.is_some() == now.window.is_some();
        is_batched_alike && self.0.iter().all(|fact| fact.is_same_in(before, now))
    }
}

/// A call that reads the wall clock.
#[derive(Clone)]
pub struct ClockCall {
    /// The call itself, which may be in a macro.
    pub call: Span,
    /// The call in the model's own file that led to it.
    pub in_model: Span,
}

/// What one render read, up to its end or its error.
#[derive(Clone, Default)]
pub struct Reads {
    pub facts: Facts,
    /// The names given to `var`, but for those in `parts`.
    own_vars: BTreeSet<String>,
    /// What remembered macro calls read, if they name too many vars to copy them for each model.
    parts: Vec<Arc<Self>>,
    pub clock_calls: Vec<ClockCall>,
    /// By address, in the order of their first calls.
    macros: IndexMap<usize, Arc<Macro>, foldhash::fast::RandomState>,
}

impl Reads {
    pub(super) fn note_macro(&mut self, called: &Arc<Macro>) {
        let address = Arc::as_ptr(called).addr();
        self.macros.entry(address).or_insert_with(|| called.clone());
    }

    pub(super) fn note_var(&mut self, name: String) {
        self.own_vars.insert(name);
    }

    /// The names given to `var`.
    pub fn vars(&self) -> BTreeSet<&str> {
        let of_parts = self.parts.iter().flat_map(|part| &part.own_vars);
        self.own_vars.iter().chain(of_parts).map(String::as_str).collect()
    }

    /// Adds what a part of the render has read.
    pub(super) fn include(&mut self, part: &Arc<Self>) {
        const COPIED_VARS: usize = 16;

        if self.has_part(part) {
            return;
        }
        if part.own_vars.len() > COPIED_VARS {
            self.parts.push(part.clone());
        } else {
            self.own_vars.extend(part.own_vars.iter().cloned());
        }
        for inner in &part.parts {
            if !self.has_part(inner) {
                self.parts.push(inner.clone());
            }
        }

        self.facts.include(&part.facts);
        self.clock_calls.extend_from_slice(&part.clock_calls);
        for called in part.macros() {
            self.note_macro(called);
        }
    }

    fn has_part(&self, part: &Arc<Self>) -> bool {
        self.parts.iter().any(|known| Arc::ptr_eq(known, part))
    }

    /// The project's and the packages' macros that were called.
    pub fn macros(&self) -> impl Iterator<Item = &Arc<Macro>> {
        self.macros.values()
    }
}
