//! Finds the policies, triggers and the like that a post-hook puts on a table.

use crate::dialects::Engine;
use crate::sql::lexer::{Kind, Token};
use crate::sql::{HookObject, ObjectKind};

/// The word for each kind of object that has a name, after the words that may come just before it.
const NAMED: [(&[&str], &str, ObjectKind); 8] = [
    (&["create"], "policy", ObjectKind::Policy),
    (&["create", "replace", "constraint"], "trigger", ObjectKind::Trigger),
    (&["create", "replace"], "rule", ObjectKind::Rule),
    (&["create"], "statistics", ObjectKind::Statistics),
    (&["create", "alter"], "publication", ObjectKind::Publication),
    (&["create", "replace", "materialized"], "view", ObjectKind::View),
    (&["create", "replace"], "function", ObjectKind::Function),
    (&["add"], "constraint", ObjectKind::Constraint),
];

/// The same for those that need none. With no words listed, any may come before.
const UNNAMED: [(&[&str], &str, ObjectKind); 6] = [
    (&["add"], "check", ObjectKind::Check),
    (&["add"], "foreign", ObjectKind::ForeignKey),
    (&["set"], "not", ObjectKind::NotNull),
    (&["attach"], "partition", ObjectKind::Parent),
    (&[], "inherit", ObjectKind::Parent),
    (&["as"], "identity", ObjectKind::Identity),
];

pub(super) fn made_by(dialect: Engine, sql: &str) -> Vec<HookObject> {
    let tokens: Vec<Token> = dialect.traits().syntax.code(sql).collect();

    let mut objects = Vec::new();
    for (position, token) in tokens.iter().enumerate() {
        // The body of a code block is a string, and so is the statement that it puts together.
        if token.kind == Kind::Text {
            objects.extend(made_by(dialect, inside_of(token.text)));
        }
        let Some(before) = tokens[..position].last() else {
            continue;
        };
        let kind_among = |kinds: &[(&[&str], &str, ObjectKind)]| {
            let mut with_word = kinds.iter().filter(|(_, word, _)| token.is(word));
            let (_, _, kind) =
                with_word.find(|(verbs, ..)| verbs.is_empty() || verbs.iter().any(|verb| before.is(verb)))?;
            Some(*kind)
        };

        if let Some(kind) = kind_among(&NAMED) {
            let name = name_at(dialect, &tokens[position + 1..]);
            objects.push(HookObject { kind, name });
        } else if let Some(kind) = kind_among(&UNNAMED) {
            objects.push(HookObject { kind, name: None });
        }
    }
    objects
}

fn inside_of(literal: &str) -> &str {
    let delimiter = if literal.starts_with('$') { '$' } else { '\'' };
    let after_first = literal.split_once(delimiter).map_or("", |(_, rest)| rest);
    match delimiter {
        '$' => after_first.split_once('$').map_or("", |(_, body)| body),
        _ => after_first,
    }
    .trim_end_matches(delimiter)
}

/// The name with which some tokens begin, without its schema. `None` if any of it is filled in later.
fn name_at(dialect: Engine, tokens: &[Token]) -> Option<String> {
    match tokens {
        [first, _, _, rest @ ..] if first.is("if") => name_at(dialect, rest),
        [_, dot, rest @ ..] if dot.is(".") => name_at(dialect, rest),
        [name, next, ..] if next.kind != Kind::Symbol || next.is("(") => match name.kind {
            Kind::Word => Some(dialect.folded(name.text).0.into()),
            _ => name.name().map(str::to_owned),
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialects::named;

    #[test]
    fn objects_are_found_with_their_names() {
        let cases = [
            ("CREATE POLICY Own ON t USING (true)", "Policy own"),
            ("create or replace trigger \"A b\" after insert on t", "Trigger A b"),
            (
                "create statistics if not exists s.pairs (mcv) on a, b from t",
                "Statistics pairs",
            ),
            ("do $x$ begin create policy p on t using (true); end $x$", "Policy p"),
            (
                "do $$ begin execute format('create policy p_%s on t', 1); end $$",
                "Policy ",
            ),
            (
                "alter table t add check (v > 0); alter publication p add table t",
                "Check , Publication p",
            ),
            ("drop policy p on t; select policy from rule", ""),
        ];
        for (sql, expected) in cases {
            let objects = made_by(named("postgres").unwrap(), sql).into_iter();
            let found: Vec<String> = objects
                .map(|object| format!("{:?} {}", object.kind, object.name.unwrap_or_default()))
                .collect();
            assert_eq!(found.join(", "), expected, "{sql}");
        }
    }
}
