//! dbt's Column object.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr};

use super::context::Context;
use super::unprovided;
use crate::diagnostic::Diagnostic;
use crate::dialects::{Call, Engine};
use crate::jinja::{Args, Outcome, Value, function, none, python};
use crate::sql::{Column, ValueType};

/// A column of a table or of a model's result.
#[derive(Clone, Debug)]
pub struct KnownColumn {
    pub name: Column,
    /// Known from dbt's catalog or a contract. A SELECT shows names only.
    pub data_type: Option<String>,
}

struct ColumnObject {
    context: Arc<Context>,
    known: KnownColumn,
    /// The error for a template that asks for a type that is not known.
    untyped: Option<Diagnostic>,
}

pub(super) fn value(context: &Arc<Context>, known: KnownColumn, untyped: Option<Diagnostic>) -> Value {
    Value::from_object(ColumnObject {
        context: context.clone(),
        known,
        untyped,
    })
}

/// A member of the class `api.Column`.
pub(super) fn class_member(context: &Arc<Context>, name: &str) -> Option<Value> {
    let context = context.clone();
    Some(match name {
        "__call__" | "create" | "from_description" => function(move |_, args| create(&context, &args)),
        "translate_type" => function(move |_, args| translate_type(context.dialect(), &args)),
        "numeric_type" => function(|_, args| numeric_type(&args)),
        "string_type" => function(|_, args| Ok(format!("character varying({})", args.text(0, "size")?).into())),
        "TYPE_LABELS" => unprovided::attribute(&context, format!("Column.{name}")),
        _ => return None,
    })
}

fn create(context: &Arc<Context>, args: &Args) -> Outcome {
    let name = Column::new(args.text(0, "column")?);
    let mut data_type = args.text(1, "dtype")?;

    let sizes = [
        args.optional_text(2, "char_size"),
        args.optional_text(3, "numeric_precision"),
        args.optional_text(4, "numeric_scale"),
    ];
    let sizes: Vec<String> = sizes.into_iter().flatten().collect();
    if !sizes.is_empty() {
        data_type += &format!("({})", sizes.join(","));
    }

    let data_type = Some(data_type);
    Ok(value(context, KnownColumn { name, data_type }, None))
}

/// The engine's name for one of dbt's generic types, such as `string`. Any other name is returned as it is.
fn translate_type(dialect: Engine, args: &Args) -> Outcome {
    let name = args.text(0, "dtype")?;
    let type_macro = match name.to_lowercase().as_str() {
        "integer" => "type_int".to_owned(),
        kind @ ("string" | "timestamp" | "float" | "boolean") => format!("type_{kind}"),
        _ => return Ok(name.into()),
    };
    Ok(dialect.call(&Call::of(&type_macro, [])).unwrap_or(name).into())
}

fn numeric_type(args: &Args) -> Outcome {
    let mut data_type = args.text(0, "dtype")?;
    if let Some(precision) = args.optional_text(1, "precision")
        && let Some(scale) = args.optional_text(2, "scale")
    {
        data_type += &format!("({precision},{scale})");
    }
    Ok(data_type.into())
}

impl ColumnObject {
    /// An attribute cannot raise an error, so an unknown type is recorded, and fails the render at its end.
    fn data_type(&self) -> &str {
        if let Some(known) = &self.known.data_type {
            return known;
        }
        let mut record = self.context.record();
        if record.unanswered.is_none() {
            record.unanswered.clone_from(&self.untyped);
        }
        ""
    }

    fn has_type(&self, wanted: ValueType) -> bool {
        ValueType::parse(&self.data_type().to_lowercase()) == Some(wanted)
    }

    fn type_starts_with(&self, prefixes: &[&str]) -> bool {
        let name = self.data_type().to_lowercase();
        prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    fn is_numeric(&self) -> bool {
        self.type_starts_with(&["numeric", "decimal", "number", "bignumeric"])
    }

    fn is_struct(&self) -> bool {
        self.type_starts_with(&["struct", "record", "array<struct"])
    }

    fn is_float(&self) -> bool {
        self.type_starts_with(&["float", "double", "real"])
    }

    fn is_number(&self) -> bool {
        self.has_type(ValueType::Integer) || self.is_numeric() || self.is_float()
    }

    /// `timestamp(3) with time zone` gives `timestamp with time zone`.
    fn type_without_sizes(&self) -> String {
        let whole = self.data_type();
        let Some((name, rest)) = whole.split_once('(') else {
            return whole.to_owned();
        };
        let after_sizes = rest.rsplit_once(')').map_or("", |(_, after)| after);
        format!("{name}{after_sizes}")
    }

    /// dbt takes a text of no set length to hold 256 characters.
    fn string_size(&self) -> i64 {
        self.size(0).unwrap_or(256)
    }

    fn can_expand_to(&self, other: &Self) -> bool {
        self.has_type(ValueType::Text) && other.has_type(ValueType::Text) && other.string_size() > self.string_size()
    }

    /// A number in the brackets after the type's name: in `numeric(10, 2)`, index 1 gives 2.
    fn size(&self, index: usize) -> Option<i64> {
        let (_, sizes) = self.data_type().split_once('(')?;
        let size = sizes.trim_end_matches(')').split(',').nth(index)?;
        size.trim().parse().ok()
    }
}

impl fmt::Debug for ColumnObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<Column {}>", self.known.name.0)
    }
}

impl Object for ColumnObject {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let this = self.clone();
        Some(match key.as_str()? {
            "name" | "column" => self.known.name.0.as_str().into(),
            "quoted" => self.context.dialect().quoted(&self.known.name.0).into(),
            "data_type" | "expanded_data_type" => self.data_type().into(),
            "dtype" => self.type_without_sizes().into(),
            "char_size" if self.has_type(ValueType::Text) => self.size(0).into(),
            "numeric_precision" if self.is_numeric() => self.size(0).into(),
            "char_size" | "numeric_precision" => none(),
            "numeric_scale" => self.size(1).into(),
            "literal" => {
                function(move |_, args| Ok(format!("{}::{}", args.text(0, "value")?, this.data_type()).into()))
            }
            "string_size" => function(move |_, _| Ok(this.string_size().into())),
            "is_string" => function(move |_, _| Ok(this.has_type(ValueType::Text).into())),
            "is_integer" => function(move |_, _| Ok(this.has_type(ValueType::Integer).into())),
            "is_numeric" => function(move |_, _| Ok(this.is_numeric().into())),
            "is_float" => function(move |_, _| Ok(this.is_float().into())),
            "is_number" => function(move |_, _| Ok(this.is_number().into())),
            "is_struct" => function(move |_, _| Ok(this.is_struct().into())),
            "can_expand_to" => function(move |_, args| {
                let other = args.required(0, "other_column")?;
                Ok(other
                    .downcast_object_ref()
                    .is_some_and(|other| this.can_expand_to(other))
                    .into())
            }),
            "fields" if !self.is_struct() => python::list([]),
            "flatten" if !self.is_struct() => {
                function(move |_, _| Ok(python::list([Value::from_dyn_object(this.clone())])))
            }
            name @ ("fields" | "flatten" | "mode") => unprovided::attribute(&self.context, format!("Column.{name}")),
            name => return class_member(&self.context, name),
        })
    }
}
