//! The Llama network: given the tokens so far, it scores every token that could come next.
//!
//! It is written out here because a tensor library with this model in it took a sixth of the time of
//! the whole first build.

use std::f32::consts::TAU;
use std::num::NonZeroUsize;

use serde::Deserialize;

use super::matrix::Matrix;
use super::weights::Weights;

/// A model's `config.json`.
#[derive(Clone, Deserialize)]
pub(super) struct Config {
    hidden_size: NonZeroUsize,
    intermediate_size: NonZeroUsize,
    pub(super) vocab_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: NonZeroUsize,
    num_key_value_heads: Option<NonZeroUsize>,
    head_dim: Option<NonZeroUsize>,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
    rope_scaling: Option<RopeScaling>,
    pub(super) max_position_embeddings: usize,
    tie_word_embeddings: Option<bool>,
    eos_token_id: Option<EndTokens>,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "rope_type", rename_all = "lowercase")]
enum RopeScaling {
    Default,
    /// Slows the slow rotations further, so that the model can read more than it was first trained on.
    Llama3 {
        factor: f32,
        low_freq_factor: f32,
        high_freq_factor: f32,
        original_max_position_embeddings: f32,
    },
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum EndTokens {
    One(u32),
    Several(Vec<u32>),
}

pub(super) struct Llama {
    /// How many numbers stand for one token between layers.
    width: usize,
    heads: usize,
    /// Several attention heads may share one head of keys and values.
    key_heads: usize,
    head_width: usize,
    epsilon: f32,
    /// For each pair of numbers in a head, the angle by which one more position rotates it.
    frequencies: Vec<f32>,
    embeddings: Vec<f32>,
    layers: Vec<Layer>,
    final_norm: Vec<f32>,
    /// `None` if the embeddings serve as the output layer too.
    output: Option<Vec<f32>>,
}

struct Layer {
    attention_norm: Vec<f32>,
    query: Vec<f32>,
    key: Vec<f32>,
    value: Vec<f32>,
    attention_out: Vec<f32>,
    mlp_norm: Vec<f32>,
    gate: Vec<f32>,
    up: Vec<f32>,
    down: Vec<f32>,
}

/// What each layer keeps of the tokens that have been read, so that none is read twice.
#[derive(Default)]
pub(super) struct Cache {
    tokens: usize,
    layers: Vec<LayerCache>,
}

/// One row for each token.
#[derive(Default)]
struct LayerCache {
    keys: Vec<f32>,
    values: Vec<f32>,
}

impl Config {
    pub(super) fn end_tokens(&self) -> Vec<u32> {
        match &self.eos_token_id {
            Some(EndTokens::One(token)) => vec![*token],
            Some(EndTokens::Several(tokens)) => tokens.clone(),
            None => Vec::new(),
        }
    }

    fn frequency(&self, pair: usize, head_width: usize) -> f32 {
        let base = self.rope_theta.unwrap_or(10_000.0);
        let frequency = base.powf(-2.0 * pair as f32 / head_width as f32);
        let Some(RopeScaling::Llama3 {
            factor,
            low_freq_factor: low,
            high_freq_factor: high,
            original_max_position_embeddings: positions,
        }) = self.rope_scaling
        else {
            return frequency;
        };
        let turns = positions * frequency / TAU;
        let unscaled_share = ((turns - low) / (high - low)).clamp(0.0, 1.0);
        frequency * (unscaled_share + (1.0 - unscaled_share) / factor)
    }
}

impl Llama {
    pub(super) fn load(config: &Config, mut weights: Weights) -> Result<Self, String> {
        let width = config.hidden_size.get();
        let mlp_width = config.intermediate_size.get();
        let heads = config.num_attention_heads.get();
        let key_heads = config.num_key_value_heads.map_or(heads, usize::from);
        let head_width = config.head_dim.map_or(width / heads, usize::from);
        if !heads.is_multiple_of(key_heads) || head_width == 0 || !head_width.is_multiple_of(2) {
            return Err("the sizes of the attention heads in config.json don't fit".to_owned());
        }
        let mut layers = Vec::new();
        for number in 0..config.num_hidden_layers {
            let mut take = |name: &str, shape: &[usize]| {
                weights.take(&format!("model.layers.{number}.{name}"), shape)
            };
            layers.push(Layer {
                attention_norm: take("input_layernorm", &[width])?,
                query: take("self_attn.q_proj", &[heads * head_width, width])?,
                key: take("self_attn.k_proj", &[key_heads * head_width, width])?,
                value: take("self_attn.v_proj", &[key_heads * head_width, width])?,
                attention_out: take("self_attn.o_proj", &[width, heads * head_width])?,
                mlp_norm: take("post_attention_layernorm", &[width])?,
                gate: take("mlp.gate_proj", &[mlp_width, width])?,
                up: take("mlp.up_proj", &[mlp_width, width])?,
                down: take("mlp.down_proj", &[width, mlp_width])?,
            });
        }
        let vocabulary = [config.vocab_size, width];
        Ok(Self {
            width,
            heads,
            key_heads,
            head_width,
            epsilon: config.rms_norm_eps,
            frequencies: (0..head_width / 2)
                .map(|pair| config.frequency(pair, head_width))
                .collect(),
            embeddings: weights.take("model.embed_tokens", &vocabulary)?,
            layers,
            final_norm: weights.take("model.norm", &[width])?,
            output: match config.tie_word_embeddings {
                Some(true) => None,
                _ => Some(weights.take("lm_head", &vocabulary)?),
            },
        })
    }

