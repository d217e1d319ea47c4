//! Explains a difference by one key: what it should hold, what it does, and the input rows that it was made from.

use super::inputs::{Input, Inputs};
use super::report::{Example, InputRow, Totals, Values};
use crate::dialects::{Equality, Mark};
use crate::lint::Insight;
use crate::run::Failure;
use crate::run::inspect::Difference;
use crate::run::inspect::compare::number;
use crate::run::inspect::scratch_build::ScratchBuild;
use crate::sql::{Column, TableName};
use crate::warehouse::Answer;

/// How many rows are shown of the table, of the full build and of each input.
const SHOWN_ROWS: usize = 5;
/// With no key, a row is known by this many of its first columns.
const STAND_IN_COLUMNS: usize = 3;

/// Reads the scratch tables just after they were found to differ.
pub(super) struct Explainer<'a> {
    pub scratch: &'a ScratchBuild<'a>,
    pub inputs: &'a Inputs<'a>,
    pub insight: &'a Insight,
    pub difference: &'a Difference,
}

impl Explainer<'_> {
    /// The positions of the model's key among the compared columns. There are none if some part of it is not compared.
    fn key(&self) -> Vec<usize> {
        let compared = &self.difference.compared;
        let position = |name: &String| compared.iter().position(|column| column.is(name));
        self.insight
            .key
            .iter()
            .map(position)
            .collect::<Option<_>>()
            .unwrap_or_default()
    }

    pub fn totals(&self) -> Result<Totals, Failure> {
        let sql = self
            .scratch
            .node
            .dialect()
            .difference_totals(&self.scratch.differences, &self.key());
        let row = self.scratch.session.query(&sql)?.rows.pop().unwrap_or_default();
        Ok(Totals {
            missing: number(&row, 0),
            extra: number(&row, 1),
            changed: number(&row, 2),
        })
    }

    /// `None` if the tables differ only in which columns they have.
    pub fn example(&self, mark: Mark) -> Result<Option<Example>, Failure> {
        let Some(wrong) = self.difference.sample.first() else {
            return Ok(None);
        };
        let mut positions = self.key();
        if positions.is_empty() {
            positions = (0..wrong.values.len().min(STAND_IN_COLUMNS)).collect();
        }
        let parts = positions
            .iter()
            .filter_map(|position| wrong.values.get_index(*position));
        let key: Values = parts.map(|(name, value)| (name.clone(), value.clone())).collect();

        let mut input_rows = Vec::new();
        for input in &self.inputs.all {
            input_rows.extend(self.rows_behind(input, mark, &key, &wrong.values)?);
        }
        Ok(Some(Example {
            expected: self.rows_with_key(&self.scratch.whole, &key)?,
            actual: self.rows_with_key(&self.scratch.loaded, &key)?,
            key,
            input_rows,
        }))
    }

    fn rows_with_key(&self, table: &TableName, key: &Values) -> Result<Vec<Values>, Failure> {
        let dialect = self.scratch.node.dialect();
        let mut equalities = Vec::new();
        for (name, text) in key {
            equalities.push(Equality {
                column: Column::new(name),
                text: text.as_deref(),
            });
        }

        let sql = dialect.rows_with(&dialect.table(table), &equalities, None, SHOWN_ROWS);
        Ok(named(self.scratch.session.query(&sql)?))
    }

    /// The rows of an input that hold the key's values. Where the key is worked out, as a hash is, they are those that
    /// hold the first values of the wrong row.
    fn rows_behind(&self, input: &Input, mark: Mark, key: &Values, row: &Values) -> Result<Vec<InputRow>, Failure> {
        let shape = self
            .inputs
            .query(input.node, &input.node.dialect().shape_of(&input.relation))?;
        let namesake = |name: &str| {
            let (own, _) = shape.columns.iter().find(|(own, _)| own.eq_ignore_ascii_case(name))?;
            Some(Column::new(own))
        };
        let column_behind = |name: &str| {
            let mut origins = self.insight.origins_of(name).peekable();
            if origins.peek().is_none() {
                return namesake(name);
            }
            origins
                .find(|origin| origin.input == input.node.id)
                .map(|origin| origin.column.clone())
        };

        let is_key_traced = key
            .keys()
            .any(|name| self.insight.origins_of(name).next().is_some() || namesake(name).is_some());
        let values = if is_key_traced {
            key.iter().take(key.len())
        } else {
            row.iter().take(STAND_IN_COLUMNS)
        };
        let mut equalities = Vec::new();
        for (name, text) in values {
            if let Some(column) = column_behind(name) {
                equalities.push(Equality {
                    column,
                    text: text.as_deref(),
                });
            }
        }
        if equalities.is_empty() {
            return Ok(Vec::new());
        }

        let arrival = input.arrival.as_ref().map(|arrival| &arrival.value);
        let rows = self.inputs.rows_at(input, mark);
        let sql = input.node.dialect().rows_with(&rows, &equalities, arrival, SHOWN_ROWS);

        let mut found = Vec::new();
        for mut values in named(self.inputs.query(input.node, &sql)?).into_iter().rev() {
            let arrived = arrival.and_then(|_| values.shift_remove_index(0)?.1);
            found.push(InputRow {
                input: input.node.declaration().lookup_name(),
                arrived,
                values,
            });
        }
        Ok(found)
    }
}

fn named(answer: Answer) -> Vec<Values> {
    let names = || answer.columns.iter().map(|(name, _)| name.clone());
    answer
        .rows
        .iter()
        .map(|row| names().zip(row.iter().cloned()).collect())
        .collect()
}
