//! Rewrites expressions.

use minijinja::machinery::Span as ParserSpan;
use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, Spanned, UnaryOpKind};

use super::search::{self, Wanted};
use super::{Rewriter, tree};
use crate::diagnostic::{Diagnostic, Result, Rule};
use crate::jinja::python::{Comparison, Operator};
use crate::jinja::site::Action;
use crate::limits;

/// Filters that do not look inside their input, so that it need not be weighed.
const SHALLOW_FILTERS: [&str; 4] = ["length", "count", "default", "d"];

/// Filters that compare the items of their input.
const SORTING_FILTERS: [&str; 4] = ["sort", "min", "max", "unique"];

impl Rewriter<'_> {
    pub(super) fn expression(&mut self, expr: &Expr<'static>) -> Result<Expr<'static>> {
        self.searched(expr, Vec::new())
    }

    /// Rewrites an expression, of whose items the filters around it keep only the `wanted` ones.
    fn searched<'e>(&mut self, expr: &'e Expr<'static>, wanted: Vec<Wanted<'e>>) -> Result<Expr<'static>> {
        if self.depth == limits::EXPRESSION_DEPTH {
            let message = format!("an expression is more than {} levels deep", limits::EXPRESSION_DEPTH);
            return Err(Diagnostic::error(Rule::LIMIT_EXCEEDED, message).at(&self.origin.span_of(expr.span())));
        }

        self.depth += 1;
        let rewritten = match expr {
            Expr::Var(node) => {
                self.reads.insert(node.id);
                Ok(tree::variable(node.id, node.span()))
            }
            Expr::Const(node) => Ok(tree::constant(node.value.clone(), node.span())),
            Expr::Call(node) => match search::dict_of(node) {
                Some(dict) if !wanted.is_empty() => self.search(node, dict, &wanted),
                _ => self.call(node, None),
            },
            Expr::List(node) => self.collection(Action::List, &node.items, node.span()),
            Expr::Tuple(node) => self.collection(Action::Tuple, &node.items, node.span()),
            Expr::Map(node) => {
                let entries = node.keys.iter().zip(&node.values);
                self.collection(Action::Dict, entries.flat_map(|(key, value)| [key, value]), node.span())
            }
            Expr::BinOp(node) => self.binary(node),
            Expr::UnaryOp(node) => self.unary(node),
            Expr::Compare(node) => self.chained_comparison(node),
            Expr::Slice(node) => self.slice(node),
            Expr::IfExpr(node) => self.conditional(node),
            Expr::Filter(node) => self.filter(node, wanted),
            Expr::Test(node) => self.test(node),
            Expr::GetAttr(node) => self.attribute(node),
            Expr::GetItem(node) => self.subscript(node),
        };
        self.depth -= 1;
        rewritten
    }

    pub(super) fn optional(&mut self, expr: &Option<Expr<'static>>) -> Result<Option<Expr<'static>>> {
        match expr {
            Some(expr) => Ok(Some(self.expression(expr)?)),
            None => Ok(None),
        }
    }

    /// Wraps a rewritten expression, so that its value is weighed before it is used.
    pub(super) fn weighed(&self, expr: Expr<'static>) -> Expr<'static> {
        if matches!(expr, Expr::Const(_)) {
            return expr;
        }
        let span = expr.span();
        self.site(Action::Weigh, [expr], span)
    }

    fn weighed_expression(&mut self, expr: &Expr<'static>) -> Result<Expr<'static>> {
        let rewritten = self.expression(expr)?;
        Ok(self.weighed(rewritten))
    }

    /// Rewrites a call. A call block passes its body as the `caller` argument.
    pub(super) fn call(
        &mut self,
        call: &Spanned<ast::Call<'static>>,
        caller: Option<CallArg<'static>>,
    ) -> Result<Expr<'static>> {
        let mut args = self.arguments(&call.args)?;

        // minijinja knows the recursion of a loop only as a plain call of `loop`.
        if matches!(&call.expr, Expr::Var(variable) if variable.id == "loop") {
            let expr = self.expression(&call.expr)?;
            return Ok(Expr::Call(Spanned::new(ast::Call { expr, args }, call.span())));
        }

        let (action, subject) = match &call.expr {
            Expr::GetAttr(attribute) => (Action::Method(attribute.name), &attribute.expr),
            callee => (Action::Call, callee),
        };
        args.insert(0, CallArg::Pos(self.expression(subject)?));
        args.extend(caller);

        Ok(Expr::Call(self.site_call(action, args, whole_span(call))))
    }

    /// Rewrites `dict.values()`.
    fn search(
        &mut self,
        call: &Spanned<ast::Call<'static>>,
        dict: &Expr<'static>,
        wanted: &[Wanted],
    ) -> Result<Expr<'static>> {
        let mut values = vec![self.expression(dict)?];
        for one in wanted {
            values.push(self.expression(one.value)?);
        }
        let attributes = wanted.iter().map(|one| one.attribute.to_owned()).collect();
        Ok(self.site(Action::Search(attributes), values, whole_span(call)))
    }

    pub(super) fn arguments(&mut self, arguments: &[CallArg<'static>]) -> Result<Vec<CallArg<'static>>> {
        tree::map_arguments(arguments, |value| self.expression(value))
    }

    fn weighed_arguments(&mut self, arguments: &[CallArg<'static>]) -> Result<Vec<CallArg<'static>>> {
        tree::map_arguments(arguments, |value| self.weighed_expression(value))
    }

    /// Rewrites a list, dict or tuple. The site gets its items as one tuple, as a call takes only so many arguments.
    fn collection<'e>(
        &mut self,
        action: Action,
        written: impl IntoIterator<Item = &'e Expr<'static>>,
        span: ParserSpan,
    ) -> Result<Expr<'static>> {
        let mut items = Vec::new();
        for item in written {
            items.push(self.expression(item)?);
        }

        // A tuple of constants cannot nest a value any deeper, so it need not be counted.
        let is_constant = items.iter().all(|item| matches!(item, Expr::Const(_)));
        let tuple = Expr::Tuple(Spanned::new(ast::Tuple { items }, span));
        if is_constant && matches!(action, Action::Tuple) {
            return Ok(tuple);
        }
        Ok(self.site(action, [tuple], span))
    }

    fn binary(&mut self, node: &Spanned<ast::BinOp<'static>>) -> Result<Expr<'static>> {
        let left = self.expression(&node.left)?;
        let right = self.expression(&node.right)?;
        if let Some(operator) = python_operator(node.op) {
            return Ok(self.site(Action::Operate(operator), [left, right], node.span()));
        }

        if let Some(comparison) = python_comparison(node.op)
            && !is_text_match(comparison, &left, &right)
        {
            return Ok(self.site(Action::Compare(vec![comparison]), [left, right], node.span()));
        }
        let op = node.op;
        Ok(Expr::BinOp(Spanned::new(ast::BinOp { op, left, right }, node.span())))
    }

    fn unary(&mut self, node: &Spanned<ast::UnaryOp<'static>>) -> Result<Expr<'static>> {
        #[allow(clippy::needless_match, reason = "the operator is neither `Copy` nor `Clone`")]
        let op = match node.op {
            UnaryOpKind::Not => UnaryOpKind::Not,
            UnaryOpKind::Neg => UnaryOpKind::Neg,
        };
        let expr = self.expression(&node.expr)?;
        if matches!(op, UnaryOpKind::Neg) && !matches!(expr, Expr::Const(_)) {
            return Ok(self.site(Action::Negate, [expr], node.span()));
        }
        Ok(Expr::UnaryOp(Spanned::new(ast::UnaryOp { op, expr }, node.span())))
    }

    /// Rewrites a chain such as `a < b < c`.
    fn chained_comparison(&mut self, node: &Spanned<ast::Compare<'static>>) -> Result<Expr<'static>> {
        let mut operands = vec![self.expression(&node.expr)?];
        let mut comparisons = Vec::new();
        for link in &node.ops {
            operands.push(self.expression(&link.expr)?);
            comparisons.push(match link.op {
                CompareOpKind::Eq => Comparison::Equal,
                CompareOpKind::Ne => Comparison::NotEqual,
                CompareOpKind::Lt => Comparison::Less,
                CompareOpKind::Lte => Comparison::LessOrEqual,
                CompareOpKind::Gt => Comparison::Greater,
                CompareOpKind::Gte => Comparison::GreaterOrEqual,
                CompareOpKind::In => Comparison::In,
                CompareOpKind::NotIn => Comparison::NotIn,
            });
        }
        Ok(self.site(Action::Compare(comparisons), operands, node.span()))
    }

    fn slice(&mut self, node: &Spanned<ast::Slice<'static>>) -> Result<Expr<'static>> {
        let rewritten = ast::Slice {
            start: self.optional(&node.start)?,
            stop: self.optional(&node.stop)?,
            step: self.optional(&node.step)?,
            expr: self.expression(&node.expr)?,
        };
        Ok(Expr::Slice(Spanned::new(rewritten, node.span())))
    }

    fn conditional(&mut self, node: &Spanned<ast::IfExpr<'static>>) -> Result<Expr<'static>> {
        let rewritten = ast::IfExpr {
            test_expr: self.expression(&node.test_expr)?,
            true_expr: self.expression(&node.true_expr)?,
            false_expr: self.optional(&node.false_expr)?,
        };
        Ok(Expr::IfExpr(Spanned::new(rewritten, node.span())))
    }

    fn filter<'e>(
        &mut self,
        node: &'e Spanned<ast::Filter<'static>>,
        wanted: Vec<Wanted<'e>>,
    ) -> Result<Expr<'static>> {
        // The filter of a `filter` or `set` block has no input of its own.
        let input = match &node.expr {
            Some(input) if SHALLOW_FILTERS.contains(&node.name) => Some(self.expression(input)?),
            Some(input) if SORTING_FILTERS.contains(&node.name) => {
                let sequence = self.expression(input)?;
                Some(self.site(Action::Sortable, [sequence], input.span()))
            }
            Some(input) => {
                let items = self.searched(input, search::wanted_by(node, wanted))?;
                Some(self.weighed(items))
            }
            None => None,
        };
        let rewritten = ast::Filter {
            name: node.name,
            expr: input,
            args: tree::filter_arguments(node.name, self.weighed_arguments(&node.args)?),
        };
        Ok(Expr::Filter(Spanned::new(rewritten, node.span())))
    }

    fn test(&mut self, node: &Spanned<ast::Test<'static>>) -> Result<Expr<'static>> {
        let rewritten = ast::Test {
            name: node.name,
            expr: self.expression(&node.expr)?,
            args: self.weighed_arguments(&node.args)?,
        };
        Ok(Expr::Test(Spanned::new(rewritten, node.span())))
    }

    fn attribute(&mut self, node: &Spanned<ast::GetAttr<'static>>) -> Result<Expr<'static>> {
        let rewritten = ast::GetAttr {
            expr: self.expression(&node.expr)?,
            name: node.name,
        };
        Ok(Expr::GetAttr(Spanned::new(rewritten, node.span())))
    }

    fn subscript(&mut self, node: &Spanned<ast::GetItem<'static>>) -> Result<Expr<'static>> {
        let rewritten = ast::GetItem {
            expr: self.expression(&node.expr)?,
            // Hashing a key walks it.
            subscript_expr: self.weighed_expression(&node.subscript_expr)?,
        };
        Ok(Expr::GetItem(Spanned::new(rewritten, node.span())))
    }
}

/// The place of a call, from the start of its callee.
fn whole_span(call: &Spanned<ast::Call<'static>>) -> ParserSpan {
    ParserSpan {
        start_offset: tree::start_of(&call.expr),
        ..call.span()
    }
}

/// The operator that mbc runs in minijinja's place. `None` for one that minijinja runs as Python does.
fn python_operator(op: BinOpKind) -> Option<Operator> {
    match op {
        BinOpKind::Add => Some(Operator::Add),
        BinOpKind::Sub => Some(Operator::Subtract),
        BinOpKind::Mul => Some(Operator::Multiply),
        BinOpKind::Div => Some(Operator::Divide),
        BinOpKind::FloorDiv => Some(Operator::FloorDivide),
        BinOpKind::Rem => Some(Operator::Remainder),
        BinOpKind::Pow => Some(Operator::Power),
        BinOpKind::Concat => Some(Operator::Concatenate),
        _ => None,
    }
}

fn python_comparison(op: BinOpKind) -> Option<Comparison> {
    match op {
        BinOpKind::Eq => Some(Comparison::Equal),
        BinOpKind::Ne => Some(Comparison::NotEqual),
        BinOpKind::Lt => Some(Comparison::Less),
        BinOpKind::Lte => Some(Comparison::LessOrEqual),
        BinOpKind::Gt => Some(Comparison::Greater),
        BinOpKind::Gte => Some(Comparison::GreaterOrEqual),
        BinOpKind::In => Some(Comparison::In),
        _ => None,
    }
}

/// Whether a comparison is like `name == 'a'`, which minijinja runs as Python does, and faster.
fn is_text_match(comparison: Comparison, left: &Expr, right: &Expr) -> bool {
    let is_text = |expr: &Expr| matches!(expr, Expr::Const(node) if node.value.as_str().is_some());
    matches!(comparison, Comparison::Equal | Comparison::NotEqual) && (is_text(left) || is_text(right))
}
