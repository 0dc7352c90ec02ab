//! Every change that can be asked of the [`Core`].
//!
//! Each entry declares a struct with those fields, the reply that [`Core::apply`] gives for it, and
//! the method that carries it out, which takes the fields in the same order.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use bytes::Bytes;
use drover_proto::{
    ids::{JobId, NodeId},
    v1::{
        CutAuditRequest, Decision, GrantList, GrantRequest, InviteList, LanNote, LeaseRequest,
        Machine, NewToken, NodeList, OpenPipe, Policy, PolicyList, Problem, RelayInfo, Report,
        Role, RoleList, SecretList, SecretRequest, SetSecretRequest, TokenList, TokenRequest,
    },
};

use super::{
    ByApply, Command, Core,
    announcements::Announcement,
    enforcement::CallCondition,
    leases::GrantedLease,
    links::{Admission, Applicant},
};
use crate::{
    access::Person,
    dispatch::StepId,
    effects::CallId,
    fleet::{Absence, ConnectionId, Heartbeat, Invite, LinkId, NodeClocks, NodeCondition},
    operator::Operator,
    selection::Selection,
    stored::CommitStamp,
    submission::{JobView, Submission},
    vault::VaultKey,
};

macro_rules! commands {
    ($(
        $(#[$doc:meta])*
        $name:ident $(<$life:lifetime>)? { $($field:ident: $type:ty),* $(,)? }
            -> $reply:ty = $method:ident;
    )*) => {$(
        $(#[$doc])*
        pub struct $name $(<$life>)? { $(pub $field: $type),* }

        impl $(<$life>)? Command for $name $(<$life>)? {
            type Reply = $reply;

            fn run(self, core: &mut Core, _: ByApply) -> $reply {
                core.$method($(self.$field),*)
            }
        }
    )*};
}

type Refusable<T> = Result<T, Problem>;

// Jobs.
commands! {
    /// Authorises a job and starts it. The reply is `None` if the job wants any one node and none
    /// is ready.
    SubmitJob<'a> { submission: &'a Submission<'a> } -> Refusable<Option<JobView>> = submit;
    /// Replies whether the job was open. `sees_whole_job` lets the operator cancel one that has
    /// finished but is still open on a lost node.
    CancelJob<'a> { by: &'a Operator, job: &'a JobId, sees_whole_job: bool }
        -> Refusable<bool> = cancel;
    /// Cancels a job on the relay's own authority.
    CancelByRelay<'a> { job: &'a JobId, why: &'a str } -> () = cancel_by_relay;
    /// Cancels every job, and takes no more.
    CancelEverything {} -> () = cancel_everything;
    /// Approves, denies, pauses or resumes a job. Replies false if no job under way could take the
    /// decision.
    DecideOnJob<'a> { by: &'a Operator, decision: &'a Decision } -> Refusable<bool> = decide;
    /// Gives the jobs that have come to wait for a second person, each once.
    TakeAnnouncements {} -> Vec<Announcement> = due_announcements;
    /// Records that a job's webhooks have been told, or why some could not be.
    FinishAnnouncement<'a> { job: &'a JobId, failures: Vec<String> } -> () = announced;
    /// Has the private parts of the job's results given out as effects from now on.
    AwaitPrivateResults { job: JobId } -> () = await_private_results;
}

// Links.
commands! {
    /// Gives a node its link, and enrols it if it is new. `silent` is a connection that was probed
    /// for this applicant and did not answer.
    AdmitNode<'a> { applicant: &'a Applicant, silent: Option<ConnectionId> }
        -> Refusable<Admission> = admit;
    /// Records that a second machine has a linked node's key, and replies with its refusal.
    RefuseClone<'a> { node: &'a NodeId, from: IpAddr } -> Problem = refuse_clone;
    /// Takes in a status that differs from the node's last.
    ChangeCondition<'a> { link: &'a LinkId, condition: NodeCondition, clocks: NodeClocks }
        -> () = change_condition;
    /// Takes in the clocks of the heartbeats that changed nothing else.
    RecordHeartbeats { heartbeats: Vec<Heartbeat> } -> () = record_heartbeats;
    /// Takes in what has changed about a node's machine.
    RecordMachine<'a> { link: &'a LinkId, machine: Machine } -> () = record_machine;
    /// Notes the phase that an attempt has reached.
    RecordProgress<'a> { link: &'a LinkId, step: &'a StepId, phase: String }
        -> () = record_progress;
    /// Takes in an attempt's result, which is acknowledged once it is stored.
    RecordResult<'a> { link: &'a LinkId, step: StepId, report: Report } -> () = record_result;
    /// Audits what a server says was done on it over the LAN.
    RecordLanNotes<'a> { link: &'a LinkId, notes: Vec<LanNote> } -> () = take_notes;
    /// Notes the sign-in that a link rests on from now on.
    RenewTicket<'a> { link: &'a LinkId, sign_in: String } -> () = renew_ticket;
    /// Ends a link. New work waits as long as `grace` for one that broke.
    Unlink<'a> { link: &'a LinkId, absence: Absence, grace: Duration } -> () = unlink;
    /// Asks a node to open a stream, behind whatever it is still to be sent. Replies false if it is
    /// offline.
    RequestPipe<'a> { node: &'a NodeId, request: OpenPipe } -> bool = request_pipe;
    /// Tells every linked node of the relay's new addresses or keys.
    BroadcastRelayInfo { info: RelayInfo } -> () = broadcast_relay_info;
}

