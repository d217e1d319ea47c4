//! Rewrites minijinja's syntax tree so that it runs with Python's semantics, keeping each span.
//!
//! | written | becomes |
//! |---|---|
//! | a call | a call through a [`Site`], which knows its place |
//! | `[...]`, `{...}`, `set x = ...` | a shared, mutable list or dict |
//! | `+ - * / // % ~` | Python's operators, with dates and `%` formatting |
//! | a filter's input | the same value, weighed first |
//! | a nested macro or a call block | a [`Definition`] that carries the variables it uses |
//! | a loop | a loop that counts its turns |
//!
//! minijinja's nodes can be neither changed nor cloned, so each one is built anew.

mod expressions;
mod search;
mod statements;
mod tree;

use std::collections::BTreeSet;
use std::sync::Arc;

use minijinja::machinery::Span as ParserSpan;
use minijinja::machinery::ast::{self, CallArg, Expr, Spanned, Stmt};

use super::Value;
use super::macros::Definition;
use super::marks::Mark;
use super::program::{Origin, Program};
use super::site::{Action, Site};
use crate::diagnostic::Result;

pub(super) struct Rewriter<'a> {
    origin: &'a Arc<Origin>,
    marks: Vec<Mark>,
    /// Whether output gets marks. It is off inside a block whose output is captured, so that no mark reaches a value.
    is_marking: bool,
    /// The variables that the rewritten code reads.
    reads: BTreeSet<&'static str>,
    /// How many expressions enclose the one that is being rewritten.
    depth: usize,
    /// A `set`, `filter` or `with` block is open inside the innermost loop.
    in_block: bool,
}

impl<'a> Rewriter<'a> {
    pub fn new(origin: &'a Arc<Origin>) -> Self {
        Self {
            origin,
            marks: Vec::new(),
            is_marking: false,
            reads: BTreeSet::new(),
            depth: 0,
            in_block: false,
        }
    }

    /// A rewriter that puts a mark before each piece of output.
    pub fn marking(origin: &'a Arc<Origin>) -> Self {
        Self {
            is_marking: true,
            ..Self::new(origin)
        }
    }

    pub fn into_marks(self) -> Vec<Mark> {
        self.marks
    }

    /// Compiles a macro's body into a program of its own.
    pub fn definition(&mut self, declaration: &Spanned<ast::Macro<'static>>) -> Result<Definition> {
        let mut inner = Rewriter::new(self.origin);

        // The defaults belong to the last parameters. They are set in the body, since one may use another parameter.
        let first_with_default = declaration.args.len().saturating_sub(declaration.defaults.len());
        let mut body = Vec::new();
        for (parameter, default) in declaration.args[first_with_default..].iter().zip(&declaration.defaults) {
            body.push(inner.set_if_omitted(parameter, default)?);
        }
        body.extend(inner.statements(&declaration.body)?);

        self.reads.extend(&inner.reads);
        Ok(Definition {
            name: declaration.name,
            parameters: declaration.args.iter().map(parameter_name).collect(),
            reads: inner.reads,
            body: Program::generate(body, self.origin),
        })
    }

    /// The statement that gives a parameter its default, if the caller left it out.
    fn set_if_omitted(&mut self, parameter: &Expr<'static>, default: &Expr<'static>) -> Result<Stmt<'static>> {
        let span = parameter.span();
        let set = tree::set(tree::target(parameter), self.expression(default)?, span);
        let condition = ast::IfCond {
            expr: self.site(Action::IsOmitted(parameter_name(parameter)), [], span),
            true_body: vec![set],
            false_body: Vec::new(),
        };
        Ok(Stmt::IfCond(Spanned::new(condition, span)))
    }

    /// The expression that makes a nested macro or a call block callable, with the variables around it.
    fn closure(&mut self, declaration: &Spanned<ast::Macro<'static>>) -> Result<Expr<'static>> {
        let span = declaration.span();
        let definition = Arc::new(self.definition(declaration)?);
        let variables: Vec<_> = definition.reads.iter().map(|name| tree::variable(name, span)).collect();
        Ok(self.site(Action::Close(definition), variables, span))
    }

    /// The expression that calls a new [`Site`] with some values.
    fn site(&self, action: Action, values: impl IntoIterator<Item = Expr<'static>>, span: ParserSpan) -> Expr<'static> {
        let args = values.into_iter().map(CallArg::Pos).collect();
        Expr::Call(self.site_call(action, args, span))
    }

    fn site_call(&self, action: Action, args: Vec<CallArg<'static>>, span: ParserSpan) -> Spanned<ast::Call<'static>> {
        let site = Site {
            action,
            span: self.origin.span_of(span),
        };
        let expr = tree::constant(Value::from_object(site), span);
        Spanned::new(ast::Call { expr, args }, span)
    }
}

fn parameter_name(parameter: &Expr<'static>) -> &'static str {
    match parameter {
        Expr::Var(variable) => variable.id,
        _ => "",
    }
}
