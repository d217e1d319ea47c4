//! The JSON in which BigQuery sends types and values, as the text that the rest of mbc reads.

use serde::Deserialize;
use serde_json::Value;

use crate::dialects::Engine;
use crate::run::connections::nested;
use crate::sql::Column;
use crate::warehouse::{Answer, CellKind};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Schema {
    fields: Vec<Field>,
}

/// A column, or a member of a struct.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Field {
    name: String,
    #[serde(rename = "type")]
    element_type: String,
    mode: Option<String>,
    fields: Vec<Field>,
    max_length: Option<String>,
    precision: Option<String>,
    scale: Option<String>,
    range_element_type: Option<Box<Field>>,
}

/// A row, or the value of a struct: `{"f": [{"v": ...}, ...]}`.
pub(super) type Record = Value;

impl Schema {
    /// Each column, with its type as SQL spells it.
    pub fn columns(&self, dialect: Engine) -> Vec<(Column, String)> {
        let column = |field: &Field| (Column::new(&field.name), field.sql_type(dialect));
        self.fields.iter().map(column).collect()
    }

    pub fn answer(&self, rows: &[Record]) -> Answer {
        let mut answer = Answer::default();
        for field in &self.fields {
            let kind = if field.is_array() {
                CellKind::Text
            } else {
                field.element_kind()
            };
            answer.columns.push((field.name.clone(), kind));
        }
        for row in rows {
            let cells = members(&self.fields, row);
            answer
                .rows
                .push(cells.map(|(field, value)| field.text(value)).collect());
        }
        answer
    }
}

fn members<'a>(fields: &'a [Field], record: &'a Record) -> impl Iterator<Item = (&'a Field, &'a Value)> {
    let numbered = fields.iter().enumerate();
    numbered.map(|(position, field)| (field, &record["f"][position]["v"]))
}

impl Field {
    fn is_array(&self) -> bool {
        self.mode.as_deref() == Some("REPEATED")
    }

    /// The type of the value, or of each value of an array. The API keeps the names of BigQuery's older SQL.
    fn element_type(&self) -> &str {
        match self.element_type.as_str() {
            "INTEGER" => "INT64",
            "FLOAT" => "FLOAT64",
            "BOOLEAN" => "BOOL",
            "RECORD" => "STRUCT",
            same => same,
        }
    }

    fn element_kind(&self) -> CellKind {
        match self.element_type() {
            "INT64" | "FLOAT64" => CellKind::Number,
            "NUMERIC" | "BIGNUMERIC" => CellKind::Decimal,
            "BOOL" => CellKind::Boolean,
            "DATE" => CellKind::Date,
            "TIMESTAMP" | "DATETIME" => CellKind::Timestamp,
            _ => CellKind::Text,
        }
    }

    fn sql_type(&self, dialect: Engine) -> String {
        let name = self.element_type();
        let sizes = [&self.max_length, &self.precision, &self.scale];
        let sizes: Vec<&str> = sizes.into_iter().filter_map(Option::as_deref).collect();

        let element = if name == "STRUCT" {
            let member = |field: &Field| {
                format!(
                    "{} {}",
                    dialect.column(&Column::new(&field.name)),
                    field.sql_type(dialect)
                )
            };
            let members: Vec<String> = self.fields.iter().map(member).collect();
            format!("STRUCT<{}>", members.join(", "))
        } else if let Some(bound) = &self.range_element_type {
            format!("RANGE<{}>", bound.element_type())
        } else if sizes.is_empty() {
            name.to_owned()
        } else {
            format!("{name}({})", sizes.join(", "))
        };
        if self.is_array() {
            format!("ARRAY<{element}>")
        } else {
            element
        }
    }

    /// An array or a struct becomes JSON, as it does for a template in dbt.
    fn text(&self, value: &Value) -> Option<String> {
        match value {
            Value::Null => None,
            Value::Array(_) | Value::Object(_) => Some(self.json(value)),
            Value::String(text) => Some(self.scalar(text)),
            Value::Bool(_) | Value::Number(_) => Some(self.scalar(&value.to_string())),
        }
    }

