//! Temporal's development server on loopback, with its database on disk, as a reference.

use anyhow::Result;

use crate::lab::{self, Lab};
use crate::process::Run;
use crate::stats::{intervals, median};
use crate::table::{Figure, LEFT_OUT, Maybe, NOT_INSTALLED};
use crate::{chain, listener};

const DRIVER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/benches/fleet/temporal_driver.py"
);

pub(crate) fn rate(lab: &Lab) -> Result<Maybe<Figure>> {
    let runs = drive(lab, "rate", lab.size(1000, 40))?;
    Ok(runs.map(|rates| Figure::rate(median(&rates.concat()))))
}

pub(crate) fn step(lab: &Lab) -> Result<Maybe<Figure>> {
    Ok(drive(lab, "chain", chain::length(lab))?.map(|runs| {
        let steps: Vec<_> = runs.iter().flat_map(|ends| intervals(ends)).collect();
        Figure::Seconds(median(&steps))
    }))
}

/// The numbers that the driver prints for each run.
fn drive(lab: &Lab, mode: &str, activities: usize) -> Result<Maybe<Vec<Vec<f64>>>> {
    if lab.options.alone {
        return Ok(Err(LEFT_OUT));
    }
    let python = lab::program("GITCREW_TEMPORAL_PYTHON", "python3").filter(|python| {
        let mut python = lab.command(python);
        python.args(["-c", "import temporalio"]).text().is_ok()
    });
    let Some((temporal, python)) = lab::program("GITCREW_TEMPORAL", "temporal").zip(python) else {
        return Ok(Err(NOT_INSTALLED));
    };
    let port = listener::free_port()?;
    let words = format!(
        "server start-dev --ip 127.0.0.1 --port {port} --headless --db-filename temporal.db \
         --dynamic-config-value frontend.enableServerVersionCheck=false"
    );
    let mut server = lab.command(temporal);
    server.args(words.split(' ')).current_dir(lab.folder()?);
    let mut server = server.start()?;
    server.until(|| listener::connect(port))?;
    lab::settle();

    let numbers = [port.into(), activities, lab.runs(3)].map(|number| number.to_string());
    let mut driver = lab.command(python);
    let printed = driver.args(["-B", DRIVER, mode]).args(numbers).text()?;
    Ok(Ok(serde_json::from_str(&printed)?))
}
