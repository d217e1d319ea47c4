//! What a source declares, as the views over it pass that on: its `loaded_at_field`, and that it has a key.

use super::Linter;
use super::column_names::bare_name;
use super::declared;
use crate::project::{Kind, NodeId};

/// A declaration is followed down through at most this many views.
const MAX_DEPTH: usize = 8;

impl Linter {
    /// A node's load time, by its lower-case name. A view has one if it passes on that of a table which it reads.
    pub(super) fn load_time(&self, id: NodeId) -> Option<String> {
        self.load_time_within(id, MAX_DEPTH)
    }

    /// Whether a node is a source that declares a key, or a view of one such source and nothing else.
    pub(super) fn shows_keyed_source(&self, mut id: NodeId) -> bool {
        for _ in 0..MAX_DEPTH {
            let node = self.compiler.node(id);
            if node.declaration().kind == Kind::Source {
                return !declared::keys(node).is_empty();
            }
            match self.only_input_of_view(id) {
                Some(input) => id = input,
                None => break,
            }
        }
        false
    }

    fn only_input_of_view(&self, id: NodeId) -> Option<NodeId> {
        if !self.is_view(id) {
            return None;
        }
        let view = self.first_build(id);
        let query = view.query.as_ref()?;
        match &query.used_tables()[..] {
            [only] => view.input(query, only.table)?.node,
            _ => None,
        }
    }

    fn load_time_within(&self, id: NodeId, depth: usize) -> Option<String> {
        let node = self.compiler.node(id);
        if node.declaration().kind == Kind::Source {
            return column_in(&node.loaded_at_field()?);
        }
        if depth == 0 || !self.is_view(id) {
            return None;
        }

        let view = self.first_build(id);
        let query = view.query.as_ref()?;
        let first_table = query.used_tables().first()?.table;
        let upstream = self.load_time_within(view.input(query, first_table)?.node?, depth - 1)?;

        let passes_it_on = |value| {
            let mut copied = query.copied_columns(value).into_iter();
            copied.any(|stored| stored.table == first_table && stored.column.is(&upstream))
        };
        if let Some(field) = query.graph.outputs().find(|field| passes_it_on(field.value)) {
            return Some(field.name.as_ref()?.lower_case());
        }
        let is_under_star = query.stars().iter().any(|star| star.table == first_table);
        if is_under_star { Some(upstream) } else { None }
    }
}

/// The column in `loaded_at`, `loaded_at::timestamp` or `cast(loaded_at as timestamp)`. `None` for other expressions.
pub(super) fn column_in(expression: &str) -> Option<String> {
    let expression = expression.trim().to_lowercase();
    let operand = match expression.strip_prefix("cast(") {
        Some(arguments) => arguments.split(" as ").next()?,
        None => expression.split("::").next()?,
    };
    let name = bare_name(operand.trim());
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_name { Some(name) } else { None }
}
