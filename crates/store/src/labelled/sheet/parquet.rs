//! Numbers from Parquet: numeric columns, or one list column of embeddings.

use std::path::Path;

use super::columns::Sheet;
use crate::{Error, Result};

impl Sheet {
    /// `list_name` chooses among several list columns.
    #[cfg(feature = "parquet")]
    pub fn read_parquet(path: &Path, list_name: Option<&str>) -> Result<Self> {
        // The record reader panics on some damaged files and unsupported types.
        std::panic::catch_unwind(|| reader::read_sheet(path, list_name)).unwrap_or_else(|_| {
            Err(Error::malformed(path, "the Parquet reader cannot decode the file"))
        })
    }

    #[cfg(not(feature = "parquet"))]
    pub fn read_parquet(path: &Path, _list_name: Option<&str>) -> Result<Self> {
        Err(Error::content(
            path,
            None,
            "reading Parquet needs the `parquet` feature of conceptology-store",
        ))
    }
}

#[cfg(feature = "parquet")]
mod reader {
    use std::fs::File;
    use std::path::Path;

    use faer::{Mat, MatRef};
    use parquet::file::reader::{FileReader, SerializedFileReader};
    use parquet::record::Field;

    use super::super::columns::{Column, Notation, Sheet};
    use crate::labelled::matrix::select_tensor_name;
    use crate::{Error, Result};

    /// A column as it is read. A list column fills `list_lengths` and `list_values`.
    struct ColumnBuilder {
        column: Column,
        list_lengths: Vec<usize>,
        list_values: Vec<f64>,
    }

    pub fn read_sheet(path: &Path, list_name: Option<&str>) -> Result<Sheet> {
        let file = File::open(path).map_err(|cause| Error::read(path, cause))?;
        let reader =
            SerializedFileReader::new(file).map_err(|error| Error::malformed(path, error))?;
        let fields = reader.metadata().file_metadata().schema().get_fields();
        let mut builders =
            Vec::from_iter(fields.iter().map(|field| ColumnBuilder::new(field.name())));
        for row in reader.get_row_iter(None).map_err(|error| Error::malformed(path, error))? {
            let row = row.map_err(|error| Error::malformed(path, error))?;
            builders
                .iter_mut()
                .zip(row.get_column_iter())
                .for_each(|(builder, (_, field))| builder.push_field(field));
        }

        let lists =
            Vec::from_iter(builders.extract_if(.., |builder| !builder.list_values.is_empty()));
        let mut embeddings = None;
        if !lists.is_empty() || list_name.is_some() {
            let names = lists.iter().map(|list| list.get_name().to_owned()).collect();
            let name = select_tensor_name(path, names, list_name)?;
            let list = lists.iter().find(|list| list.get_name() == name);
            embeddings = list.map(|list| list.build_embeddings(path)).transpose()?;
        }
        let columns = builders.into_iter().map(|builder| builder.column).collect();
        Ok(Sheet { path: path.into(), columns, embeddings })
    }

    impl ColumnBuilder {
        fn new(name: &str) -> Self {
            let column = Column {
                name: Some(name.into()),
                notation: Notation::Integer,
                values: Vec::new(),
                cells: Vec::new(),
                invalid_cell: None,
            };
            Self { column, list_lengths: Vec::new(), list_values: Vec::new() }
        }

        fn get_name(&self) -> &str {
            self.column.name.as_deref().unwrap_or_default()
        }

        fn push_field(&mut self, field: &Field) {
            let number = convert_number(field);
            if number.is_none() && self.column.invalid_cell.is_none() {
                let row = self.column.values.len() + 1;
                let reason = format!("row {row} of column {:?} is not a number", self.get_name());
                self.column.invalid_cell = Some((None, reason));
            }
            let column = &mut self.column;
            column.values.push(number.unwrap_or(f64::NAN));
            match field {
                Field::Float16(_) | Field::Float(_) | Field::Double(_) | Field::Decimal(_) => {
                    column.notation = Notation::Float;
                }
                Field::Null => column.cells.push(String::new()),
                Field::ListInternal(list)
                    if list.elements().iter().any(|field| convert_number(field).is_some()) =>
                {
                    self.list_lengths.resize(column.values.len() - 1, 0);
                    self.list_lengths.push(list.len());
                    let numbers = list.elements().iter().map(convert_number);
                    self.list_values.extend(numbers.map(|number| number.unwrap_or(f64::NAN)));
                }
                _ => {
                    if number.is_none() {
                        column.notation = Notation::Text;
                    }
                    column.cells.push(if let Field::Str(text) = field {
                        text.clone()
                    } else {
                        field.to_string()
                    });
                }
            }
        }

        fn build_embeddings(&self, path: &Path) -> Result<Mat<f64>> {
            let row_count = self.column.values.len();
            let width = self.list_lengths.iter().copied().max().unwrap_or(0);
            let get_length = |row: usize| self.list_lengths.get(row).copied().unwrap_or(0);
            if let Some(row) = (0..row_count).find(|&row| get_length(row) != width) {
                let (name, length) = (self.get_name(), get_length(row));
                let reason =
                    format!("row {} of column {name:?} has {length} numbers, not {width}", row + 1);
                return Err(Error::content(path, None, reason));
            }
            Ok(MatRef::from_row_major_slice(&self.list_values, row_count, width).to_owned())
        }
    }

    fn convert_number(field: &Field) -> Option<f64> {
        Some(match *field {
            Field::Bool(value) => value.into(),
            Field::Byte(value) => value.into(),
            Field::Short(value) => value.into(),
            Field::Int(value) => value.into(),
            Field::Long(value) => value as f64,
            Field::UByte(value) => value.into(),
            Field::UShort(value) => value.into(),
            Field::UInt(value) => value.into(),
            Field::ULong(value) => value as f64,
            Field::Float16(value) => value.into(),
            Field::Float(value) => value.into(),
            Field::Double(value) => value,
            Field::Decimal(_) => field.to_string().parse().ok()?,
            _ => return None,
        })
    }
}
