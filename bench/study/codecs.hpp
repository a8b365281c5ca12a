#pragma once

#include <cmath>
#include <qcomm/qcomm.hpp>
#include <string>

#include "codecs/codec_timer.hpp"
#include "study/inputs.hpp"
#include "study/rows.hpp"

namespace bench {

template <class Space>
class CodecStudy {
 public:
  CodecStudy(Rows& rows, std::size_t bytes)
      : rows_{&rows}, bytes_{bytes}, timer_{bytes / sizeof(float), 0.2} {
    Kokkos::deep_copy(view_, view_of(input_));
  }

  void run() {
    speed("none", qcomm::Uncompressed{});
    speed("fp16", qcomm::Fp16{});
    speed("block(8)", qcomm::BlockQuantizer{.bits = 8});
    speed("block(4)", qcomm::BlockQuantizer{.bits = 4});
    speed("qsgd(8)", qcomm::GlobalQsgd{.bits = 8});
    stream("fp16", qcomm::Fp16{});
    for (const int bits : {2, 4, 8}) {
      stream(text("block(", bits, ")"), qcomm::BlockQuantizer{.bits = bits});
      stream(text("hadamard+block(", bits, ")"),
             qcomm::Hadamard{qcomm::BlockQuantizer{.bits = bits}});
      stream(text("qsgd(", 2 * bits, ")"), qcomm::GlobalQsgd{.bits = 2 * bits});
    }
    for (const double bound : {0.5, 0.03, 0.001})
      stream(text("bounded(", bound, ")"), qcomm::ErrorBounded{.absolute = bound});
  }

 private:
  template <class... Parts>
  static std::string text(const Parts&... parts) {
    return qcomm::detail::text(parts...);
  }

  template <class C>
  void speed(const std::string& name, const C& compressor) {
    const CodecFigures got = timer_.measure(compressor);
    const auto size = static_cast<double>(bytes_);
    for (const auto& [operation, seconds] :
         {std::pair{"encode", got.encode}, std::pair{"decode", got.decode}}) {
      rows_->add(operation, name, bytes_, "seconds", seconds);
      rows_->add(operation, name, bytes_, "share_of_copy",
                 (size + got.encoded_bytes) / seconds / (2 * size / got.copy));
    }
  }

  template <class C>
  void stream(const std::string& name, const C& compressor) {
    const std::vector<std::byte> bytes = qcomm::compress(compressor, view_);
    const Kokkos::View<float*, Space> restored("bench::restored", input_.size());
    qcomm::decompress(compressor, bytes, restored);
    std::vector<float> values(input_.size());
    Kokkos::deep_copy(view_of(values), restored);
    const std::size_t size = input_.size() * sizeof(float);
    rows_->add("compress", name, size, "bits",
               8 * static_cast<double>(bytes.size()) / static_cast<double>(input_.size()));
    rows_->add("compress", name, size, "error",
               std::sqrt(relative_squared_error(
                   values, std::vector<double>(input_.begin(), input_.end()))));
    rows_->add("compress", name, size, "checksum", checksum_of(bytes));
  }

  Rows* rows_;
  std::size_t bytes_;
  CodecTimer<Space> timer_;
  std::vector<float> input_ = portable_input(0, std::size_t{1} << 18);
  Kokkos::View<float*, Space> view_ = Kokkos::View<float*, Space>("bench::input", input_.size());
};

}  // namespace bench
