//! Compares two tables inside the engine, and reads out only counts and a few rows.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::Stretch;
use super::scratch_build::ScratchBuild;
use crate::compile::Script;
use crate::dialects::{Buckets, Comparison, Slice};
use crate::run::Failure;
use crate::run::loading::columns_of;
use crate::sql::Column;

const SAMPLE_ROWS: usize = 6;

/// How a table differs from what it should be.
#[derive(Default, Serialize)]
pub struct Difference {
    pub windows: Vec<Bucket>,
    /// The columns whose values differ, or which the table lacks.
    pub columns: Vec<String>,
    pub sample: Vec<Row>,
    /// The columns that were compared, in the order of the table of differences.
    #[serde(skip)]
    pub compared: Vec<Column>,
}

impl Difference {
    /// How many more rows the table has than it should, in the windows where it has more.
    pub(super) fn surplus(&self) -> u64 {
        self.windows
            .iter()
            .map(|bucket| bucket.unexpected.saturating_sub(bucket.missing))
            .sum()
    }
    /// Whether each window that differs has the right number of rows, more than one, and none of them is the same.
    pub(super) fn is_in_every_row(&self) -> bool {
        let differs_throughout =
            |bucket: &Bucket| bucket.rows > 1 && bucket.expected_rows == bucket.rows && bucket.missing == bucket.rows;
        !self.windows.is_empty() && self.windows.iter().all(differs_throughout)
    }
}

/// One window or partition, or the whole of a table that has neither.
#[derive(Serialize)]
pub struct Bucket {
    pub label: String,
    #[serde(flatten)]
    pub window: Option<Stretch>,
    pub rows: u64,
    pub expected_rows: u64,
    /// Rows that are expected and not there, and the reverse. A changed row is one of each.
    pub missing: u64,
    pub unexpected: u64,
}

#[derive(Serialize)]
pub struct Row {
    /// `expected` or `found`.
    pub side: &'static str,
    pub values: IndexMap<String, Option<String>>,
}

/// How two tables are compared.
pub(super) struct Terms<'a> {
    /// The model's script, under whose session settings the comparison runs.
    pub script: &'a Script,
    pub buckets: Buckets<'a>,
    /// The names of the columns to pass over.
    pub ignored: Vec<String>,
    /// How far two floats may be apart, as a share of their size.
    pub tolerance: f64,
}

/// A count in a row of an answer. NULL counts as zero.
pub(super) fn number(row: &[Option<String>], index: usize) -> u64 {
    row.get(index).and_then(|cell| cell.as_ref()?.parse().ok()).unwrap_or(0)
}

