//! Finds the cuts of a query by comparing its conditions with those of a first build.

use std::ops::Range;

use super::Flow;
use super::edge::Edge;
use crate::analysis::{Join, Op, Origin, SelectId, TableId, ValueId};
use crate::lint::analyzed_model::AnalyzedModel;
use crate::lint::column_names::TimeRole;
use crate::lint::first_build::Conditions;
use crate::lint::query::{Query, StoredColumn};
use crate::lint::rule_context::RuleContext;
use crate::lint::time::Bounded;

/// A condition that keeps an increment or a batch from reading some rows.
pub struct Cut {
    pub select: SelectId,
    pub clause: Clause,
    /// The position of the source whose columns it tests, if those are all of one.
    pub source: Option<usize>,
    /// What it tests. Rows that agree on these values are all read, or all left out.
    pub tested: Vec<ValueId>,
    /// What the tested time records. A batch's filter has one even where the query never names the column.
    pub role: TimeRole,
    pub limit: Limit,
    /// An OR offers rows another way in.
    pub has_alternative: bool,
    /// Where a finding about it points.
    pub range: Range<usize>,
}

/// Where in its SELECT a cut applies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clause {
    /// To the source at this position: in its ON, or as a batch's filter.
    Source(usize),
    Where,
    /// In HAVING or QUALIFY.
    AfterCalculations,
}

/// Which rows a cut lets through.
pub enum Limit {
    /// Those past an edge, as in `ts > (select max(ts) from this)`.
    Past(Edge),
    /// Those in a microbatch's window.
    Window,
    /// Those that go with other rows of the slice, as in `user_id in (select user_id from new_rows)`.
    Related,
    /// Those that the model's table lacks, as in `id not in (select id from this)`.
    Unseen,
}

/// A condition that OR joins to a cut, and that old rows can meet.
pub struct Bypass {
    pub select: SelectId,
    pub condition: ValueId,
    /// A first build has it too, so the cut was probably meant to apply to it.
    pub is_in_first_build: bool,
}

impl Cut {
    pub fn edge(&self) -> Option<&Edge> {
        match &self.limit {
            Limit::Past(edge) => Some(edge),
            Limit::Window | Limit::Related | Limit::Unseen => None,
        }
    }

    /// Whether it is a join to a summary of the slice, which picks rows of the other side and none of the summary.
    pub fn is_join_to_summary(&self) -> bool {
        matches!(self.limit, Limit::Related) && self.source.is_none()
    }

    /// Whether two cuts compare with bounds that are written alike.
    pub fn has_bound_of(&self, other: &Self) -> bool {
        match (self.edge(), other.edge()) {
            (Some(own), Some(other)) => own.wording == other.wording,
            _ => false,
        }
    }

    /// Whether it leaves out every row that is older than some point.
    pub fn drops_old_rows(&self) -> bool {
        matches!(self.limit, Limit::Past(_) | Limit::Window) && !self.has_alternative
    }
}

/// What one simple condition tests, and which rows it lets through.
struct Test {
    tested: Vec<ValueId>,
    limit: Limit,
}

pub(super) struct Finder<'a> {
    pub context: &'a RuleContext<'a>,
    pub analyzed: &'a AnalyzedModel,
    pub query: &'a Query,
    pub conditions: &'a Conditions,
}

/// Whether a value is worked out from columns of the model's own table, and from no others.
fn is_own_value(analyzed: &AnalyzedModel, query: &Query, value: ValueId) -> bool {
    let is_own = |stored: &StoredColumn| analyzed.is_this(query, stored.table);
    analyzed.reads_this(query, value) && query.columns_behind(value).iter().all(is_own)
}

