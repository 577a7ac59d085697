//! Which URL, name and key each choice leads to. Nothing here connects.

use super::*;
use crate::llm::Model;
use crate::llm::scripted::env;

fn choice(model: &str, base_url: Option<&str>) -> ModelChoice {
    ModelChoice {
        model: model.into(),
        base_url: base_url.map(Into::into),
        ..Default::default()
    }
}

fn refusal(choice: &ModelChoice, pairs: &[(&str, &str)]) -> String {
    Model::new(choice, &env(pairs)).err().unwrap().to_string()
}

#[test]
fn presets_have_their_keys_and_regions() {
    for (model, variable, china, url) in [
        (
            "openai/m",
            "OPENAI_API_KEY",
            true,
            "https://api.openai.com/v1",
        ),
        (
            "DeepSeek/m",
            "DEEPSEEK_API_KEY",
            false,
            "https://api.deepseek.com/v1",
        ),
        (
            "kimi/m",
            "MOONSHOT_API_KEY",
            false,
            "https://api.moonshot.ai/v1",
        ),
        (
            "moonshot/m",
            "KIMI_API_KEY",
            true,
            "https://api.moonshot.cn/v1",
        ),
        (
            "stepfun/m",
            "STEP_API_KEY",
            true,
            "https://api.stepfun.com/v1",
        ),
        (
            "minimax/m",
            "MINIMAX_API_KEY",
            true,
            "https://api.minimaxi.com/v1",
        ),
        (
            "openrouter/m",
            "OPENROUTER_API_KEY",
            false,
            "https://openrouter.ai/api/v1",
        ),
    ] {
        let choice = ModelChoice {
            china,
            ..choice(model, None)
        };
        let found = resolve(&choice, &env(&[(variable, " k\n")])).unwrap();
        assert_eq!(
            (found.base.as_str(), &*found.model, found.key.as_deref()),
            (url, "m", Some("k"))
        );
        assert!(refusal(&choice, &[(variable, " ")]).contains(variable));
    }
}

