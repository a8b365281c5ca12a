#include "stragglers/task.hpp"

#include <algorithm>
#include <numeric>

#include "network.hpp"

namespace bench {

Task::Task(demo::Images images, bool is_skewed)
    : images_{std::move(images)}, is_skewed_{is_skewed}, by_class_(images_.size()) {
  std::iota(by_class_.begin(), by_class_.end(), 0);
  sample_.gather(images_, std::span{by_class_}.first(std::min<std::size_t>(4000, images_.size())));
  std::ranges::sort(by_class_, {},
                    [&](std::size_t image) { return std::pair{images_.labels[image], image}; });
}

void Task::gradient(std::span<const float> model, int shard, qcomm::Random random,
                    std::size_t first, std::size_t count, std::span<float> gradient) {
  const std::size_t size = images_.size() / workers;
  const auto own = static_cast<std::size_t>(shard);
  std::vector<std::size_t> chosen;
  for (std::size_t i = first; i < first + count; ++i) {
    const std::size_t place = random.bits(2 * i) % size;
    const bool is_local = is_skewed_ && random.uniform(2 * i + 1) < 0.75F;
    chosen.push_back(by_class_[is_local ? own * size + place : place * workers + own]);
  }
  batch_.gather(images_, chosen);
  layer.forward(model, batch_.inputs, scores_);
  demo::cross_entropy(scores_, batch_.labels, 1 / static_cast<float>(count));
  layer.parameter_gradient(batch_.inputs, scores_, gradient);
}

double Task::loss(std::span<const float> model) {
  layer.forward(model, sample_.inputs, scores_);
  return demo::cross_entropy(scores_, sample_.labels,
                             1 / static_cast<float>(sample_.labels.size()));
}

}  // namespace bench
