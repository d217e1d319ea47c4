//! A model's inputs as a replay cuts them: which column says when each row arrived, and which rows a moment has.

use std::collections::HashSet;
use std::sync::Arc;

use super::Sample;
use super::report::{ArrivalBasis, InputReport};
use crate::compile::Compiler;
use crate::dialects::{ArrivalValue, Mark, Moment, Substitute};
use crate::lint::{Insight, Linter};
use crate::model::{Materialization, ResolvedNode};
use crate::project::{Kind, NodeId};
use crate::run::Failure;
use crate::run::connections::Session;
use crate::run::read_only::ReadOnly;
use crate::sql::Column;
use crate::warehouse::{Answer, CellKind};
use crate::window::parse_utc;

pub(super) struct Input<'a> {
    pub node: &'a ResolvedNode,
    /// Its name in SQL.
    pub relation: String,
    pub arrival: Option<Arrival>,
    /// The condition that keeps a sample of it.
    pub sample: Option<String>,
    /// The model's increments read only a part of it, so a replay with a start may leave out its older rows.
    is_sliced: bool,
}

pub(super) struct Arrival {
    /// The column as the project names it.
    label: String,
    basis: ArrivalBasis,
    pub value: ArrivalValue,
    pub scale: Scale,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scale {
    Time,
    Number,
}

/// The order in which an input's rows reach the query.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RowOrder {
    AsStored,
    Reversed,
}

pub(super) struct Inputs<'a> {
    compiler: &'a Arc<Compiler>,
    session: &'a Arc<Session>,
    pub all: Vec<Input<'a>>,
    /// The rows of sliced inputs that arrived before this are left out.
    pub start: Option<Mark>,
}

impl<'a> Inputs<'a> {
    pub fn find(
        compiler: &'a Arc<Compiler>,
        session: &'a Arc<Session>,
        model: NodeId,
        linter: &Linter,
        insight: &Insight,
    ) -> Result<Self, Failure> {
        let mut inputs = Self {
            compiler,
            session,
            all: Vec::new(),
            start: None,
        };
        let mut seen = HashSet::from([model]);
        // A model may read its own table as a source.
        let node = compiler.node(model);
        let is_own = |parent: &NodeId| compiler.printed_name(*parent) == compiler.printed_name(model);
        for &parent in node.parents.iter().filter(|parent| !is_own(parent)) {
            inputs.add(parent, linter, insight, &mut seen)?;
        }

        // Numbers and times cannot be put in one order, and nor can two kinds of number.
        let arrivals = || inputs.all.iter().filter_map(|input| input.arrival.as_ref());
        let has_times = arrivals().any(|arrival| arrival.scale == Scale::Time);
        let number = arrivals().next().map(|arrival| arrival.label.to_lowercase());
        for input in &mut inputs.all {
            let fits = |arrival: &Arrival| {
                arrival.scale == Scale::Time || (!has_times && number == Some(arrival.label.to_lowercase()))
            };
            input.arrival = input.arrival.take().filter(fits);
        }
        Ok(inputs)
    }

    fn add(
        &mut self,
        id: NodeId,
        linter: &Linter,
        insight: &Insight,
        seen: &mut HashSet<NodeId>,
    ) -> Result<(), Failure> {
        if !seen.insert(id) {
            return Ok(());
        }
        let node = self.compiler.node(id);
        let relation = self.compiler.printed_name(id);
        let is_built_here = node.model().is_some() && !node.is(Materialization::Ephemeral);
        if is_built_here && self.session.describe(&node.relation)?.is_none() {
            let command = if node.declaration().kind == Kind::Model {
                "run"
            } else {
                "build"
            };
            let message = format!(
                "its input `{0}` has not been built; run `mbc {command} -s +{0}` first",
                node.name()
            );
            return Err(Failure::refused(
                message,
                "a replay builds no model but the one that it checks",
            ));
        }
        let written = self.written_arrival(node, linter, insight)?;

        // An ephemeral model is a part of the query, so it is better to cut what it reads than what it returns.
        let is_declared = matches!(written, Some((_, ArrivalBasis::ArrivalColumn)));
        if node.is(Materialization::Ephemeral) && !is_declared {
            let known = self.all.len();
            for &parent in &node.parents {
                self.add(parent, linter, insight, seen)?;
            }
            if written.is_none() || self.all[known..].iter().any(|input| input.arrival.is_some()) {
                return Ok(());
            }
            self.all.truncate(known);
        }
        let arrival = match written {
            Some((label, basis)) => self.typed(node, &relation, label, basis)?,
            None => None,
        };
        self.all.push(Input {
            node,
            relation,
            arrival,
            sample: None,
            is_sliced: insight.filter_column(id).is_some(),
        });
        Ok(())
    }