#[test]
fn ollama_host_takes_every_form() {
    for (host, url) in [
        ("", "http://127.0.0.1:11434/v1"),
        ("box", "http://box:11434/v1"),
        ("box:80", "http://box/v1"),
        (":9000", "http://127.0.0.1:9000/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        ("::1", "http://[::1]:11434/v1"),
        ("[::]:9000", "http://[::1]:9000/v1"),
        ("https://box/ollama/", "https://box/ollama/v1"),
        ("http://box:1/v1", "http://box:1/v1"),
    ] {
        let found = resolve(&choice("ollama/a:1b", None), &env(&[("OLLAMA_HOST", host)])).unwrap();
        assert_eq!((found.base.as_str(), found.key), (url, None), "{host}");
    }
}

#[test]
fn a_providers_key_goes_only_to_its_own_host() {
    let keys = env(&[
        ("OPENAI_API_KEY", "openai"),
        ("OPENROUTER_API_KEY", "router"),
    ]);
    for (url, model, key) in [
        ("http://box/v1", "openai/oss", None),
        ("http://api.openai.com/v1", "openai/oss", None),
        ("https://api.openai.com/beta", "oss", Some("openai")),
        ("https://openrouter.ai/api/v1", "openai/oss", Some("router")),
    ] {
        let found = resolve(&choice("openai/oss", Some(url)), &keys).unwrap();
        assert_eq!((&*found.model, found.key.as_deref()), (model, key), "{url}");
    }
}

#[test]
fn secrets_are_the_key_and_the_urls_credentials() {
    let choice = choice("m", Some("http://me:p%40ss@box/v1?api-key=q1&version=2"));
    let model = Model::new(&choice, &env(&[("GITCREW_API_KEY", "k1")])).unwrap();
    assert_eq!(model.secrets(), ["k1", "p%40ss", "p@ss", "q1"]);
}

#[test]
fn bad_choices_say_what_to_do() {
    assert!(refusal(&choice("gpt", None), &[]).contains("openai, deepseek, kimi"));
    assert!(refusal(&choice("ollama/", None), &[]).contains("lacks the model's name"));
    assert!(refusal(&choice("m", Some("box:8080")), &[]).contains("starts with http://"));
    assert!(refusal(&choice("embedded", Some("http://box")), &[]).contains("drop --base-url"));
    let keyed = |name: &str| ModelChoice {
        key_env: Some(name.into()),
        ..choice("ollama/m", None)
    };
    assert!(refusal(&keyed("MINE"), &[]).contains("set MINE"));
    assert!(refusal(&keyed("MINE"), &[("MINE", "a b")]).contains("copy it again"));
    assert!(!refusal(&keyed("sk-123"), &[]).contains("sk-123"));
}

#[cfg(not(feature = "embedded"))]
#[test]
fn a_build_without_the_embedded_model_says_so() {
    assert!(refusal(&choice("embedded", None), &[]).contains("--features embedded"));
}

#[test]
fn each_provider_has_its_usual_apis() {
    use Api::{Chat, Messages, Responses};
    let keys = [
        ("OPENAI_API_KEY", "k"),
        ("ANTHROPIC_API_KEY", "k"),
        ("GOOGLE_API_KEY", "k"),
    ];
    let gateway = [("OPENAI_BASE_URL", "http://box/v1")];
    for (model, url, api, more, expected) in [
        (
            "openai/m",
            None,
            None,
            &[][..],
            ("api.openai.com", Chat, Responses),
        ),
        ("openai/m", None, None, &gateway, ("box", Chat, Chat)),
        (
            "openai/m",
            None,
            Some("chat_completions"),
            &[],
            ("api.openai.com", Chat, Chat),
        ),
        (
            "openai/m",
            None,
            Some(" Responses "),
            &gateway,
            ("box", Responses, Responses),
        ),
        (
            "anthropic/m",
            None,
            None,
            &[],
            ("api.anthropic.com", Messages, Messages),
        ),
        (
            "gemini/m",
            None,
            None,
            &[],
            ("generativelanguage.googleapis.com", Chat, Chat),
        ),
        (
            "m",
            Some("http://box/v1"),
            Some("anthropic"),
            &[],
            ("box", Messages, Messages),
        ),
        (
            "m",
            Some("http://box/v1/responses/"),
            None,
            &[],
            ("box", Responses, Responses),
        ),
    ] {
        let choice = ModelChoice {
            api: api.map(Into::into),
            ..choice(model, url)
        };
        let found = resolve(&choice, &env(&[&keys, more].concat())).unwrap();
        assert_eq!(
            (found.base.host_str().unwrap(), found.api, found.tools_api),
            expected
        );
    }
}

#[test]
fn bad_settings_are_refused_before_any_call() {
    let with = |change: &dyn Fn(&mut ModelChoice)| {
        let mut choice = choice("ollama/m", None);
        change(&mut choice);
        refusal(&choice, &[])
    };
    assert!(with(&|c| c.api = Some("grpc".into())).contains("chat, responses or messages"));
    assert!(with(&|c| c.idle_timeout = Some(Default::default())).contains("idle_timeout"));
    assert!(with(&|c| c.call_timeout = Some(Default::default())).contains("call_timeout"));
    assert!(
        with(&|c| (c.model, c.api) = ("embedded".into(), Some("chat".into())))
            .contains("drop --api")
    );
    for field in ["model", "messages", "input", "tools", "stream", "n"] {
        let refused = with(&|c| drop(c.extra_body.insert(field.into(), 2.into())));
        assert!(
            refused.contains(&format!("can't set `{field}`")),
            "{refused}"
        );
    }
}

#[test]
fn the_generic_key_still_serves_anthropics_and_geminis_urls() {
    for (url, own) in [
        ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
        (
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "GOOGLE_API_KEY",
        ),
    ] {
        let key = |pairs| {
            resolve(&choice("m", Some(url)), &env(pairs))
                .unwrap()
                .key
                .unwrap()
        };
        let both = [(own, "own"), ("GITCREW_API_KEY", "generic")];
        assert_eq!([key(&both), key(&both[..1])], ["generic", "own"]);
    }
}
