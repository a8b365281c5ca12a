#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/core/options.hpp>
