//! A query as a graph of SELECTs, tables and values.

use std::ops::{Index, Range};

use foldhash::{HashMap, HashSet, HashSetExt};
use smallvec::SmallVec;

use crate::sql::{Column, ValueType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub(super) usize);
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SelectId(pub(super) usize);
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableId(pub(super) usize);

/// How a value is made from its arguments.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// A column of a table that the query reads.
    Stored(TableId, Column, Option<ValueType>),
    /// A name in the SQL that stands for its one argument. The number is the position, in the FROM clause, of the
    /// source that supplies it. With no number, the name is an alias from the same SELECT's list.
    Mention(Option<usize>),
    /// A name that could not be traced, or that is no column.
    Name(String),
    /// A number, a string without its quotes, or a keyword such as NULL.
    Literal(String),
    Interval,
    /// A cast to a type, by the type's lower-case name.
    Cast(String),
    /// A function, by its lower-case name, with the ordering inside an aggregate.
    Call(String, Vec<ValueId>),
    /// A window function, by its lower-case name.
    Window(String, Box<WindowSpec>),
    /// An operator or a piece of syntax, in lower case: `+`, `and`, `between`, `is null`, `case`.
    Operator(String),
    /// `scalar`, `in`, `not in`, `exists` or `not exists`. The last argument is the subquery's first column.
    Subquery(&'static str, SelectId),
    /// The same column of each branch of a set operation.
    Union,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WindowSpec {
    pub partition: Vec<ValueId>,
    pub order: Vec<ValueId>,
    /// Its frame counts rows, and is not the whole partition.
    pub counts_rows: bool,
    /// Its first sort key runs from high to low.
    pub descends: bool,
    /// How far its frame goes back, and how far ahead, where it has one.
    pub frame: Option<[Extent; 2]>,
}

/// How far a window's frame reaches from the current row, in one direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    None,
    /// A number of rows, or an interval.
    By(ValueId),
    Unbounded,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub op: Op,
    pub args: SmallVec<[ValueId; 2]>,
    /// Where it is in the SQL. For a call, its name.
    pub range: Range<usize>,
    /// The SELECT in which it is worked out.
    pub select: SelectId,
}

/// One mention of a table.
#[derive(Clone, Debug)]
pub struct Table {
    /// The number that [`super::Upstream::find`] gave it, if it is one of the model's inputs.
    pub input: Option<usize>,
    pub range: Range<usize>,
    /// It is read as of a fixed time or version.
    pub is_pinned: bool,
}

/// One column of a source or of a SELECT's result. An expression with no alias has no name.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: Option<Column>,
    pub value: ValueId,
}

/// Where a source's rows come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Table(TableId),
    Select(SelectId),
    /// A table function, UNNEST or PIVOT.
    Other,
}

/// How a source is joined to those before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Join {
    Inner,
    /// Its columns may be NULL for want of a match.
    Left,
    /// A right or a full join: the columns of the sources before it may be NULL as well.
    Full,
    /// A semi or an anti join, which filters and adds no columns.
    Filtering,
}

/// One item of a FROM clause.
#[derive(Clone, Debug)]
pub struct Source {
    pub alias: Option<String>,
    pub origin: Origin,
    pub join: Join,
    pub on: Option<ValueId>,
    pub fields: Vec<Field>,
    /// It may have more columns than `fields` lists.
    pub is_open: bool,
    /// For a table function: its name and what it is given.
    pub function: Option<ValueId>,
}

/// A SELECT, or a set operation over `branches`.
#[derive(Clone, Debug, Default)]
pub struct Select {
    pub range: Range<usize>,
    pub sources: Vec<Source>,
    pub fields: Vec<Field>,
    /// The sources under a star whose columns are not all known.
    pub open_sources: Vec<usize>,
    /// Some of its columns are unknown for another reason, such as a PIVOT.
    pub is_opaque: bool,
    /// Each star, and the source that it expands.
    pub stars: Vec<(Range<usize>, usize)>,
    pub filter: Option<ValueId>,
    pub having: Option<ValueId>,
    pub qualify: Option<ValueId>,
    /// The keys of its groups, if it aggregates. There are none for an aggregate over all rows.
    pub group: Option<Vec<ValueId>>,
    pub is_distinct: bool,
    pub distinct_on: Vec<ValueId>,
    pub order: Vec<ValueId>,
    pub limit: Option<ValueId>,
    pub branches: Vec<SelectId>,
    pub set_operator: Option<SetOperator>,
    /// Its place in an order in which each SELECT comes after all those that it reads.
    pub finished: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SetOperator {
    Union,
    /// EXCEPT or INTERSECT, which return only rows of their first branch.
    Filtering,
}

#[derive(Clone, Default)]
pub struct Analysis {
    pub(super) values: Vec<Value>,
    pub(super) selects: Vec<Select>,
    pub(super) tables: Vec<Table>,
    pub(super) root: Option<SelectId>,
    /// Output columns that were asked for by name, and found under a star.
    pub(super) starred: Vec<Field>,
    /// The columns that the query reads from tables whose columns are unknown, by lower-case name. Every mention of
    /// one must lead to the same value.
    pub(super) unlisted_columns: HashMap<(TableId, String), ValueId>,
    /// The same for the columns that were sought under the stars of a SELECT.
    pub(super) starred_outputs: HashMap<(SelectId, String), Option<ValueId>>,
}

impl ValueId {
    pub fn index(self) -> usize {
        self.0
    }
}

impl Source {
    /// A source with no alias, joined by an inner join on no condition, whose columns are all in `fields`.
    pub(super) fn new(origin: Origin, fields: Vec<Field>) -> Self {
        Self {
            alias: None,
            origin,
            join: Join::Inner,
            on: None,
            fields,
            is_open: false,
            function: None,
        }
    }
}

impl Field {
    /// Whether it has a name, in any case.
    pub(super) fn is_called(&self, name: &str) -> bool {
        self.name.as_ref().is_some_and(|own| own.is(name))
    }
}

impl Select {
    /// A SELECT of which nothing is known.
    pub(super) fn opaque() -> Self {
        Self {
            is_opaque: true,
            ..Self::default()
        }
    }

