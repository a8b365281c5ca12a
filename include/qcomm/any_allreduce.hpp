#pragma once

// Not part of qcomm.hpp: a file that calls this allreduce compiles every compressor.

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/collectives/any_allreduce.hpp>
