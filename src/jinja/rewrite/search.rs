//! Recognises a search such as `graph.nodes.values() | selectattr('name', 'equalto', wanted)`.
//!
//! A hook that does this for each model would walk the whole project once for each. So the call of `values` is told
//! what the filters after it want, and a dict that has an index can leave the other values out. The filters still run.

use minijinja::machinery::ast::{self, CallArg, Expr, Spanned};

/// The tests that ask for equality.
const EQUALITY_TESTS: [&str; 3] = ["equalto", "eq", "=="];

/// How many filters of one chain are looked through.
const MOST_FILTERS: usize = 4;

/// A `selectattr` that keeps the items whose attribute equals a value.
pub(super) struct Wanted<'a> {
    pub attribute: &'a str,
    pub value: &'a Expr<'static>,
}

/// What is wanted of a filter's input, by that filter and by those after it, which want `later`.
pub(super) fn wanted_by<'a>(filter: &'a ast::Filter<'static>, mut later: Vec<Wanted<'a>>) -> Vec<Wanted<'a>> {
    let text = |expr: &'a Expr<'static>| match expr {
        Expr::Const(node) => node.value.as_str(),
        _ => None,
    };

    // A dotted attribute fails on an item that lacks its first part, so no item may be left out before it.
    if filter.name == "selectattr"
        && let [CallArg::Pos(attribute), CallArg::Pos(test), CallArg::Pos(value)] = &filter.args[..]
        && let Some(attribute) = text(attribute).filter(|name| !name.contains('.'))
        && text(test).is_some_and(|test| EQUALITY_TESTS.contains(&test))
        && can_be_read_twice(value)
        && later.len() < MOST_FILTERS
    {
        later.push(Wanted { attribute, value });
        return later;
    }
    Vec::new()
}

fn can_be_read_twice(expr: &Expr) -> bool {
    match expr {
        Expr::Const(_) | Expr::Var(_) => true,
        Expr::GetAttr(node) => can_be_read_twice(&node.expr),
        _ => false,
    }
}

/// The `nodes` of `nodes.values()`. `None` for any other call.
pub(super) fn dict_of<'a>(call: &'a Spanned<ast::Call<'static>>) -> Option<&'a Expr<'static>> {
    match &call.expr {
        Expr::GetAttr(method) if method.name == "values" && call.args.is_empty() => Some(&method.expr),
        _ => None,
    }
}
