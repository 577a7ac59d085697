//! Where each preset's calls go, and which settings would let a secret into its sandbox.

use std::collections::BTreeMap;

use crate::config::WorkerConfig;
use crate::executor::preset::grant::Grant;
use crate::executor::preset::route::{Credential, Unrouted};

/// Describes the route, then the variables that the sandbox gets. `env` has `NAME=VALUE` words, and `file` is a
/// path in the operator's home with its content.
fn route(config: &str, env: &str, file: (&str, &str)) -> String {
    let home = tempfile::tempdir().unwrap();
    super::write(home.path(), file.0, file.1);
    let pairs = env
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    let mut env =
        BTreeMap::from_iter(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
    env.insert("HOME".to_owned(), home.path().display().to_string());
    let config: WorkerConfig = toml::from_str(config).unwrap();
    let grant = Grant::new(&config.executor(), &config.computer, &env).unwrap();
    let route = match grant.route() {
        Ok(route) => route,
        Err(Unrouted::Invalid(why) | Unrouted::NoKey(why) | Unrouted::Unable { why, .. }) => {
            return format!("refused: {why}");
        }
    };
    let names = Vec::from_iter(grant.variables(route.as_ref()).into_keys()).join(" ");
    let way = route.map_or("lent".to_owned(), |route| match route.credential {
        Credential::Key(key) => format!("{} {key}", route.base),
        Credential::Login(_) => format!("{} login", route.base),
        Credential::None => format!("{} open", route.base),
    });
    format!("{way} [{names}]")
}

const NO_FILE: (&str, &str) = ("none", "");

#[test]
fn each_key_goes_to_its_own_provider_and_stays_out_of_the_sandbox() {
    let opencode = |model: &str| format!("preset = 'opencode'\nmodel = '{model}/m'\n");
    let with_settings = opencode("mine") + "cli = {settings = '~/s', pass = 'MINE_TOKEN'}";
    let jsonc = r#"{ // Mine
        "provider": {"mine": {"options": {"baseURL": "https://mine.invalid//v1", "apiKey": "{env:MINE_TOKEN}",},}} /* end */ }"#;
    let codex = "model_provider = 'az'\n[model_providers.az]\nbase_url = 'https://az.invalid/v1'\nenv_key = 'AZURE_OPENAI_API_KEY'";
    let chatgpt = (".codex/auth.json", r#"{"tokens": {"access_token": "t"}}"#);
    for (config, env, file, expected) in [
        (
            "preset = 'claude'",
            "ANTHROPIC_API_KEY=a ANTHROPIC_AUTH_TOKEN=b HTTPS_PROXY=p",
            NO_FILE,
            "https://api.anthropic.com/ b []",
        ),
        (
            "preset = 'claude'",
            "",
            (
                ".claude/.credentials.json",
                r#"{"claudeAiOauth": {"accessToken": "t"}}"#,
            ),
            "https://api.anthropic.com/ login []",
        ),
        (
            "preset = 'claude'\nkey_env = 'MINE'\nbase_url = 'https://mine.invalid'",
            "MINE=m ANTHROPIC_API_KEY=a",
            NO_FILE,
            "https://mine.invalid/ m []",
        ),
        (
            "preset = 'codex'",
            "",
            chatgpt,
            "https://chatgpt.com/backend-api/codex login []",
        ),
        (
            "preset = 'codex'",
            "CODEX_API_KEY=k",
            chatgpt,
            "https://api.openai.com/v1 k []",
        ),
        (
            "preset = 'codex'\nbase_url = 'https://mine.invalid'",
            "",
            chatgpt,
            "https://mine.invalid/ open []",
        ),
        (
            "preset = 'codex'\ncli = {settings = '~/s', pass = 'AZURE_OPENAI_API_KEY'}",
            "AZURE_OPENAI_API_KEY=z CODEX_API_KEY=k",
            ("s", codex),
            "https://az.invalid/v1 z []",
        ),
        (
            &opencode("moonshotai-cn"),
            "MOONSHOT_API_KEY=k",
            NO_FILE,
            "https://api.moonshot.cn/v1 k []",
        ),
        (
            &opencode("zai-coding-plan"),
            "ZHIPU_API_KEY=k",
            NO_FILE,
            "https://api.z.ai/api/coding/paas/v4 k []",
        ),
        (
            &opencode("togetherai"),
            "TOGETHER_API_KEY=k",
            NO_FILE,
            "https://api.together.xyz/v1 k []",
        ),
        (
            &opencode("azure"),
            "AZURE_API_KEY=k AZURE_RESOURCE_NAME=r",
            NO_FILE,
            "https://r.openai.azure.com/openai/v1 k [AZURE_RESOURCE_NAME]",
        ),
        (
            &opencode("xai"),
            "",
            (
                ".local/share/opencode/auth.json",
                r#"{"xai": {"type": "api", "key": "k"}}"#,
            ),
            "https://api.x.ai/v1 k []",
        ),
        (
            &with_settings,
            "MINE_TOKEN=k",
            ("s", jsonc),
            "https://mine.invalid//v1 k []",
        ),
        (
            "preset = 'aider'\nmodel = 'ollama_chat/m'",
            "OLLAMA_API_BASE=http://lab:11434",
            NO_FILE,
            "http://lab:11434/ open []",
        ),
        (
            "preset = 'claude'\ncomputer.kind = 'folder'",
            "ANTHROPIC_API_KEY=a",
            NO_FILE,
            "lent [ANTHROPIC_API_KEY]",
        ),
    ] {
        assert_eq!(route(config, env, file), expected, "{config}");
    }
}

#[test]
fn no_secret_is_lent_until_the_operator_says_so() {
    let key = "ANTHROPIC_API_KEY=sk-real-0123456789";
    let inline = r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "sk-other-0123456789"}}"#;
    for (config, env, file, cause, lent) in [
        (
            "preset = 'gemini'",
            "",
            (".gemini/oauth_creds.json", "{}"),
            "a personal Google login no longer works",
            "lent []",
        ),
        (
            "preset = 'claude'\ncli.env.CLAUDE_CODE_USE_BEDROCK = '1'",
            "",
            NO_FILE,
            "a cloud's credentials",
            "lent [CLAUDE_CODE_USE_BEDROCK]",
        ),
        (
            "preset = 'opencode'\nmodel = 'openai/m'",
            "",
            (
                ".local/share/opencode/auth.json",
                r#"{"openai": {"type": "oauth"}}"#,
            ),
            "opencode's login",
            "lent []",
        ),
        (
            "preset = 'acp'\ncli.program = 'a'\ncli.pass = 'GH_TOKEN'",
            "GH_TOKEN=ghp_0123456789",
            NO_FILE,
            "`base_url` and `key_env`",
            "lent [GH_TOKEN]",
        ),
        // The model's key stays outside even when another secret is lent.
        (
            "preset = 'claude'\ncli.pass = 'GH_TOKEN'",
            &format!("{key} GH_TOKEN=ghp_0123456789"),
            NO_FILE,
            "GH_TOKEN holds a secret",
            "6789 [GH_TOKEN]",
        ),
        (
            "preset = 'claude'\ncli.mounts = ['~/.claude']",
            key,
            (".claude/.credentials.json", "{}"),
            "/.claude, which is under `mounts`",
            "6789 []",
        ),
        (
            "preset = 'claude'\ncomputer.env.PIP_INDEX_URL = 'https://me:s3cret-0123@index.invalid'",
            key,
            NO_FILE,
            "PIP_INDEX_URL under [computer]",
            "6789 []",
        ),
        (
            "preset = 'claude'\ncli.settings = '~/s'",
            key,
            ("s", inline),
            "`settings` under [cli] holds a secret",
            "6789 []",
        ),
        (
            "preset = 'claude'\ncli.args = ['--api-key', 'sk-other-0123456789']",
            key,
            NO_FILE,
            "`args` under [cli] holds a secret",
            "6789 []",
        ),
        (
            "preset = 'claude'\ncli.env.NOTE = 'use sk-real-0123456789'",
            key,
            NO_FILE,
            "NOTE holds a secret",
            "6789 [NOTE]",
        ),
    ] {
        let refused = route(config, env, file);
        assert!(
            refused.contains(cause) && refused.contains("`lend_secrets = true` under [cli]"),
            "{refused}"
        );
        let lending = format!("{config}\ncli.lend_secrets = true");
        let allowed = route(
            &format!("{lending}\ncomputer.allow_hosts = 'api.invalid'"),
            env,
            file,
        );
        assert!(allowed.ends_with(lent), "{allowed}");
        assert_eq!(
            route(&lending, env, file).contains("`allow_hosts`"),
            lent.starts_with("lent")
        );
    }
}