    /// The SQL for an input's arrival, by the first of the four ways that gives one.
    fn written_arrival(
        &self,
        node: &ResolvedNode,
        linter: &Linter,
        insight: &Insight,
    ) -> Result<Option<(String, ArrivalBasis)>, Failure> {
        let dialect = node.dialect();

        if let Some(declared) = node.arrival_column() {
            return Ok(Some((declared, ArrivalBasis::ArrivalColumn)));
        }
        if let Some(declared) = node.loaded_at_field() {
            return Ok(Some((declared, ArrivalBasis::LoadedAtField)));
        }
        let followed = match linter.passed_on_arrival(node.id) {
            Some(column) => Some(column),
            None => self.namesake_of_declared(node)?,
        };
        if let Some(column) = followed {
            return Ok(Some((dialect.column(&column), ArrivalBasis::LoadedAtField)));
        }
        if let Some(column) = insight.filter_column(node.id) {
            return Ok(Some((dialect.column(column), ArrivalBasis::Filter)));
        }
        let time = node.event_time(self.compiler.outputs(node.id))?;
        Ok(time.map(|time| (dialect.value(&time.value, ""), ArrivalBasis::EventTime)))
    }

    /// A column of a model that has the name of an arrival which is declared upstream. This finds one that cannot be
    /// followed offline, as through a macro that asks the warehouse for a table's columns.
    fn namesake_of_declared(&self, node: &ResolvedNode) -> Result<Option<Column>, Failure> {
        let ancestors = self
            .compiler
            .ancestors(node.id)
            .into_iter()
            .map(|id| self.compiler.node(id));
        let declared: Vec<String> = ancestors
            .filter_map(|node| node.arrival_column().or_else(|| node.loaded_at_field()))
            .collect();
        if declared.is_empty() || node.is(Materialization::Ephemeral) {
            return Ok(None);
        }

        let columns = self
            .session
            .describe(&node.relation)?
            .into_iter()
            .flat_map(|stored| stored.columns);
        Ok(columns
            .map(|(name, _)| name)
            .find(|name| declared.iter().any(|arrival| name.is(arrival))))
    }

    /// Asks the engine what kind of value an arrival is. `None` for one that gives no order.
    fn typed(
        &self,
        node: &ResolvedNode,
        relation: &str,
        label: String,
        basis: ArrivalBasis,
    ) -> Result<Option<Arrival>, Failure> {
        let dialect = node.dialect();
        let rows = dialect.rows_where(relation, &[]);
        let least = self
            .query(node, &dialect.least_value(&rows, &label))
            .map_err(|failure| {
                let name = node.declaration().lookup_name();
                let message = format!("cannot read the arrival `{label}` of `{name}`: {}", failure.message());
                Failure::refused(message, "correct the declaration")
            })?;

        let kind = least.columns.first().map_or(CellKind::Text, |(_, kind)| *kind);
        let (sql, scale) = match (kind, least.first()) {
            (CellKind::Date | CellKind::Timestamp, _) => (label.clone(), Scale::Time),
            (CellKind::Number | CellKind::Decimal, Some(_)) => (label.clone(), Scale::Number),
            (CellKind::Text, Some(text)) if parse_utc(text).is_some() => (dialect.as_time(&label), Scale::Time),
            _ => return Ok(None),
        };
        let holds_dates = kind == CellKind::Date;
        Ok(Some(Arrival {
            label,
            basis,
            value: ArrivalValue { sql, holds_dates },
            scale,
        }))
    }

