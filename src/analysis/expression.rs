//! The SQL in a model's config: column names, key expressions and predicates.

use std::convert::Infallible;
use std::ops::{ControlFlow, Range};

use sqlparser::ast::{Expr, Ident, Query, Visit, Visitor};

use super::parse::{self, Offsets};
use crate::dialects::Engine;
use crate::sql::lexer::{Kind, Token};
use crate::sql::{Column, Expression, SOURCE_ALIAS};

/// Bare words that are more likely a function's argument or a variable than a column.
const NOT_COLUMNS: [&str; 16] = [
    "year",
    "quarter",
    "month",
    "week",
    "day",
    "hour",
    "minute",
    "second",
    "days",
    "hours",
    "isoweek",
    "sysdate",
    "current_date",
    "current_timestamp",
    "_dbt_max_partition",
    "mbc_last_partition",
];

/// The model's own spelling of a column, where its columns are known.
fn resolved(name: Column, known: Option<&[Column]>) -> Column {
    let known = known.unwrap_or_default();
    if known.contains(&name) {
        return name;
    }
    known.iter().find(|column| column.is(&name.0)).cloned().unwrap_or(name)
}

/// Reads text such as `id`, `"Order Id"`, `a, b` or `concat(a, b)`. Text that is no SQL is one column's name.
pub fn expressions(dialect: Engine, text: &str, known: Option<&[Column]>) -> Vec<Expression> {
    let text = text.trim();
    let one_column = |name: Column| vec![Expression::from(resolved(name, known))];
    let as_written = || one_column(Column::new(text));

    let tokens: Vec<Token> = dialect.traits().syntax.code(text).collect();
    if let [only] = tokens[..]
        && let Some(name) = column_named_by(dialect, only)
    {
        return one_column(name);
    }
    if known.unwrap_or_default().iter().any(|column| column.is(text)) {
        return as_written();
    }

    let items = list_items(text, &tokens);
    let [only] = items[..] else {
        return items
            .iter()
            .flat_map(|item| expressions(dialect, item, known))
            .collect();
    };
    if tokens.iter().any(|token| token.is(";")) {
        return as_written();
    }
    if only != text {
        // The rest is a comment or a stray comma.
        return expressions(dialect, only, known);
    }
    match parsed(dialect, text, known, &[]) {
        Some(expression) => vec![expression],
        None => as_written(),
    }
}

/// In config, double quotes make a name even on an engine whose SQL takes them for a string.
fn column_named_by(dialect: Engine, token: Token) -> Option<Column> {
    if token.kind == Kind::Word {
        return Some(dialect.folded(token.text));
    }
    if !token.closed || !token.text.starts_with(['"', '`']) {
        return None;
    }

    let quote = &token.text[..1];
    let inside = &token.text[1..token.text.len() - 1];
    Some(Column::new(inside.replace(&quote.repeat(2), quote)))
}

/// The parts of some text between the commas that are outside all brackets.
fn list_items<'a>(text: &'a str, tokens: &[Token]) -> Vec<&'a str> {
    let mut depth = 0;
    let items = tokens.split(|token| {
        depth += token.nesting();
        depth == 0 && token.is(",")
    });
    items
        .filter_map(|item| Some(&text[item.first()?.start..item.last()?.end()]))
        .collect()
}

/// Reads a predicate on the target, whose columns may be bare or under any of the aliases in `targets`. A column under
/// the alias `source` is one of the new rows'.
pub fn condition(dialect: Engine, text: &str, known: Option<&[Column]>, targets: &[&str], source: &str) -> Expression {
    let syntax = dialect.traits().syntax;
    let text = with_dbts_source_alias(dialect, &syntax.unterminated(text), source);
    if let Some(expression) = parsed(dialect, &text, known, targets) {
        return expression;
    }

    // In SQL that does not parse, a column is known only by its alias.
    let tokens: Vec<Token> = syntax.code(&text).collect();
    let mut columns = Vec::new();
    for tokens in tokens.windows(3) {
        if let [alias, dot, column] = tokens
            && targets.iter().any(|target| alias.is(target))
            && dot.is(".")
            && let Some(name) = column.name()
        {
            columns.push((alias.start..column.end(), resolved(dialect.folded(name), known)));
        }
    }
    split_at_columns(&text, columns)
}

