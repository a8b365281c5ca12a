#pragma once

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <qcomm/core/error.hpp>
#include <qcomm/detail/engine/saved_state.hpp>
#include <qcomm/detail/engine/slots.hpp>
#include <qcomm/detail/exec/floats.hpp>
#include <qcomm/detail/util/text.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Turns saved states into the slots of a collective, whose settings or number of ranks may differ.

namespace qcomm::detail {

/// The names in a stack's description, without its numbers and its settings of the form key=value.
template <class = void>
std::string names_in(std::string_view stack) {
  std::string names;
  for (std::size_t first = 0; first < stack.size();) {
    const std::size_t end = std::min(stack.find_first_of("(), |", first), stack.size());
    const std::string_view word = stack.substr(first, end - first);
    const bool is_name = !word.empty() && std::isalpha(static_cast<unsigned char>(word[0])) != 0;
    if (is_name && word.find('=') == std::string_view::npos) names.append(word).push_back(' ');
    first = end + 1;
  }
  return names;
}

/// Throws unless a stack can take the state. What is owed is in the units of the input, so it suits
/// any settings. So do `LowRank`'s factors, which are only a first guess, and start again if their
/// size changes. Nothing is known of other arrays.
template <class = void>
void require_stack(const SavedState& saved, const std::string& stack, bool keeps_state) {
  if (saved.stack == stack) return;
  bool suits = keeps_state && names_in(saved.stack) == names_in(stack);
  const int factors = stack.find("LowRank(rank=") != std::string::npos ? 1 : 0;
  for (const auto& [slot, state] : saved.slots) {
    int others = 0;
    for (const auto array : state.arrays) others += state.layout.is_owed(array.size()) ? 0 : 1;
    suits = suits && others <= factors;
  }
  if (!suits) throw saved.of_other_stack(stack);
}

/// Reads the states that all ranks of a run have saved at one step, and sorts them by rank.
template <class = void>
std::vector<SavedState> read_all_ranks(std::span<const std::span<const std::byte>> all) {
  if (all.empty()) throw InvalidArgument("load_all got no state; give it that of every old rank");
  std::vector<SavedState> states(all.size());
  const SavedState* other = nullptr;
  for (const std::span<const std::byte> bytes : all) {
    SavedState state = SavedState::read(bytes);
    if (state.ranks != all.size()) {
      throw InvalidArgument(text("load_all got ", all.size(), " states, but one is of a run on ",
                                 state.ranks, " ranks; give it that of every old rank"));
    }
    if (states[state.rank].ranks != 0) {
      throw InvalidArgument(text("load_all got the state of rank ", state.rank, " twice"));
    }
    if (other != nullptr && (other->stack != state.stack || other->calls != state.calls)) {
      throw InvalidArgument(text("the states are of different runs or steps: rank ", other->rank,
                                 " saved ", other->stack.substr(0, 2000), " after ", other->calls,
                                 " calls, and rank ", state.rank, " saved ",
                                 state.stack.substr(0, 2000), " after ", state.calls));
    }
    SavedState& place = states[state.rank];
    other = &(place = std::move(state));
  }
  return states;
}

template <class = void>
Slots::Map slots_of(const SavedState& saved) {
  Slots::Map slots;
  for (const auto& [slot, from] : saved.slots) {
    SlotState& to = slots[slot] = {from.layout, {}, from.factors, true};
    for (const auto array : from.arrays) to.arrays.emplace_back(Bytes(array.begin(), array.end()));
  }
  return slots;
}

/// Adds `factor` times the values in `from`, which need not be aligned, to those in `to`.
template <class T>
void add_saved(Bytes& to, std::span<const std::byte> from, double factor) {
  for (std::size_t at = 0; at + sizeof(T) <= to.size(); at += sizeof(T)) {
    const T term = RoundedProduct<T>{}(static_cast<T>(factor), read_as<T>(&from[at]));
    write_as(&to[at], read_as<T>(&to[at]) + term);
  }
}

/// One slot of a new rank. The owed arrays are the sums of those of the old ranks `rank`, `rank +
/// ranks` and so on, so that each old rank's count once. The other arrays are copies.
template <class = void>
SlotState merge_slot(std::span<const SavedState> states, std::int64_t slot, const SavedSlot& model,
                     std::size_t rank, std::size_t ranks) {
  const SlotLayout& layout = model.layout;
  if (layout.value_bytes != 4 && layout.value_bytes != 8) throw SavedState::damage();
  const double growth = static_cast<double>(ranks) / static_cast<double>(states.size());
  SlotState merged{layout, {}, {.of_mean = model.factors.of_mean * growth}, true};
  merged.layout.parts.assign(1, layout.count());
  for (std::size_t index = 0; index < model.arrays.size(); ++index) {
    const std::span<const std::byte> array = model.arrays[index];
    const bool is_owed = layout.is_owed(array.size());
    Bytes bytes = is_owed ? Bytes(array.size()) : Bytes(array.begin(), array.end());
    for (std::size_t old = rank; is_owed && old < states.size(); old += ranks) {
      const auto found = states[old].slots.find(slot);
      if (found == states[old].slots.end()) continue;
      const SavedSlot& from = found->second;
      if (index >= from.arrays.size()) continue;
      (layout.value_bytes == 4 ? add_saved<float> : add_saved<double>)(bytes, from.arrays[index],
                                                                       from.factors.of_any);
    }
    merged.arrays.emplace_back(std::move(bytes));
  }
  return merged;
}

/// The slots of one of `ranks` new ranks, from the states of another number of old ones.
template <class = void>
Slots::Map merge_slots(std::span<const SavedState> states, int rank, int ranks) {
  std::map<std::int64_t, const SavedSlot*>
      models;  // A slot as the first rank that has it saved it.
  for (const SavedState& state : states) {
    for (const auto& [slot, saved] : state.slots) {
      if (saved.arrays.empty()) continue;
      const SavedSlot& model = *models.try_emplace(slot, &saved).first->second;
      const auto same_size = [](auto a, auto b) { return a.size() == b.size(); };
      if (model.layout.fits(saved.layout) &&
          model.layout.is_in_memory_order == saved.layout.is_in_memory_order &&
          std::equal(model.arrays.begin(), model.arrays.end(), saved.arrays.begin(),
                     saved.arrays.end(), same_size))
        continue;
      throw InvalidArgument(text("the states are of different runs: slot ", slot, " holds that of ",
                                 model.layout.describe(saved.layout), " on one rank, and that of ",
                                 saved.layout.describe(model.layout), " on rank ", state.rank));
    }
  }
  Slots::Map slots;
  for (const auto& [slot, model] : models) {
    slots[slot] = merge_slot(states, slot, *model, static_cast<std::size_t>(rank),
                             static_cast<std::size_t>(ranks));
  }
  return slots;
}

}  // namespace qcomm::detail
