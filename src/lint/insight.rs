//! What lint knows of a model that a replay of it can use.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::Linter;
use super::analyzed_model::{AnalyzedModel, Rendering};
use super::query::Query;
use super::rule_context::RuleContext;
use super::slice::{Limit, Reference};
use super::through_views::column_in;
use super::volatile::Fate;
use super::waivers::Waivers;
use crate::analysis::{Op, ValueId};
use crate::diagnostic::{Diagnostic, Severity};
use crate::limits;
use crate::project::{Kind, NodeId};
use crate::source::Span;
use crate::sql::Column;
use crate::template::Fact;

/// These rules are about cost, or about rows that a replay never has.
const NO_EXPLANATION: [&str; 7] = [
    "batch-explosion",
    "missing-partitioning",
    "mbc-only",
    "null-watermark",
    "nullable-event-time",
    "pruning-defeated",
    "select-star",
];

/// These rules find a query that can give two results for the same rows.
const ABOUT_DETERMINISM: [&str; 3] = ["random-value", "unordered-aggregate", "untied-window"];

#[derive(Default)]
pub struct Insight {
    /// The columns that only record when, or by which command, a row was loaded.
    pub stamps: Vec<String>,
    /// The columns by which a row is known. There are none if nothing shows a key.
    pub key: Vec<String>,
    pub filter_moves_with_clock: bool,
    /// The findings that may explain wrong rows, the most severe first.
    pub findings: Vec<Diagnostic>,
    /// The column on which an increment cuts each input.
    filter_columns: HashMap<NodeId, Column>,
    /// By the lower-case name of an output column.
    origins: HashMap<String, Vec<Origin>>,
}

/// A column of an input, of which an output column is a copy.
pub struct Origin {
    pub input: NodeId,
    pub column: Column,
}

impl Insight {
    pub fn finding_about_determinism(&self) -> Option<&Diagnostic> {
        self.findings
            .iter()
            .find(|found| ABOUT_DETERMINISM.contains(&found.rule.0))
    }

    pub fn filter_column(&self, input: NodeId) -> Option<&Column> {
        self.filter_columns.get(&input)
    }

    pub fn origins_of(&self, output: &str) -> impl Iterator<Item = &Origin> {
        self.origins.get(&output.to_lowercase()).into_iter().flatten()
    }
}

impl Linter {
    /// Empty for a model that is not incremental.
    pub fn insight(&self, id: NodeId) -> Insight {
        let Some(context) = RuleContext::new(self, id) else {
            return Insight::default();
        };
        let mut insight = Insight {
            stamps: self.stamps(&context),
            key: self.row_key(id),
            findings: self.explaining_findings(&context),
            ..Insight::default()
        };

        let first_build = self.first_build(id);
        if let Some(query) = &first_build.query {
            for field in query.graph.outputs() {
                let Some(name) = &field.name else { continue };
                insight
                    .origins
                    .insert(name.lower_case(), origins(&first_build, query, field.value));
            }
        }

        let Some(slice) = context.slice() else { return insight };
        for cut in slice.cuts() {
            let Limit::Past(edge) = &cut.limit else { continue };
            insight.filter_moves_with_clock |= match edge.reference {
                Reference::Clock => true,
                Reference::Other => reads_template_clock(slice.analyzed),
                Reference::Watermark(_) => false,
            };
            for stored in slice.query.columns_behind(edge.operand) {
                if let Some(input) = slice
                    .analyzed
                    .input(slice.query, stored.table)
                    .and_then(|input| input.node)
                {
                    insight
                        .filter_columns
                        .entry(input)
                        .or_insert_with(|| stored.column.clone());
                }
            }
        }
        insight
    }

    fn row_key(&self, id: NodeId) -> Vec<String> {
        let parts = self.compiler.node(id).unique_key(None);
        let configured: Vec<String> = parts
            .iter()
            .flat_map(|part| part.columns())
            .map(|column| column.0.to_string())
            .collect();
        if !configured.is_empty() {
            return configured;
        }
        let mut keys = self.table_keys(id, 0).into_iter().chain(self.keys_of_select(id, 0));
        keys.next().unwrap_or_default()
    }

    fn explaining_findings(&self, context: &RuleContext) -> Vec<Diagnostic> {
        let mut violations = self.check(context.node.id).violations;
        Waivers::default().apply(&mut violations);

        let mut findings = self.levels.apply(violations);
        findings.retain(|found| !NO_EXPLANATION.contains(&found.rule.0));

        // Nearly every model has a hint about the clock for an audit stamp or a lookback, and those explain nothing.
        let calculations = calculations_from_clock(context);
        let is_at_calculation = |span: &Span| {
            let is_around =
                |place: &Span| place.file.path == span.file.path && place.range().contains(&span.range().start);
            calculations.iter().any(is_around)
        };
        findings.retain(|found| {
            let is_clock_hint = found.rule.0 == "wall-clock" && found.severity == Severity::Hint;
            !is_clock_hint || found.span.as_ref().is_some_and(is_at_calculation)
        });
        findings.sort_by_key(|found| Reverse(found.severity));
        findings
    }

