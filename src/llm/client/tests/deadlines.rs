//! Silence, keep-alives and cancellation, and what each is taken to have cost.

use std::time::Duration;

use super::*;

async fn within(api: &str, reply: Canned, idle_ms: u64, total_ms: u64) -> (String, Vec<Spent>) {
    let server = Server::script([reply]).await;
    let choice = ModelChoice {
        idle_timeout: Some(Duration::from_millis(idle_ms)),
        call_timeout: Some(Duration::from_millis(total_ms)),
        ..choice(&server, api)
    };
    let (outcome, spent) = converse(&hurried(&choice, &env(&[])), &opening()).await;
    (outcome.map_or_else(verdict, |said| said.text), spent)
}

#[tokio::test]
async fn silence_ends_a_call_at_an_unknown_cost() {
    for api in APIS {
        let (text, spent) = within(api, Canned::raw(200, "").stall(), 50, 600_000).await;
        assert!(
            text.starts_with("worker") && text.contains("nothing arrived"),
            "{text}"
        );
        assert_eq!(spent, [Spent::default()]);
    }
}

#[tokio::test]
async fn keep_alives_end_a_silence_but_do_not_extend_the_call() {
    let queued = |pulse| Canned::raw(200, "").keep_alive(pulse);
    let writing = Canned::events(&[delta("a")]).keep_alive(": keep-alive\n\n");
    let cases = [
        ("chat", queued("\n"), "worker"),
        ("chat", queued(": keep-alive\n\n"), "worker"),
        (
            "responses",
            queued("data: {\"type\":\"keepalive\"}\n\n"),
            "worker",
        ),
        (
            "messages",
            queued("event: ping\ndata: {\"type\":\"ping\"}\n\n"),
            "worker",
        ),
        // Blaming the worker would have the same slow reply paid for again and again.
        ("chat", writing, "task"),
    ];
    let checks = cases.map(async |(api, reply, class)| {
        let (text, spent) = within(api, reply, 2_500, 3_000).await;
        assert!(
            text.starts_with(class) && text.contains("call_timeout"),
            "{text}"
        );
        assert_eq!(spent, [Spent::default()]);
    });
    let [a, b, c, d, e] = checks;
    tokio::join!(a, b, c, d, e);
}

#[tokio::test]
async fn a_dropped_call_is_reported_once_and_hangs_up() {
    for api in APIS {
        let server =
            Server::script([Canned::events(&events(api, "a", &[], None)[..1]).stall()]).await;
        let (model, talk, spent) = (model(&server, api), opening(), Mutex::new(Vec::new()));
        let report = |usage| spent.lock().unwrap().push(usage);
        tokio::select! {
            outcome = model.converse(&talk, &report) => panic!("a stalled call ended: {outcome:?}"),
            () = server.stalled.notified() => {}
        }
        server.stalled.notified().await;
        let outputs: Vec<_> = spent
            .lock()
            .unwrap()
            .iter()
            .map(|s| s.output_tokens)
            .collect();
        assert_eq!(outputs, [None]);
    }
}
