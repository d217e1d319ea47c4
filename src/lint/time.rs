//! How values relate to time: the clock, truncation, shifts, and the bounds in a filter.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::analyzed_model::AnalyzedModel;
use super::query::Query;
use crate::analysis::{AGGREGATES, Op, ValueId};
use crate::dialects::{FunctionClass, is_clock_overload};
use crate::sql::{Column, ValueType};
use crate::window::{Unit, parse_local};

const HOUR: i64 = 3_600;
pub const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;
/// Near enough for comparing a bound with a lookback.
const MONTH: i64 = 30 * DAY;
const YEAR: i64 = 365 * DAY;

/// Text that reads the clock when it is cast to a time.
const CLOCK_LITERALS: [&str; 4] = ["now", "today", "yesterday", "tomorrow"];

const UTC_NAMES: [&str; 5] = ["utc", "etc/utc", "gmt", "z", "+00:00"];

/// Each comparison, and the one that says the same once the two sides are exchanged.
const COMPARISONS: [(&str, &str); 5] = [(">", "<"), (">=", "<="), ("<", ">"), ("<=", ">="), ("=", "=")];

/// Whether a function of this name gives the current time or day, on any engine.
pub fn is_clock_name(name: &str) -> bool {
    is_lower_case_clock(&name.to_ascii_lowercase())
}

fn is_lower_case_clock(name: &str) -> bool {
    FunctionClass::CLOCKS.contains(&name) || FunctionClass::CALENDARS.contains(&name)
}

/// What one operation does to the time that it is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Keeps,
    Truncates(Unit),
    /// Moves it, by this many seconds if that is known.
    Adds(Option<i64>),
    ChangesZone,
}

/// One operation on a time.
#[derive(Clone, Copy)]
pub struct Step {
    /// The operation's result.
    pub value: ValueId,
    pub effect: Effect,
}

/// How a time is worked out. `date_trunc('day', ts + interval '1 hour')` starts at `ts`, and has two steps.
pub struct Chain {
    pub start: ValueId,
    /// The operations that change the time, the outermost first.
    pub steps: Vec<Step>,
}

impl Chain {
    /// The coarsest unit that any step cuts the time to.
    pub fn coarsest_truncation(&self) -> Option<Unit> {
        let unit = |step: &Step| match step.effect {
            Effect::Truncates(unit) => Some(unit),
            _ => None,
        };
        self.steps.iter().filter_map(unit).max()
    }

    /// Whether every step, if there is any, cuts the time to a unit that `fits`.
    pub fn only_truncates_to(&self, fits: impl Fn(Unit) -> bool) -> bool {
        self.steps
            .iter()
            .all(|step| matches!(step.effect, Effect::Truncates(unit) if fits(unit)))
    }

    pub fn only_truncates(&self) -> bool {
        self.only_truncates_to(|_| true)
    }

    /// The grain of the result, where the start has this one. No grain at all is finer than any unit.
    pub fn grain_from(&self, mut grain: Option<Unit>) -> Option<Unit> {
        for step in self.steps.iter().rev() {
            grain = match step.effect {
                Effect::Keeps | Effect::ChangesZone => grain,
                Effect::Truncates(unit) => grain.max(Some(unit)),
                Effect::Adds(Some(seconds)) if seconds % MONTH == 0 || seconds % YEAR == 0 => grain,
                Effect::Adds(Some(seconds)) if seconds % WEEK == 0 && grain == Some(Unit::Week) => grain,
                Effect::Adds(Some(seconds)) if seconds % DAY == 0 => grain.min(Some(Unit::Day)),
                Effect::Adds(Some(seconds)) if seconds % HOUR == 0 => grain.min(Some(Unit::Hour)),
                Effect::Adds(Some(_)) => None,
                // An amount that is not known is most often a number of days.
                Effect::Adds(None) => grain.min(Some(Unit::Day)),
            };
        }
        grain
    }

    /// Continues the chain backwards with how its start is worked out.
    pub fn extend(&mut self, inner: Self) {
        self.start = inner.start;
        self.steps.extend(inner.steps);
    }
}

/// A condition that compares something of a row with something fixed, turned so that the row is on the left.
#[derive(Clone, Copy)]
pub struct Bounded {
    pub condition: ValueId,
    pub operand: ValueId,
    pub operator: &'static str,
    pub bound: ValueId,
}

