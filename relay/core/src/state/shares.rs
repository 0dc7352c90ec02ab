//! Letting others use one's own signed-in nodes.

use drover_ops::selector::Candidate;
use drover_proto::{
    ErrorCode,
    v1::{Grant, GrantList, GrantRequest, NodeSet, Problem},
};

use super::Core;
use crate::{access::EVERYONE, operator::Operator, selection::Selection};

impl Core {
    pub(super) fn share(
        &mut self,
        by: &Operator,
        selection: &Selection,
        request: &GrantRequest,
    ) -> Result<GrantList, Problem> {
        let mut warnings = Vec::new();
        let holder = self.sharer(&request.holder, &mut warnings)?;
        let role = self.role(&request.role)?.name.clone();
        let share = |(id, name): (String, String)| {
            let reach = Some(NodeSet {
                selector: name,
                only: vec![id],
                except: Vec::new(),
            });
            Grant {
                holder: holder.clone(),
                role: role.clone(),
                reach,
                shared_by: by.principal().person.clone(),
                ..Grant::default()
            }
        };
        let grants = self
            .own_nodes(by, selection)?
            .into_iter()
            .map(|node| self.put_grant(by, share(node)));
        Ok(GrantList {
            grants: grants.collect::<Result<_, _>>()?,
            warnings,
        })
    }

    pub(super) fn unshare(
        &mut self,
        by: &Operator,
        selection: &Selection,
        holder: Option<&str>,
    ) -> Result<GrantList, Problem> {
        let holder = holder
            .map(|holder| self.sharer(holder, &mut Vec::new()))
            .transpose()?;
        let nodes = self.own_nodes(by, selection)?;
        let grants = self.drop_grants(by.name(), |grant| {
            holder.as_ref().is_none_or(|holder| grant.holder == *holder)
                && nodes.iter().any(|(id, _)| is_share_of(grant, id))
        });
        if grants.is_empty() {
            return Err(Problem::new(
                ErrorCode::NoMatch,
                "there is no such share; `drover grants` lists them",
            ));
        }
        Ok(GrantList {
            grants,
            warnings: Vec::new(),
        })
    }

    fn sharer(&self, holder: &str, warnings: &mut Vec<String>) -> Result<String, Problem> {
        if holder.trim().eq_ignore_ascii_case(EVERYONE) {
            Ok(EVERYONE.to_owned())
        } else {
            self.find_holder(holder, warnings)
        }
    }

    /// Returns the ids and the names of the operator's own matches, and fails if there are none.
    fn own_nodes(
        &self,
        by: &Operator,
        selection: &Selection,
    ) -> Result<Vec<(String, String)>, Problem> {
        let (mut nodes, _) = self.select(selection)?;
        nodes.retain(|node| {
            node.member
                .record
                .owner
                .as_ref()
                .is_some_and(|owner| owner.id == by.principal().person)
        });
        if nodes.is_empty() {
            let why = "none of those nodes links by your sign-in; rights on the fleet's nodes \
                       come from `drover grant`";
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        Ok(nodes
            .iter()
            .map(|node| (node.id().to_owned(), node.name().to_owned()))
            .collect())
    }
}

pub(super) fn is_share_of(grant: &Grant, node: &str) -> bool {
    !grant.shared_by.is_empty() && grant.reach.iter().any(|reach| reach.only == [node])
}
