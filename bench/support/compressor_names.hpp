#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include <qcomm/qcomm.hpp>

#include "support/arguments.hpp"

namespace bench {

/// A name such as "block8-nearest-ring": a compressor, then words that change a default.
class Name {
 public:
  explicit Name(const std::string& text) : text_(text), words_(split(text, '-')) {
    head_ = words_.front();
    words_.erase(words_.begin());
  }

  [[nodiscard]] const std::string& head() const { return head_; }

  /// Whether the name has this word, which then counts as understood.
  bool take(const std::string& word) { return std::erase(words_, word) > 0; }

  void require_understood() const {
    if (!words_.empty()) reject(words_.front());
  }

  [[noreturn]] void reject(const std::string& word) const {
    throw std::invalid_argument("'" + word + "' is unknown or out of place in '" + text_ +
                                "'; --help lists the names");
  }

 private:
  std::string text_;
  std::vector<std::string> words_;
  std::string head_;
};

using AnyCompressor =
    std::variant<qcomm::Uncompressed, qcomm::Fp16, qcomm::Bf16, qcomm::BlockQuantizer,
                 qcomm::AdaptiveQuantizer, qcomm::GlobalQsgd>;

inline qcomm::BlockQuantizer take_block_quantizer(int bits, Name& name) {
  qcomm::BlockQuantizer settings{.bits = bits};
  if (name.take("stochastic")) {
    settings.rounding = qcomm::Rounding::stochastic;
  } else if (name.take("nearest")) {
    settings.rounding = qcomm::Rounding::nearest;
  }
  return settings;
}

inline qcomm::GlobalQsgd take_global_qsgd(int bits, Name& name) {
  const bool linear = name.take("linear") || !name.take("exponential");
  return {.bits = bits,
          .dithering = linear ? qcomm::Dithering::linear : qcomm::Dithering::exponential,
          .norm = name.take("l2") ? qcomm::Norm::l2 : qcomm::Norm::max};
}

/// The compressor that `name` spells, leaving the words that are not about it.
inline AnyCompressor take_compressor(Name& name) {
  if (name.head() == "uncompressed") return qcomm::Uncompressed{};
  if (name.head() == "fp16") return qcomm::Fp16{};
  if (name.head() == "bf16") return qcomm::Bf16{};
  for (const int bits : {2, 4, 8}) {
    if (name.head() == "block" + std::to_string(bits)) return take_block_quantizer(bits, name);
    if (name.head() == "adaptive" + std::to_string(bits))
      return qcomm::AdaptiveQuantizer{.bits = bits + 0.25};
  }
  for (const int bits : {4, 8, 16}) {
    if (name.head() == "qsgd" + std::to_string(bits)) return take_global_qsgd(bits, name);
  }
  name.reject(name.head());
}

}  // namespace bench
