#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <qcomm/core/options.hpp>
#include <qcomm/detail/engine/count_check.hpp>
#include <qcomm/detail/engine/counts.hpp>
#include <qcomm/detail/engine/operand.hpp>
#include <qcomm/detail/engine/signature.hpp>
#include <qcomm/detail/protocols/chunks.hpp>
#include <qcomm/detail/util/field_request.hpp>
#include <qcomm/detail/util/pod_vector.hpp>
#include <string>
#include <string_view>

namespace qcomm::detail {

class Engine;
struct Job;

/// What a collective says about one of its calls, besides the buffers.
struct Action {
  Operation operation;
  std::string_view name;  ///< For errors, and for the check that all ranks make the same call.
  const CallOptions* options;

  /// Checks the open buffers against the other arguments, and says who sends which part to whom.
  FunctionRef<void(Job&)> lay_out;

  /// Whether the real and the imaginary part of a complex element must stay side by side.
  bool keeps_pairs = false;
};

/// An action that a collective may have to run on a copy, whatever the type of its buffers.
struct ActionOnCopy : Action {
  bool has_displacements = false;

  [[nodiscard]] bool needs_copy(const Operand& from, const Operand& to) const {
    return has_displacements || from.flat_data() == to.flat_data();
  }
};

inline std::string_view name_of(Operation operation) {
  return operation == Operation::sum ? "sum" : "mean";
}

/// Describes one call of any collective, apart from its values. It refers to no argument, so a
/// non-blocking call can keep it. Its lists are reused, so a repeated call allocates nothing.
struct Job {
  /// Stores any error in the arguments as `fault`, which the call later sends to every rank.
  void open(const StackName& stack, const Action& action, const Operand& from, const Operand& to) {
    in_planes = false;
    operation = action.operation;
    element = from.element;
    shape = given_shape = folded(action.options->shape);
    signature = Signature{.stack = &stack,
                          .action = action.name,
                          .type = name(element, from.components),
                          .shape = shape,
                          .slot = action.options->slot};
    view_shape = {};
    parts.clear();
    own = {};
    pairs = {};
    contributors = 0;
    is_whole = false;
    has_input = true;
    by_tensor = false;
    fault.clear();
    attempt([&] {
      input.open(from);
      output.open(to);
      check_shape(action.options->shape, input.count());
      signature.shape = shape = in_row_major_order(shape, input.whole.arrangement);
      action.lay_out(*this);
    });
  }

  /// For complex elements, once the job is open: all counts and shapes become those of their real
  /// values. Each part or tensor becomes two planes if it `may_separate` them, unless the receivers
  /// do not know where a list's tensors end.
  void count_reals(bool may_separate) {
    in_planes = may_separate && (is_whole || !by_tensor);
    signature.components = 2;
    input.count_reals(in_planes);
    output.count_reals(in_planes);
    complex_shape = shape.dimensions() != 0 ? shape : view_shape;
    for (Shape* const each : {&given_shape, &shape, &view_shape})
      *each = shape_of_reals(*each, in_planes);
    const auto widen = [](Part& part) {
      part = {2 * part.count, 2 * part.input, 2 * part.output, part.label};
    };
    widen(own);
    for (Part& part : parts) widen(part);
  }

  /// Unless there is a fault already, runs `step`, and keeps what it throws as the fault.
  void attempt(FunctionRef<void()> step) {
    try {
      if (fault.empty()) step();
    } catch (const std::exception& error) {
      fault = text(signature.action, ": ", error.what());
    }
  }

  /// For a call in which every rank has the whole buffer, and the output is laid out like the
  /// input.
  template <class = void>
  void lay_out_whole();

  /// For a call whose buffers are cut into parts by rank. `own` must be set. The buffers may
  /// overlap in that part if `own_may_be_in_place`, and else only if they are the same, and are
  /// copied.
  void lay_out_parts(bool own_may_be_in_place) {
    const bool is_in_place = is_on_copy && input.whole.data == output.whole.data;
    if (own_may_be_in_place || !is_in_place) refuse_overlap(own_may_be_in_place);
    by_tensor = signature.is_list = input.is_list && shape.dimensions() == 0;
    if (by_tensor && operation == Operation::copy && input.lengths.size() > most_tensors) {
      throw InvalidArgument(text("the list has ", input.lengths.size(),
                                 " tensors; this collective takes up to ", most_tensors));
    }
    // Ranks whose inputs differ in length must still agree on the faster dimensions.
    signature.shape = shape.dimensions() == 2 ? Shape{shape.extent(1)} : Shape{};
    if (shape.dimensions() == 3) signature.shape = {shape.extent(1), shape.extent(2)};
  }

