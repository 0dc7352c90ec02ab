//! Selectors: comma lists that pick nodes.
//!
//! Names, ids, globs and ranges add up; labels and facts narrow; `!` excludes. Letter case never
//! matters.

mod candidate;
mod fold;
mod label;
mod pattern;

use std::str::FromStr;

pub use candidate::Candidate;
use drover_proto::{facts::Fact, limits::MAX_SELECTOR_BYTES, names::BUILT_IN_LABELS, v1::Problem};
pub use fold::fold_names;
use label::LabelTest;
use pattern::Pattern;

#[derive(Debug)]
pub struct Selector {
    terms: Vec<Term>,
    job: Option<String>,
}

#[derive(Debug)]
struct Term {
    text: String,
    negated: bool,
    test: Test,
}

#[derive(Debug)]
enum Test {
    All,
    Name(Pattern),
    Label(LabelTest),
}

impl Selector {
    /// The earlier job that `job=ID` picks from.
    pub fn job(&self) -> Option<&str> {
        self.job.as_deref()
    }

    pub fn matches(&self, node: &impl Candidate) -> bool {
        let mut adding = self.terms.iter().filter(|term| term.adds()).peekable();
        let added = adding.peek().is_none() || adding.any(|term| term.holds_for(node));
        added
            && self
                .terms
                .iter()
                .filter(|term| !term.adds())
                .all(|term| term.holds_for(node) != term.negated)
    }

    /// Whether any term is a name, an id or a pattern of names.
    pub fn has_names(&self) -> bool {
        self.terms
            .iter()
            .any(|term| matches!(term.test, Test::Name(_)))
    }

    /// Whether only the nodes that it names can match.
    pub fn picks_by_name(&self) -> bool {
        let adding = || self.terms.iter().filter(|term| term.adds());
        adding().next().is_some() && adding().all(|term| matches!(term.test, Test::Name(_)))
    }

    /// Whether the node passes the names alone.
    pub fn matches_names(&self, node: &impl Candidate) -> bool {
        let names = || {
            self.terms
                .iter()
                .filter(|term| !matches!(term.test, Test::Label(_)))
        };
        (!self.picks_by_name() || names().any(|term| term.adds() && term.holds_for(node)))
            && !names().any(|term| term.negated && term.holds_for(node))
    }

    /// Whether the node passes the labels alone.
    pub fn matches_labels(&self, node: &impl Candidate) -> bool {
        let mut labels = self
            .terms
            .iter()
            .filter(|term| matches!(term.test, Test::Label(_)));
        labels.all(|term| term.holds_for(node) != term.negated)
    }

    /// Whether the node is asked for by its own name or id, rather than swept up by a pattern.
    pub fn names(&self, node: &impl Candidate) -> bool {
        self.terms
            .iter()
            .any(|term| term.adds_one_node() && term.holds_for(node))
    }

    /// Whether it is nothing but names and ids, each of which is that of one of `nodes`.
    pub fn is_covered_by<C: Candidate>(&self, nodes: impl Iterator<Item = C> + Clone) -> bool {
        self.terms.iter().all(Term::adds_one_node) && self.idle_terms(nodes).is_empty()
    }

    /// The keys of the labels and the facts that it tests.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().filter_map(|term| match &term.test {
            Test::Label(test) => Some(test.key()),
            _ => None,
        })
    }

    /// Whether the node passes all else, so that the facts of its machine decide.
    pub fn depends_on_machine(&self, node: &impl Candidate) -> bool {
        let mut asks_machine = false;
        for term in &self.terms {
            match &term.test {
                Test::Label(test) if test.asks_machine(node) => asks_machine = true,
                Test::Label(test) if test.holds_for(node) == term.negated => return false,
                _ => {}
            }
        }
        asks_machine && self.matches_names(node)
    }

    /// Names and exclusions that fit none of `nodes`. They are probably mistyped.
    pub fn idle_terms<C: Candidate>(&self, nodes: impl Iterator<Item = C> + Clone) -> Vec<&str> {
        self.idle_among(nodes, |term| {
            term.negated || matches!(term.test, Test::Name(_))
        })
    }

    /// Labels that it asks for and none of `nodes` has. A state or a fact that no node has just now
    /// is no sign of a mistake, so those are left out.
    pub fn idle_labels<C: Candidate>(&self, nodes: impl Iterator<Item = C> + Clone) -> Vec<&str> {
        let is_given = |key: &str| !BUILT_IN_LABELS.contains(&key) && Fact::named(key).is_none();
        self.idle_among(nodes, |term| match &term.test {
            Test::Label(test) => !term.negated && is_given(test.key()),
            _ => false,
        })
    }

    fn idle_among<C: Candidate>(
        &self,
        nodes: impl Iterator<Item = C> + Clone,
        is_suspect: impl Fn(&Term) -> bool,
    ) -> Vec<&str> {
        self.terms
            .iter()
            .filter(|term| is_suspect(term) && !nodes.clone().any(|node| term.holds_for(&node)))
            .map(|term| term.text.as_str())
            .collect()
    }
}

