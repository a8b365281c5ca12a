#pragma once

#include <cstddef>
#include <qcomm/detail/engine/payload.hpp>
#include <qcomm/detail/exec/add_scaled.hpp>
#include <span>

namespace qcomm::detail {

/// A payload that also applies a round's filter, and keeps what its encodings lose. A step's error
/// is what enters it less what leaves it, which holds for any codec and any way to merge.
template <class T, class Space>
class StagedPayload final : public CodecPayload<T, Space> {
  using Base = CodecPayload<T, Space>;

 public:
  using Base::Base;

 private:
  std::size_t combine(Range range, const Route& route, const Inbox& inbox,
                      const Merge<T>& step) override {
    const Filter<T>* const filter = this->round().filter;
    if (filter != nullptr) filter->before(step.values);
    if (this->tracks_errors()) {
      add_error(range, step.values, 1, 1);
      const std::span<T> values = this->decoded(0, range.count);
      for (std::size_t s = 0; s < route.inputs; ++s) {
        add_error(range, values, this->decode_source(range.offset, route, inbox, s, values), 1);
      }
    }
    const std::size_t size = Base::combine(range, route, inbox, step);
    if (this->tracks_errors()) {
      const std::span<T> values = step.seal ? step.values : this->decoded(0, range.count);
      if (!step.seal) this->codec().decode(this->own_piece(step), step.out.first(size), values);
      add_error(range, values, step.contributors, -1);
    }
    if (filter != nullptr && step.seal) filter->after(step.values);
    return size;
  }

  void add_error(Range range, std::span<const T> values, int contributors, T sign) {
    const Round<T>& round = this->round();
    const int weight = round.call.operation == Operation::mean ? contributors : 1;
    add_scaled(this->space(), round.errors + range.input, values,
               sign * round.error_weight * static_cast<T>(weight));
  }
};

}  // namespace qcomm::detail
