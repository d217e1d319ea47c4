//! sqlparser, within limits.

use std::ops::Range;

use sqlparser::ast::{Ident, Query};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::tokens;
use crate::dialects::Engine;
use crate::limits;
use crate::sql::Column;

/// A query's syntax tree, or why it has none.
pub(super) fn query(dialect: Engine, sql: &str) -> Result<Box<Query>, String> {
    whole(dialect, sql, |parser| parser.parse_query())
}

/// Parses the whole of some SQL as one thing, such as a query or an expression.
pub(super) fn whole<T>(
    dialect: Engine,
    sql: &str,
    parse: impl Fn(&mut Parser) -> Result<T, ParserError>,
) -> Result<T, String> {
    let error = match attempt(dialect, dialect.parser(), sql, &parse) {
        Ok(parsed) => return Ok(parsed),
        Err(error) => error,
    };

    // Each of sqlparser's dialects lacks some of its engine's syntax that the generic one has. But the generic one
    // would take a string in double quotes for a name.
    if dialect.traits().syntax.double_quoted_strings && sql.contains('"') {
        return Err(error);
    }
    attempt(dialect, &sqlparser::dialect::GenericDialect {}, sql, &parse).map_err(|_| error)
}

fn attempt<T>(
    dialect: Engine,
    grammar: &dyn sqlparser::dialect::Dialect,
    sql: &str,
    parse: impl Fn(&mut Parser) -> Result<T, ParserError>,
) -> Result<T, String> {
    let mut tokens = tokens::read(dialect.traits().syntax, grammar, sql).map_err(|error| error.message)?;
    dialect.simplify_for_parser(&mut tokens);

    let code_count = tokens.iter().filter(|token| tokens::is_code(token)).count();
    if code_count > limits::SQL_TOKENS {
        return Err(format!("it is longer than {} tokens", limits::SQL_TOKENS));
    }

    let is_join = |token: &&TokenWithSpan| matches!(&token.token, Token::Word(word) if word.keyword == Keyword::JOIN);
    if tokens.iter().filter(is_join).count() > limits::SQL_JOINS {
        return Err(format!("it has more than {} joins", limits::SQL_JOINS));
    }

    let mut parser = Parser::new(grammar)
        .with_recursion_limit(limits::SQL_DEPTH)
        .with_tokens_with_locations(tokens);
    let parsed = parse(&mut parser).map_err(|error| error.to_string().replace("sql parser error: ", ""))?;

    while parser.consume_token(&Token::SemiColon) {}
    let next = parser.peek_token();
    if next.token != Token::EOF {
        return Err(format!("unexpected `{}`", next.token));
    }
    Ok(parsed)
}

/// The column that a name in the SQL stands for.
pub(super) fn column(dialect: Engine, name: &Ident) -> Column {
    // Redshift folds quoted names too, but a name that is kept and quoted again means the same.
    if name.quote_style.is_some() {
        Column::new(&name.value)
    } else {
        dialect.folded(&name.value)
    }
}

/// Says where in the SQL a part of its syntax tree is.
#[derive(Default)]
pub(super) struct Offsets {
    /// The place of everything, while SQL is read that is not in the text.
    pub fixed: Option<Range<usize>>,
}

impl Offsets {
    pub fn range(&self, span: Span) -> Range<usize> {
        self.fixed.clone().unwrap_or_else(|| tokens::range(span))
    }

    /// From the start of one name to the end of another.
    pub fn between(&self, first: &Ident, last: &Ident) -> Range<usize> {
        self.range(first.span).start..self.range(last.span).end
    }
}

#[cfg(test)]
mod tests {
    use crate::dialects::named;

    #[test]
    fn trinos_own_syntax_is_read() {
        let trino = named("trino").unwrap();
        for (sql, read) in [
            (
                "select cast(a as array(row(id bigint, tags map(varchar, array(int))))) as b",
                "SELECT CAST(a AS array) AS b",
            ),
            (
                "select json_query(a, 'lax $.b' with array wrapper omit quotes) as c",
                "SELECT json_query(a, 'lax $.b') AS c",
            ),
            ("select start.a from t start", "SELECT start.a FROM t start"),
            (
                "select * from unnest(a) as map (k, v)",
                "SELECT * FROM UNNEST(a) AS map (k, v)",
            ),
        ] {
            assert_eq!(super::query(trino, sql).unwrap().to_string(), read);
        }
        assert!(super::query(trino, "select cast(a as array(").is_err());
    }
}
