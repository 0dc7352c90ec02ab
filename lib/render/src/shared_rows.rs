//! The values of many nodes, with each distinct row kept once.
//!
//! Servers of one fleet list nearly the same packages and services, but seldom exactly the same, so
//! sharing whole values would save little.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

/// Where one object of a JSON list ends and the next begins. A cut inside a string does no harm,
/// because the pieces are only ever joined again.
const ROW_END: &str = "},";

#[derive(Default, Clone)]
pub(crate) struct SharedRows {
    rows: Vec<Arc<str>>,
    numbers: HashMap<Arc<str>, usize>,
    by_node: BTreeMap<String, Runs>,
}

/// A list of numbers, in which each run of consecutive ones takes the room of one.
#[derive(Default, Clone)]
pub(crate) struct Runs(Vec<std::ops::Range<usize>>);

impl Runs {
    pub(crate) fn push(&mut self, number: usize) {
        match self.0.last_mut() {
            Some(run) if run.end == number => run.end += 1,
            _ => self.0.push(number..number + 1),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().cloned().flatten()
    }
}

impl SharedRows {
    pub(crate) fn insert(&mut self, node_id: &str, value: &str) {
        let mut runs = Runs::default();
        for row in value.split_inclusive(ROW_END) {
            runs.push(self.number_of(row));
        }
        self.by_node.insert(node_id.to_owned(), runs);
    }

    pub(crate) fn get(&self, node_id: &str) -> Option<String> {
        Some(
            self.by_node
                .get(node_id)?
                .iter()
                .map(|number| &*self.rows[number])
                .collect(),
        )
    }

    fn number_of(&mut self, row: &str) -> usize {
        if let Some(number) = self.numbers.get(row) {
            return *number;
        }
        let row: Arc<str> = row.into();
        self.numbers.insert(row.clone(), self.rows.len());
        self.rows.push(row);
        self.rows.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn each_value_comes_back_as_it_was(values in prop::collection::vec("([ab\"é]|\\},){0,12}", 1..6)) {
            let mut shared = SharedRows::default();
            for (node, value) in values.iter().enumerate() {
                shared.insert(&node.to_string(), value);
            }
            for (node, value) in values.iter().enumerate() {
                prop_assert_eq!(shared.get(&node.to_string()), Some(value.clone()));
            }
        }
    }
}
