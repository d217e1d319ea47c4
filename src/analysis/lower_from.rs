//! Lowers a FROM clause: its tables, subqueries and table functions, and the joins between them.

use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor};

use super::graph::{Field, Join, Op, Origin, Select, SelectId, Source, Table, TableId, ValueId};
use super::lower_query::Lowering;
use super::parse;
use crate::sql::Column;

impl Lowering<'_> {
    /// Gives a SELECT its sources. The result is the columns that its joins name in USING, which a star shows once.
    pub fn sources(&mut self, id: SelectId, select: &ast::Select) -> Vec<Column> {
        let mut using_columns = Vec::new();
        for table in &select.from {
            self.joined(id, table, Join::Inner, &mut using_columns);
        }

        for view in &select.lateral_views {
            let function = Some(self.value(&view.lateral_view));
            let name = view.lateral_view_name.0.last().and_then(|part| part.as_ident());
            let source = Source {
                alias: name.map(|name| name.value.clone()),
                fields: self.elements(id, &view.lateral_col_alias, function),
                ..function_source(function)
            };
            self.select_mut(id).sources.push(source);
        }
        using_columns
    }

    /// Adds a table and all that is joined to it. `first_join` is how the table itself is joined.
    fn joined(&mut self, id: SelectId, table: &ast::TableWithJoins, first_join: Join, using_columns: &mut Vec<Column>) {
        self.factor(id, &table.relation, first_join, using_columns);

        for join in &table.joins {
            let (kind, constraint) = join_kind(&join.join_operator);
            self.factor(id, &join.relation, kind, using_columns);

            let last = self.graph[id].sources.len() - 1;
            let on = match constraint {
                JoinConstraint::On(condition) => Some(self.value(condition)),
                JoinConstraint::Using(names) | JoinConstraint::UsingAlias(names, _) => {
                    let mut equalities = Vec::new();
                    for name in names.iter().filter_map(|name| name.0.last()?.as_ident()) {
                        using_columns.push(parse::column(self.dialect, name));
                        equalities.push(self.using_equality(id, last, name));
                    }
                    Some(self.operator("and", equalities))
                }
                JoinConstraint::Natural => {
                    self.select_mut(id).sources[last].is_open = true;
                    None
                }
                JoinConstraint::None => None,
            };
            self.select_mut(id).sources[last].on = on;
        }
    }

    /// The equality that one name in USING stands for. `right` is the position of the source that is being joined.
    fn using_equality(&mut self, id: SelectId, right: usize, name: &ast::Ident) -> ValueId {
        let column = parse::column(self.dialect, name);
        let range = self.offsets.range(name.span);
        let has_column = |source: &Source| self.find_field(&source.fields, &column).is_some();
        let left = self.graph[id].sources[..right].iter().position(has_column).unwrap_or(0);

        let mut sides = Vec::new();
        for source in [left, right] {
            sides.extend(self.mention(id, source, &column, range.clone()));
        }
        self.operator("=", sides)
    }

    /// Adds one item of a FROM clause.
    fn factor(&mut self, id: SelectId, factor: &TableFactor, join: Join, using_columns: &mut Vec<Column>) {
        let (mut source, alias) = match factor {
            TableFactor::NestedJoin {
                table_with_joins,
                alias: None,
            } => {
                return self.joined(id, table_with_joins, join, using_columns);
            }
            TableFactor::Table {
                name,
                alias,
                args: None,
                version,
                ..
            } => (self.named_source(id, name, version.is_some()), alias),
            TableFactor::Derived { subquery, alias, .. } => {
                let inner = self.query(subquery);
                (self.select_source(inner), alias)
            }
            TableFactor::Table { alias, .. }
            | TableFactor::Function { alias, .. }
            | TableFactor::TableFunction { alias, .. }
            | TableFactor::UNNEST { alias, .. } => (function_source(Some(self.table_function(factor))), alias),
            TableFactor::Pivot { table, alias, .. }
            | TableFactor::Unpivot { table, alias, .. }
            | TableFactor::MatchRecognize { table, alias, .. } => {
                let inner = self.new_select(Select::opaque());
                self.factor(inner, table, Join::Inner, &mut Vec::new());
                self.finish(inner);
                (self.select_source(inner), alias)
            }
            _ => (function_source(None), &None),
        };

        if let Some(alias) = alias {
            self.apply_alias(id, &mut source, alias);
        }
        self.mark_position_column(id, &mut source, factor);
        self.select_mut(id).sources.push(Source { join, ..source });
    }

    /// The column of WITH ORDINALITY or WITH OFFSET is a row's position, whatever it is called.
    fn mark_position_column(&mut self, id: SelectId, source: &mut Source, factor: &TableFactor) {
        match factor {
            TableFactor::UNNEST {
                with_offset_alias: Some(name),
                ..
            } => {
                source.fields.extend(self.elements(id, [name], source.function));
            }
            // The alias names the position too, as the last of its columns.
            TableFactor::UNNEST {
                with_ordinality: true, ..
            }
            | TableFactor::Function {
                with_ordinality: true, ..
            }
            | TableFactor::Table {
                with_ordinality: true, ..
            } if source.fields.len() > 1 => {}
            _ => return,
        }

        if let Some(position) = source.fields.last() {
            self.graph.values[position.value.0].op = Op::Operator("element index".to_owned());
        }
    }

    /// Gives a source the name, and any names for its columns, of `AS name (a, b)`.
    fn apply_alias(&mut self, id: SelectId, source: &mut Source, alias: &ast::TableAlias) {
        source.alias = Some(alias.name.value.clone());
        if alias.columns.is_empty() {
            return;
        }

        let names = alias.columns.iter().map(|column| &column.name);
        if source.is_open {
            // The list may name only the first of the columns, so the source stays open.
            source.fields = self.elements(id, names, source.function);
            return;
        }
        for (field, name) in source.fields.iter_mut().zip(names) {
            field.name = Some(parse::column(self.dialect, name));
        }
    }

    /// Fields of which nothing is known but their names, and the table function that gives them, if one does.
    fn elements<'n>(
        &mut self,
        id: SelectId,
        names: impl IntoIterator<Item = &'n ast::Ident>,
        function: Option<ValueId>,
    ) -> Vec<Field> {
        let mut fields = Vec::new();
        for name in names {
            let op = Op::Operator("element".to_owned());
            let value = self.add_in(id, op, Vec::from_iter(function), self.offsets.range(name.span));
            fields.push(Field {
                name: Some(parse::column(self.dialect, name)),
                value,
            });
        }
        fields
    }

    fn select_source(&self, inner: SelectId) -> Source {
        Source {
            is_open: self.graph.is_open(inner),
            ..Source::new(Origin::Select(inner), self.graph[inner].fields.clone())
        }
    }

    /// The source that a name stands for: a CTE, or else a table.
    fn named_source(&mut self, id: SelectId, name: &ast::ObjectName, is_pinned: bool) -> Source {
        let idents: Vec<&ast::Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
        let parts: Vec<&str> = idents.iter().map(|ident| ident.value.as_str()).collect();
        if let [only] = parts[..]
            && let Some(source) = self.cte_source(id, only)
        {
            return source;
        }

        let range = match (idents.first(), idents.last()) {
            (Some(first), Some(last)) => self.offsets.between(first, last),
            _ => 0..0,
        };
        let input = self.upstream.find(&parts);
        let table = TableId(self.graph.tables.len());
        self.graph.tables.push(Table {
            input,
            range: range.clone(),
            is_pinned,
        });

        let columns = input.and_then(|input| self.upstream.columns(input));
        let mut source = Source {
            alias: parts.last().map(|&part| part.to_owned()),
            is_open: columns.is_none(),
            ..Source::new(Origin::Table(table), Vec::new())
        };
        let columns = columns.unwrap_or_default();
        source.fields.reserve(columns.len());
        for (name, value_type) in columns {
            let op = Op::Stored(table, name.clone(), value_type);
            let value = self.add_in(id, op, [], range.clone());
            source.fields.push(Field {
                name: Some(name),
                value,
            });
        }
        source
    }

    /// The innermost CTE of a name, as a source.
    fn cte_source(&mut self, id: SelectId, name: &str) -> Option<Source> {
        let cte = self
            .ctes
            .iter()
            .rfind(|(alias, _)| name.eq_ignore_ascii_case(&alias.name.value));
        let (alias, inner) = cte?.clone();

        let mut source = self.select_source(inner);
        self.apply_alias(id, &mut source, &alias);
        Some(source)
    }
}

/// A source whose columns are unknown, such as the result of a table function.
fn function_source(function: Option<ValueId>) -> Source {
    Source {
        is_open: true,
        function,
        ..Source::new(Origin::Other, Vec::new())
    }
}

fn join_kind(operator: &JoinOperator) -> (Join, &JoinConstraint) {
    use JoinOperator as J;
    match operator {
        J::Join(on) | J::Inner(on) | J::CrossJoin(on) | J::StraightJoin(on) => (Join::Inner, on),
        J::Left(on) | J::LeftOuter(on) | J::AsOf { constraint: on, .. } => (Join::Left, on),
        J::Right(on) | J::RightOuter(on) | J::FullOuter(on) | J::RightSemi(on) | J::RightAnti(on) => (Join::Full, on),
        J::Semi(on) | J::LeftSemi(on) | J::Anti(on) | J::LeftAnti(on) => (Join::Filtering, on),
        _ => (Join::Inner, &JoinConstraint::None),
    }
}
