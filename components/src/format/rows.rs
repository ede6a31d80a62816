//! The formats as YAML names them, with dynamic values for tuples.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use serde::Deserialize;
use squall_dataplane::{Context, Emit, Input, Result, bail, ensure};

use super::csv::Cells;
use super::{ColumnType, CsvFields, Decode, Encode, JsonFields, Ref, Totals, utf8};
use crate::{Fields, Value, Values};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FormatName {
    #[serde(alias = "text")]
    Lines,
    #[serde(alias = "jsonl", alias = "ndjson")]
    Json,
    Csv,
    Tsv,
    Bytes,
}

impl FormatName {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "csv" => Some(Self::Csv),
            "tsv" => Some(Self::Tsv),
            _ => None,
        }
    }
}

/// The options of a source whose records are lines or rows.
#[derive(Deserialize)]
pub struct RowOptions {
    format: Option<FormatName>,
    fields: Option<Fields>,
    #[serde(default)]
    types: BTreeMap<String, ColumnType>,
    separator: Option<char>,
    header: Option<bool>,
    totals: Option<Totals>,
}

impl RowOptions {
    /// With the fields that it emits. `likely` is the format if they are named and it is not.
    pub fn reader(self, likely: Option<FormatName>) -> Result<(RowsIn, Fields)> {
        let Self { format, fields, types, separator, header, totals } = self;
        let format = format.or(fields.as_ref().and(likely)).unwrap_or(FormatName::Lines);
        let csv = CsvOptions { separator, header, types, totals, guard_formulas: None };
        RowsIn::new(format, fields, "line", csv)
    }
}

/// The options that only CSV has.
#[derive(Default, PartialEq)]
pub struct CsvOptions {
    pub separator: Option<char>,
    pub header: Option<bool>,
    pub types: BTreeMap<String, ColumnType>,
    pub totals: Option<Totals>,
    pub guard_formulas: Option<bool>,
}

impl CsvOptions {
    fn separator(&self, format: FormatName) -> Result<Option<u8>> {
        let is_csv = matches!(format, FormatName::Csv | FormatName::Tsv);
        ensure!(
            is_csv || *self == Self::default(),
            "`separator`, `header`, `types`, `totals` and `guard_formulas` go with `format: csv`"
        );
        match self.separator {
            Some(it) if !it.is_ascii() || it.is_alphanumeric() || "\"\r\n".contains(it) => {
                bail!("{it:?} cannot be a separator")
            }
            Some(separator) => Ok(Some(separator as u8)),
            None => Ok((format == FormatName::Tsv).then_some(b'\t')),
        }
    }
}

#[derive(Clone)]
pub enum RowsIn {
    Lines,
    Bytes,
    Json(JsonFields),
    Csv(Box<CsvFields>),
}

impl RowsIn {
    /// With the fields that it emits. A whole record is called `whole`, unless `fields` says otherwise.
    pub fn new(
        format: FormatName,
        fields: Option<Fields>,
        whole: &str,
        csv: CsvOptions,
    ) -> Result<(Self, Fields)> {
        let separator = csv.separator(format)?;
        if let FormatName::Lines | FormatName::Bytes = format {
            let fields = fields.unwrap_or([whole].into());
            ensure!(fields.len() == 1, "a {whole} is one field; for more, name a `format`");
            return Ok((
                if format == FormatName::Lines { Self::Lines } else { Self::Bytes },
                fields,
            ));
        }
        let fields = fields.filter(|fields| !fields.is_empty());
        let fields = fields.context("this format needs `fields`: the keys or columns to emit")?;
        if format == FormatName::Json {
            return Ok((Self::Json(JsonFields::new(fields.clone())), fields));
        }
        let mut types = vec![ColumnType::Text; fields.len()];
        for (name, kind) in csv.types {
            types[fields.index(&name)?] = kind;
        }
        let mut reader = CsvFields::new(fields.clone(), types);
        (reader.table.separator, reader.table.has_header) = (separator, csv.header != Some(false));
        reader.table.totals = csv.totals;
        Ok((Self::Csv(reader.into()), fields))
    }
}

impl Decode for RowsIn {
    type Out = Values;