/// The unit that a truncation names, or the nearest to it that mbc has.
fn truncation_unit(text: &str) -> Option<Unit> {
    match text.to_lowercase().as_str() {
        "quarter" => Some(Unit::Month),
        "isoweek" => Some(Unit::Week),
        "second" => Some(Unit::Minute),
        "dd" | "d" => Some(Unit::Day),
        "mm" => Some(Unit::Month),
        other => Unit::parse(other),
    }
}

fn seconds(count: &str, unit: Unit) -> Option<i64> {
    let length = match unit {
        Unit::Minute => 60,
        Unit::Hour => HOUR,
        Unit::Day => DAY,
        Unit::Week => WEEK,
        Unit::Month => MONTH,
        Unit::Year => YEAR,
    };
    count.trim().parse::<i64>().ok()?.checked_mul(length)
}

impl Query {
    pub fn is_clock(&self, id: ValueId) -> bool {
        let value = &self.graph[id];
        let is_clock_literal = |arg: &ValueId| match &self.graph[*arg].op {
            Op::Literal(text) => CLOCK_LITERALS.contains(&text.as_str()),
            _ => false,
        };

        match &value.op {
            Op::Call(name, _) => is_lower_case_clock(name) || is_clock_overload(name, value.args.len()),
            Op::Cast(name) if ValueType::parse(name).is_some_and(|kind| kind != ValueType::Text) => {
                value.args.iter().any(is_clock_literal)
            }
            _ => false,
        }
    }

    /// The text of a literal, with the minus sign before it if it has one.
    fn signed_literal(&self, id: ValueId) -> Option<String> {
        match (self.graph.name(id), self.graph[id].args.as_slice()) {
            ("-", [inner]) => Some(format!("-{}", self.graph.literal(*inner)?)),
            _ => self.graph.literal(id).map(str::to_owned),
        }
    }

    /// The length in seconds of an interval, or of a number of days.
    pub fn span(&self, id: ValueId) -> Option<i64> {
        let value = &self.graph[id];

        // The count and the unit may be one literal or two: `interval '3 days'`, `interval 3 day`.
        let text = if matches!(value.op, Op::Interval | Op::Cast(_)) {
            let words: Option<Vec<String>> = value.args.iter().map(|arg| self.signed_literal(*arg)).collect();
            words?.join(" ")
        } else {
            format!("{} day", self.signed_literal(id)?)
        };
        let (count, unit) = text.trim().split_once(' ')?;
        seconds(count, Unit::parse(unit)?)
    }

    /// The time that a value is made from by one operation, and what that operation does to it.
    pub fn step(&self, id: ValueId) -> Option<(ValueId, Effect)> {
        let value = &self.graph[id];
        match (&value.op, value.args.as_slice()) {
            (Op::Cast(name), [time]) if name == "date" => Some((*time, Effect::Truncates(Unit::Day))),
            (Op::Mention(_) | Op::Cast(_), [time]) => Some((*time, Effect::Keeps)),
            (Op::Window(..), _) | (_, []) => None,
            (_, args) => {
                let name = self.graph.name(id);
                self.conversion(name, args)
                    .or_else(|| self.truncation(name, args))
                    .or_else(|| self.shift(name, args))
            }
        }
    }

    /// A call that gives a time another type or another zone.
    fn conversion(&self, name: &str, args: &[ValueId]) -> Option<(ValueId, Effect)> {
        let is_utc = |zone: &ValueId| {
            let name = self.graph.literal(*zone).unwrap_or_default();
            UTC_NAMES.contains(&name.to_lowercase().as_str())
        };
        let into_zones = |zones: &[ValueId]| {
            if zones.iter().all(is_utc) {
                Effect::Keeps
            } else {
                Effect::ChangesZone
            }
        };

        Some(match (name, args) {
            ("date" | "to_date" | "trunc" | "extract date", [time]) => (*time, Effect::Truncates(Unit::Day)),
            ("date", [time, zone]) if is_utc(zone) => (*time, Effect::Truncates(Unit::Day)),
            ("date", [time, _]) => (*time, Effect::ChangesZone),
            ("timestamp" | "datetime" | "to_timestamp" | "to_timestamp_ntz" | "to_timestamp_tz", [time]) => {
                (*time, Effect::Keeps)
            }
            ("at time zone" | "timestamp" | "datetime" | "from_utc_timestamp" | "to_utc_timestamp", [time, zone]) => {
                (*time, into_zones(&[*zone]))
            }
            ("convert_timezone" | "timezone", [zones @ .., time]) => (*time, into_zones(zones)),
            _ => return None,
        })
    }

