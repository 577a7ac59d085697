//! Reads a model's weights from safetensors files, as 32-bit floats.

use std::collections::HashMap;
use std::error::Error;
use std::path::PathBuf;

use half::{bf16, f16};
use safetensors::{Dtype, SafeTensors};

/// Each tensor's shape and numbers, by name.
pub(super) struct Weights(HashMap<String, (Vec<usize>, Vec<f32>)>);

impl Weights {
    pub(super) fn read(files: &[PathBuf]) -> Result<Self, Box<dyn Error>> {
        let mut tensors = HashMap::new();
        for file in files {
            let bytes = std::fs::read(file)?;
            for (name, tensor) in SafeTensors::deserialize(&bytes)?.iter() {
                let numbers = match tensor.dtype() {
                    Dtype::F32 => convert(tensor.data(), f32::from_le_bytes),
                    Dtype::F16 => convert(tensor.data(), |it| f16::from_le_bytes(it).to_f32()),
                    Dtype::BF16 => convert(tensor.data(), |it| bf16::from_le_bytes(it).to_f32()),
                    other => {
                        return Err(format!("{name} is {other}, and not F32, F16 or BF16").into());
                    }
                };
                tensors.insert(name.to_owned(), (tensor.shape().to_vec(), numbers));
            }
        }
        Ok(Self(tensors))
    }

    /// Removes the tensor `NAME.weight`, which must have this shape.
    pub(super) fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, String> {
        match self.0.remove(&format!("{name}.weight")) {
            Some((found, numbers)) if found == shape => Ok(numbers),
            Some((found, _)) => Err(format!(
                "{name} has the shape {found:?}, where config.json calls for {shape:?}"
            )),
            None => Err(format!("its weights lack {name}")),
        }
    }
}

fn convert<const BYTES: usize>(bytes: &[u8], read: impl Fn([u8; BYTES]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(read).collect()
}
