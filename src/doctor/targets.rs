//! Checks where notifications go.

use futures_util::future::join_all;

use super::Finding;
use crate::notifier::{Origin, Target};
use crate::queue::Queue;

const CHECK: &str = "notify";
const SET_UP: &str = "set GITCREW_NOTIFY to a webhook's URL, or give --config a worker.toml with a [notify.NAME] table";

/// Reports on each target, or on the error in `targets`. A test message is sent only if `sends` is true.
pub(crate) async fn check(
    targets: Result<Vec<Target>, String>,
    queue: Option<&Queue>,
    sends: bool,
) -> Vec<Finding> {
    let targets = match targets {
        Err(why) => return vec![Finding::failed(CHECK, why, "correct that setting")],
        Ok(none) if none.is_empty() && sends => {
            return vec![Finding::failed(CHECK, "there is no target", SET_UP)];
        }
        Ok(targets) => targets,
    };
    let origin = queue.map(Origin::of).unwrap_or_default();
    let check = async |target: &Target| {
        let what = target.describe();
        if !sends {
            return Finding::ok(CHECK, format!("{what}; --notify sends it a test message"));
        }
        match target.test(origin.clone()).await {
            Ok(()) => Finding::ok(CHECK, format!("{what} took a test message")),
            Err(why) => Finding::failed(
                CHECK,
                format!("{what}: {why}"),
                "copy the webhook's URL again, and check that this machine can reach it",
            ),
        }
    };
    join_all(targets.iter().map(check)).await
}
