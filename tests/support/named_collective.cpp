#include "support/named_collective.hpp"

#include <chrono>
#include <qcomm/any_allreduce.hpp>
#include <qcomm/any_compressor.hpp>
#include <span>
#include <type_traits>
#include <utility>

namespace qcomm::test {
namespace {

using Compressor = qcomm::AnyCompressor;
using Schedule = AnyReducer;

detail::Counts if_given(const std::vector<int>& counts) {
  return counts.empty() ? detail::Counts{} : detail::Counts{counts};
}

template <class Buffer>
Outcome perform(Allreduce<Compressor, Deadline, ThreadTransport>& allreduce, const Settings& with,
                Buffer& input, Buffer& output) {
  return with.operation == Operation::sum ? allreduce.sum(input, output, with.options)
                                          : allreduce.mean(input, output, with.options);
}

template <class Reduction, class... Arguments>
Outcome reduce(Reduction& reduction, const Settings& with, Arguments&... arguments) {
  if (with.operation == Operation::sum) {
    return with.is_started ? reduction.start_sum(arguments..., with.options).wait()
                           : reduction.sum(arguments..., with.options);
  }
  return with.is_started ? reduction.start_mean(arguments..., with.options).wait()
                         : reduction.mean(arguments..., with.options);
}

template <class Buffer>
Outcome perform(qcomm::AnyAllreduce<ThreadTransport>& allreduce, const Settings& with,
                Buffer& input, Buffer& output) {
  return reduce(allreduce, with, input, output);
}

template <class Buffer>
Outcome perform(ReduceScatter<Compressor, Schedule, ThreadTransport>& scatter, const Settings& with,
                Buffer& input, Buffer& output) {
  const detail::Counts counts = if_given(with.counts);
  return reduce(scatter, with, input, output, counts);
}

template <class Buffer>
Outcome perform(AllGather<Compressor, Schedule, ThreadTransport>& gather, const Settings& with,
                Buffer& input, Buffer& output) {
  const detail::Counts counts = if_given(with.counts);
  return with.is_started ? gather.start_gather(input, output, counts, with.options).wait()
                         : gather.gather(input, output, counts, with.options);
}

template <class Buffer>
Outcome perform(Broadcast<Compressor, Schedule, ThreadTransport>& broadcast, const Settings& with,
                Buffer& /*input*/, Buffer& output) {
  return with.is_started ? broadcast.start_broadcast(output, with.root, with.options).wait()
                         : broadcast.broadcast(output, with.root, with.options);
}

template <class Buffer>
Outcome perform(AllToAll<Compressor, ThreadTransport>& all_to_all, const Settings& with,
                Buffer& input, Buffer& output) {
  const detail::Counts sent = if_given(with.counts);
  const detail::Counts received = if_given(with.receive_counts);
  return with.is_started
             ? all_to_all.start_exchange(input, sent, output, received, with.options).wait()
             : all_to_all.exchange(input, sent, output, received, with.options);
}

template <class Collective>
class HeldCollective final : public NamedCollective {
 public:
  explicit HeldCollective(Collective collective) : collective_{std::move(collective)} {}

  Outcome call(const Settings& settings, Argument& input, Argument& output) override {
    const auto call_typed = [&]<class Typed>(Typed& from) {
      auto& to = std::get<Typed>(output.typed);
      if (input.form == Form::list) return perform(collective_, settings, from.views, to.views);
      if (input.form == Form::view)
        return perform(collective_, settings, from.views.at(0), to.views.at(0));
      std::span flat_input{from.memory};
      std::span flat_output{to.memory};
      return perform(collective_, settings, flat_input, flat_output);
    };
    return std::visit(call_typed, input.typed);
  }

  [[nodiscard]] Saved save() const override { return collective_.save(); }
  void load(const Saved& state) override { collective_.load(state); }
  void load_all(const std::vector<Saved>& states) override { collective_.load_all(states); }
  void rescale(double factor) override { collective_.rescale(factor); }
  [[nodiscard]] Stats stats() const override { return collective_.stats(); }

 private:
  Collective collective_;
};

template <class Collective>
std::unique_ptr<NamedCollective> hold(Collective collective) {
  return std::make_unique<HeldCollective<Collective>>(std::move(collective));
}

}  // namespace

std::unique_ptr<NamedCollective> make_collective(Kind kind, const std::string& stack,
                                                 const ThreadTransport& transport) {
  if (stack.ends_with("/deadline")) {
    return hold(Allreduce{Compressor{stack.substr(0, stack.rfind('/'))},
                          Deadline{.limit = std::chrono::minutes{1}}, transport});
  }
  const auto [compressor, chosen] = detail::parse_stack(stack);
  const AnyReducer reducer = chosen.place(transport.size(), {});
  switch (kind) {
    case Kind::allreduce: return hold(qcomm::AnyAllreduce{stack, transport});
    case Kind::reduce_scatter: return hold(ReduceScatter{compressor, reducer, transport});
    case Kind::all_gather: return hold(AllGather{compressor, reducer, transport});
    case Kind::broadcast: return hold(Broadcast{compressor, reducer, transport});
    case Kind::all_to_all: break;
  }
  return hold(AllToAll{compressor, transport});
}

}  // namespace qcomm::test