    fn scalar(&self, text: &str) -> String {
        match self.element_type() {
            "TIMESTAMP" => {
                let time = text.parse().ok().and_then(utc_time);
                time.unwrap_or_else(|| text.to_owned())
            }
            "DATETIME" => text.replacen('T', " ", 1),
            _ => text.to_owned(),
        }
    }

    fn json(&self, value: &Value) -> String {
        match value {
            Value::Array(items) => {
                let items: Vec<String> = items.iter().map(|item| self.json(&item["v"])).collect();
                format!("[{}]", items.join(", "))
            }
            Value::Object(_) => {
                let entry = |(field, value): (&Field, _)| {
                    format!("{}: {}", Value::from(field.name.as_str()), field.json(value))
                };
                let entries: Vec<String> = members(&self.fields, value).map(entry).collect();
                format!("{{{}}}", entries.join(", "))
            }
            _ => match self.text(value) {
                Some(text) => nested::scalar(&text, self.element_kind()),
                None => "null".to_owned(),
            },
        }
    }
}

/// Goes by the calendar, because the last day of the year 9999 is beyond a `jiff::Timestamp`.
fn utc_time(microseconds: i64) -> Option<String> {
    let epoch = jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0);
    let time = epoch
        .checked_add(jiff::SignedDuration::from_micros(microseconds))
        .ok()?;
    Some(format!("{} {}+00:00", time.date(), time.time()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::dialects::named;

    fn schema() -> Schema {
        let members =
            json!([{"name": "from", "type": "INTEGER"}, {"name": "seen", "type": "TIMESTAMP", "mode": "REPEATED"}]);
        let fields = json!([
            {"name": "price", "type": "NUMERIC", "precision": "10", "scale": "2", "mode": "REQUIRED"},
            {"name": "code", "type": "STRING", "maxLength": "3"},
            {"name": "until", "type": "TIMESTAMP"},
            {"name": "local", "type": "DATETIME"},
            {"name": "stay", "type": "RANGE", "rangeElementType": {"type": "DATE"}},
            {"name": "visits", "type": "RECORD", "mode": "REPEATED", "fields": members},
        ]);
        serde_json::from_value(json!({"fields": fields})).unwrap()
    }

    #[test]
    fn types_are_spelled_as_sql_takes_them() {
        let columns = schema().columns(named("bigquery").unwrap());
        let types: Vec<String> = columns.into_iter().map(|(_, data_type)| data_type).collect();
        assert_eq!(
            types.join("; "),
            "NUMERIC(10, 2); STRING(3); TIMESTAMP; DATETIME; RANGE<DATE>; ARRAY<STRUCT<`from` INT64, seen ARRAY<TIMESTAMP>>>"
        );
    }

    #[test]
    fn values_keep_every_digit() {
        let visit = json!({"f": [{"v": "9007199254740993"}, {"v": [{"v": "-1"}]}]});
        let row = json!({"f": [
            {"v": "1.5"}, {"v": null}, {"v": "253402300799999999"}, {"v": "2026-05-14T08:00:00.5"},
            {"v": "[2026-05-14, UNBOUNDED)"}, {"v": [{"v": visit}]},
        ]});
        let cells = schema().answer(&[row]).rows.remove(0);
        assert_eq!(
            Vec::from_iter(cells.iter().map(Option::as_deref)),
            [
                Some("1.5"),
                None,
                Some("9999-12-31 23:59:59.999999+00:00"),
                Some("2026-05-14 08:00:00.5"),
                Some("[2026-05-14, UNBOUNDED)"),
                Some(r#"[{"from": 9007199254740993, "seen": ["1969-12-31T23:59:59.999999+00:00"]}]"#),
            ]
        );
    }
}
