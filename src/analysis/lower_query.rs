//! Lowers queries: CTEs, set operations and the clauses of a SELECT.

use std::sync::Arc;

use sqlparser::ast::{self, SetExpr, SetQuantifier};

use super::graph::{Analysis, Field, Op, Select, SelectId, SetOperator, ValueId};
use super::parse::{self, Offsets};
use crate::dialects::Engine;
use crate::limits;
use crate::sql::{Column, ValueType};

/// About how much SQL makes one value of the graph.
const BYTES_PER_VALUE: usize = 16;

/// What is known of the tables that a query reads.
pub trait Upstream {
    /// A number for the table with these name parts, if it is one of the model's inputs.
    fn find(&self, name: &[&str]) -> Option<usize>;
    /// The columns of the table that `find` gave a number, if they are known.
    fn columns(&self, input: usize) -> Option<Vec<(Column, Option<ValueType>)>>;
    /// The query that a literal stands for, where the template printed that query's answer.
    fn answer(&self, literal: &str) -> Option<PrintedAnswer<'_>>;
}

/// A column of a query's one row, as a template printed it.
pub struct PrintedAnswer<'a> {
    pub sql: &'a str,
    pub column: usize,
    /// What the template added to it: a number, or a number of days.
    pub added: i64,
    pub is_date: bool,
}

/// A query that has been parsed.
pub struct SyntaxTree {
    dialect: Engine,
    query: Box<ast::Query>,
    sql_bytes: usize,
}

impl SyntaxTree {
    /// The error says why the SQL could not be read.
    pub fn parse(dialect: Engine, sql: &str) -> Result<Self, String> {
        Ok(Self {
            dialect,
            query: parse::query(dialect, sql)?,
            sql_bytes: sql.len(),
        })
    }

    /// The query's graph, by what is known of its tables now.
    pub fn analyse(&self, upstream: &dyn Upstream) -> Result<Arc<Analysis>, String> {
        let mut lowering = Lowering::new(self.dialect, upstream, Analysis::default());
        let expected_values = (self.sql_bytes / BYTES_PER_VALUE).min(limits::SQL_TOKENS);
        lowering.graph.values.reserve(expected_values);
        lowering.graph.root = Some(lowering.query(&self.query));

        if lowering.is_too_large() {
            return Err("its stars expand to too many columns".to_owned());
        }
        lowering.graph.values.shrink_to_fit();
        Ok(Arc::new(lowering.graph))
    }
}

/// The same graph, in which the `wanted` output columns are traced even where a star hides them.
pub fn with_starred(
    dialect: Engine,
    graph: Arc<Analysis>,
    upstream: &dyn Upstream,
    wanted: &[Column],
) -> Arc<Analysis> {
    if wanted.iter().all(|column| graph.output(column).is_some()) {
        return graph;
    }

    let root = graph.root();
    let mut lowering = Lowering::new(dialect, upstream, Arc::unwrap_or_clone(graph));
    for column in wanted {
        if lowering.graph.output(column).is_none()
            && let Some(value) = lowering.output(root, column)
        {
            lowering.graph.starred.push(Field {
                name: Some(column.clone()),
                value,
            });
        }
    }
    Arc::new(lowering.graph)
}

/// A SELECT whose clauses are being lowered.
pub(super) struct Scope {
    pub select: SelectId,
    /// The definitions of its WINDOW clause.
    pub windows: Vec<ast::NamedWindowDefinition>,
    /// In GROUP BY, QUALIFY and ORDER BY, a name that no source is known to have is an alias first.
    pub prefers_aliases: bool,
}

/// The state of turning one syntax tree into a graph.
pub(super) struct Lowering<'a> {
    pub dialect: Engine,
    pub upstream: &'a dyn Upstream,
    pub offsets: Offsets,
    pub graph: Analysis,
    /// The CTEs in scope, the innermost last.
    pub ctes: Vec<(ast::TableAlias, SelectId)>,
    /// The SELECTs around the current place, the innermost last.
    pub scopes: Vec<Scope>,
    finished_selects: usize,
    /// How many printed answers the current place lies inside. One query of a template may use the answer of another.
    pub answer_depth: usize,
}