// The fleet.
commands! {
    /// Changes the labels of every match, or of none.
    LabelNodes<'a> {
        by: &'a Operator,
        selection: &'a Selection,
        set: &'a BTreeMap<String, String>,
        remove: &'a [String],
    } -> Refusable<NodeList> = label_nodes;
    /// Renames the node that has `node` as its name or its id.
    RenameNode<'a> { by: &'a Operator, node: &'a str, name: &'a str }
        -> Refusable<NodeList> = rename_node;
    /// Takes the matches out of the fleet for good.
    RevokeNodes<'a> { by: &'a Operator, selection: &'a Selection }
        -> Refusable<NodeList> = revoke_nodes;
    /// Forgets the ephemeral nodes that have stayed away. It reads every node.
    ForgetDepartedNodes {} -> () = forget_departed;
    /// Replies with the invite as it was stored, which may expire sooner than was asked.
    AddInvite { invite: Invite } -> Refusable<Invite> = invite;
    /// Ends an invite that is still open.
    RevokeInvite<'a> { actor: &'a str, id: &'a str } -> Refusable<InviteList> = revoke_invite;
    /// Forgets the invites that expired before this time.
    ForgetInvites { expired_ms: u64 } -> () = forget_invites;
    /// Leases one of the matching devices. The reply is `None` if none is free just now.
    LeaseDevice<'a> { by: &'a Operator, selection: &'a Selection, request: &'a LeaseRequest }
        -> Refusable<Option<GrantedLease>> = lease;
    /// Frees the matching devices that the operator holds, or with `force` that anybody does.
    ReleaseDevices<'a> { by: &'a Operator, selection: &'a Selection, force: bool }
        -> Refusable<NodeList> = release;
}

// People and their rights.
commands! {
    /// Takes in everybody whom sign-in knows at the start.
    LoadPeople { people: Vec<Person> } -> () = load_people;
    /// Takes in a new or a changed person.
    UpdatePerson { person: Person } -> () = update_person;
    /// Removes a person, with their tokens, grants, shares and signed-in nodes.
    RemovePerson<'a> { id: &'a str } -> () = remove_person;
    /// Ends the calls, links and leases that rest on a sign-in.
    EndSignIn<'a> { person: &'a str, sign_in: &'a str, reason: &'a str } -> () = end_sign_in;
    /// Replaces a role's rules, or with `add` adds to them.
    SetRole<'a> { by: &'a Operator, role: Role, add: bool } -> Refusable<RoleList> = set_role;
    /// Deletes a role that nobody holds.
    DeleteRole<'a> { by: &'a Operator, name: &'a str } -> Refusable<RoleList> = delete_role;
    /// Gives a person or a group a role.
    AddGrant<'a> { by: &'a Operator, request: &'a GrantRequest }
        -> Refusable<GrantList> = add_grant;
    /// Takes away the grants that fit the request.
    RemoveGrant<'a> { by: &'a Operator, request: &'a GrantRequest }
        -> Refusable<GrantList> = remove_grant;
    /// Lets others use the operator's own signed-in nodes.
    ShareNodes<'a> { by: &'a Operator, selection: &'a Selection, request: &'a GrantRequest }
        -> Refusable<GrantList> = share;
    /// Ends the shares with one holder, or with all.
    UnshareNodes<'a> { by: &'a Operator, selection: &'a Selection, holder: Option<&'a str> }
        -> Refusable<GrantList> = unshare;
    /// Makes a token for this secret. The reply lacks the token's text.
    CreateToken<'a> { by: &'a Operator, request: &'a TokenRequest, secret: &'a [u8] }
        -> Refusable<NewToken> = create_token;
    /// Ends a token.
    RevokeToken<'a> { by: &'a Operator, name: &'a str } -> Refusable<TokenList> = revoke_token;
    /// Makes or replaces a policy that wants a second person.
    SetPolicy<'a> { by: &'a Operator, policy: Policy } -> Refusable<PolicyList> = set_policy;
    /// Deletes a policy.
    DeletePolicy<'a> { by: &'a Operator, name: &'a str } -> Refusable<PolicyList> = delete_policy;
    /// Has a lasting call ended as soon as its caller is revoked, or its condition no longer holds.
    WatchCall<'a> { id: CallId, by: &'a Operator, condition: CallCondition }
        -> Refusable<()> = watch_call;
    /// Forgets the calls that have ended, and the jobs whose submitters have gone.
    ForgetCalls { calls: Vec<CallId>, private_results: Vec<JobId> } -> () = forget_calls;
}

