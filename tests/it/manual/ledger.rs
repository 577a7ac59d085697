//! How each `sh` block of the manual is tested. A new block needs a line in [`LEDGER`].

use super::pages::{manual, matching, sh};
use super::shell::{run, start, until_printed, use_model};
use crate::support::http::Server;
use crate::support::{World, assert_has, chat, project};
use Account::{Prints, Stays, Test, Unrun};

/// How a block is tested. In every case, `syntax` also checks the block's `gitcrew` lines.
enum Account {
    /// The block succeeds and prints these strings, on an empty queue with a scripted `deepseek/…` model.
    Prints(&'static [&'static str]),
    /// In the same set-up, the block prints this string and keeps running until it is stopped.
    Stays(&'static str),
    /// The named test function runs the block, and must contain the block's place as a string.
    Test(&'static str),
    /// The reason why no test runs the block.
    Unrun(&'static str),
}

/// A place with no anchor stands for all of that page's blocks.
#[rustfmt::skip]
const LEDGER: &[(&str, Account)] = &[
    ("README.md#gitcrew", Unrun("builds the project and runs these tests; `real::embedded` runs `play`")),
    ("docs/start.md#with-a-model", Test("a_person_can_work_on_the_first_queue_with_a_model")),
    ("docs/agents.md#agents-with-tools", Test("the_agent_does_its_task_within_its_budget")),
    ("docs/api.md#the-http-api", Test("the_manuals_requests_work")),
    ("docs/architect.md#building-an-agent-from-an-idea", Test("the_manuals_agent_is_built_and_put_to_work")),
    ("docs/architect.md#what-is-delivered", Test("the_manuals_agent_is_built_and_put_to_work")),
    ("docs/batches.md#batches", Test("the_batch_comes_back_as_one_table")),
    ("docs/batches.md#documents", Test("each_document_becomes_a_task")),
    ("docs/batches.md#later-passes-and-summaries", Test("each_document_becomes_a_task")),
    ("docs/benchmark.md#benchmark", Unrun("needs a release build and half an hour")),
    ("docs/board.md#the-board", Stays("http://127.0.0.1")),
    ("docs/budgets.md#budgets", Prints(&["of $50.00", "its own: $2.00"])),
    ("docs/budgets.md#reports", Test("the_agent_does_its_task_within_its_budget")),
    ("docs/code.md#reviewing-before-the-merge", Test("the_nights_work_is_merged_in_the_morning")),
    ("docs/commands.md#watching-and-steering", Prints(&["cancelled", "retried", "In Africa"])),
    ("docs/commands.md#watching", Stays("branch main")),
    ("docs/commands.md#pausing", Prints(&["The queue is paused.", "no longer paused"])),
    ("docs/commands.md#working-by-hand", Test("a_person_can_work_on_the_first_queue_with_a_model")),
    ("docs/company.md#shifts-and-hiring", Prints(&["ceo completed message-ceo", "Ran until"])),
    ("docs/company.md#the-company", Test("the_company_takes_a_message_and_hires")),
    ("docs/company.md#hiring", Test("the_company_takes_a_message_and_hires")),
    ("docs/events.md#events-and-messages", Prints(&["ops_engineer  wakes", "a landing page"])),
    ("docs/flows.md#flows", Test("the_flow_runs_to_its_gate_and_is_approved")),
    ("docs/gates.md#approvals", Test("the_gate_is_rejected_and_then_approved")),
    ("docs/guarantees.md#guarantees", Prints(&["no violations"])),
    ("docs/import.md#importing-a-backlog", Prints(&["4 to add", "4 added", "2 ready, 1 container, 1 finished"])),
    ("docs/import.md#github-issues", Unrun("needs GitHub; `agents::code_import` pipes in such a list")),
    ("docs/memory.md#memory", Prints(&["No exclamation marks", "0.6", "remembered"])),
    ("docs/memory.md#preferences", Test("a_preference_is_raised_lowered_and_forgotten")),
    ("docs/memory.md#episodes", Test("each_search_finds_its_episode")),
    ("docs/memory.md#patterns", Test("the_team_answers_a_request_and_its_plan_becomes_a_pattern")),
    ("docs/models.md#models", Prints(&["All is agreed."])),
    ("docs/presets.md#coding-agents", Unrun("needs a Codex account; `agents::codex` runs the real program")),
    ("docs/reviews.md#reviews", Prints(&["Round 1 (slogan.review-1): passed by critic"])),
    ("docs/scale.md#how-many-workers-one-branch-carries", Test("a_second_queue_leaves_the_first_alone")),
    ("docs/scale.md#the-push-rate", Unrun("runs other tests, on a release build")),
    ("docs/schedules.md#schedules", Test("the_schedule_is_pushed_and_comes_due_on_weekdays")),
    ("docs/start.md#getting-started", Test("a_first_queue_takes_a_task_from_plain_git")),
    ("docs/start.md#the-queues-files", Test("a_first_queue_takes_a_task_from_plain_git")),
    ("docs/start.md#a-second-machine", Test("a_second_machine_joins")),
    ("docs/start.md#games", Prints(&["Victory!"])),
    ("docs/tasks.md#tasks", Prints(&["routes", "ready", "blocked"])),
    ("docs/teams.md#teams-and-roles", Test("the_team_answers_a_request_and_its_plan_becomes_a_pattern")),
    ("docs/testing.md", Unrun("runs other tests, on a release build")),
    ("docs/tutorial-coding.md#in-the-evening", Test("the_manuals_night_ends_as_one_branch_that_a_pull_request_merges")),
    ("docs/tutorial-coding.md#in-the-morning", Test("the_manuals_night_ends_as_one_branch_that_a_pull_request_merges")),
    ("docs/tutorial-documents.md", Test("the_contracts_become_a_workbook_and_a_change_is_paid_for_once")),
    ("docs/tutorial-team.md", Test("the_newsroom_publishes_one_post_and_asks_about_the_other")),
    ("docs/webhooks.md#webhooks", Test("the_manuals_board_takes_deliveries")),
    ("docs/workers.md#workers", Prints(&["words\n5"])),
];

#[test]
fn every_block_has_a_line_and_every_line_a_block() {
    let blocks = manual().into_iter().flat_map(|page| page.blocks);
    let places = Vec::from_iter(blocks.filter(|it| it.language == "sh").map(|it| it.place));
    let covers = |(key, account): &(&str, Account), place: &String| match account {
        Unrun("") => false,
        _ if !key.contains('#') => place.starts_with(&format!("{key}#")),
        _ => place == key,
    };
    let mut unlisted = places.clone();
    unlisted.retain(|place| !LEDGER.iter().any(|line| covers(line, place)));
    let is_stale = |line: &&(&str, Account)| !places.iter().any(|place| covers(line, place));
    let stale = Vec::from_iter(LEDGER.iter().filter(is_stale).map(|(key, _)| key));
    assert!(
        unlisted.is_empty() && stale.is_empty(),
        "in {}, add lines for {unlisted:#?} and remove those for {stale:#?}",
        file!()
    );
}

#[test]
fn a_named_test_exists_and_takes_its_block() {
    let read = |path: &String| std::fs::read_to_string(project(path)).unwrap();
    let sources = String::from_iter(matching("tests/it/**/*.rs").iter().map(read));
    for (place, account) in LEDGER {
        let Test(name) = account else { continue };
        let Some((_, rest)) = sources.split_once(&format!("fn {name}(")) else {
            panic!("{place}: there is no test {name}");
        };
        let body = rest.split("\n}\n").next().unwrap();
        assert_has(body, &[&format!("\"{place}\"")]);
    }
}

#[test]
fn the_blocks_that_stand_alone_print_what_their_lines_say() {
    let model = Server::start(chat::oblige);
    let set_up = |place: &str| {
        println!("running {place}");
        let (mut world, script) = (World::new(), sh(place));
        assert!(
            !script.contains("://"),
            "{place} names an address: it needs a test that puts its own server there"
        );
        use_model(&mut world, &model.url("/v1"));
        (world, script)
    };
    for (place, account) in LEDGER {
        match account {
            Prints(parts) => {
                let (world, script) = set_up(place);
                assert!(!parts.is_empty(), "{place} asserts nothing");
                assert_has(run(&world, &script), parts);
            }
            Stays(words) => {
                let (world, script) = set_up(place);
                until_printed(&mut start(&world, &script), words);
            }
            Test(_) | Unrun(_) => {}
        }
    }
}
