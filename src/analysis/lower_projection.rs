//! Lowers a SELECT's list of columns, expanding its stars.

use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind};

use super::graph::{Field, Join, Op, SelectId, Value};
use super::lower_query::Lowering;
use super::parse;
use crate::sql::Column;

impl Lowering<'_> {
    /// `using_columns` are those that the SELECT's joins name in USING.
    pub fn projection(&mut self, id: SelectId, select: &ast::Select, using_columns: &[Column]) {
        let sources = &self.graph[id].sources;
        let under_star: Vec<usize> = (0..sources.len())
            .filter(|index| sources[*index].join != Join::Filtering)
            .collect();

        // DuckDB takes `FROM t` alone for `SELECT * FROM t`.
        if select.projection.is_empty() {
            self.star(id, &under_star, using_columns, None);
        }
        for item in &select.projection {
            match item {
                SelectItem::UnnamedExpr(expr) => self.field(id, self.implied_name(expr), expr),
                SelectItem::ExprWithAlias { expr, alias } => {
                    self.field(id, Some(parse::column(self.dialect, alias)), expr)
                }
                SelectItem::ExprWithAliases { expr, aliases } => {
                    for alias in aliases {
                        self.field(id, Some(parse::column(self.dialect, alias)), expr);
                    }
                }
                SelectItem::Wildcard(options) => self.star(id, &under_star, using_columns, Some(options)),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    match name.0.last().and_then(|part| self.source_named(id, part.as_ident()?)) {
                        Some(source) => self.star(id, &[source], &[], Some(options)),
                        // It expands a struct, whose fields are unknown.
                        None => self.select_mut(id).is_opaque = true,
                    }
                }
                SelectItem::QualifiedWildcard(..) => self.select_mut(id).is_opaque = true,
            }
        }

        for name in excluded_by(select.exclude.as_ref()) {
            self.select_mut(id).fields.retain(|field| !field.is_called(&name.value));
        }
    }

    fn field(&mut self, id: SelectId, name: Option<Column>, expr: &ast::Expr) {
        let first_new = self.graph.values.len();
        let value = self.value(expr);
        self.select_mut(id).fields.push(Field { name, value });

        // DuckDB's COLUMNS(...) stands for any number of columns.
        let is_columns_call = |value: &Value| matches!(&value.op, Op::Call(name, _) if name == "columns");
        if self.graph.values[first_new..].iter().any(is_columns_call) {
            self.select_mut(id).is_opaque = true;
        }
    }

    /// The name of an output with no alias, where every release of the engine agrees on it.
    fn implied_name(&self, expr: &ast::Expr) -> Option<Column> {
        match expr {
            ast::Expr::Identifier(name) => Some(parse::column(self.dialect, name)),
            ast::Expr::CompoundIdentifier(parts) => Some(parse::column(self.dialect, parts.last()?)),
            ast::Expr::Nested(inner) => self.implied_name(inner),
            ast::Expr::Cast { expr, .. } if self.dialect.traits().casts_keep_names => self.implied_name(expr),
            _ => None,
        }
    }

    /// Adds the columns of some sources, given by their positions, to a SELECT's list.
    fn star(
        &mut self,
        id: SelectId,
        sources: &[usize],
        using_columns: &[Column],
        options: Option<&ast::WildcardAdditionalOptions>,
    ) {
        if self.is_too_large() {
            return;
        }
        let range = match options {
            Some(options) => self.offsets.range(options.wildcard_token.0.span),
            None => self.graph[id].range.clone(),
        };

        let mut fields: Vec<Field> = Vec::new();
        for &index in sources {
            self.select_mut(id).stars.push((range.clone(), index));
            if self.graph[id].sources[index].is_open {
                self.select_mut(id).open_sources.push(index);
            }

            for Field { name, value } in self.graph[id].sources[index].fields.clone() {
                // A column of USING comes once, though both sides of its join have it.
                if let Some(name) = &name
                    && using_columns.iter().any(|column| column.is(&name.0))
                    && self.find_field(&fields, name).is_some()
                {
                    continue;
                }
                let value = self.add(Op::Mention(Some(index)), [value], range.clone());
                fields.push(Field { name, value });
            }
        }

        // Those columns also come first.
        fields.sort_by_key(|field| !using_columns.iter().any(|column| self.is_named(field, column)));
        if let Some(options) = options {
            self.adjust_star(id, &mut fields, options);
        }
        self.select_mut(id).fields.append(&mut fields);
    }

    /// Applies a star's EXCLUDE, EXCEPT, REPLACE and RENAME.
    fn adjust_star(&mut self, id: SelectId, fields: &mut Vec<Field>, options: &ast::WildcardAdditionalOptions) {
        let mut dropped = excluded_by(options.opt_exclude.as_ref());
        if let Some(except) = &options.opt_except {
            dropped.push(&except.first_element);
            dropped.extend(&except.additional_elements);
        }
        fields.retain(|field| !dropped.iter().any(|name| field.is_called(&name.value)));

        for item in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            let value = self.value(&item.expr);
            match fields.iter_mut().find(|field| field.is_called(&item.column_name.value)) {
                Some(field) => field.value = value,
                None => fields.push(Field {
                    name: Some(parse::column(self.dialect, &item.column_name)),
                    value,
                }),
            }
        }

        // Every column is found before any is renamed, since two may swap their names.
        let renames = match &options.opt_rename {
            Some(ast::RenameSelectItem::Single(rename)) => std::slice::from_ref(rename),
            Some(ast::RenameSelectItem::Multiple(renames)) => renames,
            None => &[],
        };
        let mut new_names = Vec::new();
        for rename in renames {
            if let Some(index) = fields.iter().position(|field| field.is_called(&rename.ident.value)) {
                new_names.push((index, parse::column(self.dialect, &rename.alias)));
            }
        }
        for (index, name) in new_names {
            fields[index].name = Some(name);
        }

        if options.opt_ilike.is_some() || options.opt_alias.is_some() {
            self.select_mut(id).is_opaque = true;
        }
    }
}

fn excluded_by(exclude: Option<&ast::ExcludeSelectItem>) -> Vec<&ast::Ident> {
    let names = match exclude {
        Some(ast::ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ast::ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    names.iter().filter_map(|name| name.0.last()?.as_ident()).collect()
}
