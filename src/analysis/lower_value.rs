//! Lowers expressions.

use std::convert::Infallible;
use std::ops::{ControlFlow, Range};

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, TableFactor, Visit, Visitor};

use super::graph::{Op, SelectId, Value, ValueId};
use super::lower_query::Lowering;
use crate::dialects::{FunctionClass, UnitArgument};

pub const AGGREGATES: FunctionClass = FunctionClass::AGGREGATES;

/// A function whose name holds one of these takes a unit of time, as `date_trunc` and `timestamp_diff` do.
const UNIT_FUNCTION_STEMS: [&str; 6] = ["trunc", "dateadd", "diff", "timestampadd", "timeadd", "part"];

const DATE_PARTS: [&str; 9] = [
    "year", "quarter", "month", "week", "isoweek", "day", "hour", "minute", "second",
];

impl Lowering<'_> {
    pub fn add_in(&mut self, select: SelectId, op: Op, args: impl AsRef<[ValueId]>, range: Range<usize>) -> ValueId {
        self.graph.values.push(Value {
            op,
            args: args.as_ref().into(),
            range,
            select,
        });
        ValueId(self.graph.values.len() - 1)
    }

    /// Adds a value to the SELECT that is being lowered.
    pub fn add(&mut self, op: Op, args: impl AsRef<[ValueId]>, range: Range<usize>) -> ValueId {
        let select = self.scopes.last().map_or(SelectId(0), |scope| scope.select);
        self.add_in(select, op, args, range)
    }

    /// Adds a value whose place in the SQL reaches from its first argument to its last.
    fn over(&mut self, op: Op, args: Vec<ValueId>) -> ValueId {
        let ranges = args
            .iter()
            .map(|arg| self.graph[*arg].range.clone())
            .filter(|range| !range.is_empty());
        let whole = ranges.reduce(|left, right| left.start.min(right.start)..left.end.max(right.end));
        self.add(op, args, whole.unwrap_or(0..0))
    }

    pub fn operator(&mut self, name: &str, args: Vec<ValueId>) -> ValueId {
        self.over(Op::Operator(name.to_owned()), args)
    }

    pub fn values<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<ValueId> {
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    /// Lowers some operands, and adds the operator over them.
    fn syntax<'e>(&mut self, name: &str, exprs: impl IntoIterator<Item = &'e Expr>) -> ValueId {
        let args = self.values(exprs);
        self.operator(name, args)
    }

    /// Whether a value of the current SELECT sums up a group of its rows.
    pub fn aggregates(&self, id: ValueId) -> bool {
        let is_aggregate_call =
            |id: &ValueId| matches!(&self.graph[*id].op, Op::Call(name, _) if AGGREGATES.contains(&name.as_str()));
        let value = &self.graph[id];
        match &value.op {
            Op::Mention(Some(_)) | Op::Subquery(..) => false,
            // An alias is followed one step, which bounds the search where aliases build on each other.
            Op::Mention(None) => value.args.iter().any(is_aggregate_call),
            _ => is_aggregate_call(&id) || value.args.iter().any(|arg| self.aggregates(*arg)),
        }
    }

    pub fn value(&mut self, expr: &Expr) -> ValueId {
        match expr {
            Expr::Nested(inner) => self.value(inner),
            Expr::Identifier(name) => self.name(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(parts) => self.name(parts),
            Expr::Value(literal) => self.literal(literal),
            Expr::TypedString(typed) => {
                let literal = self.literal(&typed.value);
                self.over(Op::Cast(typed.data_type.to_string().to_lowercase()), vec![literal])
            }
            Expr::Cast { expr, data_type, .. } => {
                let inner = self.value(expr);
                self.over(Op::Cast(data_type.to_string().to_lowercase()), vec![inner])
            }
            Expr::Interval(interval) => {
                let mut args = vec![self.value(&interval.value)];
                if let Some(unit) = &interval.leading_field {
                    args.push(self.add(Op::Literal(unit.to_string().to_lowercase()), [], 0..0));
                }
                self.over(Op::Interval, args)
            }
            Expr::BinaryOp { left, op, right } => self.syntax(&op.to_string().to_lowercase(), [&**left, right]),
            Expr::UnaryOp { op, expr } => self.syntax(&op.to_string().to_lowercase(), [&**expr]),
            Expr::IsNull(inner) => self.syntax("is null", [&**inner]),
            Expr::IsNotNull(inner) => self.syntax("is not null", [&**inner]),
            Expr::IsNotDistinctFrom(left, right) => self.syntax("<=>", [&**left, right]),
            Expr::AtTimeZone { timestamp, time_zone } => self.syntax("at time zone", [&**timestamp, time_zone]),
            Expr::Between {
                expr,
                negated,
                low,
                high,
            } => {
                let name = if *negated { "not between" } else { "between" };
                self.syntax(name, [&**expr, low, high])
            }
            Expr::Tuple(items) => self.syntax("tuple", items),
            Expr::In {
                expr,
                target: ast::InTarget::List(items),
                negated,
                ..
            } => {
                let name = if *negated { "not in" } else { "in" };
                self.syntax(name, std::iter::once(&**expr).chain(items))
            }
            Expr::In {
                expr,
                target: ast::InTarget::Subquery(query),
                negated,
                ..
            } => {
                let tested = self.value(expr);
                self.subquery(if *negated { "not in" } else { "in" }, query, vec![tested])
            }
            Expr::Exists { subquery, negated } => {
                self.subquery(if *negated { "not exists" } else { "exists" }, subquery, Vec::new())
            }
            Expr::Subquery(query) => self.subquery("scalar", query, Vec::new()),
            Expr::Case {
                operand,
                conditions,
                else_result,
                ..
            } => {
                let mut operands = Vec::from_iter(operand.as_deref());
                for arm in conditions {
                    operands.extend([&arm.condition, &arm.result]);
                }
                operands.extend(else_result.as_deref());
                self.syntax("case", operands)
            }
            Expr::Function(function) => self.function(function),
            // The path is part of the operator's name, so that two parts of one column are different values.
            Expr::CompoundFieldAccess { root, access_chain } => {
                let path: String = access_chain.iter().map(ToString::to_string).collect();
                self.syntax(&format!("field {}", path.to_lowercase()), [&**root])
            }
            Expr::JsonAccess { value, path } => self.syntax(&format!("field {path}"), [&**value]),
            Expr::Extract { expr, field, .. } => {
                self.syntax(&format!("extract {}", field.to_string().to_lowercase()), [&**expr])
            }
            // A visitor would find these operands too, but it walks all below them again at each level of nesting.
            Expr::Array(array) => self.syntax("other array", &array.elem),
            Expr::Lambda(lambda) => self.syntax("other lambda", [&*lambda.body]),
            other => {
                let args = self.inside(other, 1);
                self.operator(&format!("other {:?}", std::mem::discriminant(other)), args)
            }
        }
    }

    /// Lowers the expressions that lie `depth` expressions deep in some syntax that has no rule of its own.
    fn inside(&mut self, node: &impl Visit, depth: usize) -> Vec<ValueId> {
        let mut children = Children {
            lowering: self,
            wanted_depth: depth,
            depth: 0,
            found: Vec::new(),
        };
        let ControlFlow::Continue(()) = node.visit(&mut children);
        children.found
    }

    fn literal(&mut self, literal: &ast::ValueWithSpan) -> ValueId {
        let text = match literal.value.clone().into_string() {
            Some(contents) => contents,
            None => literal.value.to_string().to_lowercase(),
        };
        let range = self.offsets.range(literal.span);
        match self.printed_answer(&text, range.clone()) {
            Some(subquery) => subquery,
            None => self.add(Op::Literal(text), [], range),
        }
    }

    fn subquery(&mut self, kind: &'static str, query: &ast::Query, mut args: Vec<ValueId>) -> ValueId {
        let inner = self.query(query);
        args.extend(self.graph[inner].fields.first().map(|field| field.value));
        self.add(Op::Subquery(kind, inner), args, self.graph[inner].range.clone())
    }

    pub fn table_function(&mut self, factor: &TableFactor) -> ValueId {
        let args = self.inside(factor, 0);
        match factor {
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => {
                let (name, range) = self.function_name(name);
                self.add(Op::Call(name, Vec::new()), args, range)
            }
            _ => self.operator("table", args),
        }
    }

    /// The last part of a function's name in lower case, and its place.
    fn function_name(&self, name: &ast::ObjectName) -> (String, Range<usize>) {
        match name.0.last().and_then(|part| part.as_ident()) {
            Some(last) => (last.value.to_lowercase(), self.offsets.range(last.span)),
            None => (String::new(), 0..0),
        }
    }

    fn function(&mut self, function: &ast::Function) -> ValueId {
        let (name, range) = self.function_name(&function.name);
        let mut order = self.values(function.within_group.iter().map(|key| &key.expr));

        let mut args = Vec::new();
        match &function.args {
            ast::FunctionArguments::None => {}
            ast::FunctionArguments::Subquery(query) => args.push(self.subquery("scalar", query, Vec::new())),
            ast::FunctionArguments::List(list) => {
                args = self.arguments(&name, &list.args);
                if list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct)
                    && let Some(first) = args.first_mut()
                {
                    *first = self.operator("distinct", vec![*first]);
                }
                for clause in &list.clauses {
                    if let ast::FunctionArgumentClause::OrderBy(keys) = clause {
                        order.extend(self.values(keys.iter().map(|key| &key.expr)));
                    }
                }
            }
        }
        if let Some(filter) = &function.filter {
            args.push(self.value(filter));
        }

        let op = match &function.over {
            Some(over) => Op::Window(name, Box::new(self.window(over))),
            None => Op::Call(name, order),
        };
        self.add(op, args, range)
    }

    /// A bare word such as `day` is a unit, and not a column, in the place where a date function takes one.
    fn arguments(&mut self, function: &str, arguments: &[FunctionArg]) -> Vec<ValueId> {
        let takes_unit = arguments.len() > 1 && UNIT_FUNCTION_STEMS.iter().any(|stem| function.contains(stem));
        let unit_index = match self.dialect.function_names().unit_argument {
            UnitArgument::First => 0,
            UnitArgument::Last => arguments.len().saturating_sub(1),
        };

        let mut values = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let (FunctionArg::Named { arg, .. } | FunctionArg::ExprNamed { arg, .. } | FunctionArg::Unnamed(arg)) =
                argument;
            // The star of `count(*)` is no value.
            let FunctionArgExpr::Expr(expr) = arg else { continue };

            if takes_unit
                && index == unit_index
                && let Expr::Identifier(word) = expr
                && DATE_PARTS.contains(&word.value.to_lowercase().trim_end_matches('s'))
            {
                let unit = Op::Literal(word.value.to_lowercase());
                values.push(self.add(unit, [], self.offsets.range(word.span)));
            } else {
                values.push(self.value(expr));
            }
        }
        values
    }
}

/// Lowers the expressions at one depth of a syntax tree.
struct Children<'l, 'a> {
    lowering: &'l mut Lowering<'a>,
    wanted_depth: usize,
    depth: usize,
    found: Vec<ValueId>,
}

impl Visitor for Children<'_, '_> {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        if self.depth == self.wanted_depth {
            self.found.push(self.lowering.value(expr));
        }
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _expr: &Expr) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
