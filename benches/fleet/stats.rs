//! Summary statistics. Every function needs at least one sample.

pub(crate) fn median(samples: &[f64]) -> f64 {
    let sorted = sorted(samples);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

pub(crate) fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

/// Uses the nearest-rank method, so 0 gives the minimum and 100 the maximum.
pub(crate) fn percentile(samples: &[f64], percent: usize) -> f64 {
    sorted(samples)[(samples.len() * percent).div_ceil(100).max(1) - 1]
}

/// The gaps between moments.
pub(crate) fn intervals(moments: &[f64]) -> Vec<f64> {
    let sorted = sorted(moments);
    sorted.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

fn sorted(samples: &[f64]) -> Vec<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}