    /// Reads one or more `tokens` after those in `cache`, and returns the next token's logits.
    pub(super) fn read(&self, tokens: &[u32], cache: &mut Cache) -> Vec<f32> {
        let count = tokens.len();
        let mut state = Vec::with_capacity(count * self.width);
        for &token in tokens {
            state.extend_from_slice(&self.embeddings[token as usize * self.width..][..self.width]);
        }
        let positions = cache.tokens..cache.tokens + count;
        let rotations = Vec::from_iter(positions.flat_map(|position| {
            let frequencies = self.frequencies.iter();
            frequencies.map(move |frequency| (position as f32 * frequency).sin_cos())
        }));
        cache.tokens += count;
        cache
            .layers
            .resize_with(self.layers.len(), LayerCache::default);

        for (layer, cache) in self.layers.iter().zip(&mut cache.layers) {
            let input = self.normalize(&state, &layer.attention_norm);
            let mut queries = project(&input, count, &layer.query);
            let mut keys = project(&input, count, &layer.key);
            self.rotate(&mut queries, &rotations);
            self.rotate(&mut keys, &rotations);
            cache.keys.extend(keys);
            cache.values.extend(project(&input, count, &layer.value));
            let attended = self.attend(&queries, cache);
            add(&mut state, &project(&attended, count, &layer.attention_out));

            let input = self.normalize(&state, &layer.mlp_norm);
            let mut inner = project(&input, count, &layer.up);
            for (inner, gate) in inner.iter_mut().zip(project(&input, count, &layer.gate)) {
                *inner *= gate / (1.0 + (-gate).exp());
            }
            add(&mut state, &project(&inner, count, &layer.down));
        }
        let last = self.normalize(&state[state.len() - self.width..], &self.final_norm);
        project(&last, 1, self.output.as_ref().unwrap_or(&self.embeddings))
    }

    /// Scales each token's row to a root mean square of 1, and then by `scales`.
    fn normalize(&self, rows: &[f32], scales: &[f32]) -> Vec<f32> {
        let mut normalized = rows.to_vec();
        for row in normalized.chunks_mut(self.width) {
            let mean_square = row.iter().map(|it| it * it).sum::<f32>() / self.width as f32;
            let factor = (mean_square + self.epsilon).sqrt().recip();
            for (number, scale) in row.iter_mut().zip(scales) {
                *number *= factor * scale;
            }
        }
        normalized
    }

    /// Applies the rotary position embedding (RoPE). `rotations` has a sine and a cosine for each
    /// token and each pair of numbers in a head.
    fn rotate(&self, rows: &mut [f32], rotations: &[(f32, f32)]) {
        let pairs = self.head_width / 2;
        let row_width = rows.len() / (rotations.len() / pairs);
        for (row, rotations) in rows.chunks_mut(row_width).zip(rotations.chunks(pairs)) {
            for head in row.chunks_mut(self.head_width) {
                let (firsts, seconds) = head.split_at_mut(pairs);
                for ((x, y), (sin, cos)) in firsts.iter_mut().zip(seconds).zip(rotations) {
                    (*x, *y) = (*x * cos - *y * sin, *x * sin + *y * cos);
                }
            }
        }
    }

    /// For each of the newest tokens, a mix of the values of itself and the tokens before it.
    fn attend(&self, queries: &[f32], cache: &LayerCache) -> Vec<f32> {
        let head_width = self.head_width;
        let row_width = self.heads * head_width;
        let key_width = self.key_heads * head_width;
        let all_tokens = cache.keys.len() / key_width;
        let old_tokens = all_tokens - queries.len() / row_width;
        let mut mixed = vec![0.0; queries.len()];
        for head in 0..self.heads {
            let start = head * head_width;
            let key_start = head / (self.heads / self.key_heads) * head_width;
            let query = Matrix::new(queries, row_width).columns(start, head_width);
            let keys = Matrix::new(&cache.keys, key_width).columns(key_start, head_width);
            let values = Matrix::new(&cache.values, key_width).columns(key_start, head_width);
            let mut scores = query.times(keys.transposed());
            for (token, scores) in (old_tokens..).zip(scores.chunks_mut(all_tokens)) {
                let (visible, later) = scores.split_at_mut(token + 1);
                softmax(visible, (head_width as f32).sqrt());
                later.fill(0.0);
            }
            let heads = Matrix::new(&scores, all_tokens).times(values);
            for (row, head) in mixed.chunks_mut(row_width).zip(heads.chunks(head_width)) {
                row[start..start + head_width].copy_from_slice(head);
            }
        }
        mixed
    }
}

/// Turns scores into probabilities. A higher `temperature` makes them more even.
pub(super) fn softmax(scores: &mut [f32], temperature: f32) {
    let highest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let mut sum = 0.0;
    for score in scores.iter_mut() {
        *score = ((*score - highest) / temperature).exp();
        sum += *score;
    }
    for score in scores {
        *score /= sum;
    }
}

/// Passes `count` rows through a linear layer, whose `weights` have one row for each output.
fn project(rows: &[f32], count: usize, weights: &[f32]) -> Vec<f32> {
    let width = rows.len() / count;
    Matrix::new(rows, width).times(Matrix::new(weights, width).transposed())
}

fn add(sums: &mut [f32], more: &[f32]) {
    for (sum, more) in sums.iter_mut().zip(more) {
        *sum += more;
    }
}
