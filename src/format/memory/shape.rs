//! Tells whether two flows are the same graph of agents, types, disciplines and gates.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::pattern::PatternStep;

/// Compares by colour refinement: a step's colour comes from who does it and then, round by round,
/// from its neighbours' colours. Ids and order play no part. Colours are never stored, so the hash
/// may change between versions.
pub(super) fn is_same(a: &[PatternStep], b: &[PatternStep]) -> bool {
    if a.len() != b.len() {
        return false;
    }
    let (a, b) = (Graph::of(a), Graph::of(b));
    // Plain colours can't tell one ring from two smaller ones. Marking each step in turn can.
    a.colour(None) == b.colour(None) && a.marked() == b.marked()
}

struct Graph {
    labels: Vec<u64>,
    before: Vec<Vec<usize>>,
    after: Vec<Vec<usize>>,
}

impl Graph {
    fn of(steps: &[PatternStep]) -> Self {
        let numbers: HashMap<_, _> = steps.iter().map(|step| &step.id).zip(0..).collect();
        let mut graph = Self {
            labels: steps
                .iter()
                .map(|step| hash(&(&step.doer, step.approval)))
                .collect(),
            before: vec![Vec::new(); steps.len()],
            after: vec![Vec::new(); steps.len()],
        };
        for (at, step) in steps.iter().enumerate() {
            for &need in step.depends_on.iter().filter_map(|id| numbers.get(id)) {
                graph.before[at].push(need);
                graph.after[need].push(at);
            }
        }
        graph
    }

    fn marked(&self) -> Vec<u64> {
        sorted((0..self.labels.len()).map(|at| self.colour(Some(at))))
    }

    fn colour(&self, marked: Option<usize>) -> u64 {
        let steps = 0..self.labels.len();
        let first = |at: usize| hash(&(self.labels[at], marked == Some(at)));
        let mut colours: Vec<_> = steps.clone().map(first).collect();
        loop {
            let of = |others: &[usize]| sorted(others.iter().map(|at| colours[*at]));
            let mix = |at: usize| hash(&(colours[at], of(&self.before[at]), of(&self.after[at])));
            let next: Vec<_> = steps.clone().map(mix).collect();
            if distinct(&next) <= distinct(&colours) {
                return hash(&sorted(next.into_iter()));
            }
            colours = next;
        }
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn sorted(colours: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut colours = Vec::from_iter(colours);
    colours.sort_unstable();
    colours
}

fn distinct(colours: &[u64]) -> usize {
    let colours = sorted(colours.iter().copied());
    colours.chunk_by(|a, b| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `"b:y<a"` is the step `b` of the agent `y`, after `a`.
    fn steps(written: &str) -> Vec<PatternStep> {
        let step = |written: &str| {
            let (step, needs) = written.split_once('<').unwrap_or((written, ""));
            let (id, agent) = step.split_once(':').unwrap_or((step, "x"));
            PatternStep {
                id: id.to_owned(),
                name: None,
                doer: [Some(agent.to_owned()), None, None],
                approval: None,
                depends_on: needs.chars().map(String::from).collect(),
            }
        };
        written.split(' ').map(step).collect()
    }

    #[test]
    fn ids_and_order_dont_count_but_agents_and_edges_do() {
        let same = |a, b| is_same(&steps(a), &steps(b));
        assert!(same("a b:y<a c:z<a d<bc", "s<rq q:z<p p r:y<p"));
        assert!(!same("a b:y<a", "a:y b<a"));
        assert!(!same("a b<a c<b", "a b<a c<a"));
        assert!(!same("a b", "a b<a"));
        assert!(!same("a b<a", "a b<a c<b"));
        let mut gated = steps("a b<a");
        gated[1].approval = Some(crate::format::gate::Approval::After);
        assert!(!is_same(&gated, &steps("a b<a")));
        // One ring of eight, and two of four.
        let ring = "a b c d e<ab f<bc g<cd h<da";
        assert!(!same(ring, "a b c d e<ab f<ab g<cd h<cd"));
        assert!(same(ring, "a b c d e<ac f<cb g<bd h<da"));
    }
}
