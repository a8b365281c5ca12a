#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <new>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/exec/other_threads.hpp>
#include <qcomm/detail/util/text.hpp>

namespace qcomm::detail {

/// Kokkos reports a failed allocation with another type in each version, so qcomm throws this.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

inline bool is_out_of_memory(const std::exception& error) {
  return dynamic_cast<const OutOfMemory*>(&error) != nullptr ||
         dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
}

/// Uninitialized memory of a Kokkos memory space that only ever grows.
template <class Memory>
class Scratch {
 public:
  explicit Scratch(const char* label) : label_{label} {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release(); }

  /// At least `bytes`. Growing drops the contents, so nothing may be using them.
  std::byte* reserve(std::size_t bytes) {
    if (bytes > size_) grow(bytes);
    return data_;
  }

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  void grow(std::size_t bytes) {
    release();
    try {
      data_ = static_cast<std::byte*>(memory_.allocate(label_, bytes));
    } catch (const std::exception& error) {
      throw OutOfMemory{text("cannot allocate ", bytes, " bytes for ", label_, ": ", error.what())};
    }
    size_ = bytes;
  }

  void release() {
    if (data_ != nullptr) memory_.deallocate(label_, data_, size_);
    data_ = nullptr;
    size_ = 0;
  }

  const char* label_;
  AllocatorOf<Memory> memory_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace qcomm::detail
