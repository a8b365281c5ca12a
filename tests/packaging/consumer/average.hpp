#pragma once

// Both translation units see all of qcomm, so a definition that lacks `inline` fails to link.
#include <qcomm/qcomm.hpp>
#include <vector>

#ifdef WITH_MPI
#include <qcomm/transports/mpi.hpp>
#endif

/// Replaces `values` with their mean over the ranks of `transport`.
void average(qcomm::ThreadTransport transport, std::vector<float>& values);