    /// A call such as `date_trunc`. Some engines have both orders of its arguments, so the unit is the one that names
    /// one.
    fn truncation(&self, name: &str, args: &[ValueId]) -> Option<(ValueId, Effect)> {
        let &[first, second, ..] = args else { return None };
        if !name.contains("trunc") {
            return None;
        }

        // BigQuery writes the first day of a week as a call: `week(monday)`.
        let unit_of = |id: ValueId| match self.graph.name(id) {
            "week" if id == second => Some(Unit::Week),
            _ => self.graph.literal(id).and_then(truncation_unit),
        };
        match unit_of(first) {
            Some(unit) => Some((second, Effect::Truncates(unit))),
            None => Some((first, Effect::Truncates(unit_of(second)?))),
        }
    }

    /// An operator or a call that moves a time forward or back.
    fn shift(&self, name: &str, args: &[ValueId]) -> Option<(ValueId, Effect)> {
        let (time, seconds) = match (name, args) {
            ("+", &[amount, time]) if self.graph[amount].op == Op::Interval => (time, self.span(amount)),
            (_, &[time, amount]) if name == "+" || name.ends_with("_add") => (time, self.span(amount)),
            (_, &[time, amount]) if name == "-" || name.ends_with("_sub") => {
                (time, self.span(amount).and_then(i64::checked_neg))
            }
            ("dateadd" | "date_add" | "timestampadd" | "timeadd", &[unit, count, time]) => {
                (time, self.counted_span(count, unit))
            }
            _ => return None,
        };
        Some((time, Effect::Adds(seconds)))
    }

    /// The length in seconds of a count and a unit that are separate arguments.
    fn counted_span(&self, count: ValueId, unit: ValueId) -> Option<i64> {
        let unit = Unit::parse(self.graph.literal(unit)?)?;
        seconds(&self.signed_literal(count)?, unit)
    }

    /// Follows a time back through its operations, to a column, a literal, the clock or some other call.
    pub fn chain(&self, id: ValueId) -> Chain {
        let mut start = id;
        let mut steps = Vec::new();
        while !self.is_clock(start)
            && let Some((inner, effect)) = self.step(start)
        {
            if effect != Effect::Keeps {
                steps.push(Step { value: start, effect });
            }
            start = inner;
        }
        Chain { start, steps }
    }

    /// How a bound is worked out, also inside a watermark such as `(select coalesce(max(ts), ...) from this)`.
    pub fn bound_chain(&self, bound: ValueId) -> Chain {
        let mut chain = self.chain(bound);
        while ["scalar", "coalesce", "ifnull", "nvl", "max", "min"].contains(&self.graph.name(chain.start))
            && let Some(&inner) = self.graph[chain.start].args.first()
        {
            chain.extend(self.chain(inner));
        }
        chain
    }

    /// The chain of each branch, where a time passes through set operations, `coalesce`, `min` or `max`.
    pub fn chains(&self, id: ValueId) -> Vec<Chain> {
        let mut found = Vec::new();
        let mut seen = HashSet::default();
        let mut pending = vec![self.chain(id)];

        while let Some(chain) = pending.pop() {
            let start = chain.start;
            let picks_an_argument = self.graph[start].op == Op::Union
                || ["coalesce", "min", "max", "any_value"].contains(&self.graph.name(start));
            if !picks_an_argument {
                found.push(chain);
            } else if seen.insert(start) {
                for &argument in &self.graph[start].args {
                    let mut branch = Chain {
                        start,
                        steps: chain.steps.clone(),
                    };
                    branch.extend(self.chain(argument));
                    pending.push(branch);
                }
            }
        }
        found
    }

    /// The chains of an output column. There are none if the query does not show such a column.
    pub fn output_chains(&self, column: &Column) -> Vec<Chain> {
        match self.graph.output(column) {
            Some(value) => self.chains(value),
            None => Vec::new(),
        }
    }

    /// The coarsest unit on whose boundaries a value is known to lie.
    pub fn grain(&self, id: ValueId) -> Option<Unit> {
        let chain = self.chain(id);
        let start = chain.start;
        let literal_time = self.graph.literal(start).and_then(parse_local);
        let is_day = FunctionClass::CALENDARS.contains(&self.graph.name(start))
            || self.graph.value_type(start) == Some(ValueType::Date)
            || literal_time.is_some_and(|(time, _)| time.time() == jiff::civil::Time::midnight());

        chain.grain_from(if is_day { Some(Unit::Day) } else { None })
    }

