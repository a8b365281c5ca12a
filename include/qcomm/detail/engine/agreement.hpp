#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <qcomm/detail/engine/compressor_view.hpp>
#include <qcomm/detail/engine/fold.hpp>
#include <qcomm/detail/engine/signature.hpp>
#include <string>

// Every call begins with this check that all ranks are making the same call.
namespace qcomm::detail {

/// One rank's description of a call. Merged over all ranks, it holds the settings that all use. Its
/// size is fixed, so that ranks with different compressors can still detect the mismatch.
struct Proposal {
  std::uint64_t fingerprint = 0;
  std::uint64_t imbalance = 0;  ///< Adds up to 0 if all that is sent is expected.
  Window window{};              ///< The minimum over all ranks is used.
  std::uint16_t tensors = 0;    ///< The most that any rank's list has.
  std::uint8_t collective = 0;  ///< How many were constructed on the transport before it.
  bool native_sum : 1 = false;  ///< Only if all ranks want it.
  bool up_to : 1 = false;       ///< Only if all ranks can receive a message of unknown size.
  bool refused : 1 = false;     ///< Set if the calls differ, or a rank has a bad argument.
  bool is_cold : 1 = false;     ///< Set if any rank may yet have to allocate memory.
  bool may_race : 1 = false;    ///< Set if several threads may be using any rank's transport.
  bool collectives_differ : 1 = false;
  bool has_input : 1 = false;        ///< Only if every rank has attached its input.
  bool has_first_batch : 1 = false;  ///< Only if every rank has attached that.
  SummaryBytes summary{};
};
static_assert(sizeof(Proposal) == 64, "No padding must be sent.");

using MergeSummaries = FunctionRef<void(SummaryBytes& into, const SummaryBytes& from)>;

inline constexpr auto no_summaries = [](SummaryBytes& /*into*/, const SummaryBytes& /*from*/) {};

/// Collective. Every rank gets the same result.
inline Proposal merge_proposals(Fold& fold, Link& link, const Proposal& own,
                                MergeSummaries merge_summaries) {
  return fold.run(link, own, [&](Proposal& a, const Proposal& b) {
    if (a.refused || b.refused || a.fingerprint != b.fingerprint) {
      a.refused = true;
      return;
    }
    a.imbalance += b.imbalance;
    a.window = {std::min(a.window.message_bytes, b.window.message_bytes),
                std::min(a.window.lag, b.window.lag),
                std::min(a.window.varying_bytes, b.window.varying_bytes)};
    a.has_input = a.has_input && b.has_input;
    a.has_first_batch = a.has_first_batch && b.has_first_batch;
    a.tensors = std::max(a.tensors, b.tensors);
    a.native_sum = a.native_sum && b.native_sum;
    a.up_to = a.up_to && b.up_to;
    a.is_cold = a.is_cold || b.is_cold;
    a.may_race = a.may_race || b.may_race;
    a.collectives_differ =
        a.collectives_differ || b.collectives_differ || a.collective != b.collective;
    merge_summaries(a.summary, b.summary);
  });
}

/// Collective. After a refusal, it returns the error that every rank should throw. The error's text
/// is exchanged only here, which keeps the proposal small.
__attribute__((cold)) inline std::exception_ptr explain_refusal(Fold& fold, Link& link,
                                                                const Signature& signature,
                                                                const std::string& fault) {
  struct Statement {
    std::uint64_t fingerprint = 0;
    std::int32_t rank = -1;
    std::int32_t faulty = 0;
    std::array<char, 496> words{};  // The last one stays zero.
  };
  // The first fault or else the lowest rank's call, and the first call that differs from it.
  struct Report {
    Statement first;
    Statement other;
  };
  Report own{{signature.fingerprint(), link.rank(), fault.empty() ? 0 : 1, {}}, {}};
  (fault.empty() ? signature.describe() : fault)
      .copy(own.first.words.data(), own.first.words.size() - 1);
  const auto [first, other] = fold.run(link, own, [](Report& a, const Report& b) {
    if (a.first.faulty < b.first.faulty) {
      a = b;
    } else if (a.other.rank < 0) {
      a.other = a.first.fingerprint != b.first.fingerprint ? b.first : b.other;
    }
  });
  if (first.faulty != 0) {
    return std::make_exception_ptr(
        InvalidArgument(text("rank ", first.rank, ": ", first.words.data())));
  }
  return std::make_exception_ptr(Mismatch(
      text("ranks must make the same call, but rank ", first.rank, " called ", first.words.data(),
           ", and rank ", other.rank, " called ", other.words.data())));
}

}  // namespace qcomm::detail
