use faer::MatRef;

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error that a statistic's closure returns.
pub type StatisticError = Box<dyn std::error::Error + Send + Sync>;

/// Why a null or a test could not be computed. Positions are counted from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error("too few {what}: found {found}, need at least {needed}")]
    TooFew { what: &'static str, found: usize, needed: usize },

    #[error("{what} differ in number: {left} and {right}")]
    Mismatch { what: &'static str, left: usize, right: usize },

    #[error("row {row}, column {column} is {value:e}; values must be finite and within ±1e60")]
    BadEntry { row: usize, column: usize, value: f64 },

    #[error("{what} is {value}, but must be {expected}")]
    OutOfRange { what: &'static str, value: f64, expected: &'static str },

    #[error("too few items can be permuted: {reason}")]
    NothingToShuffle { reason: &'static str },

    #[error("the statistic failed on {}: {cause}", describe_draw(*draw))]
    Statistic {
        /// `None` for the real data.
        draw: Option<usize>,
        cause: StatisticError,
    },
}

fn describe_draw(draw: Option<usize>) -> String {
    draw.map_or("the real data".into(), |draw| format!("draw {draw}"))
}

pub(crate) fn check_min_count(what: &'static str, found: usize, needed: usize) -> Result<()> {
    if found < needed { Err(Error::TooFew { what, found, needed }) } else { Ok(()) }
}

pub(crate) fn check_same_count(what: &'static str, left: usize, right: usize) -> Result<()> {
    if left == right { Ok(()) } else { Err(Error::Mismatch { what, left, right }) }
}

pub(crate) fn check_probability(what: &'static str, value: f64) -> Result<()> {
    if value > 0.0 && value < 1.0 {
        return Ok(());
    }
    Err(Error::OutOfRange { what, value, expected: "between 0 and 1" })
}

/// The bound leaves room for sums of squares.
pub(crate) fn check_values(values: &[f64]) -> Result<()> {
    check_column(values.iter(), 0)
}

pub(crate) fn check_matrix(matrix: MatRef<'_, f64>, min_row_count: usize) -> Result<()> {
    check_min_count("rows", matrix.nrows(), min_row_count)?;
    check_min_count("columns", matrix.ncols(), 1)?;
    matrix.col_iter().enumerate().try_for_each(|(index, column)| check_column(column.iter(), index))
}

fn check_column<'a>(values: impl Iterator<Item = &'a f64>, column: usize) -> Result<()> {
    match values.enumerate().find(|(_, value)| !(-1e60..=1e60).contains(*value)) {
        Some((row, &value)) => Err(Error::BadEntry { row, column, value }),
        None => Ok(()),
    }
}
