//! Recognises unknown keys of a task or a flow that are probably slips for known ones.

use super::task::WORKER_FIELDS;

/// Fields that hold a task back: running it with one misspelled would run it too early.
const RESTRAINING: &[&str] = &[
    "depends_on",
    "approval",
    "not_before",
    "check",
    "budget",
    "code",
    "agent",
    "state",
    "status",
];

const OTHERS: &[&str] = &[
    "id",
    "title",
    "input",
    "inputs",
    "group",
    "type",
    "outputs",
    "priority",
    "max_retries",
    "timeout_seconds",
    "schema",
    "output_shape",
    "discipline",
    "parent",
    "context",
    "created_at",
    "updated_at",
    "prompt",
    "description",
    "parent_id",
];

/// What other tools call our fields, without case or separators.
const SYNONYMS: &[(&str, &[&str])] = &[
    (
        "depends_on",
        &[
            "dependencies",
            "dependency",
            "depends",
            "deps",
            "after",
            "needs",
            "requires",
            "blockedby",
            "prerequisites",
        ],
    ),
    (
        "approval",
        &[
            "approve",
            "needsapproval",
            "requiresapproval",
            "requireapproval",
            "approvalrequired",
        ],
    ),
    (
        "budget",
        &[
            "budget.usd",
            "budget.tokens",
            "budgetusd",
            "budgettokens",
            "tokenbudget",
            "maxbudget",
            "maxbudgetusd",
            "maxusd",
            "maxcost",
            "maxcostusd",
        ],
    ),
    ("code", &["code.repo", "code.base", "code.merge"]),
    (
        "not_before",
        &["runat", "runafter", "startat", "startafter", "scheduledat"],
    ),
    (
        "max_retries",
        &["retries", "retry", "maxretry", "maxattempts"],
    ),
    (
        "timeout_seconds",
        &["timeout", "timeoutsecs", "timeoutsec", "timeouts"],
    ),
];

pub(super) struct Slip {
    pub(super) meant: &'static str,
    pub(super) restrains: bool,
}

pub(super) fn slip(key: &str) -> Option<Slip> {
    let known = || {
        RESTRAINING
            .iter()
            .chain(OTHERS)
            .chain(&WORKER_FIELDS)
            .copied()
    };
    // Every task of a batch has `row`, and `$schema` is an editor's. Nothing is a slip for either.
    if key.len() > 40 || matches!(key, "row" | "$schema") || known().any(|field| field == key) {
        return None;
    }
    let key = bare(key);
    // It may well be meant for a command of the author's, so it holds nothing.
    if key == "maxtokens" {
        return Some(Slip {
            meant: "budget",
            restrains: false,
        });
    }
    let meant = known()
        .find(|field| bare(field) == key)
        .or_else(|| {
            let is_synonym =
                |word: &&str| *word == key || (word.len() > 9 && resembles(&key, word));
            SYNONYMS
                .iter()
                .find(|(_, words)| words.iter().any(is_synonym))
                .map(|(field, _)| *field)
        })
        .or_else(|| {
            known()
                .filter(|field| *field != "status")
                .find(|field| resembles(&key, &bare(field)))
        })?;
    Some(Slip {
        meant,
        restrains: RESTRAINING.contains(&meant),
    })
}

/// The one of `known` that `key` is, or is probably a slip for.
pub(super) fn meant(key: &str, known: &[&'static str]) -> Option<&'static str> {
    let key = bare(super::text::head(key, 60));
    let fields = || known.iter().copied();
    let is_synonym = |field: &&str| {
        let mut synonyms = SYNONYMS.iter();
        synonyms.any(|(meant, words)| meant == field && words.contains(&key.as_str()))
    };
    (fields().find(|field| bare(field) == key))
        .or_else(|| fields().find(is_synonym))
        .or_else(|| fields().find(|field| resembles(&key, &bare(field))))
}

fn bare(key: &str) -> String {
    key.chars()
        .filter(|c| !matches!(c, '_' | '-') && !c.is_whitespace())
        .flat_map(char::to_lowercase)
        .collect()
}

fn resembles(key: &str, field: &str) -> bool {
    match field.len() {
        0..=2 => false,
        // One changed letter makes another real word of a short name (`stage`, `mode`), so only
        // letters that were swapped, dropped or doubled count, and a plural.
        3..=5 => {
            let same_letters = key.chars().all(|c| field.contains(c))
                && (key.len() != field.len() || field.chars().all(|c| key.contains(c)));
            (same_letters && strsim::osa_distance(key, field) == 1)
                || key.strip_suffix('s') == Some(field)
        }
        6..=8 => strsim::osa_distance(key, field) <= 1,
        _ => strsim::osa_distance(key, field) <= 2,
    }
}
