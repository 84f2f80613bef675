//! Plots as inline SVG. kuva escapes their labels.

use conceptology_nulls::Outcome;
use kuva::plot::{BarPlot, ColorMap, Heatmap, LinePlot, ScatterPlot, StripPlot};
use kuva::render::annotations::ReferenceLine;
use kuva::render::layout::Layout;
use kuva::render::plots::Plot as Layer;

/// Okabe and Ito's colours, and a grey: distinct under colour blindness.
const COLOURS: [&str; 8] =
    ["#0072b2", "#e69f00", "#009e73", "#8c96a3", "#d55e00", "#cc79a7", "#56b4e9", "#000000"];

type Label<'a> = &'a str;

/// A rendered plot.
#[derive(Debug)]
pub struct Plot {
    pub(super) svg: String,
}

/// One line for each named series of points.
pub fn draw_lines(title: Label, [x, y]: [Label; 2], series: Vec<(Label, Vec<(f64, f64)>)>) -> Plot {
    let build_line = |((name, points), colour): ((Label, Vec<_>), Label)| {
        LinePlot::new().with_data(points).with_color(colour).with_legend(name).into()
    };
    render_svg(
        title,
        series.into_iter().zip(COLOURS.into_iter().cycle()).map(build_line).collect(),
        |layout| layout.with_x_label(x).with_y_label(y),
    )
}

/// A scatter plot of `points`.
pub fn draw_scatter(title: Label, [x, y]: [Label; 2], points: Vec<(f64, f64)>) -> Plot {
    let points = ScatterPlot::new().with_data(points).with_color(COLOURS[0]).with_size(2.0);
    render_svg(title, vec![points.into()], |layout| layout.with_x_label(x).with_y_label(y))
}

/// For each named group, a bar from 0 to 1 for each of `series`.
pub fn draw_bars<const N: usize>(
    title: Label,
    series: [Label; N],
    groups: &[(Label, [f64; N])],
) -> Plot {
    let add_group = |bars: BarPlot, (name, values): &(Label, [f64; N])| {
        bars.with_group(*name, values.iter().map(|value| value.max(0.0)).zip(COLOURS))
    };
    let bars = groups.iter().fold(BarPlot::new(), add_group).with_legend(series.into());
    render_svg(title, vec![bars.into()], |layout| layout.with_y_axis_min(0.0).with_y_axis_max(1.0))
}

/// The draws of each named null, under a line at the value that they all observed.
pub fn draw_nulls(title: Label, y: Label, nulls: &[(Label, &Outcome)]) -> Plot {
    let add_group = |strips: StripPlot, (name, null): &(Label, &Outcome)| {
        strips.with_group(*name, null.draws().iter().copied())
    };
    let strips =
        nulls.iter().fold(StripPlot::new(), add_group).with_color(COLOURS[3]).with_point_size(2.0);
    let observed = nulls.first().map_or(0.0, |(_, null)| null.observed());
    let list_draws = || nulls.iter().flat_map(|(_, null)| null.draws().iter().copied());
    let (low, high) =
        (list_draws().fold(observed, f64::min), list_draws().fold(observed, f64::max));
    let margin = 0.1 * (high - low).max(1e-3);
    let line = ReferenceLine::horizontal(observed).with_color(COLOURS[0]).with_label("observed");
    render_svg(title, vec![strips.into()], |layout| {
        layout
            .with_y_label(y)
            .with_reference_line(line)
            .with_y_axis_min(low - margin)
            .with_y_axis_max(high + margin)
    })
}

/// A square table of values between `names`.
pub fn draw_heat_map(title: Label, names: &[String], values: Vec<Vec<f64>>) -> Plot {
    // Every shade is light enough for the black numbers on it.
    let format_colour = |fraction: f64| {
        let [red, green, blue] = [160.0, 75.0, 20.0].map(|slope| (250.0 - slope * fraction) as u8);
        format!("#{red:02x}{green:02x}{blue:02x}")
    };
    let cells = Heatmap::new()
        .with_data(values)
        .with_values()
        .with_color_map(ColorMap::Custom(std::sync::Arc::new(format_colour)));
    render_svg(title, vec![cells.into()], |layout| {
        layout
            .with_x_categories(names.into())
            .with_y_categories(names.into())
            .with_x_tick_rotate(-35.0)
    })
}

fn render_svg(title: Label, layers: Vec<Layer>, adjust: impl FnOnce(Layout) -> Layout) -> Plot {
    let (width, height) =
        if matches!(layers[..], [Layer::Heatmap(_)]) { (820.0, 620.0) } else { (620.0, 360.0) };
    let layout = Layout::auto_from_plots(&layers).with_title(title).with_legend_box(false);
    let svg = kuva::render_to_svg(layers, adjust(layout.with_width(width).with_height(height)));
    // With a view box the plot scales to the page, where it would otherwise be cropped.
    Plot { svg: svg.replacen("<svg ", &format!(r#"<svg viewBox="0 0 {width} {height}" "#), 1) }
}