    fn stamps(&self, context: &RuleContext) -> Vec<String> {
        // In this render, what `run_started_at` and `invocation_id` wrote is known too.
        let id = context.node.id;
        let own = AnalyzedModel::new(
            &self.compiler,
            id,
            Rendering::with_command_as_clock(&self.compiler, id),
            &[],
        );

        let mut stamps = Vec::new();
        for analyzed in context.renders().chain([&own]) {
            let Some(query) = &analyzed.query else { continue };
            let is_written_by_clock = |value: ValueId| {
                let range = query.range(value);
                let is_literal = matches!(query.graph[value].op, Op::Literal(_));
                is_literal && analyzed.from_clock.iter().any(|token| range.contains(&token.start))
            };
            let is_clock = |value: &ValueId| query.is_clock(*value) || is_written_by_clock(*value);
            for clock in query.used_values().filter(is_clock) {
                for fate in context.fates(analyzed, clock) {
                    if let Fate::Stamps(column) = fate
                        && !column.is_empty()
                    {
                        stamps.push(column);
                    }
                }
            }
        }
        stamps.sort();
        stamps.dedup();
        stamps
    }

    /// The column in which a model passes on the arrival that is declared for something upstream.
    pub fn passed_on_arrival(&self, id: NodeId) -> Option<Column> {
        self.arrival_within(id, limits::UPSTREAM_DEPTH, &mut HashMap::new())
    }

    fn arrival_within(&self, id: NodeId, depth: usize, known: &mut HashMap<NodeId, Option<Column>>) -> Option<Column> {
        let node = self.compiler.node(id);
        if let Some(declared) = node.arrival_column().or_else(|| node.loaded_at_field()) {
            return Some(node.dialect().folded(&column_in(&declared)?));
        }
        if depth == 0 || node.declaration().kind != Kind::Model {
            return None;
        }
        if let Some(found) = known.get(&id) {
            return found.clone();
        }
        known.insert(id, None);

        let analyzed = self.first_build(id);
        let query = analyzed.query.as_ref()?;
        let found = query.used_tables().iter().find_map(|used| {
            let input = analyzed.input(query, used.table)?.node?;
            let upstream = self.arrival_within(input, depth - 1, known)?;

            let passes_it_on = |value| {
                let mut copied = query.copied_columns(value).into_iter();
                copied.any(|stored| stored.table == used.table && stored.column.is(&upstream.0))
            };
            // A day that is taken from the arrival would let rows in before they came.
            let copies = query.graph.outputs().filter(|field| passes_it_on(field.value));
            if let Some(field) = copies.min_by_key(|field| query.period(field.value)) {
                return field.name.clone();
            }
            let is_under_star = query.stars().iter().any(|star| star.table == used.table);
            if is_under_star && query.graph.is_open(query.graph.root()) {
                Some(upstream)
            } else {
                None
            }
        });
        known.insert(id, found.clone());
        found
    }
}

/// The reads of the clock from which a column or a key is worked out.
fn calculations_from_clock(context: &RuleContext) -> Vec<Span> {
    let mut places = Vec::new();
    for analyzed in context.renders_and_views() {
        let Some(query) = &analyzed.query else { continue };
        for clock in query.used_values().filter(|value| query.is_clock(*value)) {
            if matches!(context.fate(analyzed, clock), Some(Fate::Feeds(_) | Fate::Decides(..))) {
                places.push(analyzed.span(query.range(clock)));
            }
        }
    }
    places
}

fn reads_template_clock(analyzed: &AnalyzedModel) -> bool {
    let reads = |fact| {
        analyzed
            .rendered
            .as_ref()
            .is_some_and(|rendered| rendered.reads.facts.contains(fact))
    };
    reads(Fact::WallClock) || reads(Fact::Invocation)
}

fn origins(analyzed: &AnalyzedModel, query: &Query, value: ValueId) -> Vec<Origin> {
    let mut origins = Vec::new();
    for stored in query.copied_columns(value) {
        if let Some(input) = analyzed.input(query, stored.table).and_then(|input| input.node) {
            origins.push(Origin {
                input,
                column: stored.column.clone(),
            });
        }
    }
    origins
}