    /// How many seconds from now a bound lies, to within its truncation.
    pub fn offset_from_now(&self, id: ValueId) -> Option<i64> {
        let chain = self.chain(id);
        if !self.is_clock(chain.start) {
            return None;
        }

        let mut offset: i64 = 0;
        for step in chain.steps {
            if let Effect::Adds(seconds) = step.effect {
                offset = offset.checked_add(seconds?)?;
            }
        }
        Some(offset)
    }

    /// Whether a value differs from row to row. An aggregate over a whole table does not.
    pub fn varies(&self, id: ValueId) -> bool {
        self.varying.get_or_init(|| self.find_varying())[id.index()]
    }

    /// A value comes after its inputs in the graph, so one pass is enough.
    fn find_varying(&self) -> Vec<bool> {
        let mut varying: Vec<bool> = Vec::new();
        for id in self.graph.values() {
            let has_varying_input = self.graph.inputs(id).any(|input| varying[input.index()]);
            varying.push(self.is_of_a_row(id) || (has_varying_input && !self.is_total(id)));
        }
        varying
    }

    /// Whether a value is a subquery, or an aggregate with no groups.
    pub fn is_total(&self, id: ValueId) -> bool {
        let value = &self.graph[id];
        match &value.op {
            Op::Subquery(..) => true,
            Op::Call(name, _) => {
                let has_one_group = self.graph[value.select].group.as_ref().is_some_and(Vec::is_empty);
                has_one_group && AGGREGATES.contains(&name.as_str())
            }
            _ => false,
        }
    }

    /// Whether a value is read from a row. A name that was not traced is, unless it is a unit or a script variable.
    fn is_of_a_row(&self, id: ValueId) -> bool {
        match &self.graph[id].op {
            Op::Stored(..) => true,
            Op::Name(name) => !name.ends_with("_partition") && Unit::parse(name).is_none(),
            Op::Operator(name) => name.starts_with("element"),
            _ => false,
        }
    }

    /// Every comparison of a row with a bound, in any condition that the result depends on.
    pub fn bounds(&self) -> Vec<Bounded> {
        let is_connective = |id| ["and", "or"].contains(&self.graph.name(id));
        let parts = self.behind_while(self.conditions(), is_connective);

        let mut bounds: Vec<Bounded> = parts.into_iter().flat_map(|part| self.readings(part)).collect();
        bounds.retain(|found| self.varies(found.operand) && (found.operator == "in" || !self.varies(found.bound)));
        bounds
    }

    /// Each way to read a condition as a bound on one of its operands.
    pub fn readings(&self, condition: ValueId) -> Vec<Bounded> {
        let reading = |operand, operator, bound| Bounded {
            condition,
            operand,
            operator,
            bound,
        };

        match (self.graph.name(condition), self.graph[condition].args.as_slice()) {
            ("between", &[operand, low, high]) => vec![reading(operand, ">=", low), reading(operand, "<=", high)],
            ("in", &[operand, bound, ..]) => vec![reading(operand, "in", bound)],
            (name, &[left, right]) => match COMPARISONS.iter().find(|(operator, _)| *operator == name) {
                Some(&(operator, mirrored)) => vec![reading(left, operator, right), reading(right, mirrored, left)],
                None => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    /// The `max()` calls over the model's own table that a bound is made from, looking through the values that
    /// `passes`.
    pub fn watermarks(
        &self,
        analyzed: &AnalyzedModel,
        bound: ValueId,
        passes: impl Fn(ValueId) -> bool,
    ) -> Vec<ValueId> {
        let mut found = Vec::from_iter(self.behind_while([bound], passes));
        found.retain(|id| self.graph.name(*id) == "max" && analyzed.reads_this(self, *id));
        found
    }

    /// The lower-case names of the columns that a value is worked out from.
    pub fn names_behind(&self, id: ValueId) -> BTreeSet<String> {
        let name = |id: ValueId| match &self.graph[id].op {
            Op::Stored(_, column, _) => Some(column.lower_case()),
            Op::Name(name) => Some(name.clone()),
            Op::Operator(name) => name.strip_prefix("element ").map(str::to_owned),
            _ => None,
        };
        self.behind([id]).into_iter().filter_map(name).collect()
    }
}

/// Whether a column's name says that it holds a day, as `order_date` and `dt` do.
pub fn names_a_day(name: &str) -> bool {
    let name = name.to_lowercase();
    let last_word = name.rsplit('_').next().unwrap_or_default();
    let says_day = ["date", "day", "dt", "ds"].contains(&last_word) || name.starts_with("date_");
    says_day && !name.contains("time")
}