    /// Its WHERE, HAVING, QUALIFY and join conditions.
    pub fn conditions(&self) -> impl Iterator<Item = ValueId> {
        [self.filter, self.having, self.qualify]
            .into_iter()
            .chain(self.sources.iter().map(|source| source.on))
            .flatten()
    }
}

impl Index<ValueId> for Analysis {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.0]
    }
}

impl Index<SelectId> for Analysis {
    type Output = Select;

    fn index(&self, id: SelectId) -> &Select {
        &self.selects[id.0]
    }
}

impl Index<TableId> for Analysis {
    type Output = Table;

    fn index(&self, id: TableId) -> &Table {
        &self.tables[id.0]
    }
}

impl Analysis {
    pub fn root(&self) -> SelectId {
        self.root.unwrap_or(SelectId(0))
    }

    /// All values, each after its arguments.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = ValueId> + ExactSizeIterator + use<> {
        (0..self.values.len()).map(ValueId)
    }

    pub fn tables(&self) -> impl Iterator<Item = TableId> + use<> {
        (0..self.tables.len()).map(TableId)
    }

    /// The result's columns, as far as they are known.
    pub fn outputs(&self) -> impl Iterator<Item = &Field> {
        self[self.root()].fields.iter().chain(&self.starred)
    }

    pub fn output(&self, column: &Column) -> Option<ValueId> {
        let field = self.outputs().find(|field| field.is_called(&column.0))?;
        Some(field.value)
    }

    /// Everything that a value is worked out from, sort keys included.
    pub fn inputs(&self, id: ValueId) -> impl Iterator<Item = ValueId> {
        let [partition, order]: [&[ValueId]; 2] = match &self[id].op {
            Op::Call(_, order) => [&[], order],
            Op::Window(_, spec) => [&spec.partition, &spec.order],
            _ => [&[], &[]],
        };
        self[id].args.iter().chain(partition).chain(order).copied()
    }

    /// The name of the function or operator that makes a value, or nothing.
    pub fn name(&self, id: ValueId) -> &str {
        match &self[id].op {
            Op::Call(name, _) | Op::Window(name, _) | Op::Operator(name) => name,
            Op::Subquery(kind, _) => kind,
            _ => "",
        }
    }

    /// The text of a value that is a literal, or a name for one.
    pub fn literal(&self, id: ValueId) -> Option<&str> {
        match &self[self.definition(id)].op {
            Op::Literal(text) => Some(text),
            _ => None,
        }
    }

    /// The parts of a condition that AND joins, from left to right.
    pub fn conjuncts(&self, id: ValueId) -> Vec<ValueId> {
        self.operands(id, "and")
    }

    /// The parts of a condition that OR joins, from left to right.
    pub fn disjuncts(&self, id: ValueId) -> Vec<ValueId> {
        self.operands(id, "or")
    }

    fn operands(&self, id: ValueId, connective: &str) -> Vec<ValueId> {
        let mut found = Vec::new();
        let mut pending = vec![id];
        while let Some(next) = pending.pop() {
            if self.name(next) == connective {
                pending.extend(self[next].args.iter().rev());
            } else {
                found.push(next);
            }
        }
        found
    }

    /// Whether a SELECT may have more columns than its fields.
    pub fn is_open(&self, id: SelectId) -> bool {
        self[id].is_opaque || !self[id].open_sources.is_empty()
    }

    /// The result's columns and their types, if every one of them has a known and distinct name.
    pub fn columns(&self) -> Option<Vec<(Column, Option<ValueType>)>> {
        let fields = &self[self.root()].fields;
        if fields.is_empty() || self.is_open(self.root()) {
            return None;
        }

        let mut columns = Vec::with_capacity(fields.len());
        let mut seen = HashSet::with_capacity(fields.len());
        for field in fields {
            let name = field.name.as_ref()?;
            if !seen.insert(name) {
                return None;
            }
            columns.push((name.clone(), self.value_type(field.value)));
        }
        Some(columns)
    }

    /// The value that a chain of mentions leads to.
    pub fn definition(&self, mut id: ValueId) -> ValueId {
        while let (Op::Mention(_), [inner]) = (&self[id].op, self[id].args.as_slice()) {
            id = *inner;
        }
        id
    }

    /// A type that the SQL or an upstream declaration states.
    pub fn value_type(&self, id: ValueId) -> Option<ValueType> {
        match &self[self.definition(id)].op {
            Op::Stored(_, _, value_type) => *value_type,
            Op::Cast(name) => ValueType::parse(name),
            Op::Call(name, _) if ["date", "to_date", "current_date", "parse_date"].contains(&name.as_str()) => {
                Some(ValueType::Date)
            }
            _ => None,
        }
    }
}
