#pragma once

namespace qcomm::test {

enum class OnFailure : bool { go_on, stop };

/// Runs the test cases that the command line selects, in the order of their declaration. Returns
/// zero if there was at least one and all passed.
int run_session(int argc, char** argv, OnFailure on_failure);

}  // namespace qcomm::test
