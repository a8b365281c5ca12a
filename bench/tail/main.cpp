// One part of `scripts/bench tail`, on the ranks and links that it was started on.

#include "allreduce/contender.hpp"
#include "dense_layer.hpp"
#include "support/one_part.hpp"
#include "tail/parts.hpp"

int main(int argc, char** argv) {
  using namespace bench;
  allow_mpi_algorithm_choice();
  demo::use_one_thread();
  return run_one_part<TailSettings>(
      "tail", argc, argv,
      {{"latency", run_latency},
       {"training", run_training},
       {"throughput", run_throughput},
       {"errors", run_errors}},
      {"--part", "--figures", "--name", "--seconds", "--epochs", "--data"},
      [](const Arguments& arguments) {
        const std::string name = arguments.get("--name", "");
        return TailSettings{
            name,
            name == "bursts",
            parse_positive(arguments.get("--seconds", "35")),
            static_cast<std::size_t>(parse_positive(arguments.get("--epochs", "2"))),
            arguments.get("--data", ""),
            {}};
      });
}
