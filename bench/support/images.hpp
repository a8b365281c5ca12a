#pragma once

#include <filesystem>
#include <string>

#include "dataset.hpp"

namespace bench {

/// From `folder` if it holds Fashion-MNIST, or else the installed copy, or else generated ones.
inline demo::Dataset find_images(const std::string& folder) {
  for (const std::filesystem::path place : {folder.c_str(), demo::installed_fashion_mnist}) {
    if (place.empty() || !exists(place / "train-images-idx3-ubyte.gz")) continue;
    return demo::load_dataset(place);
  }
  return demo::generate_dataset();
}

}  // namespace bench
