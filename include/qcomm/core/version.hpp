#pragma once

/// @file
/// The release of these headers. CMake reads it from here.

/// The first number of the release.
#define QCOMM_VERSION_MAJOR 0
/// The second number of the release.
#define QCOMM_VERSION_MINOR 1
/// The third number of the release.
#define QCOMM_VERSION_PATCH 0

/// One number that rises with each release, for `#if`: 10203 would be release 1.2.3.
#define QCOMM_VERSION \
  (QCOMM_VERSION_MAJOR * 10000 + QCOMM_VERSION_MINOR * 100 + QCOMM_VERSION_PATCH)
