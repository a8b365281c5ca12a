#pragma once

// Not part of qcomm.hpp: like `AnyAllreduce`, a planner compiles every compressor.

#include <qcomm/detail/util/needs_cxx20.hpp>

#include <qcomm/any_allreduce.hpp>
#include <qcomm/planning/detail/real_trials.hpp>
#include <qcomm/planning/detail/search.hpp>
#include <qcomm/planning/objectives.hpp>
#include <qcomm/planning/predict.hpp>
#include <qcomm/planning/regions.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qcomm {

/// Predicts whether compression will save time, and chooses the stack for an `AnyAllreduce`, or the
/// compressor for streams and for calls that only move values. All ranks get the same answers. It
/// works on copies of the transport, in the memory of the instance if one is given, and else in
/// that of the transport. Members that communicate throw `TransportError` as a collective does.
template <class T, class Instance = detail::FollowBuffer>
class Planner {
  using Space = detail::SpaceFor<Instance, typename detail::DefaultSpaceOf<T>::Type>;

 public:
  /// Measures the speed of the transport and of the compressors. Every rank must call it.
  explicit Planner(T transport, Instance instance = {})
      : transport_{std::move(transport)}, instance_{std::move(instance)} {
    const Space space = detail::instance_or_default<Space>(instance_);
    constexpr bool is_device = detail::Backend<Space>::is_device;
    detail::TransportGroup<T, Space> group{transport_, space};
    detail::SumTrials<float, T, Space> trials{transport_, space};
    hardware_ = detail::Probe{group, trials, is_device}.run(
        detail::preferred_message_bytes<Space>(transport_),
        !is_device && !StreamTransport<T> && detail::honours_sizes(transport_));
  }

  /// Takes the hardware as given, and sends nothing. It must be the same on every rank. It throws
  /// `InvalidArgument` if a number is out of range, or if its ranks are not those of the transport.
  Planner(const Hardware& hardware, T transport, Instance instance = {})
      : transport_{std::move(transport)},
        instance_{std::move(instance)},
        hardware_{hardware},
        is_probed_{false} {
    detail::validate(hardware_, {});
    if (hardware_.ranks != transport_.size()) {
      throw InvalidArgument(detail::text("Planner: the hardware has ", hardware_.ranks,
                                         " ranks and the transport ", transport_.size(),
                                         "; for other ranks, use qcomm::predict"));
    }
  }

  /// Returns the hardware that was measured or given.
  [[nodiscard]] const Hardware& hardware() const { return hardware_; }

  /// Calls `qcomm::predict` with `hardware()`, and throws what that throws. It sends nothing.
  [[nodiscard]] Prediction predict(std::string_view stack, const Workload& workload) const {
    Prediction prediction = qcomm::predict(hardware_, stack, workload);
    prediction.is_probed = is_probed_;
    return prediction;
  }

  /// Runs any stack on the ranks' samples, and returns its error, ratio and predicted time. Every
  /// rank must call it, with a sample as for `choose`. It throws what `choose` throws for the
  /// sample, and `InvalidArgument` for an unusable stack.
  template <class Sample>
  [[nodiscard]] Choice assess(std::string_view stack, const Sample& sample,
                              const PlanOptions& options = {}) const {
    return with_evaluator(
        sample, options, [&] { return detail::text("an assessment of \"", stack, "\""); },
        [&](auto& evaluator) { return evaluator.assess(std::string{stack}); });
  }

  /// Returns the best stack for an objective: a `Fastest`, a `LeastError` or a `Loosest`. Every
  /// rank must call it. The sample is a vector, span or View of what this rank would sum or send,
  /// and is not changed.
  ///
  /// It throws `InvalidArgument` if the objective is out of range, if the sample is empty, constant
  /// or not finite, or if the samples' sum is zero. It also does so, and names the nearest result,
  /// if no stack meets the objective. It throws `Mismatch` if the ranks ask for different things.
  template <class Sample, class Objective>
  [[nodiscard]] Choice choose(const Sample& sample, const Objective& objective,
                              const PlanOptions& options = {}) const {
    return with_evaluator(
        sample, options, [&] { return detail::describe(objective); },
        [&](auto& evaluator) {
          if (transport_.size() == 1 && !evaluator.copies()) return evaluator.assess("none");
          return detail::Search{evaluator, is_probed_ && !evaluator.copies()}.find(objective);
        });
  }

 private:
  template <class Sample, class Describe, class Work>
  Choice with_evaluator(const Sample& sample, PlanOptions options, const Describe& describe,
                        const Work& work) const {
    static_assert(detail::InputBuffer<const Sample>,
                  "A sample is a vector, span or Kokkos::View of float or double.");
    using Value = detail::ValueOf<const Sample>;
    const Space space = detail::instance_or_default<Space>(instance_);
    detail::TransportGroup<T, Space> group{transport_, space};
    const bool copies = options.operation == Operation::copy;
    std::string request;
    std::string fault;
    std::vector<Value> values;
    try {
      request = describe() + (copies ? " in a copy" : "");
      values = copy_to_host<Value>(sample, space, options.shape, copies);
    } catch (const InvalidArgument& error) {
      fault = error.what();
    }
    group.refuse(fault);
    group.require_same(detail::text(request, " for ", options.count, " values, from a sample of ",
                                    values.size(), " ", detail::type_name<Value>(), " values"));
    group.require_same(detail::describe(hardware_));
    detail::SumTrials<Value, T, Space> sums{transport_, space};
    detail::CopyTrials<Value, Space> streams{group, space};
    detail::Trials<Value>& trials = copies ? static_cast<detail::Trials<Value>&>(streams) : sums;
    detail::Evaluator<Value> evaluator{group, trials, hardware_, std::move(values), options};
    Choice choice = work(evaluator);
    choice.prediction.is_probed = is_probed_;
    const std::string remark = group.ranks == 1 ? "; one rank sends nothing" : choice.reason;
    choice.reason =
        detail::text(request, ": on the sample, error ", detail::brief(choice.error), " and ratio ",
                     detail::brief(choice.ratio), "; ", choice.prediction.describe(), remark);
    return choice;
  }

  /// With `as_stream`, the values and the shape become those that a stream of the sample has.
  template <class Value, class Sample>
  static std::vector<Value> copy_to_host(const Sample& sample, const Space& space, Shape& shape,
                                         bool as_stream) {
    using Traits = detail::BufferTraits<const Sample>;
    static_assert(detail::Backend<Space>::is_device ||
                      detail::Backend<Space>::template reaches<typename Traits::Memory>,
                  "To plan for device memory, give the Planner the device's instance.");
    const auto buffer = Traits::open(sample);
    detail::check_contiguous(buffer, shape);
    std::vector<Value> values(buffer.values.size());
    detail::Backend<Space>::fence(space);
    detail::Launcher<Space> launcher{space};
    const Value* first = buffer.values.data();
    if (as_stream) shape = detail::shape_for(buffer.as_const(), shape);
    if (as_stream && !buffer.arrangement.is_row_major()) {
      const std::span ordered{launcher.template take<Value>(values.size()), values.size()};
      detail::rearrange(launcher, first, buffer.arrangement, ordered, true);
      first = ordered.data();
    }
    detail::Backend<Space>::copy(space, values.data(), first, buffer.values.size_bytes());
    detail::Backend<Space>::fence(space);
    return values;
  }

  T transport_;
  Instance instance_;
  Hardware hardware_;
  bool is_probed_ = true;
};

}  // namespace qcomm
