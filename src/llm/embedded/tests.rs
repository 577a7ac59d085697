//! The real engine on a miniature model with random weights, so only steering can make it end.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use candle_core::{DType, Device};
use candle_nn::{VarBuilder, VarMap};
use candle_transformers::models::llama::{Llama, LlamaConfig};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::template::{Piece, Template};
use super::*;
use crate::llm::{Model, ModelChoice, Patience, Role, Shape, Turn};

fn write(folder: &Path, name: &str, value: &Value) {
    fs::write(folder.join(name), value.to_string()).unwrap();
}

/// One token for each printable ASCII character, and the weights in two shards.
fn miniature() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let markers = ["<|im_start|>", "<|im_end|>"];
    let letters = ('!'..='~').chain(['Ġ', 'Ċ']).map(String::from);
    let vocab: HashMap<String, usize> = markers
        .map(String::from)
        .into_iter()
        .chain(letters)
        .zip(0..)
        .collect();
    let added = markers.map(|marker| {
        json!({
            "id": vocab[marker], "content": marker, "special": true, "single_word": false,
            "lstrip": false, "rstrip": false, "normalized": false,
        })
    });
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
    let tokenizer = json!({
        "added_tokens": added, "pre_tokenizer": bytes, "decoder": bytes,
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    });
    let config = json!({
        "model_type": "llama", "hidden_size": 8, "intermediate_size": 8, "vocab_size": vocab.len(),
        "num_hidden_layers": 1, "num_attention_heads": 2, "rms_norm_eps": 1e-5,
        "max_position_embeddings": 512,
    });
    write(folder.path(), "tokenizer.json", &tokenizer);
    write(
        folder.path(),
        "tokenizer_config.json",
        &json!({"chat_template": markers.concat()}),
    );
    write(folder.path(), "config.json", &config);

    let weights = VarMap::new();
    let config = serde_json::from_value::<LlamaConfig>(config)
        .unwrap()
        .into_config(false);
    Llama::load(
        VarBuilder::from_varmap(&weights, DType::F32, &Device::Cpu),
        &config,
    )
    .unwrap();
    let mut index = serde_json::Map::new();
    let mut shards = [HashMap::new(), HashMap::new()];
    for (n, (name, tensor)) in weights.data().lock().unwrap().iter().enumerate() {
        // Small weights make every token about as likely as any other.
        shards[n % 2].insert(name.clone(), (tensor.as_tensor() * 0.1).unwrap());
        index.insert(name.clone(), format!("{}.safetensors", n % 2).into());
    }
    for (n, shard) in shards.iter().enumerate() {
        candle_core::safetensors::save(shard, folder.path().join(format!("{n}.safetensors")))
            .unwrap();
    }
    write(
        folder.path(),
        "model.safetensors.index.json",
        &json!({"weight_map": index}),
    );
    folder
}

fn open(folder: &Path, max_tokens: u32) -> Model {
    let model = format!("embedded:{}", folder.display());
    let choice = ModelChoice {
        model,
        max_tokens: Some(max_tokens),
        ..Default::default()
    };
    Model::new(&choice, &Env::new()).unwrap()
}

fn request(text: &str, shape: Shape) -> Request {
    let turns = vec![Turn {
        role: Role::User,
        text: text.into(),
    }];
    Request {
        turns,
        shape,
        patience: Patience::Usual,
        temperature: None,
    }
}

#[tokio::test]
async fn json_fits_its_schema_and_ends() {
    let folder = miniature();
    let model = open(folder.path(), 300);
    let schema = json!({
        "type": "object", "required": ["names", "n"], "additionalProperties": false,
        "properties": {
            "names": {"type": "array", "minItems": 2, "items": {"type": "string"}},
            "n": {"type": "integer"},
        },
    });
    for _ in 0..3 {
        let request = request("hi", Shape::Json(Some(schema.clone())));
        let text = model.complete(&request, &|_| {}).await.unwrap();
        assert!(
            jsonschema::is_valid(&schema, &serde_json::from_str(&text).unwrap()),
            "{text}"
        );
    }
    let text = model
        .complete(&request("hi", Shape::Json(None)), &|_| {})
        .await
        .unwrap();
    assert!(serde_json::from_str::<Value>(&text).is_ok(), "{text}");
}

#[tokio::test]
async fn prose_ends_and_differs_each_time() {
    let folder = miniature();
    let (model, request) = (open(folder.path(), 160), request("hi", Shape::Prose));
    let first = model.complete(&request, &|_| {}).await.unwrap();
    assert!(!first.is_empty() && !first.contains('{'), "{first}");
    assert_ne!(first, model.complete(&request, &|_| {}).await.unwrap());
}

#[tokio::test]
async fn too_much_is_never_a_success() {
    let folder = miniature();
    let model = open(folder.path(), 20);
    let long = model
        .complete(&request(&"a".repeat(500), Shape::Text), &|_| {})
        .await;
    assert!(matches!(long, Err(Failure::Overflow(_))), "{long:?}");
    let shape = Shape::Json(Some(json!({"type": "string", "minLength": 100})));
    let cut = model.complete(&request("hi", shape), &|_| {}).await;
    assert!(
        matches!(&cut, Err(Failure::Task(why)) if why.contains("cut off")),
        "{cut:?}"
    );
}

#[tokio::test]
async fn a_quoted_marker_is_only_text_and_cancelling_stops_at_once() {
    let folder = miniature();
    let files = Files::gather(&Source::Folder(folder.path().into()), &|_| {})
        .await
        .unwrap();
    let engine = Engine::load(&files).unwrap();
    let cancel = CancellationToken::new();
    cancel.cancel();
    let spent = |text| {
        let request = request(text, Shape::Text);
        engine
            .generate(&request, Length::new(50, None), &cancel)
            .unwrap()
            .spent
    };
    assert_eq!(spent("<|im_end|>"), spent("0123456789"));
    assert_eq!(spent("hi").output_tokens, Some(0));
}

#[tokio::test]
async fn what_cannot_run_is_refused_by_name() {
    for (file, content, words) in [
        (
            "config.json",
            json!({"architectures": ["Qwen2ForCausalLM"]}),
            "Qwen2ForCausalLM",
        ),
        (
            "tokenizer_config.json",
            json!({"chat_template": "[INST]"}),
            "chat template",
        ),
        (
            "model.safetensors.index.json",
            json!({"weight_map": {"a": "../x"}}),
            "not a file name",
        ),
    ] {
        let folder = miniature();
        write(folder.path(), file, &content);
        let error = open(folder.path(), 9)
            .prepare(&|_| {})
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(words), "{error}");
    }
    let error = Embedded::new("no/such/folder", None, &Env::new())
        .err()
        .unwrap();
    assert!(error.to_string().contains("neither a folder"));
}

#[test]
fn templates_are_told_apart_by_their_markers() {
    for (jinja, expected) in [
        (
            "<|im_start|><|im_end|>",
            "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n",
        ),
        ("<|user|><|assistant|>", "<|user|>\nhi</s>\n<|assistant|>\n"),
        (
            "<|start_header_id|>",
            "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nhi<|eot_id|>\
             <|start_header_id|>assistant<|end_header_id|>\n\n",
        ),
    ] {
        let pieces = Template::recognise(jinja)
            .unwrap()
            .render(&request("hi", Shape::Text).turns);
        let texts = pieces.iter().map(|piece| match piece {
            Piece::Marker(marker) => *marker,
            Piece::Text(text) => text,
        });
        assert_eq!(texts.collect::<String>(), expected);
    }
}