impl ScratchBuild<'_> {
    /// How `found` differs from `expected`, or `None` if they agree. A column that only `found` has is passed over.
    pub(super) fn compare(&self, expected: Slice, found: Slice, terms: &Terms) -> Result<Option<Difference>, Failure> {
        let dialect = self.runner.pool.dialect;
        let expected_columns = columns_of(&self.session, expected.table)?;
        let found_columns = columns_of(&self.session, found.table)?;

        let mut difference = Difference::default();
        let mut shared = Vec::new();
        for (name, data_type) in expected_columns {
            if terms.ignored.iter().any(|ignored| name.is(ignored)) {
                continue;
            }
            if found_columns.iter().any(|(own, _)| dialect.is_same_column(own, &name)) {
                shared.push((name, data_type));
            } else {
                difference.columns.push(name.0.into());
            }
        }
        if shared.is_empty() {
            return Err(Failure::refused("no column is left to compare", "ignore fewer columns"));
        }

        if difference.columns.is_empty() && self.have_one_digest(expected, found, &shared) {
            return Ok(None);
        }
        difference.compared = shared.iter().map(|(column, _)| column.clone()).collect();

        // The rows that differ go into a table of their own, which the queries below read.
        let comparison = Comparison {
            columns: &shared,
            buckets: terms.buckets,
            tolerance: terms.tolerance,
        };
        let select = dialect.differences([expected, found], &comparison);
        self.create_from(terms.script, &self.differences, select)?;

        difference.windows = self.differing_buckets(expected, found, terms.buckets)?;
        if !difference.windows.is_empty() {
            difference.columns.extend(self.differing_columns(&shared)?);
            difference.sample = self.sample(&shared)?;
        } else if difference.columns.is_empty() {
            return Ok(None);
        }
        Ok(Some(difference))
    }

    /// A hash of each side costs far less than pairing their rows. Sides whose hashes differ may still agree, as
    /// floats do within their tolerance.
    fn have_one_digest(&self, expected: Slice, found: Slice, columns: &[(Column, String)]) -> bool {
        let digest = |slice| {
            let answer = self.session.query(&self.node.dialect().slice_digest(slice, columns)?);
            Some(answer.inspect_err(|error| self.session.recover(error)).ok()?.rows)
        };
        digest(expected).is_some_and(|own| Some(own) == digest(found))
    }

    fn differing_buckets(&self, expected: Slice, found: Slice, buckets: Buckets) -> Result<Vec<Bucket>, Failure> {
        let sql = self.runner.pool.dialect.difference_counts(&self.differences);
        let counts = self.session.query(&sql)?.rows;
        if counts.is_empty() {
            return Ok(Vec::new());
        }
        let expected_rows = self.rows_by_bucket(expected, buckets)?;
        let found_rows = self.rows_by_bucket(found, buckets)?;

        // A row holds a bucket's key, and how many of its rows are missing and unexpected.
        let mut differing = Vec::new();
        for row in &counts {
            let key = &row[0];
            let window = match buckets {
                Buckets::Windows(_, windows) => windows.get(number(row, 0) as usize),
                Buckets::Partition(_) | Buckets::One => None,
            };
            let label = match (window, buckets) {
                (Some(window), _) => window.to_string(),
                (None, Buckets::Partition(_)) => key.as_deref().unwrap_or("NULL").to_owned(),
                (None, _) => "all rows".to_owned(),
            };

            differing.push(Bucket {
                label,
                window: window.map(Stretch::new),
                rows: found_rows.get(key).copied().unwrap_or(0),
                expected_rows: expected_rows.get(key).copied().unwrap_or(0),
                missing: number(row, 1),
                unexpected: number(row, 2),
            });
        }
        Ok(differing)
    }

    fn rows_by_bucket(&self, slice: Slice, buckets: Buckets) -> Result<HashMap<Option<String>, u64>, Failure> {
        let sql = self.runner.pool.dialect.bucket_counts(slice, buckets);
        let rows = self.session.query(&sql)?.rows;
        Ok(rows.iter().map(|row| (row[0].clone(), number(row, 1))).collect())
    }

    /// The names of the columns whose values differ, in the table's order.
    fn differing_columns(&self, columns: &[(Column, String)]) -> Result<Vec<String>, Failure> {
        let sql = self.runner.pool.dialect.differing_columns(&self.differences, columns);
        let rows = self.session.query(&sql)?.rows;
        let mut positions: Vec<usize> = rows.iter().map(|row| number(row, 0) as usize).collect();
        positions.sort_unstable();

        let differing = positions.into_iter().filter_map(|position| columns.get(position));
        Ok(differing.map(|(name, _)| name.0.to_string()).collect())
    }

    fn sample(&self, columns: &[(Column, String)]) -> Result<Vec<Row>, Failure> {
        let dialect = self.runner.pool.dialect;
        let sql = dialect.difference_sample(&self.differences, columns, SAMPLE_ROWS);

        // A row holds its side, and then a value for each column.
        let mut sample = Vec::new();
        for row in self.session.query(&sql)?.rows {
            let side = if number(&row, 0) == 1 { "expected" } else { "found" };
            let names = columns.iter().map(|(name, _)| name.0.to_string());
            let values = names.zip(row.into_iter().skip(1)).collect();
            sample.push(Row { side, values });
        }
        Ok(sample)
    }
}
