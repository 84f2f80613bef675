//! Times each operation at its usual size, and at ten times that.
//!
//! ```sh
//! cargo bench --bench scaling
//! ```

use anyhow::Result;

/// Adds the time and memory of `work` to `timings`, and gives its result.
macro_rules! time {
    ($timings:ident, $name:literal, $work:expr) => {{
        // Linux forgets the peak when it is told 5.
        std::fs::write("/proc/self/clear_refs", "5").ok();
        let (held, start) = (crate::peak_mib(), std::time::Instant::now());
        let result = std::hint::black_box($work);
        $timings.push(($name, start.elapsed().as_secs_f64(), crate::peak_mib() - held));
        result
    }};
}

mod dictionaries;
mod matrices;
mod models;

/// An operation's name, its seconds, and the MiB that it took at its peak.
type Timing = (&'static str, f64, f64);

fn main() -> Result<()> {
    println!("| operation | ms | at 10x | growth | MiB | at 10x |\n|---|---|---|---|---|---|");
    for timings in [matrices::timings, dictionaries::timings, models::timings] {
        for ((name, time, memory), (_, long, more)) in timings(1)?.into_iter().zip(timings(10)?) {
            let (time, long, growth) = (time * 1e3, long * 1e3, long / time);
            println!("| {name} | {time:.1} | {long:.0} | {growth:.0} | {memory:.0} | {more:.0} |");
        }
    }
    Ok(())
}

/// Not a number, except on Linux.
fn peak_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
    peak.and_then(|kib| kib.parse().ok()).unwrap_or(f64::NAN) / 1024.0
}