impl FromStr for Selector {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        if text.len() > MAX_SELECTOR_BYTES {
            let limit = MAX_SELECTOR_BYTES / 1024;
            return Err(Problem::invalid(format!(
                "the selector is longer than {limit} KiB; use labels or ranges"
            )));
        }
        let terms: Vec<Term> = split(text).map(Term::parse).collect::<Result<_, _>>()?;
        if terms.iter().all(|term| term.negated) {
            return Err(Problem::invalid(
                "the selector only excludes; start it with `all,` to mean every other node",
            ));
        }
        let job = earlier_job(&terms)?;
        Ok(Self { terms, job })
    }
}

/// Whether `name` is one of those that [`fold_names`] made this text of.
pub fn folds(folded: &str, name: &str) -> bool {
    split(folded).any(|term| {
        Pattern::parse(&term.to_ascii_lowercase()).is_ok_and(|pattern| pattern.matches(name))
    })
}

/// Splits at commas outside brackets.
fn split(text: &str) -> impl Iterator<Item = &str> {
    let mut in_range = false;
    text.split(move |c| {
        in_range = (in_range || c == '[') && c != ']';
        c == ',' && !in_range
    })
}

fn earlier_job(terms: &[Term]) -> Result<Option<String>, Problem> {
    let mut jobs: Vec<String> = terms
        .iter()
        .flat_map(|term| term.values_of("job"))
        .collect();
    jobs.dedup();
    if jobs.len() > 1 {
        return Err(Problem::invalid(
            "a selector can pick from only one job; keep one `job=`",
        ));
    }
    if jobs.is_empty()
        && terms
            .iter()
            .any(|term| !term.values_of("outcome").is_empty())
    {
        return Err(Problem::invalid(
            "`outcome=` needs a job to look in, as in `job=ID,outcome=failed`",
        ));
    }
    Ok(jobs.pop())
}

impl Term {
    fn parse(text: &str) -> Result<Self, Problem> {
        let text = text.trim();
        let lowered = text.to_ascii_lowercase();
        let (negated, body) = match (lowered.strip_prefix('!'), lowered.split_once("!=")) {
            (Some(rest), _) => (true, rest.trim().to_owned()),
            (None, Some((key, value))) => (true, format!("{key}={value}")),
            (None, None) => (false, lowered.clone()),
        };
        let test = match body.find(['=', '<', '>']) {
            Some(at) => LabelTest::parse(body[..at].trim(), &body[at..]).map(Test::Label),
            None if body.is_empty() => {
                return Err(Problem::invalid(
                    "the selector is empty or has an empty part (is a variable unset?); write \
                     `all` for every node",
                ));
            }
            None if body == "all" => Ok(Test::All),
            None => Pattern::parse(&body).map(Test::Name),
        };
        let test =
            test.map_err(|why| Problem::invalid(format!("{text:?} in the selector: {why}")))?;
        Ok(Self {
            text: text.to_owned(),
            negated,
            test,
        })
    }

    /// Whether it adds nodes to the selection. Any other term narrows it.
    fn adds(&self) -> bool {
        !self.negated && !matches!(self.test, Test::Label(_))
    }

    fn adds_one_node(&self) -> bool {
        self.adds() && matches!(&self.test, Test::Name(pattern) if pattern.is_literal())
    }

    fn holds_for(&self, node: &impl Candidate) -> bool {
        match &self.test {
            Test::All => true,
            Test::Name(pattern) => {
                pattern.matches(node.name()) || pattern.is_literal() && pattern.matches(node.id())
            }
            Test::Label(test) => test.holds_for(node),
        }
    }

    fn values_of(&self, key: &str) -> Vec<String> {
        match &self.test {
            Test::Label(test) if test.key() == key => test.values(),
            _ => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests;
