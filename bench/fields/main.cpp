// One part of `scripts/bench fields`. Only the part "allreduce" uses MPI.

#include <mpi.h>

#include <exception>
#include <iostream>
#include <stdexcept>

#include "allreduce/contender.hpp"
#include "fields/parts.hpp"
#include "support/arguments.hpp"

namespace {

void list_fields(const std::vector<bench::Field>& fields) {
  for (const bench::Field& field : fields) {
    std::cout << "  " << field.name << ": ";
    for (std::size_t d = 0; d < field.extents.size(); ++d) {
      std::cout << (d == 0 ? "" : " x ") << field.extents[d];
    }
    std::cout << (std::holds_alternative<std::vector<float>>(field.values) ? " floats"
                                                                           : " doubles");
    if (field.fill) std::cout << ", with the fill value " << field.fill.value_or(0);
    std::cout << '\n';
  }
}

void run(const bench::Arguments& arguments) {
  const std::string part = arguments.get("--part", "streams");
  const std::string data = arguments.get("--data", "");
  bench::FieldSettings settings{
      .fields = data.empty() ? bench::generated_fields() : bench::read_fields(data, part == "list"),
      .efforts = arguments.list("--efforts", "fast,compact,smallest"),
      .link = arguments.get("--link", "shm"),
      .seconds = bench::parse_positive(arguments.get("--seconds", "0.25")),
      .figures_file = arguments.get("--figures", "")};
  if (part == "streams" || part == "curves") settings.fields.push_back(bench::smooth_field(128));
  if (part == "list") {
    list_fields(settings.fields);
  } else if (part == "streams") {
    bench::run_streams(settings);
  } else if (part == "curves") {
    bench::run_curves(settings, arguments.get("--folder", "."));
  } else if (part == "plane") {
    bench::run_plane(settings);
  } else if (part == "lossless") {
    bench::run_lossless(settings);
  } else if (part == "growth") {
    bench::run_growth(settings);
  } else if (part == "scale") {
    bench::run_scale(settings);
  } else if (part == "allreduce") {
    bench::allow_mpi_algorithm_choice();
    MPI_Init(nullptr, nullptr);
    bench::run_sums(settings);
    MPI_Finalize();
  } else {
    throw std::invalid_argument(
        "the part is '" + part +
        "'; it must be list, streams, curves, plane, lossless, growth, scale or allreduce");
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(bench::Arguments(
        argc, argv,
        {"--part", "--data", "--efforts", "--folder", "--link", "--seconds", "--figures"}));
  } catch (const std::exception& error) {
    std::cerr << "fields: " << error.what() << '\n';
    int started = 0;
    MPI_Initialized(&started);
    if (started != 0) MPI_Abort(MPI_COMM_WORLD, 1);
    return 1;
  }
}
