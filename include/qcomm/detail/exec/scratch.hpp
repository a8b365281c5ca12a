#pragma once

#include <cstddef>
#include <memory>

namespace qcomm::detail {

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
    if (bytes > size_) {
      release();
      data_ = static_cast<std::byte*>(memory_.allocate(label_, bytes));
      size_ = bytes;
    }
    return data_;
  }

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  void release() {
    if (data_ != nullptr) memory_.deallocate(label_, data_, size_);
    data_ = nullptr;
    size_ = 0;
  }

  const char* label_;
  Memory memory_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace qcomm::detail
