//! Which column of one table has which role.

use std::sync::atomic::Ordering;

use super::{Columns, Role, Table, is_named};
use crate::{Error, Result};

/// The columns of a [`Table`] for the roles that a reader takes. See [`Columns`] for an example.
#[derive(Clone, Debug)]
pub struct Layout<'a> {
    pub(super) table: &'a Table,
    assignments: Vec<Assignment>,
}

#[derive(Clone, Copy, Debug)]
struct Assignment {
    role: Role,
    column: usize,
    /// Whether it comes from [`Columns`] rather than from the column's name.
    is_explicit: bool,
}

impl<'a> Layout<'a> {
    /// Gives each of `roles` the column that `columns` names, or else the one whose name implies it.
    ///
    /// # Errors
    /// If a role has two columns.
    pub fn new(table: &'a Table, columns: &Columns, roles: &[Role]) -> Result<Self> {
        let mut layout = Self { table, assignments: Vec::new() };
        for mapping in columns.get_mappings() {
            let role = mapping.role;
            // A table's only column, such as a text file's lines, is never the one to ignore.
            let applies =
                if role == Role::Ignore { table.header.len() > 1 } else { roles.contains(&role) };
            if !applies {
                continue;
            }
            let Some(column) = table.column(&[&mapping.name])? else { continue };
            mapping.is_matched.store(true, Ordering::Relaxed);
            if let Some(other) = layout.find(role).filter(|_| role != Role::Ignore) {
                let names = [other, column].map(|column| &table.header[column]);
                let reason = format!("--columns gives the role {role} to both of {names:?}");
                return Err(Error::content(&table.path, None, reason));
            }
            layout.assignments.push(Assignment { role, column, is_explicit: true });
        }
        for &role in roles {
            if layout.find(role).is_some() {
                continue;
            }
            let mut names = role.get_column_names().to_vec();
            names.retain(|name| {
                !layout.assignments.iter().any(|taken| is_named(&table.header[taken.column], name))
            });
            if let Some(column) = table.column(&names)? {
                layout.assignments.push(Assignment { role, column, is_explicit: false });
            }
        }
        Ok(layout)
    }

    /// The table that this describes.
    pub fn get_table(&self) -> &'a Table {
        self.table
    }

    /// The column with `role`.
    pub fn find(&self, role: Role) -> Option<usize> {
        self.assignments.iter().find(|found| found.role == role).map(|found| found.column)
    }

    /// Like [`Layout::find`].
    ///
    /// # Errors
    /// If no column has `role`.
    pub fn require(&self, role: Role) -> Result<usize> {
        self.find(role).ok_or_else(|| self.describe_missing(&[role]))
    }

    /// The first of `roles` that was mapped explicitly, or else the first that has a column.
    pub fn select_role(&self, roles: &[Role]) -> Option<Role> {
        let explicit = roles.iter().find(|&&role| self.is_explicit(role));
        explicit.or_else(|| roles.iter().find(|&&role| self.find(role).is_some())).copied()
    }

    /// Whether `column` has `role`.
    pub fn has_role(&self, column: usize, role: Role) -> bool {
        self.assignments.iter().any(|found| found.column == column && found.role == role)
    }

    pub(super) fn is_explicit(&self, role: Role) -> bool {
        self.assignments.iter().any(|found| found.role == role && found.is_explicit)
    }

    pub(super) fn is_explicit_column(&self, column: usize) -> bool {
        self.assignments.iter().any(|found| found.column == column && found.is_explicit)
    }

    /// The error for a table that has none of `roles`.
    pub(super) fn describe_missing(&self, roles: &[Role]) -> Error {
        let names: Vec<_> = roles.iter().map(Role::to_string).collect();
        let reason = format!(
            "the table needs a column named {}, but its header is {:?}; add a header, or pass --columns {}=NAME",
            names.join(" or "),
            self.table.header,
            names[0]
        );
        Error::content(&self.table.path, None, reason)
    }
}
