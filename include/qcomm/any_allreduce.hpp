#pragma once

// Not part of qcomm.hpp: a file that calls this allreduce compiles every compressor.

#include <qcomm/collectives/any_allreduce.hpp>