/// A predicate in which the new rows go by dbt's alias for them, whichever the model gave them.
fn with_dbts_source_alias(dialect: Engine, predicate: &str, source: &str) -> String {
    let tokens: Vec<Token> = dialect.traits().syntax.code(predicate).collect();
    let mut text = String::new();
    let mut copied = 0;
    for tokens in tokens.windows(2) {
        if let [alias, dot] = tokens
            && (alias.is(source) || alias.is(SOURCE_ALIAS))
            && dot.is(".")
        {
            text += &predicate[copied..alias.start];
            text += SOURCE_ALIAS;
            copied = alias.end();
        }
    }
    text + &predicate[copied..]
}

fn parsed(dialect: Engine, text: &str, known: Option<&[Column]>, targets: &[&str]) -> Option<Expression> {
    let expr = parse::whole(dialect, text, |parser| parser.parse_expr()).ok()?;
    let mut finder = ColumnFinder {
        dialect,
        known,
        targets,
        offsets: Offsets::default(),
        subquery_depth: 0,
        found: Vec::new(),
    };
    let ControlFlow::Continue(()) = expr.visit(&mut finder);
    Some(split_at_columns(text, finder.found))
}

/// Makes an expression of some text and the places of the columns in it.
fn split_at_columns(text: &str, mut columns: Vec<(Range<usize>, Column)>) -> Expression {
    columns.sort_by_key(|(range, _)| range.start);

    let mut pieces = Vec::new();
    let mut copied = 0;
    for (range, column) in columns {
        if !range.is_empty()
            && let Some(before) = text.get(copied..range.start)
        {
            pieces.push((before.to_owned(), column));
            copied = range.end;
        }
    }
    Expression {
        pieces,
        tail: text[copied..].to_owned(),
    }
}

/// Collects the places in an expression that name a column of the model's table.
struct ColumnFinder<'a> {
    dialect: Engine,
    known: Option<&'a [Column]>,
    /// The aliases of the model's table.
    targets: &'a [&'a str],
    offsets: Offsets,
    /// Inside a subquery a bare name belongs to that subquery.
    subquery_depth: usize,
    found: Vec<(Range<usize>, Column)>,
}

impl ColumnFinder<'_> {
    /// Records a column, together with the qualifiers before it that start at `first`.
    fn record(&mut self, first: &Ident, column: &Ident) {
        let name = resolved(parse::column(self.dialect, column), self.known);
        self.found.push((self.offsets.between(first, column), name));
    }

    fn is_column(&self, name: &Ident) -> bool {
        if self.subquery_depth > 0 {
            return false;
        }
        match self.known {
            Some(known) => known.iter().any(|column| column.is(&name.value)),
            None => !NOT_COLUMNS.iter().any(|word| name.value.eq_ignore_ascii_case(word)),
        }
    }

    fn visit_dotted_name(&mut self, parts: &[Ident]) {
        let first = &parts[0];
        let qualifiers = &parts[..parts.len() - 1];
        let is_target = |part: &Ident| self.targets.iter().any(|alias| part.value.eq_ignore_ascii_case(alias));

        if let Some(at) = qualifiers.iter().position(is_target) {
            // A subquery may read the table again under its own name, but not under dbt's alias.
            if self.subquery_depth == 0 || parts[at].value.to_uppercase().starts_with("DBT_") {
                self.record(first, &parts[at + 1]);
            }
        } else if first.value != SOURCE_ALIAS && self.is_column(first) {
            // The other parts are fields of a struct.
            self.record(first, first);
        }
    }
}

impl Visitor for ColumnFinder<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _query: &Query) -> ControlFlow<Infallible> {
        self.subquery_depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _query: &Query) -> ControlFlow<Infallible> {
        self.subquery_depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Identifier(name) if self.is_column(name) => self.record(name, name),
            Expr::CompoundIdentifier(parts) => self.visit_dotted_name(parts),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