    #[inline]
    fn decode(&mut self, record: &[u8], emit: impl FnOnce(Ref<'_, Values>)) -> Result {
        match self {
            Self::Lines => emit(Emit::<Values>::as_view(utf8(record)?)),
            Self::Bytes => emit((&[Value::Bytes(record)]).into()),
            Self::Json(_) if record.trim_ascii().is_empty() => {}
            Self::Json(reader) => emit(reader.pick(record)?),
            Self::Csv(reader) => drop(reader.pick(record)?.map(emit)),
        }
        Ok(())
    }

    fn is_line_by_line(&self) -> bool {
        !matches!(self, Self::Csv(_))
    }

    #[inline]
    fn goes_on(&self, piece: &[u8], continues: bool) -> bool {
        matches!(self, Self::Csv(reader) if reader.table.goes_on(piece, continues))
    }

    #[inline]
    fn awaits_header(&self) -> bool {
        matches!(self, Self::Csv(reader) if reader.table.awaits_header())
    }

    fn end(&self) -> Result {
        if let Self::Csv(reader) = self { reader.table.end() } else { Ok(()) }
    }
}

#[derive(Clone)]
pub enum RowsOut {
    /// So many values, with tabs between.
    Lines(usize),
    Bytes,
    /// Each key with its colon.
    Json(Vec<Vec<u8>>),
    Csv {
        cells: Cells,
        columns: usize,
        header: Option<Vec<u8>>,
    },
}

impl RowsOut {
    pub fn new(format: FormatName, fields: &Fields, csv: CsvOptions) -> Result<Self> {
        let separator = csv.separator(format)?.unwrap_or(b',');
        Ok(match format {
            FormatName::Lines => Self::Lines(fields.len()),
            FormatName::Bytes if fields.len() == 1 => Self::Bytes,
            FormatName::Bytes => {
                bail!("`format: bytes` takes one field, not {}", fields.join(", "))
            }
            FormatName::Json => {
                let key = |name| format!("{:?}:", Value::from(name)).into_bytes();
                Self::Json(fields.iter().map(key).collect())
            }
            FormatName::Csv | FormatName::Tsv => {
                let cells = Cells { separator, guards_formulas: csv.guard_formulas != Some(false) };
                let mut header = Vec::new();
                cells.write_row(fields.iter().map(Value::from), &mut header)?;
                let header = (csv.header != Some(false)).then_some(header);
                Self::Csv { cells, columns: fields.len(), header }
            }
        })
    }
}

impl Encode for RowsOut {
    type In = Values;

    fn encode(&mut self, tuple: Input<Values>, record: &mut Vec<u8>) -> Result {
        let mut count = 0;
        let mut values = tuple.iter().inspect(|_| count += 1);
        let fields = match self {
            &mut Self::Lines(fields) => {
                for (index, value) in values.enumerate() {
                    record.extend((index > 0).then_some(b'\t'));
                    match value {
                        Value::Text(text) if fields > 1 && text.contains('\t') => {
                            bail!("{text:?} has a tab, which would split it; write JSON or CSV")
                        }
                        Value::Text(text) => record.extend_from_slice(text.as_bytes()),
                        Value::Bytes(_) => write!(record, "{value}")?,
                        _ => value.write_json(record)?,
                    }
                }
                fields
            }
            Self::Bytes => {
                values.try_for_each(|value| match value {
                    Value::Bytes(bytes) => record.write_all(bytes).map_err(Into::into),
                    other => other.text().map(|text| record.extend(text.as_bytes())),
                })?;
                1
            }
            Self::Json(keys) => {
                record.push(b'{');
                for (index, (value, key)) in values.zip(&*keys).enumerate() {
                    record.extend((index > 0).then_some(b','));
                    record.extend_from_slice(key);
                    value.check_standard_json()?;
                    value.write_json(record)?;
                }
                record.push(b'}');
                keys.len()
            }
            Self::Csv { cells, columns, .. } => {
                cells.write_row(values, record).map(|()| *columns)?
            }
        };
        ensure!(count == fields, "{} does not have its stream's {fields} fields", *tuple);
        Ok(())
    }

    fn header(&self) -> Option<&[u8]> {
        if let Self::Csv { header, .. } = self { header.as_deref() } else { None }
    }

    fn quotes_line_breaks(&self) -> bool {
        matches!(self, Self::Csv { .. } | Self::Json(_))
    }
}
