//! The arguments of a call as a key, under which its result can be remembered.

use minijinja::value::ValueKind;

use crate::jinja::{Args, Value, python};

/// The most that a key may weigh. It is made anew at each call, which must stay cheap whatever is passed.
const KEY_BYTES: usize = 1_024;
/// What each value weighs, apart from its text.
const VALUE_BYTES: usize = 16;

/// An argument that means the same in any render. Unlike template values, `1` and `true` are not equal here.
#[derive(PartialEq, Eq, Hash)]
enum Literal {
    None,
    Bool(bool),
    Integer(i64),
    Text(String),
    List(Vec<Literal>),
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct LiteralArguments {
    positional: Vec<Literal>,
    named: Vec<(String, Literal)>,
}

impl LiteralArguments {
    /// `None` unless the arguments are small, and each is a scalar or a list of scalars.
    pub fn of(args: &Args) -> Option<Self> {
        let mut reader = Reader {
            bytes_left: KEY_BYTES,
            has_list: false,
        };

        let mut positional = Vec::new();
        for value in &args.positional {
            positional.push(reader.argument(value)?);
        }
        let mut named = Vec::new();
        for (name, value) in &args.named {
            reader.take(name.len())?;
            named.push((name.clone(), reader.argument(value)?));
        }
        Some(Self { positional, named })
    }

    pub fn is_empty(&self) -> bool {
        self.positional.is_empty() && self.named.is_empty()
    }
}

struct Reader {
    bytes_left: usize,
    has_list: bool,
}

impl Reader {
    fn take(&mut self, bytes: usize) -> Option<()> {
        self.bytes_left = self.bytes_left.checked_sub(bytes)?;
        Some(())
    }

    fn argument(&mut self, value: &Value) -> Option<Literal> {
        if !python::is_list(value) {
            return self.scalar(value);
        }
        // Two lists may be one and the same, which a key could not show.
        if self.has_list || value.len()? * VALUE_BYTES > self.bytes_left {
            return None;
        }
        self.has_list = true;

        let items = python::items(value).ok()?;
        let literals = items.iter().map(|item| self.scalar(item));
        literals.collect::<Option<_>>().map(Literal::List)
    }

    fn scalar(&mut self, value: &Value) -> Option<Literal> {
        if value.as_object().is_some() || value.is_safe() {
            return None;
        }
        self.take(VALUE_BYTES + value.as_str().map_or(0, str::len))?;

        match value.kind() {
            ValueKind::None => Some(Literal::None),
            ValueKind::Bool => Some(Literal::Bool(value.is_true())),
            ValueKind::Number if value.is_integer() => value.as_i64().map(Literal::Integer),
            ValueKind::String => value.as_str().map(|text| Literal::Text(text.to_owned())),
            _ => None,
        }
    }
}