    /// Runs a query that reads one input.
    pub fn query(&self, input: &ResolvedNode, sql: &str) -> Result<Answer, Failure> {
        let sql = self
            .compiler
            .reading(input.id, sql, Arc::new(ReadOnly(self.session.clone())))?;
        Ok(self.session.query(&sql)?)
    }

    /// Keeps a share of the keys in each input that has one of the sample's columns. False if none has.
    pub fn sample(&mut self, sample: &Sample) -> Result<bool, Failure> {
        for position in 0..self.all.len() {
            let input = &self.all[position];
            let dialect = input.node.dialect();
            let columns = self.query(input.node, &dialect.shape_of(&input.relation))?.columns;

            let declaration = input.node.declaration();
            let names_it = |owner: &str| owner == declaration.name || owner == declaration.lookup_name();
            let is_key = |column: &str, written: &str| match written.rsplit_once('.') {
                Some((owner, name)) => names_it(owner) && name.eq_ignore_ascii_case(column),
                None => written.eq_ignore_ascii_case(column),
            };
            let mut names = columns.into_iter().map(|(name, _)| name);
            let key = names.find(|name| sample.columns.iter().any(|written| is_key(name, written)));
            self.all[position].sample = key.and_then(|key| dialect.sampled(&Column::new(key), sample.share));
        }
        Ok(self.all.iter().any(|input| input.sample.is_some()))
    }

    pub fn scale(&self) -> Option<Scale> {
        self.all.iter().find_map(|input| Some(input.arrival.as_ref()?.scale))
    }

    /// A subquery for the rows that an input had at a mark.
    pub fn rows_at(&self, input: &Input, mark: Mark) -> String {
        let dialect = input.node.dialect();
        let start = if input.is_sliced { self.start } else { None };

        let mut conditions = Vec::from_iter(input.sample.clone());
        if let Some(arrival) = &input.arrival {
            conditions.push(dialect.arrived(&arrival.value, start, mark));
        }
        dialect.rows_where(&input.relation, &conditions)
    }

    pub fn moment(&self, mark: Mark, order: RowOrder) -> Arc<Moment> {
        let dialect = self.compiler.project().dialect();

        let mut substitutes = Vec::new();
        for input in &self.all {
            let rows = match order {
                RowOrder::AsStored if input.arrival.is_none() && input.sample.is_none() => continue,
                RowOrder::AsStored => self.rows_at(input, mark),
                RowOrder::Reversed => dialect.reversed(&self.rows_at(input, mark)),
            };
            let table = &input.node.relation;
            let is_table = input.relation == dialect.table(table);
            let is_ephemeral = input.node.is(Materialization::Ephemeral);
            substitutes.push(Substitute {
                relation: input.relation.clone(),
                short_name: if is_table {
                    dialect.table(&table.without_database())
                } else {
                    String::new()
                },
                alias: if is_ephemeral {
                    input.relation.clone()
                } else {
                    dialect.table(&table.unqualified())
                },
                rows,
            });
        }

        let clock = match mark {
            Mark::Time(time) => Some(time),
            Mark::Number(_) => None,
        };
        Arc::new(Moment {
            inputs: substitutes,
            own_table: None,
            clock,
        })
    }

    pub fn reports(&self) -> Vec<InputReport> {
        let report = |input: &Input| InputReport {
            name: input.node.declaration().lookup_name(),
            arrival: input.arrival.as_ref().map(|arrival| arrival.label.clone()),
            arrival_from: input.arrival.as_ref().map(|arrival| arrival.basis),
            is_sampled: input.sample.is_some(),
        };
        self.all.iter().map(report).collect()
    }
}