impl<'a> Lowering<'a> {
    fn new(dialect: Engine, upstream: &'a dyn Upstream, graph: Analysis) -> Self {
        Self {
            dialect,
            upstream,
            offsets: Offsets::default(),
            graph,
            ctes: Vec::new(),
            scopes: Vec::new(),
            finished_selects: 0,
            answer_depth: 0,
        }
    }

    /// Stars over joins of stars can double the columns at each step.
    pub fn is_too_large(&self) -> bool {
        self.graph.values.len() > 5 * limits::SQL_TOKENS
    }

    pub fn select_mut(&mut self, id: SelectId) -> &mut Select {
        &mut self.graph.selects[id.0]
    }

    pub fn new_select(&mut self, select: Select) -> SelectId {
        self.graph.selects.push(select);
        SelectId(self.graph.selects.len() - 1)
    }

    /// Records that all which a SELECT reads has been lowered.
    pub fn finish(&mut self, id: SelectId) {
        self.finished_selects += 1;
        self.select_mut(id).finished = self.finished_selects;
    }

    /// Whether a field is a given column, by the engine's rule for case.
    pub fn is_named(&self, field: &Field, name: &Column) -> bool {
        field
            .name
            .as_ref()
            .is_some_and(|own| self.dialect.is_same_column(own, name))
    }

    /// The value of the first of some fields that is a given column.
    pub fn find_field(&self, fields: &[Field], name: &Column) -> Option<ValueId> {
        let field = fields.iter().find(|field| self.is_named(field, name))?;
        Some(field.value)
    }

    pub fn query(&mut self, query: &ast::Query) -> SelectId {
        let outer_cte_count = self.ctes.len();
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let id = self.query(&cte.query);
            self.ctes.push((cte.alias.clone(), id));
        }

        let id = self.body(&query.body);
        self.scopes.push(Scope {
            select: id,
            windows: Vec::new(),
            prefers_aliases: true,
        });
        self.order_and_limit(id, query);
        self.scopes.pop();

