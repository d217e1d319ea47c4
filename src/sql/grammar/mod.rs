//! sqlparser's grammars, with a short way through the commonest operands.
//!
//! sqlparser tries to read each operand as a type, as in `date '2026-01-01'`, and builds an error when it is none.
//! Most operands are columns and literals, which can be told at a glance.

mod forward;

use sqlparser::ast::{Expr, Ident};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

/// A grammar that gives the same trees as the one in it, sooner.
#[derive(Debug)]
pub struct Quick<G>(pub G);

/// Reads the next operand, if it is a plain literal or a name such as `orders.amount`.
fn plain_operand(parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
    match &parser.peek_token_ref().token {
        Token::Number(..) | Token::SingleQuotedString(_) => Some(parser.parse_value().map(Expr::Value)),
        Token::Word(word) if word.keyword == Keyword::NoKeyword => plain_name(parser).map(Ok),
        _ => None,
    }
}

fn plain_name(parser: &mut Parser) -> Option<Expr> {
    const MOST_PARTS: usize = 4;

    let ahead = |distance: usize| &parser.peek_nth_token_ref(distance).token;
    let mut parts = 1;
    while matches!(ahead(2 * parts - 1), Token::Period) {
        if parts == MOST_PARTS || !matches!(ahead(2 * parts), Token::Word(_)) {
            return None;
        }
        parts += 1;
    }
    if !ends_operand(ahead(2 * parts - 1)) {
        return None;
    }

    if parts == 1 {
        return next_name(parser).map(Expr::Identifier);
    }
    let mut names = Vec::with_capacity(parts);
    for part in 0..parts {
        if part > 0 {
            parser.advance_token();
        }
        names.push(next_name(parser)?);
    }
    Some(Expr::CompoundIdentifier(names))
}

fn next_name(parser: &mut Parser) -> Option<Ident> {
    parser.advance_token();
    let token = parser.get_current_token();
    match &token.token {
        Token::Word(word) => Some(word.to_ident(token.span)),
        _ => None,
    }
}

/// Whether a name before this token is a whole operand, and not a function, a type or the parameter of a lambda.
fn ends_operand(token: &Token) -> bool {
    use Keyword as K;
    match token {
        Token::Comma | Token::RParen | Token::DoubleColon | Token::EOF => true,
        Token::Eq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq => true,
        Token::Plus | Token::Minus | Token::Mul | Token::Div | Token::StringConcat => true,
        Token::Word(word) => matches!(
            word.keyword,
            K::AS | K::FROM | K::AND | K::OR | K::IS | K::IN | K::THEN | K::ELSE | K::END | K::WHEN | K::DESC
        ),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use sqlparser::dialect::{self, Dialect as Grammar};

    use super::*;

    const OPERANDS: [&str; 22] = [
        "a",
        "t.a",
        "t.date",
        "d.s.t.a",
        "c.d.s.t.a",
        "\"a b\"",
        "`t`.`a b`",
        "t.*",
        "t.1",
        "t.f(a)",
        "a[1]",
        "t.a[1].b",
        "a:b.c",
        "1",
        "1.5",
        "'x'",
        "date '2026-01-01'",
        "money 'x'",
        "f(a, t.b)",
        "x -> x + 1",
        "a(+)",
        "status",
    ];
    const JOINTS: [&str; 17] = [
        ", ",
        " = ",
        " <> ",
        " < ",
        " + ",
        " - ",
        " * ",
        " || ",
        "::int, ",
        " as b, ",
        " b, ",
        " and ",
        " is null or ",
        " in (1), ",
        " from t where ",
        " from t order by a desc, ",
        ".",
    ];

    fn compare(plain: &dyn Grammar, quick: &dyn Grammar) {
        let mut random = fastrand::Rng::with_seed(15);
        let mut valid = 0;
        for _ in 0..1_000 {
            let mut sql = format!("select {}", random.choice(OPERANDS).unwrap());
            for _ in 0..random.usize(0..4) {
                sql = sql + random.choice(JOINTS).unwrap() + random.choice(OPERANDS).unwrap();
            }

            // The printed form has the place of each name, which `==` leaves out.
            let expected = Parser::parse_sql(plain, &sql);
            let found = Parser::parse_sql(quick, &sql);
            assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{sql} in {plain:?}");
            valid += usize::from(expected.is_ok());
        }
        assert!(valid > 300, "{valid}");
    }

    #[test]
    fn the_trees_and_the_errors_are_those_of_the_wrapped_grammar() {
        macro_rules! compare_each {
            ($($grammar:ident),*) => { $(compare(&dialect::$grammar {}, &Quick(dialect::$grammar {}));)* };
        }
        compare_each!(
            BigQueryDialect,
            DatabricksDialect,
            DuckDbDialect,
            GenericDialect,
            PostgreSqlDialect,
            RedshiftSqlDialect,
            SnowflakeDialect,
            SparkSqlDialect
        );
    }
}