// Secrets.
commands! {
    /// Stores a value for some nodes.
    SetSecret<'a> { by: &'a Operator, request: SetSecretRequest }
        -> Refusable<SecretList> = set_secret;
    /// Replies with a value, and audits that.
    RevealSecret<'a> { by: &'a Operator, request: &'a SecretRequest }
        -> Refusable<String> = reveal_secret;
    /// Deletes the values that fit the request.
    DeleteSecret<'a> { by: &'a Operator, request: &'a SecretRequest }
        -> Refusable<SecretList> = delete_secret;
    /// Stores the key of a model's provider, or without one removes it.
    SetProviderKey<'a> { actor: &'a str, name: &'a str, key: Option<String> }
        -> Refusable<()> = set_provider_key;
    /// Opens the vault with a key from an earlier term, and replies whether that key fits.
    InheritVaultKey { key: Option<VaultKey> } -> bool = inherit_vault_key;
    /// Opens the vault with the key that one of its methods gave.
    OpenVault { key: VaultKey } -> () = open_vault;
    /// Remembers why the vault did not open at the start.
    NoteVaultLocked { why: String } -> () = note_vault_locked;
    /// Adds a way to open the vault, or replaces the one of that name.
    AddUnlockMethod<'a> { actor: &'a str, name: String, salt: Vec<u8>, wrapping: &'a VaultKey }
        -> Refusable<()> = add_unlock_method;
    /// Removes a way to open the vault, unless it is the last.
    RemoveUnlockMethod<'a> { actor: &'a str, name: &'a str }
        -> Refusable<()> = remove_unlock_method;
}

// The audit log.
commands! {
    /// Adds an entry for something that was done outside the core.
    Audit<'a> { actor: &'a str, action: &'static str, subject: &'a str, detail: String }
        -> () = audit;
    /// Audits an operator's joining a stream, and replies with the name of its node.
    AuditAttach<'a> { actor: &'a str, job: &'a JobId, node: &'a NodeId } -> String = audit_attach;
    /// Audits a refused call, unless the operator has had too many in this minute.
    AuditRefusal<'a> { of: &'a Operator, detail: &'a str } -> () = audit_refusal;
    /// Deletes the start of the log.
    CutAudit<'a> { by: &'a Operator, request: &'a CutAuditRequest } -> () = cut_audit;
}

// Time, and the store.
commands! {
    /// Only sets the time. `step_ms` is how much of its change was a step of the clock, in which no
    /// time passed.
    SetTime { step_ms: i64 } -> () = step_clock;
    /// Does whatever has fallen due. Tokens that ended before the given time are forgotten.
    Tick { forget_tokens_before_ms: u64 } -> () = tick;
    /// Counts a commit. Replies with the stamp to store in it, and the mark for the frames that
    /// follow it.
    BeginCommit {} -> (CommitStamp, Bytes) = begin_commit;
    /// Notes that a commit is stored. It must come before anything that the commit lets go.
    EndCommit {} -> () = end_commit;
    /// Asks for a commit even if nothing has changed, since that shows whether the store has gone
    /// back.
    CheckStore {} -> () = check_store;
    /// Judges the mark that a follower's machine remembers.
    CheckFollowerMark<'a> { mark: &'a [u8] } -> () = check_follower_mark;
    /// Ends every token and invite, because the store has gone back.
    VoidTokensAndInvites {} -> () = void_tokens_and_invites;
    /// Records that all credentials from before the store went back have ended.
    FinishVoiding { sign_ins: usize } -> () = finish_voiding;
    /// Forgets everything but the continuity, and replies with the vault's key.
    Discard {} -> Option<VaultKey> = discard;
}
