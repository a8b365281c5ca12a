#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <qcomm/core/compressor.hpp>
#include <qcomm/detail/engine/fold.hpp>
#include <qcomm/detail/engine/signature.hpp>
#include <string>

namespace qcomm::detail {

/// What each rank brings to a call, and once merged, what all ranks go by. Its size depends on no
/// policy, so that ranks with different stacks can still tell each other so.
struct Proposal {
  std::uint64_t fingerprint = 0;
  std::uint64_t imbalance = 0;      ///< Adds up to 0 if all that is sent is expected.
  std::uint32_t message_bytes = 0;  ///< The least wins.
  std::uint8_t native_sum = 0;      ///< Only if all ranks want it.
  std::uint8_t up_to = 0;           ///< Only if all ranks can receive a message of unknown size.
  std::uint16_t objection = 0;
  std::array<std::byte, max_summary_bytes> summary{};
};

/// The check that opens every call.
class Agreement {
 public:
  /// Returns the merged proposal. If the signatures differ, or a rank has a `fault` with its
  /// arguments, it carries an objection on every rank.
  template <class MergeSummaries>
  Proposal reach(Link& link, const Signature& signature, const std::string& fault, Proposal own,
                 const MergeSummaries& merge_summaries) {
    own.fingerprint = signature.fingerprint();
    own.objection = fault.empty() ? 0 : 1;
    return merge(link, own, merge_summaries);
  }

  template <class MergeSummaries>
  Proposal merge(Link& link, const Proposal& own, const MergeSummaries& merge_summaries) {
    return proposals_.run(link, own, [&](Proposal& a, const Proposal& b) {
      if (a.objection != 0 || b.objection != 0 || a.fingerprint != b.fingerprint) {
        a.objection = 1;
        return;
      }
      a.imbalance += b.imbalance;
      a.message_bytes = std::min(a.message_bytes, b.message_bytes);
      a.native_sum = std::min(a.native_sum, b.native_sum);
      a.up_to = std::min(a.up_to, b.up_to);
      merge_summaries(a, b);
    });
  }

  /// After an objection, the error that every rank should throw. The words travel only now that
  /// they are needed, which keeps the proposal small.
  std::exception_ptr explain(Link& link, const Signature& signature, const std::string& fault) {
    Report own;
    own.first = {signature.fingerprint(), link.rank(), fault.empty() ? 0 : 1, {}};
    (fault.empty() ? signature.describe() : fault)
        .copy(own.first.words.data(), own.first.words.size());
    if (!reports_) reports_ = std::make_unique<Fold<Report>>();
    const Report all = reports_->run(link, own, [](Report& a, const Report& b) {
      if (a.first.faulty < b.first.faulty) {
        a = b;
      } else if (a.other.rank < 0) {
        a.other = a.first.fingerprint != b.first.fingerprint ? b.first : b.other;
      }
    });
    if (all.first.faulty != 0) {
      return std::make_exception_ptr(
          InvalidArgument(text("rank ", all.first.rank, ": ", all.first.said())));
    }
    return std::make_exception_ptr(Mismatch(
        text("ranks must make the same call, but rank ", all.first.rank, " called ",
             all.first.said(), ", and rank ", all.other.rank, " called ", all.other.said())));
  }

 private:
  struct Statement {
    std::uint64_t fingerprint = 0;
    std::int32_t rank = -1;
    std::int32_t faulty = 0;
    std::array<char, 496> words{};

    [[nodiscard]] std::string_view said() const {
      return {words.begin(), std::find(words.begin(), words.end(), '\0')};
    }
  };

  /// The lowest rank's statement, or the first fault, and the first that differs from it.
  struct Report {
    Statement first;
    Statement other;
  };

  Fold<Proposal> proposals_;
  std::unique_ptr<Fold<Report>> reports_;
};

}  // namespace qcomm::detail
