//! A report as one self-contained HTML page. maud escapes all text.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::document::{Report, Section};

/// Renders `report` as an HTML document with inline styles and plots.
pub fn render_page(report: &Report) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (report.title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (report.title) }
                ul.verdict { @for finding in &report.verdict { li { (finding) } } }
                dl { @for (name, value) in &report.settings { dt { (name) } dd { (value) } } }
                @for section in &report.sections { (render_section(section)) }
            }
        }
    };
    page.into_string()
}

fn render_section(section: &Section) -> Markup {
    html! {
        h2 { (section.heading) }
        p { (section.text) }
        @if let Some((header, rows)) = section.table.split_first() {
            div.table { table {
                thead { tr { @for cell in header { th { (cell) } } } }
                tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
            } }
        }
        div.plots { @for plot in &section.plots { figure { (PreEscaped(&plot.svg)) } } }
    }
}
