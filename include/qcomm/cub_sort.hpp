#pragma once

// Include this in any one file of a CUDA program, and `EmbeddingExchange` sorts its ids with CUB,
// on the whole device. Without it, one block of threads sorts each table's ids. The results are the
// same. On other backends it does nothing.

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/detail/exec/cub_sort.hpp>
