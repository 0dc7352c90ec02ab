//! Who may do what.

use drover_identity::Person;

use super::State;

impl State {
    pub(crate) fn person_changed(&mut self, _person: Person) {}

    pub(crate) fn person_removed(&mut self, _person: &Person) {}
}
