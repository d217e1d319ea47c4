//! Resolves each name in an expression to the value that it stands for.

use std::ops::Range;

use sqlparser::ast::Ident;

use super::graph::{Op, Origin, SelectId, Source, TableId, ValueId};
use super::lower_query::Lowering;
use super::parse;
use crate::dialects::FunctionClass;
use crate::sql::{Column, lowered};

/// How many calls deep an alias's definition is searched for the column of the same name.
const REDEFINITION_DEPTH: usize = 8;

/// A part of a dotted name that is the alias of a source.
struct Qualifier {
    select: SelectId,
    /// The source's position in that SELECT.
    source: usize,
    /// The part's position in the name.
    part: usize,
}

/// The columns of FLATTEN and EXPLODE, which a query may name with no qualifier.
pub const FLATTEN_COLUMNS: [&str; 7] = ["value", "index", "key", "path", "seq", "col", "pos"];

impl Lowering<'_> {
    /// The position of the source that has an alias.
    pub fn source_named(&self, id: SelectId, name: &Ident) -> Option<usize> {
        let is_it = |alias: &String| alias.eq_ignore_ascii_case(&name.value);
        self.graph[id]
            .sources
            .iter()
            .position(|source| source.alias.as_ref().is_some_and(is_it))
    }

    /// The value of a name such as `amount`, `orders.amount` or `orders.address.city`.
    pub fn name(&mut self, parts: &[Ident]) -> ValueId {
        let first = &parts[0];
        let last = &parts[parts.len() - 1];
        let range = self.offsets.between(first, last);
        let last_name = lowered(&last.value);

        let is_function = match parts {
            [only] => only.quote_style.is_none() && FunctionClass::BARE.contains(&last_name.as_str()),
            // As in `order_ids.nextval`.
            _ => last_name == "nextval",
        };
        if is_function {
            return self.add(Op::Call(last_name.into(), Vec::new()), [], range);
        }

        let qualifier = self.find_qualifier(parts);
        let column_part = qualifier.as_ref().map_or(0, |qualifier| qualifier.part + 1);
        let column = parse::column(self.dialect, &parts[column_part]);
        let found = match qualifier {
            Some(qualifier) => self.mention(qualifier.select, qualifier.source, &column, range.clone()),
            None => self.unqualified(&column, &range),
        };

        match found {
            Some(value) if column_part == parts.len() - 1 => value,
            // The parts after the column are fields of a struct.
            Some(value) => {
                let path: Vec<String> = parts[column_part + 1..]
                    .iter()
                    .map(|part| part.value.to_lowercase())
                    .collect();
                self.operator(&format!("field .{}", path.join(".")), vec![value])
            }
            None => self.add(Op::Name(last_name.into()), [], range),
        }
    }

    /// The first part of a name, short of its last, that names a source of the innermost SELECT that has one.
    fn find_qualifier(&self, parts: &[Ident]) -> Option<Qualifier> {
        for scope in self.scopes.iter().rev() {
            for (part, name) in parts[..parts.len() - 1].iter().enumerate() {
                if let Some(source) = self.source_named(scope.select, name) {
                    return Some(Qualifier {
                        select: scope.select,
                        source,
                        part,
                    });
                }
            }
        }
        None
    }

    /// A name with no qualifier, from the innermost SELECT that can supply it.
    fn unqualified(&mut self, column: &Column, range: &Range<usize>) -> Option<ValueId> {
        (0..self.scopes.len())
            .rev()
            .find_map(|scope| self.unqualified_in(scope, column, range.clone()))
    }

    /// In one scope: a source's known column, or else an alias, or else a column of the one source that may have it.
    fn unqualified_in(&mut self, scope: usize, column: &Column, range: Range<usize>) -> Option<ValueId> {
        let id = self.scopes[scope].select;
        let sources = &self.graph[id].sources;

        // In `unnest(tags) as tag`, the source's alias also names its one column.
        let has_column = |source: &Source| self.find_field(&source.fields, column).is_some();
        let is_element = |source: &Source| {
            source.origin == Origin::Other && source.alias.as_ref().is_some_and(|alias| column.is(alias))
        };
        if let Some(source) = sources
            .iter()
            .position(has_column)
            .or_else(|| sources.iter().position(is_element))
        {
            return self.mention(id, source, column, range);
        }

        // `f(x) as x` does not hide the column x from the rest of the list.
        if let Some(aliased) = self.find_field(&self.graph[id].fields, column)
            && (self.scopes[scope].prefers_aliases || !self.reads_column(aliased, column, 0))
        {
            return Some(self.add(Op::Mention(None), [aliased], range));
        }

        let may_have_it = |index: &usize| sources[*index].is_open && sources[*index].origin != Origin::Other;
        let candidates: Vec<usize> = (0..sources.len()).filter(may_have_it).collect();
        let is_flatten_column = FLATTEN_COLUMNS.iter().any(|name| column.is(name));
        let flattened = sources.iter().rposition(|source| source.function.is_some());
        match candidates[..] {
            [] if is_flatten_column => self.mention(id, flattened?, column, range),
            [] => None,
            [only] if !is_partition_variable(column) => self.mention(id, only, column, range),
            _ => Some(self.add(Op::Name(column.lower_case()), [], range)),
        }
    }

    /// Whether a value is worked out, within its own SELECT, from a stored column of a given name.
    fn reads_column(&self, id: ValueId, column: &Column, depth: usize) -> bool {
        let value = &self.graph[id];
        match &value.op {
            Op::Mention(Some(_)) => {
                let definition = &self.graph[self.graph.definition(id)];
                matches!(&definition.op, Op::Stored(_, name, _) if name.is(&column.0))
            }
            Op::Name(name) => column.is(name),
            Op::Mention(None) | Op::Subquery(..) => false,
            _ => depth < REDEFINITION_DEPTH && value.args.iter().any(|arg| self.reads_column(*arg, column, depth + 1)),
        }
    }

    /// A mention of a column of one of a SELECT's sources. `None` if that source cannot have it.
    pub fn mention(&mut self, id: SelectId, source: usize, column: &Column, range: Range<usize>) -> Option<ValueId> {
        let value = self.source_column(id, source, column)?;
        Some(self.add_in(id, Op::Mention(Some(source)), [value], range))
    }

    /// A source's column, looked for through its stars if it is not among the known ones.
    fn source_column(&mut self, id: SelectId, source: usize, column: &Column) -> Option<ValueId> {
        let source = &self.graph[id].sources[source];
        if let Some(value) = self.find_field(&source.fields, column) {
            return Some(value);
        }

        match source.origin {
            Origin::Select(inner) => self.output(inner, column),
            Origin::Table(table) => Some(self.unlisted_column(id, table, column)),
            Origin::Other => {
                let args = Vec::from_iter(source.function);
                Some(self.operator(&format!("element {}", column.lower_case()), args))
            }
        }
    }

    /// A column that a table is taken to have because the query reads it.
    fn unlisted_column(&mut self, id: SelectId, table: TableId, column: &Column) -> ValueId {
        let key = (table, column.lower_case());
        if let Some(known) = self.graph.unlisted_columns.get(&key) {
            return *known;
        }

        let range = self.graph[table].range.clone();
        let value = self.add_in(id, Op::Stored(table, column.clone(), None), [], range);
        self.graph.unlisted_columns.insert(key, value);
        value
    }

    /// One of a SELECT's output columns.
    pub fn output(&mut self, id: SelectId, column: &Column) -> Option<ValueId> {
        if let Some(value) = self.find_field(&self.graph[id].fields, column) {
            return Some(value);
        }
        let key = (id, column.lower_case());
        if let Some(known) = self.graph.starred_outputs.get(&key) {
            return *known;
        }

        let found = self.starred_output(id, column);
        self.graph.starred_outputs.insert(key, found);
        found
    }

    /// An output column that only a star can supply: that of the one source with unknown columns, or those of all the
    /// branches of a set operation.
    fn starred_output(&mut self, id: SelectId, column: &Column) -> Option<ValueId> {
        let select = &self.graph[id];
        let range = select.range.clone();
        let mut candidates = select.open_sources.clone();
        candidates.retain(|index| select.sources[*index].origin != Origin::Other);
        if let [only] = candidates[..] {
            return self.mention(id, only, column, range);
        }
        if select.branches.is_empty() {
            return None;
        }

        let mut sides = Vec::new();
        for branch in select.branches.clone() {
            sides.push(self.output(branch, column)?);
        }
        Some(self.add_in(id, Op::Union, sides, range))
    }
}

/// Whether a name is a script variable or a pseudo-column, such as `_dbt_max_partition` or `_partitiontime`.
fn is_partition_variable(name: &Column) -> bool {
    name.0.starts_with(['_', '@', '$']) && name.0.contains("partition")
}