        if !query.pipe_operators.is_empty() {
            self.select_mut(id).is_opaque = true;
        }
        self.ctes.truncate(outer_cte_count);
        id
    }

    fn order_and_limit(&mut self, id: SelectId, query: &ast::Query) {
        if let Some(order_by) = &query.order_by {
            self.select_mut(id).order = match &order_by.kind {
                ast::OrderByKind::Expressions(keys) => keys.iter().map(|key| self.key(&key.expr, id)).collect(),
                ast::OrderByKind::All(_) => self.graph[id].fields.iter().map(|field| field.value).collect(),
            };
        }

        let limit = match &query.limit_clause {
            Some(ast::LimitClause::LimitOffset { limit, .. }) => limit.as_ref(),
            Some(ast::LimitClause::OffsetCommaLimit { limit, .. }) => Some(limit),
            None => query.fetch.as_ref().and_then(|fetch| fetch.quantity.as_ref()),
        };
        if let Some(limit) = limit {
            self.select_mut(id).limit = Some(self.value(limit));
        }
    }

    fn body(&mut self, body: &SetExpr) -> SelectId {
        match body {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => {
                let left = self.body(left);
                let right = self.body(right);
                self.set_operation(left, right, op, set_quantifier)
            }
            _ => self.new_select(Select::opaque()),
        }
    }

    fn set_operation(
        &mut self,
        left: SelectId,
        right: SelectId,
        operator: &ast::SetOperator,
        quantifier: &SetQuantifier,
    ) -> SelectId {
        use SetQuantifier::{All, AllByName, ByName, DistinctByName};
        let is_by_name = matches!(quantifier, ByName | AllByName | DistinctByName);
        let is_left_open = self.graph.is_open(left);
        let is_right_open = self.graph.is_open(right);
        let set_operator = match operator {
            ast::SetOperator::Union => SetOperator::Union,
            _ => SetOperator::Filtering,
        };
        let id = self.new_select(Select {
            range: self.graph[left].range.clone(),
            branches: vec![left, right],
            set_operator: Some(set_operator),
            is_distinct: !matches!(quantifier, All | AllByName),
            is_opaque: is_left_open || (is_by_name && is_right_open),
            ..Select::default()
        });

        // Under a star whose columns are unknown, positions mean nothing, and a name is the best guess.
        let is_by_position = !is_by_name && !is_left_open && !is_right_open;
        let mut fields = self.graph[left].fields.clone();
        for (index, field) in fields.iter_mut().enumerate() {
            let counterpart = if is_by_position {
                self.graph[right].fields.get(index).map(|other| other.value)
            } else {
                field.name.as_ref().and_then(|name| self.output(right, name))
            };

            let mut args = vec![field.value];
            if set_operator == SetOperator::Union {
                args.extend(counterpart);
            }
            field.value = self.add_in(id, Op::Union, args, self.graph[field.value].range.clone());
        }

        if is_by_name {
            let is_on_left = |name: &Column| self.find_field(&self.graph[left].fields, name).is_some();
            for other in &self.graph[right].fields {
                if !other.name.as_ref().is_some_and(is_on_left) {
                    fields.push(other.clone());
                }
            }
        }
        self.select_mut(id).fields = fields;
        self.finish(id);
        id
    }

    fn select(&mut self, select: &ast::Select) -> SelectId {
        let id = self.new_select(Select {
            range: self.offsets.range(select.select_token.0.span),
            is_opaque: select.value_table_mode.is_some(),
            ..Select::default()
        });
        self.scopes.push(Scope {
            select: id,
            windows: select.named_window.clone(),
            prefers_aliases: false,
        });

        let using_columns = self.sources(id, select);
        self.projection(id, select, &using_columns);
        self.select_mut(id).filter = select.selection.as_ref().map(|filter| self.value(filter));

        if let Some(scope) = self.scopes.last_mut() {
            scope.prefers_aliases = true;
        }
        self.select_mut(id).group = self.grouping(id, &select.group_by);
        self.select_mut(id).having = select.having.as_ref().map(|having| self.value(having));
        self.select_mut(id).qualify = select.qualify.as_ref().map(|qualify| self.value(qualify));
        match &select.distinct {
            Some(ast::Distinct::Distinct) => self.select_mut(id).is_distinct = true,
            Some(ast::Distinct::On(keys)) => {
                self.select_mut(id).distinct_on = keys.iter().map(|key| self.key(key, id)).collect();
            }
            _ => {}
        }

        self.scopes.pop();
        self.finish(id);
        id
    }

    /// The keys of a SELECT's groups. `None` if it does not aggregate.
    fn grouping(&mut self, id: SelectId, group_by: &ast::GroupByExpr) -> Option<Vec<ValueId>> {
        let mut outputs = self.graph[id].fields.iter().map(|field| field.value);
        match group_by {
            ast::GroupByExpr::All(_) => Some(outputs.filter(|value| !self.aggregates(*value)).collect()),
            ast::GroupByExpr::Expressions(keys, _) if keys.is_empty() => {
                if outputs.any(|value| self.aggregates(value)) {
                    Some(Vec::new())
                } else {
                    None
                }
            }
            ast::GroupByExpr::Expressions(keys, _) => Some(keys.iter().map(|key| self.key(key, id)).collect()),
        }
    }

    /// A key of GROUP BY, ORDER BY or DISTINCT ON, where a number means the output column in that position.
    fn key(&mut self, key: &ast::Expr, id: SelectId) -> ValueId {
        let value = self.value(key);
        let Op::Literal(text) = &self.graph[value].op else {
            return value;
        };
        let Ok(position) = text.parse::<usize>() else {
            return value;
        };

        let range = self.graph[value].range.clone();
        let field = position
            .checked_sub(1)
            .and_then(|index| self.graph[id].fields.get(index));
        match field {
            Some(field) if !self.graph.is_open(id) => self.add(Op::Mention(None), [field.value], range),
            // A star with unknown columns leaves the position unknown too.
            _ => self.add(Op::Name(String::new()), [], range),
        }
    }
}
