#pragma once

#include <nccl.h>

#include <cstddef>
#include <string>
#include <vector>

// A double of NCCL for ranks that are threads, each with a simulated device. It holds its callers
// to NCCL's documented rules, and takes the least helpful reading of each:
// - nothing is buffered: a send ends only when its receive runs, and blocks its stream until then;
// - a transfer starts as soon as the events that its stream waits for allow, and goes on only while
//   the host or another stream waits for it;
// - only operations in one group progress together;
// - the two ends of a message have the same size, and buffers are in the rank's device memory;
// - two ranks cannot share a device;
// - a non-blocking communicator queues a call's work only once it has been polled to success, and
//   takes no other call before that;
// - as in NCCL 2.19 to 2.25, polling does not end that call for its thread, which must use the same
//   communicator once more before it gives work to another;
// - after an error a communicator can only be aborted, and after its end not be used at all.

namespace qcomm::test::nccl_double {

/// The breaches of those rules since the last call.
std::vector<std::string> take_violations();

/// The labels of the kernels that the calling thread has given to NCCL.
std::vector<std::string> launched_by_this_thread();

/// Communicators that have been neither destroyed nor aborted.
std::size_t open_communicators();

/// Makes the calling thread's communicators report a remote error from now on.
void fail_this_rank();

/// Makes `ncclGetUniqueId` fail, or work again.
void refuse_ids(bool refuse);

/// While set, a new communicator is complete without its peers, which are other processes.
void peers_are_elsewhere(bool elsewhere);

/// The id with which the calling thread last joined a communicator.
ncclUniqueId last_joined_id();

}  // namespace qcomm::test::nccl_double
