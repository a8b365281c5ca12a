// One part of `scripts/bench stragglers`.

#include "dense_layer.hpp"
#include "stragglers/parts.hpp"
#include "support/one_part.hpp"

int main(int argc, char** argv) {
  using namespace bench;
  demo::use_one_thread();
  return run_one_part<StragglerSettings>(
      "stragglers", argc, argv,
      {{"three", run_three},
       {"redrawn", run_redrawn},
       {"skewed", run_skewed},
       {"calm", run_calm},
       {"gossip", run_gossip}},
      {"--part", "--figures", "--seeds", "--data"}, [](const Arguments& arguments) {
        return StragglerSettings{static_cast<int>(parse_positive(arguments.get("--seeds", "5"))),
                                 arguments.get("--data", ""),
                                 {}};
      });
}
