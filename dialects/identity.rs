//! The names under which an engine stores a relation, and when two names are one relation.

use super::Dialect;
use crate::sql::TableName;
use crate::sql::lexer::Kind;

/// Whether relations whose stored names differ only in case are different relations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RelationCase {
    Exact,
    /// They are one relation, even if their names are quoted.
    Ignored,
}

/// What an engine does with a name that is longer than its limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LongNames {
    /// It keeps as many bytes as the limit allows, and raises no error.
    Cut,
    /// It raises an error. The limit counts characters.
    Refused,
}

impl dyn Dialect {
    /// Text that is equal for two names exactly when the engine takes them for one relation.
    pub fn relation_identity(&self, table: &TableName) -> String {
        let traits = self.traits();
        let mut parts = Vec::new();
        for mut part in self.stored_parts(table) {
            if traits.long_names == LongNames::Cut {
                while part.len() > traits.name_limit {
                    part.pop();
                }
            }
            if traits.relation_case == RelationCase::Ignored {
                part = part.to_lowercase();
            }
            parts.push(self.quoted(&part));
        }
        parts.join(".")
    }

    /// Text that is equal for a table and for the name under which a listing of its schema shows it.
    pub fn listing_key(&self, table: &TableName) -> String {
        self.key_of_listed(&self.stored_parts(table).pop().unwrap_or_default())
    }

    pub fn key_of_listed(&self, name: &str) -> String {
        match self.traits().relation_case {
            RelationCase::Exact => name.to_owned(),
            RelationCase::Ignored => name.to_lowercase(),
        }
    }

    /// The first part of a name that the engine would cut or refuse for its length, and the limit.
    pub fn overlong_name(&self, table: &TableName) -> Option<(String, usize)> {
        let traits = self.traits();
        let length = |part: &str| match traits.long_names {
            LongNames::Cut => part.len(),
            LongNames::Refused => part.chars().count(),
        };
        let part = self
            .stored_parts(table)
            .into_iter()
            .find(|part| length(part) > traits.name_limit)?;
        Some((part, traits.name_limit))
    }

    /// The parts of a name as the engine reads them. It is read back from its spelling, because a part that mbc does
    /// not quote may hold the user's own quotes and dots.
    fn stored_parts(&self, table: &TableName) -> Vec<String> {
        let traits = self.traits();
        let doubled_quote = format!("{0}{0}", traits.quote);
        let spelling = self.table(table);

        let mut parts = Vec::new();
        for token in traits.syntax.code(&spelling) {
            if token.kind == Kind::QuotedName && token.closed {
                let inside = &token.text[1..token.text.len() - 1];
                parts.push(inside.replace(&doubled_quote, &doubled_quote[1..]));
            } else if !token.is(".") {
                parts.push(self.folded(token.text).0.into());
            }
        }
        parts
    }

    /// One part of a name as the catalog stores it, as a string literal.
    fn stored_literal(&self, part: &str, is_quoted: bool) -> String {
        if is_quoted || part.starts_with('"') {
            self.string(part.trim_matches('"'))
        } else {
            self.string(&self.folded(part).0)
        }
    }

    /// A table's own name, as a value to compare with the catalog's.
    pub(super) fn stored_name(&self, table: &TableName) -> String {
        self.stored_literal(&table.identifier, table.quoting.identifier)
    }

    /// A table's schema, as a value to compare with the catalog's.
    pub(super) fn stored_schema(&self, table: &TableName) -> String {
        match &table.schema {
            Some(schema) => self.stored_literal(schema, table.quoting.schema),
            None => "current_schema()".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialects::named;
    use crate::sql::Quoting;

    fn table(identifier: &str, is_quoted: bool) -> TableName {
        TableName {
            database: None,
            schema: Some("S".to_owned()),
            identifier: identifier.to_owned(),
            quoting: Quoting {
                identifier: is_quoted,
                ..Quoting::all(true)
            },
        }
    }

    #[test]
    fn names_are_one_relation_by_each_engines_rules() {
        let long = "x".repeat(63);
        let cases = [
            ("postgres", table("Orders", false), table("orders", true), true),
            ("postgres", table("Orders", true), table("orders", true), false),
            ("postgres", table("\"Orders\"", false), table("Orders", true), true),
            (
                "postgres",
                table(&format!("{long}a"), true),
                table(&format!("{long}b"), true),
                true,
            ),
            ("redshift", table("Orders", true), table("orders", true), true),
            ("snowflake", table("orders", false), table("ORDERS", true), true),
            ("snowflake", table("orders", false), table("orders", true), false),
            ("bigquery", table("Orders", false), table("orders", false), false),
            ("duckdb", table("Orders", true), table("orders", true), true),
            ("spark", table("Orders", true), table("orders", false), true),
        ];
        for (name, left, right, is_one) in cases {
            let dialect = named(name).unwrap();
            assert_eq!(
                dialect.relation_identity(&left) == dialect.relation_identity(&right),
                is_one,
                "{name}: {left:?}"
            );
        }
    }

    #[test]
    fn postgres_counts_bytes_and_snowflake_characters() {
        let overlong = |dialect, name: &str| named(dialect).unwrap().overlong_name(&table(name, true));
        assert_eq!(overlong("postgres", &"x".repeat(63)), None);
        assert_eq!(overlong("postgres", &"é".repeat(32)), Some(("é".repeat(32), 63)));
        assert_eq!(overlong("snowflake", &"é".repeat(255)), None);
    }
}
