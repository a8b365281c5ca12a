#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstring>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

namespace qcomm::detail {

/// The part of `PodVector` that does not depend on its element type.
class PodStorage {
 public:
  PodStorage() = default;
  PodStorage(const PodStorage&) = default;
  PodStorage& operator=(const PodStorage&) = default;
  PodStorage(PodStorage&& other) noexcept
      : room{std::move(other.room)}, length{std::exchange(other.length, 0)} {}
  PodStorage& operator=(PodStorage&& other) noexcept {
    room = std::move(other.room);
    length = std::exchange(other.length, 0);
    return *this;
  }
  ~PodStorage() = default;

 protected:
  __attribute__((noinline)) void grow(std::size_t bytes) {
    room.resize(std::max({bytes, 2 * room.size(), std::size_t{32}}));
  }

  [[nodiscard]] std::size_t checked(std::size_t index) const {
    assert(index < length);
    return index;
  }

  std::vector<std::byte> room;
  std::size_t length = 0;  ///< In elements.
};

/// A `std::vector` of trivially copyable elements, with only the members that qcomm uses. Each
/// further type of `std::vector` takes a tenth of a second to compile in every file that includes
/// qcomm, and there would be dozens. All types of this one share the code that allocates.
template <class T>
class PodVector : PodStorage {
 public:
  PodVector() = default;
  explicit PodVector(std::size_t count) { resize(count); }

  [[nodiscard]] T* data() { return reinterpret_cast<T*>(room.data()); }
  [[nodiscard]] const T* data() const { return reinterpret_cast<const T*>(room.data()); }
  [[nodiscard]] std::size_t size() const { return length; }
  [[nodiscard]] bool empty() const { return length == 0; }

  [[nodiscard]] T* begin() { return data(); }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] T* end() { return data() + length; }
  [[nodiscard]] const T* end() const { return data() + length; }

  T& operator[](std::size_t index) { return data()[checked(index)]; }
  const T& operator[](std::size_t index) const { return data()[checked(index)]; }
  [[nodiscard]] const T& front() const { return data()[checked(0)]; }
  [[nodiscard]] T& back() { return data()[checked(length - 1)]; }
  [[nodiscard]] const T& back() const { return data()[checked(length - 1)]; }

  void clear() { length = 0; }
  void pop_back() { length = checked(length - 1); }

  void reserve(std::size_t count) {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= alignof(std::max_align_t));
    if (count * stride > room.size()) grow(count * stride);
  }

  T& push_back(T element) {
    reserve(length + 1);
    return *::new (static_cast<void*>(data() + length++)) T(element);
  }

  void resize(std::size_t count, T element = T()) {
    reserve(count);
    for (std::size_t i = length; i < count; ++i) ::new (static_cast<void*>(data() + i)) T(element);
    length = count;
  }

  void assign(std::size_t count, T element) {
    clear();
    resize(count, element);
  }

  void erase(T* element) { erase(element, element + 1); }
  void erase(T* first, T* last) {
    if (first == last) return;
    std::memmove(static_cast<void*>(first), static_cast<const void*>(last),
                 static_cast<std::size_t>(end() - last) * stride);
    length -= static_cast<std::size_t>(last - first);
  }

  bool operator==(const PodVector& other) const {
    return length == other.length && std::equal(begin(), end(), other.begin());
  }

 private:
  static constexpr std::size_t stride = sizeof(T);  // NOLINT(*-sizeof-expression): T may point.
};

}  // namespace qcomm::detail
