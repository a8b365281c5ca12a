#pragma once

#include <cstddef>
#include <optional>
#include <qcomm/detail/exec/stage_base.hpp>
#include <qcomm/detail/util/runtime.hpp>
#include <span>

namespace qcomm::detail {

inline Call stream_call(const Shape& shape) {
  return {.operation = Operation::copy, .shape = shape};
}

/// A `StagedCompressor` sees only inputs while it compresses, and only outputs while it restores.
template <class T, class Space, class Code>
class StreamStage : public StageBase<T, Space> {
 public:
  StreamStage(Launcher<Space>& launcher, const Call& call, std::span<const T> input,
              std::span<T> output, const Code& code)
      : StageBase<T, Space>{launcher, call, call.shape},
        input_{this->copy_of(input)},
        output_{output},
        code_{&code} {
    this->set_parts({&input_, input.empty() ? 0U : 1U}, {&output_, output.empty() ? 0U : 1U});
  }

  StreamStage(const StreamStage&) = delete;
  StreamStage& operator=(const StreamStage&) = delete;
  ~StreamStage() = default;

  template <class C>
  std::optional<double> run(const C& compressor) {
    if constexpr (StagedCompressor<C>) {
      run_staged(compressor, *this);
    } else {
      (*code_)(compressor, input_);
    }
    return std::nullopt;
  }

  template <class Before, class C, class After>
  void run_between(std::size_t /*block*/, const Before& before, const C& compressor,
                   const After& after) {
    for (const std::span<T> part : this->inputs()) before(part);
    run(compressor);
    for (const std::span<T> part : this->outputs()) after(part);
  }

 private:
  std::span<T> input_;
  std::span<T> output_;
  const Code* code_;
};

/// Calls `code(last, input)` for the compressor with a codec that ends the stack.
template <class T, class C, class Space, class Code>
void through_stages(const C& compressor, [[maybe_unused]] Launcher<Space>& launcher,
                    [[maybe_unused]] const Call& call, std::span<const T> input,
                    [[maybe_unused]] std::span<T> output, const Code& code) {
  constexpr bool stands_alone = !AlwaysKeepsState<C> && !NeedsAllreduce<C>;
  static_assert(stands_alone,
                "A stream has no next call and no other rank, so it cannot use ErrorFeedback or "
                "LowRank.");
  if constexpr (!StagedCompressor<C>) {
    code(compressor, input);
  } else if constexpr (stands_alone) {
    StreamStage<T, Space, Code>{launcher, call, input, output, code}.run(compressor);
  }
}

template <class T, class C, class Visit>
void with_last_compressor(const C& compressor, const Visit& visit) {
  if constexpr (StagedCompressor<C>) {
    require_kokkos();
    const Kokkos::DefaultHostExecutionSpace space;
    Launcher launcher{space};
    through_stages<T>(compressor, launcher, stream_call({}), {}, {},
                      [&](const auto& last, std::span<const T> /*input*/) { visit(last); });
  } else {
    visit(compressor);
  }
}

}  // namespace qcomm::detail
