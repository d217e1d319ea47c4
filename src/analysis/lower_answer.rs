//! Lowers a value that the template got from a query, as the subquery that would give it.

use std::ops::Range;

use super::graph::{Op, ValueId};
use super::lower_query::Lowering;
use super::parse;

const MAX_DEPTH: usize = 4;

impl Lowering<'_> {
    /// `None` for an ordinary literal. All that the subquery holds is put at the literal's own `range`.
    pub fn printed_answer(&mut self, literal: &str, range: Range<usize>) -> Option<ValueId> {
        let answer = self.upstream.answer(literal)?;
        if self.answer_depth == MAX_DEPTH || self.is_too_large() {
            return None;
        }
        let query = parse::query(self.dialect, answer.sql).ok()?;

        // The template's query ran by itself, so it sees none of the model's CTEs and columns.
        let ctes = std::mem::take(&mut self.ctes);
        let scopes = std::mem::take(&mut self.scopes);
        let outer_place = self.offsets.fixed.replace(range.clone());
        self.answer_depth += 1;
        let inner = self.query(&query);
        self.answer_depth -= 1;
        self.offsets.fixed = outer_place;
        self.scopes = scopes;
        self.ctes = ctes;

        let column = self.graph[inner].fields.get(answer.column)?.value;
        let mut value = self.add(Op::Subquery("scalar", inner), [column], range.clone());
        if answer.added != 0 {
            let amount = self.add(Op::Literal(answer.added.to_string()), [], range.clone());
            value = self.operator("+", vec![value, amount]);
        }
        if answer.is_date {
            value = self.add(Op::Cast("date".to_owned()), [value], range);
        }
        Some(value)
    }
}
