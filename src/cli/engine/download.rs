//! Shows the download of an embedded model's files.

use std::sync::Mutex;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::output;
use crate::format::sync;
use crate::llm::{Download, Model};

/// Downloads the model's files, with a progress bar per file on a terminal and a line per file elsewhere.
pub(super) async fn download(model: &Model) -> Result<()> {
    let style =
        ProgressStyle::with_template("Downloading {msg} {bar:30} {bytes}/{total_bytes} {eta}")?;
    let current = Mutex::new(None::<ProgressBar>);
    let progress = |Download { file, done, total }| {
        let mut current = sync::lock(&current);
        current.take_if(|bar| bar.message() != file);
        let bar = current.get_or_insert_with(|| {
            let bar = ProgressBar::new(total.unwrap_or(0))
                .with_style(style.clone())
                .with_message(file.clone())
                .with_finish(ProgressFinish::AndLeave);
            if bar.is_hidden() {
                output::note(&format!(
                    "Downloading {file}{}",
                    total
                        .map(|total| format!(" ({})", indicatif::HumanBytes(total)))
                        .unwrap_or_default()
                ));
            }
            bar
        });
        bar.set_position(done);
    };
    Ok(model.prepare(&progress).await?)
}