  /// The magnitude from which a result is not finite in the caller's element type.
  [[nodiscard]] double limit() const {
    return element == Element::float16 && operation != Operation::copy ? 65520 : HUGE_VAL;
  }

  /// Tells a codec that gets the caller's values as they are if those are 16-bit floats, so that it
  /// can keep them from being rounded to the fill value. Else it is null.
  template <class View>
  [[nodiscard]] const FieldRequest* field_for(const View& stack) const {
    static constexpr FieldRequest half{.narrow = float16_numbers, .is_stream = false};
    static constexpr FieldRequest brain{.narrow = bfloat16_numbers, .is_stream = false};
    if (size_of(element) != 2 || stack.is_staged() || !stack.table->takes_requests) return nullptr;
    return element == Element::float16 ? &half : &brain;
  }

  static constexpr std::size_t most_tensors = UINT16_MAX;

  Operation operation = Operation::copy;
  Element element = Element::none;
  Shape given_shape{};  ///< As the caller wrote it.
  Shape shape{};        ///< The same, in row-major order.
  Shape view_shape{};   ///< The input View's own, in an allreduce.
  Signature signature{};
  std::string fault;
  FlatBuffer input;
  FlatBuffer output;

  const Plan* plan = nullptr;
  PodVector<Part> parts;  ///< One for each route. Without them, the buffer is cut evenly.
  Part own{};             ///< It is copied from the input to the output before anything is sent.
  Split sent;             ///< The input's counts by rank, where it has parts.
  Split received;         ///< The same for the output.
  PairCounts pairs{};     ///< Both, where each sender and its receiver must agree on them.
  void (*explain_imbalance)(Engine&, Link&, const Job&) = nullptr;  ///< Throws if they do not.
  int contributors = 0;                                             ///< 0 means all ranks.
  bool is_whole = false;
  Shape complex_shape;     ///< That of complex elements, before `count_reals` doubled an extent.
  bool in_planes = false;  ///< Whether real parts come before imaginary ones: see `count_reals`.
  /// Whether each tensor of the input is compressed by itself. A list with a shape is one array.
  bool by_tensor = false;
  bool is_on_copy = false;  ///< Whether the call works on a copy of the caller's buffers.
  bool has_input = true;    ///< False on the ranks that only receive a broadcast.

 private:
  /// Lists and Views with gaps are copied before anything is written, so they may overlap.
  void refuse_overlap(bool own_may_be_in_place) const {
    if (input.whole.data == nullptr || output.whole.data == nullptr) return;
    if (!input.whole.arrangement.contiguous || !output.whole.arrangement.contiguous) return;
    const auto at = [&](const FlatBuffer& buffer, std::size_t index) {
      return reinterpret_cast<std::uintptr_t>(buffer.whole.data) + index * buffer.element_bytes();
    };
    const bool overlap = greater(at(input, 0), at(output, 0)) <
                         lesser(at(input, input.count()), at(output, output.count()));
    if (overlap && (!own_may_be_in_place || at(input, own.input) != at(output, own.output))) {
      throw InvalidArgument("the input and the output overlap");
    }
  }
};

template <class>
void Job::lay_out_whole() {
  if (input.count() != output.count()) {
    throw InvalidArgument(
        text("the input has ", input.count(), " values, but the output has ", output.count()));
  }
  if (contradict(input.whole.shape, output.whole.shape)) {
    throw InvalidArgument("the input and the output differ in their extents");
  }
  refuse_overlap(true);
  is_whole = true;
  signature.count = input.count();
  by_tensor = !input.lengths.empty() && shape.dimensions() == 0;
  signature.tensors = input.lengths;
}

}  // namespace qcomm::detail
