#pragma once

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <stdexcept>

namespace qcomm {

/// The base of everything that qcomm throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A setting or an argument is unusable. No buffer was changed, and a collective stays usable.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// The ranks made different calls. Every rank throws it, no buffer was changed, and the collective
/// stays usable.
class Mismatch : public Error {
 public:
  using Error::Error;
};

/// The bytes of a stream or of saved state are truncated, corrupted or of an unknown version.
class DamagedStream : public Error {
 public:
  using Error::Error;
};

/// A `Deadline` has lost too much in too many calls in a row. The buffer was not changed, and the
/// collective stays usable.
class PersistentLoss : public Error {
 public:
  using Error::Error;
};

/// Bytes could not be moved. The buffer's contents are unspecified, and the collective refuses
/// further calls.
class TransportError : public Error {
 public:
  using Error::Error;
};

/// A peer stayed silent for longer than the transport's timeout.
class Timeout : public TransportError {
 public:
  using TransportError::TransportError;
};

}  // namespace qcomm
