// TEMPORARY
pub use crate::{
    exit::{exit_code, fail, fail_usage, problem_of, was_given},
    logging::{start_logging, start_logging_at},
    output::print_json,
    readiness::notify_ready,
    resources::{allow_many_files, inherited_file_limit, map_large_blocks},
    signals::shutdown_signal,
};
