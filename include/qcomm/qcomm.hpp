#pragma once

// All of qcomm that needs only Kokkos. Transports with a library of their own are opt-in headers.

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/adaptors/error_feedback.hpp>
#include <qcomm/adaptors/hadamard.hpp>
#include <qcomm/adaptors/quantized.hpp>
#include <qcomm/collectives/all_gather.hpp>
#include <qcomm/collectives/all_to_all.hpp>
#include <qcomm/collectives/allreduce.hpp>
#include <qcomm/collectives/broadcast.hpp>
#include <qcomm/collectives/deadline_allreduce.hpp>
#include <qcomm/collectives/embedding_exchange.hpp>
#include <qcomm/collectives/gossip_allreduce.hpp>
#include <qcomm/collectives/point_to_point.hpp>
#include <qcomm/collectives/reduce_scatter.hpp>
#include <qcomm/collectives/semi_async_allreduce.hpp>
#include <qcomm/compressors/adaptive_quantizer.hpp>
#include <qcomm/compressors/block_quantizer.hpp>
#include <qcomm/compressors/custom.hpp>
#include <qcomm/compressors/error_bounded.hpp>
#include <qcomm/compressors/frequency_aware.hpp>
#include <qcomm/compressors/global_qsgd.hpp>
#include <qcomm/compressors/half.hpp>
#include <qcomm/compressors/lossless.hpp>
#include <qcomm/compressors/low_rank.hpp>
#include <qcomm/compressors/n_of_m.hpp>
#include <qcomm/compressors/signs.hpp>
#include <qcomm/compressors/sparse_qsgd.hpp>
#include <qcomm/compressors/top_k.hpp>
#include <qcomm/compressors/uncompressed.hpp>
#include <qcomm/core/version.hpp>
#include <qcomm/reducers/hierarchical.hpp>
#include <qcomm/reducers/ring.hpp>
#include <qcomm/reducers/scatter_reduce.hpp>
#include <qcomm/reducers/tree.hpp>
#include <qcomm/streams/activation_store.hpp>
#include <qcomm/streams/compress.hpp>
#include <qcomm/transports/thread.hpp>

#ifdef QCOMM_COMPILED
#include <qcomm/compiled/instances.hpp>
#endif