impl Finder<'_> {
    /// Adds the cuts of one SELECT. Those of the SELECTs that it reads must be in the flow already.
    pub fn add_cuts(&self, id: SelectId, flow: &mut Flow) {
        let select = &self.query.graph[id];
        for (position, source) in select.sources.iter().enumerate() {
            flow.cuts.extend(self.batch_filter(id, position));
            flow.cuts.extend(self.join_to_changed_keys(id, position, flow));
            if let Some(on) = source.on {
                self.add_condition(id, Clause::Source(position), on, flow);
            }
        }

        if let Some(filter) = select.filter {
            self.add_condition(id, Clause::Where, filter, flow);
        }
        for condition in select.having.into_iter().chain(select.qualify) {
            self.add_condition(id, Clause::AfterCalculations, condition, flow);
        }
    }

    fn batch_filter(&self, select: SelectId, position: usize) -> Option<Cut> {
        let query = self.query;
        let Origin::Table(table) = query.graph[select].sources[position].origin else {
            return None;
        };
        if !self.analyzed.is_filtered(query, table) {
            return None;
        }

        let is_its_time = |id: &ValueId| {
            query.stored_column(*id).is_some_and(|stored| stored.table == table)
                && self.context.is_filtered_time(self.analyzed, query, *id)
        };
        Some(Cut {
            select,
            clause: Clause::Source(position),
            source: Some(position),
            tested: query.graph.values().filter(is_its_time).collect(),
            role: self.role_of_event_time(table).unwrap_or(TimeRole::Event),
            limit: Limit::Window,
            has_alternative: false,
            range: query.graph[table].range.clone(),
        })
    }

    fn role_of_event_time(&self, table: TableId) -> Option<TimeRole> {
        let input = self.context.upstream(self.analyzed, self.query, table)?;
        let time = input.event_time(None).ok()??;
        let names = time.value.columns().map(|column| column.lower_case());
        names.map(|name| TimeRole::of(&name)).max()
    }

    /// A join to a summary of the slice, such as its distinct users, picks the other side's rows as an IN would.
    fn join_to_changed_keys(&self, id: SelectId, position: usize, flow: &Flow) -> Option<Cut> {
        let query = self.query;
        let select = &query.graph[id];
        let source = &select.sources[position];
        let on = source.on?;

        let is_summary = |position: &usize| match select.sources[*position].origin {
            Origin::Select(inner) if select.sources[*position].join != Join::Left => {
                flow.is_cut(inner) && (query.summarises(inner) || source.join == Join::Filtering)
            }
            _ => false,
        };
        let joined = query.sources_behind(id, on);
        let is_whole = |position: &usize| flow.of_origin(select.sources[*position].origin).next().is_none();
        if !joined.iter().any(is_summary) || !joined.iter().any(is_whole) {
            return None;
        }

        Some(Cut {
            select: id,
            clause: Clause::Where,
            source: None,
            tested: query.equalities([on]).into_iter().flatten().collect(),
            role: TimeRole::Event,
            limit: Limit::Related,
            has_alternative: false,
            range: query.range(on),
        })
    }

    fn add_condition(&self, select: SelectId, clause: Clause, condition: ValueId, flow: &mut Flow) {
        let query = self.query;
        for part in query.graph.conjuncts(condition) {
            if query.graph.name(part) == "or" {
                self.add_alternatives(select, clause, part, flow);
            } else if let Some(Test { tested, limit }) = self.test(part, flow) {
                let first = tested.first().copied();
                flow.cuts.push(Cut {
                    select,
                    clause,
                    source: first.and_then(|value| query.source_of(select, value)),
                    tested,
                    role: first.map_or(TimeRole::Event, |value| query.time_role(value)),
                    limit,
                    has_alternative: false,
                    range: query.range(first.unwrap_or(part)),
                });
            }
        }
    }

    fn add_alternatives(&self, select: SelectId, clause: Clause, either: ValueId, flow: &mut Flow) {
        let query = self.query;
        let first_new = flow.cuts.len();
        let mut ways_in = 0;
        let mut bypasses = Vec::new();

        for alternative in query.graph.disjuncts(either) {
            let before = flow.cuts.len();
            self.add_condition(select, clause, alternative, flow);
            if flow.cuts.len() > before {
                ways_in += 1;
            } else if query.varies(alternative) && !self.analyzed.reads_this(query, alternative) {
                ways_in += 1;
                bypasses.push(Bypass {
                    select,
                    condition: alternative,
                    is_in_first_build: !self.conditions.is_only_in_increment(alternative),
                });
            }
        }

        if flow.cuts.len() > first_new {
            flow.bypasses.append(&mut bypasses);
        }
        for cut in &mut flow.cuts[first_new..] {
            cut.has_alternative |= ways_in > 1;
        }
    }

    fn test(&self, condition: ValueId, flow: &Flow) -> Option<Test> {
        let query = self.query;
        let value = &query.graph[condition];
        if let Op::Subquery(operator, inner) = value.op {
            return self.membership(condition, operator, inner, flow);
        }
        if query.graph.name(condition) == "is null" && is_own_value(self.analyzed, query, condition) {
            // As in `left join this as old on ... where old.id is null`.
            let tested = value.args.to_vec();
            return query.varies(condition).then_some(Test {
                tested,
                limit: Limit::Unseen,
            });
        }

        let mut readings = query.readings(condition).into_iter();
        readings.find_map(|bounded| self.comparison(&bounded, flow))
    }

    /// An IN, an EXISTS or the negation of one.
    fn membership(&self, condition: ValueId, operator: &str, inner: SelectId, flow: &Flow) -> Option<Test> {
        let query = self.query;
        let mut tables = query.tables_under(Origin::Select(inner)).into_iter();
        let reads_this = tables.any(|table| self.analyzed.is_this(query, table));

        let limit = match operator {
            "not in" | "not exists" if reads_this => Limit::Unseen,
            "in" | "exists" if flow.is_cut(inner) || self.conditions.is_only_in_increment(condition) => Limit::Related,
            _ => return None,
        };
        let tested: Vec<ValueId> = if operator.ends_with("in") {
            Vec::from_iter(query.graph[condition].args.first().copied())
        } else {
            let sides = query.equalities(query.graph[inner].filter).into_iter().flatten();
            sides.filter(|side| query.varies(*side)).collect()
        };
        if tested.is_empty() {
            None
        } else {
            Some(Test { tested, limit })
        }
    }

    fn comparison(&self, bounded: &Bounded, flow: &Flow) -> Option<Test> {
        let query = self.query;
        let Bounded {
            condition,
            operand,
            operator,
            bound,
        } = *bounded;
        if operator.starts_with('<') || !query.varies(operand) || is_own_value(self.analyzed, query, operand) {
            return None;
        }
        let tested = vec![operand];

        // A watermark for each source or tenant comes from a join, and so differs from row to row.
        let is_watermark = !query.watermarks(self.analyzed, bound, |_| true).is_empty();
        if query.varies(bound) && !(is_watermark && operator.starts_with('>')) {
            return None;
        }

        let sums_up_slice = |id: &ValueId| query.spans_rows(*id) && flow.is_cut(query.graph[*id].select);
        if query.behind([bound]).iter().any(sums_up_slice) {
            return Some(Test {
                tested,
                limit: Limit::Related,
            });
        }

        let edge = Edge::new(self.analyzed, query, bounded, self.conditions.wordings.get(bound));
        let is_range = operator.starts_with('>') || query.is_time(operand);
        if is_watermark || (is_range && self.conditions.is_only_in_increment(condition)) {
            Some(Test {
                tested,
                limit: Limit::Past(edge),
            })
        } else {
            None
        }
    }
}
