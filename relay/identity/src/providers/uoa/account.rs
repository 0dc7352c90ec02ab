//! What UOA keeps for an account.
