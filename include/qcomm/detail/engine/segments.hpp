#pragma once

#include <algorithm>
#include <cstddef>
#include <qcomm/core/shape.hpp>
#include <qcomm/detail/engine/job.hpp>
#include <qcomm/detail/exec/launcher.hpp>
#include <qcomm/detail/protocols/link.hpp>
#include <span>

namespace qcomm::detail {

/// What one tensor of a list has in one part of a call. Each segment is compressed by itself.
struct Segment {
  std::size_t count = 0;
  std::size_t input = 0;   ///< Where it lies in the input, if this rank sends it.
  std::size_t output = 0;  ///< Where it lies in the output, if this rank receives it.
  std::size_t tensor = 0;  ///< Its tensor's index in the sender's list.
  std::size_t part = 0;
  bool is_sent = true;
  bool is_received = true;
};

/// The segments of a buffer that has no parts. None is empty.
template <class Space>
std::span<const Segment> segments_of(Launcher<Space>& launcher,
                                     std::span<const std::size_t> lengths) {
  const std::span<Segment> segments = launcher.template list<Segment>(lengths.size());
  std::size_t used = 0;
  for (std::size_t t = 0, at = 0; t < lengths.size(); at += lengths[t++]) {
    if (lengths[t] != 0) segments[used++] = {lengths[t], at, at, t};
  }
  return segments.first(used);
}

/// For a job with parts: how many values of each tensor lie in each part. Where ranks have lists of
/// their own, a receiver learns that from the sender.
template <class Space>
class SegmentTable {
 public:
  /// `tensors` is the most that any rank's list has.
  SegmentTable(Launcher<Space>& launcher, const Job& job, std::size_t tensors)
      : launcher_{&launcher},
        job_{&job},
        tensors_{tensors},
        counts_{launcher.template list<std::size_t>(job.parts.size() * tensors)},
        sends_{launcher.template list<Send>(job.parts.size())},
        receives_{launcher.template list<Receive>(job.parts.size())} {
    const std::span<const std::size_t> lengths = job.input.lengths;
    for (std::size_t p = 0; p < job.parts.size(); ++p) {
      const Part& part = job.parts[p];
      for (std::size_t t = 0, at = 0; t < lengths.size(); at += lengths[t++]) {
        const std::size_t first = std::max(at, part.input);
        row(p)[t] = std::max(std::min(at + lengths[t], part.input + part.count), first) - first;
      }
    }
  }

  /// Collective. Replaces the rows of the parts that this rank only receives. It allocates nothing.
  void exchange(Link& link) const {
    const Plan& plan = *job_->plan;
    std::size_t own = plan.routes.size();  // The route of a gather's own part, which all peers get.
    for (std::size_t p = 0; p < plan.routes.size(); ++p) {
      if (plan.owns(plan.routes[p])) own = p;
    }
    std::size_t sent = 0;
    std::size_t received = 0;
    for (std::size_t p = 0; p < plan.routes.size(); ++p) {
      const Route& route = plan.routes[p];
      if (p == own) continue;
      if (!route.merges) receives_[received++] = {route.owner, std::as_writable_bytes(row(p))};
      if (route.merges || own != plan.routes.size())
        sends_[sent++] = {route.owner, std::as_bytes(row(route.merges ? p : own))};
    }
    link.exchange(sends_.first(sent), receives_.first(received));
  }

  /// By part, and within a part by tensor. None is empty.
  [[nodiscard]] std::span<const Segment> segments() const {
    const auto empty = static_cast<std::size_t>(std::count(counts_.begin(), counts_.end(), 0U));
    const std::span<Segment> segments = launcher_->template list<Segment>(counts_.size() - empty);
    Segment* next = segments.data();
    for (std::size_t p = 0; p < job_->parts.size(); ++p) {
      const Part& part = job_->parts[p];
      const Route& route = job_->plan->routes[p];
      const bool is_received = route.spreads || job_->plan->owns(route);
      for (std::size_t t = 0, at = 0; t < tensors_; at += row(p)[t++]) {
        if (row(p)[t] > part.count - at)
          throw TransportError("a peer's list is longer than its part");
        if (row(p)[t] != 0)
          *next++ = {row(p)[t], part.input + at, part.output + at, t, p, route.merges, is_received};
      }
    }
    return segments;
  }

 private:
  [[nodiscard]] std::span<std::size_t> row(std::size_t part) const {
    return counts_.subspan(part * tensors_, tensors_);
  }

  Launcher<Space>* launcher_;
  const Job* job_;
  std::size_t tensors_;
  std::span<std::size_t> counts_;
  std::span<Send> sends_;
  std::span<Receive> receives_;
};

}  // namespace qcomm::detail
