#include <zfp.h>

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "compress_file/distortion.hpp"
#include "fields/contenders.hpp"

namespace bench {
namespace {

class Zfp {
 public:
  Zfp(const Field& field, double tolerance) {
    const bool floats = std::holds_alternative<std::vector<float>>(field.values);
    zfp_field_set_type(array_.get(), floats ? zfp_type_float : zfp_type_double);
    // zfp lists the fastest dimension first.
    const raw::Extents& n = field.extents;
    if (n.size() == 1) zfp_field_set_size_1d(array_.get(), n[0]);
    if (n.size() == 2) zfp_field_set_size_2d(array_.get(), n[1], n[0]);
    if (n.size() == 3) zfp_field_set_size_3d(array_.get(), n[2], n[1], n[0]);
    if (n.size() == 4) zfp_field_set_size_4d(array_.get(), n[3], n[2], n[1], n[0]);
    if (n.size() == 5) zfp_field_set_size_4d(array_.get(), n[4], n[3], n[2], n[1] * n[0]);
    zfp_stream_set_accuracy(stream_.get(), tolerance);
    words_.resize(zfp_stream_maximum_size(stream_.get(), array_.get()) / sizeof(words_[0]) + 1);
    bits_.reset(stream_open(words_.data(), words_.size() * sizeof(words_[0])));
    zfp_stream_set_bit_stream(stream_.get(), bits_.get());
  }

  std::size_t compress(const raw::Values& values) {
    start(values);
    return checked(zfp_compress(stream_.get(), array_.get()));
  }

  void decompress(raw::Values& values) {
    start(values);
    checked(zfp_decompress(stream_.get(), array_.get()));
  }

 private:
  // zfp has one kind of pointer for reading and for writing.
  void start(const raw::Values& values) {
    zfp_field_set_pointer(array_.get(), const_cast<std::byte*>(raw::bytes_of(values).data()));
    zfp_stream_rewind(stream_.get());
  }

  static std::size_t checked(std::size_t size) {
    if (size == 0) throw std::runtime_error("zfp failed");
    return size;
  }

  template <class T>
  using Handle = std::unique_ptr<T, void (*)(T*)>;

  std::vector<std::uint64_t> words_;
  Handle<bitstream> bits_{nullptr, stream_close};
  Handle<zfp_field> array_{zfp_field_alloc(), zfp_field_free};
  Handle<zfp_stream> stream_{zfp_stream_open(nullptr), zfp_stream_close};
};

}  // namespace

Coder zfp_coder(const Field& field, double bound) {
  const auto zfp = std::make_shared<Zfp>(field, bound * raw::range_of(field.values, field.fill));
  return {[zfp, &field] { return zfp->compress(field.values); },
          [zfp](raw::Values& restored) { zfp->decompress(restored); }};
}

}  // namespace bench
